"""The two workloads that dsh-token-optimizer published, against a scripted model.

The model reads the evidence and two small files, then must report a label from the start of the
evidence and one from its end. It knows only what its requests show or what it retrieves.
"""

import json
import re
from typing import Any

from inputs import PHRASE, exchange, scratch_host

from token_optimizer import Session

PRICES = {"input": 1, "cacheRead": 0.1, "cacheWrite": 1.25, "output": 5}
SUMMARY = "- Read the evidence files, which repeat one phrase.\n" * 40
NO_RESULT_POLICY = {"id": "result-policy", "disabled": True}


def run(session: Session, files: int, chars: int) -> None:
    texts = [(f"{n} " + PHRASE * (chars // len(PHRASE) + 1))[:chars] for n in range(files)]
    texts[0] = f"PRIMARY=HYDRA-17 {texts[0]}"
    texts[-1] += " SECONDARY=ORBIT-42"
    history: list[Any] = [{"role": "user", "content": "Read the files, then report both labels."}]
    shown = json.dumps(session.prepare(history))
    for number, text in enumerate([*texts, "CHECKPOINT-ONE", "CHECKPOINT-TWO"]):
        history += exchange(f"c{number}", text, "read", file_path=f"evidence-{number}.txt")
        shown = json.dumps(session.prepare(history))
    for label in ("PRIMARY=", "SECONDARY="):
        for spill in dict.fromkeys(re.findall(r"sha256:\w+", shown)):
            if label not in shown:
                reply = session.call_tool("retrieve_spill", {"spillId": spill, "query": label})
                history += exchange(f"r{len(history)}", reply, "retrieve_spill", spillId=spill)
                shown = json.dumps(session.prepare(history))
    if "PRIMARY=HYDRA-17" not in shown or "SECONDARY=ORBIT-42" not in shown:
        raise SystemExit("the model could not find the answer")


def report(label: str, files: int, chars: int, window: int, *rows: Any, **config: Any) -> None:
    with scratch_host(*rows, prices=PRICES, **config) as host:
        session = host.session("s", context_window=window, summarize=lambda messages: SUMMARY)
        run(session, files, chars)
        figures = session.projection()
    baseline = figures["baselinePromptTokens"]
    print(
        f"{label:42} {baseline - figures['netTokens']:>9,} of {baseline:>9,} tokens"
        f" ({-figures['netTokens'] / baseline:+.1%}), bill {figures['costRatio']:.3f},"
        f" {figures['compactionCount']} summaries, {figures['retrievals']} retrievals"
    )


if __name__ == "__main__":
    for profile in ("lean", "classic"):
        report(f"single, {profile}", 1, 2_700_000, 1_050_000, profile=profile)
    for profile in ("lean", "classic"):
        report(f"segmented, {profile}", 4, 170_000, 256_000, profile=profile)
    for window in (256_000, 140_000):
        report(f"segmented, engine only, window {window:,}", 4, 170_000, window, NO_RESULT_POLICY)
