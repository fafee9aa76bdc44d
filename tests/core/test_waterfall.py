"""`tools/post-execute` passes a result from plugin to plugin."""

import json
import re

import pytest
from support import exchange, read_back, user

from token_optimizer import ConfigError, Decision, hookimpl

KEY = "sk-" + "A" * 24
LOG = "".join(f"tests/a.py::test[{n}] PASSED\n" for n in range(300))
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}


class Redact:
    def __init__(self, config):
        self.pattern = config["pattern"]

    @hookimpl
    def tools_post_execute(self, result):
        text, found = re.subn(self.pattern, "[redacted]", result.text)
        return Decision(content=text) if found else None


class Broken:
    @hookimpl
    def tools_post_execute(self):
        raise RuntimeError(KEY)


class BrokenRedactor(Broken):
    withhold_on_error = True


class BrokenWrapper:
    @hookimpl(wrapper=True)
    def tools_post_execute(self):
        yield
        raise RuntimeError


class Confused:
    @hookimpl
    def tools_post_execute(self):
        return "text"


class Block:
    @hookimpl
    def tools_post_execute(self):
        return Decision("block")


def row(plugin, id="row", **keys):
    return {"id": id, "name": f"{__name__}:{plugin.__name__}", **keys}


KEYS = row(Redact, "keys", config={"pattern": r"sk-\w{20,}"})
MAIL = row(Redact, "mail", config={"pattern": r"\w+@\w+\.com"})


@pytest.fixture
def shown(load):
    def shown(content, *rows, **settings):
        use = {"type": "tool_use", "id": "t", "name": "bash", "input": {"command": "./run"}}
        result = {"type": "tool_result", "tool_use_id": "t", "content": content}
        history = [user(), {"role": "assistant", "content": [use]}, user([result])]
        shown.session = load({"insert": list(rows)}, **settings).session("s", format="anthropic")
        return shown.session.prepare(history)[-1]["content"][0]["content"]

    return shown


@pytest.mark.parametrize("neighbour", [Broken, BrokenWrapper, Confused])
@pytest.mark.parametrize("place", range(3))
def test_two_redactors_apply_beside_a_broken_plugin(shown, neighbour, place):
    rows = [KEYS, MAIL]
    rows.insert(place, row(neighbour))
    assert shown(f"{KEY} ann@example.com", *rows) == "[redacted] [redacted]"


def test_a_redacted_result_is_reduced_and_archived_without_its_secret(shown, home):
    text = shown(KEY + "\n" + LOG, KEYS)
    assert len(text) < 500
    assert read_back(shown.session, re.search(r"sha256:\w+", text)[0]) == "[redacted]\n" + LOG
    assert not any(KEY.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_classic_leaves_a_replacement_alone(shown):
    assert shown(LOG + KEY, KEYS, profile="classic") == LOG + "[redacted]"


def test_redacting_keeps_an_image(shown):
    blocks = shown([{"type": "text", "text": KEY}, IMAGE], KEYS)
    assert blocks == [{"type": "text", "text": "[redacted]"}, IMAGE]


@pytest.mark.parametrize(
    "withholder", [row(Block), row(BrokenRedactor), row(Broken, withholdOnError=True)]
)
def test_a_withheld_result_leaves_nothing(shown, home, withholder):
    [block] = shown([{"type": "text", "text": KEY + LOG}, IMAGE], withholder, MAIL)
    assert "withheld" in block["text"] and "'row'" in block["text"]
    assert KEY not in json.dumps(block) and not list(home.rglob("*.txt"))


def test_a_row_can_overrule_its_plugin(load):
    session = load({"insert": [row(BrokenRedactor, withholdOnError=False)]}).session("s")
    assert session.prepare([user(), *exchange("c", KEY)])[-1]["content"] == KEY


def test_a_wrapper_cannot_promise_to_withhold(load):
    with pytest.raises(ConfigError, match=r"row 'row'.*not a wrapper"):
        load({"insert": [row(BrokenWrapper, withholdOnError=True)]})
