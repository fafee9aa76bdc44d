"""Claude Code, Codex and OpenCode themselves, through `token-optimizer run`."""

import json
import re
from itertools import pairwise

import pytest
from clients.rig import BIN, KEY, Rig, can_isolate
from proxy.bench import sessions
from support import require

CLIENTS = ["claude", "codex", "opencode"]
DONE = {"say": "One rate is wrong."}
SLOW_DOWN = {
    "status": 429,
    "headers": {"retry-after": 1},
    "body": {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}},
}
BILLED = r"token-optimizer: \d+ calls? billed \$[\d.]+ at list prices"


def shell(command, **more):
    return {"do": [{"shell": f"python3 {command}"}], **more}


def retrieve(query):
    return {"do": [{"retrieve": {"query": query}}]}


@pytest.fixture
def rig(client, tmp_path, home):
    require((BIN / client).exists(), "the coding agents are not installed; run scripts/clients")
    require(can_isolate(), "a network namespace needs unshare and ip")
    return Rig(client, tmp_path, home)


def history(request):
    """What the provider's cache depends on: no markers, and one spelling of plain text."""

    def plain(value):
        if isinstance(value, list):
            is_text = len(value) == 1 and isinstance(value[0], dict) and "text" in value[0]
            return value[0]["text"] if is_text else list(map(plain, value))
        if isinstance(value, dict):
            markers = ("cache_control", "prompt_cache_breakpoint")
            return {key: plain(each) for key, each in value.items() if key not in markers}
        return value

    return [plain(each) for each in request["body"].get("messages") or request["body"]["input"]]


def breaks(requests):
    pairs = pairwise(map(history, requests))
    return sum(after[: len(before)] != before for before, after in pairs)


@pytest.mark.parametrize("client", CLIENTS)
def test_reduction_retrieval_a_sub_agent_and_a_resume(rig, home):
    settings = rig.settings.read_bytes()
    main = [shell("noisy.py 400"), retrieve("[400-77]"), {"do": [{"agent": "sub"}]}]
    main += [shell("-c 'import time; time.sleep(4)'"), DONE, retrieve("[400-78]"), DONE]
    lanes = {"main": main, "sub": [shell("noisy.py 300"), retrieve("[300-66]"), DONE]}
    first = rig.run(lanes)
    assert first.status == 0 and re.match(BILLED + "; saved about", first.last_line), first.output
    assert all(each["path"].startswith("/gateway/") for each in first.requests)
    assert all(KEY in json.dumps(each["headers"]) for each in first.requests if "step" in each)
    assert "[400-200] FAILED" in first.text("main 2") and "[400-77]" not in first.text("main 2")
    assert "[400-77] PASSED" in first.text("main 3")
    assert "[300-66]" not in first.text("sub 2") and "[300-66] PASSED" in first.text("sub 3")
    (parent, figures), (child, its_figures) = sessions()
    assert child.header["parent"] == parent.id
    assert parent.labels == {"client": rig.client, "project": str(rig.project)}
    assert (figures["retrievals"], its_figures["retrievals"]) == (1, 1)

    second = rig.run(lanes, resume=True)
    assert second.status == 0 and "[400-78] PASSED" in second.text("main 7"), second.output
    steps = [each for each in first.requests + second.requests if "main" in each.get("step", "")]
    assert breaks(steps) == 0 and len(sessions()) == 2
    assert rig.settings.read_bytes() == settings
    assert not any(KEY.encode() in each.read_bytes() for each in home.rglob("*") if each.is_file())


@pytest.mark.parametrize("client", CLIENTS)
def test_ageing_and_the_clients_own_compaction(rig, home):
    # The model has no cache to bill by, so prices are set under which every cut pays.
    prices = {"input": 1, "cacheRead": 1, "cacheWrite": 1, "output": 5}
    home.mkdir()
    patch = [{"id": "dsh-token-optimizer", "config": {"prices": prices}}]
    (home / "cordis.patch.yml").write_text(json.dumps(patch))
    script = "import random as r; print(*(r.random() for _ in range(300)), r.random)"
    work = [shell(f"-c '{script}'") for _ in range(10)]
    after = [retrieve("n"), shell("noisy.py 9", usage=1_000_000), shell("noisy.py 401"), DONE]
    lanes = {"main": [*work, DONE, *after]}
    assert rig.run(lanes).status == 0
    second = rig.run(lanes, resume=True)
    assert second.status == 0, second.output
    assert "[Your archived tool calls]" in second.text("main 12")
    assert re.search(r"Found \d+ match", second.text("main 13"))
    (summary,) = second.at("summary")
    if rig.client != "opencode":  # It flattens the history to text.
        sent = history(second.at("main 13")[-1])[:-2]  # A client adds its request to the last.
        assert history(summary)[: len(sent)] == sent
    assert "[401-200] FAILED" in second.text("main 15") and "[401-77]" not in second.text("main 15")
    ((_, figures),) = sessions()
    assert figures["cuts"] >= 1 and figures["compactionCount"] == 0


@pytest.mark.parametrize("client", CLIENTS)
def test_a_429_a_cut_stream_and_an_abort(rig):
    cut, stall = {"after": 2, "drop": True}, {"after": 2, "stall": 60}
    main = [shell("noisy.py 400"), shell("noisy.py 5", faults=[SLOW_DOWN])]
    main += [shell("noisy.py 6", faults=[cut]), shell("noisy.py 7", faults=[stall])]
    outcome = rig.run({"main": main})
    refused, again = outcome.at("main 2")
    assert again["time"] - refused["time"] >= 1 and again["body"] == refused["body"]
    assert len(outcome.at("main 3")) == 2 and "[400-77]" not in outcome.text("main 4")
    (hung_up,) = outcome.at("client hung up")
    assert hung_up["time"] - outcome.at("main 4")[0]["time"] < 20
    assert re.match(BILLED, outcome.last_line), outcome.output


@pytest.mark.parametrize("client", CLIENTS)
def test_a_session_is_met_halfway_and_then_resumed_without_us(rig):
    lanes = {"main": [shell("noisy.py 400"), DONE, shell("noisy.py 401"), DONE, DONE]}
    assert rig.run(lanes, direct=True).status == 0
    ours = rig.run(lanes, resume=True)
    # Only OpenCode's model here lets an earlier result change under its reasoning.
    assert ("[400-77]" in ours.text("main 4")) == (rig.client != "opencode")
    assert "[401-200] FAILED" in ours.text("main 4") and "[401-77]" not in ours.text("main 4")
    direct = rig.run(lanes, resume=True, direct=True)
    assert direct.status == 0 and "SPILL_ID" not in direct.text("main 5")
    assert "[400-77]" in direct.text("main 5") and "[401-77]" in direct.text("main 5")


@pytest.mark.parametrize(
    ("client", "flags", "path"),
    [
        ("opencode", ["-m", "openai/gpt-5.5"], "/gateway/v1/responses"),
        ("opencode", ["-m", "chat/m"], "/gateway/v1/chat/completions"),
        ("codex", ["-m", "gpt-5.5", "-c", "model_provider=own"], "/own/responses"),
        (
            "claude",
            ["--settings", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8900/own"}}'],
            "/own/v1/messages?beta=true",
        ),
    ],
)
def test_the_users_own_flags_choose_the_upstream(rig, flags, path):
    if rig.client == "codex":
        own = 'name = "Own"\nbase_url = "http://127.0.0.1:8900/own"\nenv_key = "CODEX_API_KEY"\n'
        rig.settings.write_text(f"{rig.settings.read_text()}[model_providers.own]\n{own}")
    outcome = rig.run({"main": [shell("noisy.py 400"), retrieve("[400-77]"), DONE]}, *flags)
    assert outcome.status == 0 and outcome.at("main 3")[0]["path"] == path, outcome.output
    assert "[400-77]" not in outcome.text("main 2") and "[400-77] PASSED" in outcome.text("main 3")


@pytest.mark.parametrize("client", ["claude"])
def test_a_subscription_is_relayed_unchanged(rig):
    del rig.environment["ANTHROPIC_API_KEY"]
    rig.environment["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-dummy"
    outcome = rig.run({"main": [shell("noisy.py 400"), DONE]})
    assert "[400-77]" in outcome.text("main 2") and sessions() == []
    assert "nothing was changed" in outcome.last_line and "--rewrite-sub" in outcome.last_line
