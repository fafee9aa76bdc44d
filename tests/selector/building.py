"""Histories whose results have exact sizes under the word tokenizer."""

import copy
import re

from support import call, user

from token_optimizer.settings.custom import DEFAULT

CLEARED = "[Old tool result content cleared from active context]"
STUB = "[Tool result reduced to satisfy the completed-step aggregate budget]"
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/chart.png"}}
REPLY = {"role": "assistant", "content": "Done."}


def words(name, count):
    """`count` tokens, ten to a line, that no other name gives."""
    return "".join(f"{name}w{n}" + ("\n" if n % 10 == 9 else " ") for n in range(count)).strip()


def step(*results, **reply):
    """A reply and its results. Each is (call id, tokens or content), and may add fields."""
    calls, answers = [], []
    for call_id, content, *more in results:
        fields = dict(*more)
        calls.append(call(call_id, fields.pop("tool", "bash"), command=f"cat {call_id}.md"))
        content = words(call_id, content) if isinstance(content, int) else content
        answers.append({"role": "tool", "tool_call_id": call_id, "content": content, **fields})
    return [{"role": "assistant", "content": None, "tool_calls": calls, **reply}, *answers]


def steps(count, size, first=0):
    return [m for n in range(first, first + count) for m in step((f"c{n}", size))]


def work(count, size):
    return [user(), *steps(count, size)]


def shown(request):
    """The results of a request, by call id."""
    return {m["tool_call_id"]: m["content"] for m in request if m["role"] == "tool"}


def starting(request, line):
    return [name for name, text in shown(request).items() if str(text).startswith(line)]


def cleared(request):
    return starting(request, CLEARED)


def changed(request, history):
    originals = shown(history)
    return [name for name, text in shown(request).items() if text != originals[name]]


def ref_in(text):
    return re.search(r"session://\S+/(?:event|tailtrim)/\d+", text)[0]


def document(**changes):
    """The default custom document. A mapping changes only the keys that it names."""
    made = copy.deepcopy(DEFAULT)
    for key, value in changes.items():
        made[key] = {**made[key], **value} if isinstance(value, dict) else value
    return made


def small_history(trigger=3000, reclaim=1000, calls=2, tail=0):
    return {
        "historyTriggerTokens": trigger,
        "historyMinReclaimTokens": reclaim,
        "historyKeepRecentToolCalls": calls,
        "historyKeepRecentTokens": tail,
    }


def last_reason(audit, component):
    return audit("component-evaluation", component=component)[-1]["reason"]
