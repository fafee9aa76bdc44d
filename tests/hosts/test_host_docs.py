"""Each example on the hosts' pages runs as written, with the default host and a real test run."""

import pytest
from hosts.loopback import retrieve, spill_in
from hosts.wire import Reply
from support import code_blocks

from token_optimizer import SummaryRequest

PAGES = ("openai", "anthropic", "pydantic-ai", "langchain", "openai-agents")
EXAMPLES = {
    f"{page}-{number}": code
    for page in PAGES
    for number, code in enumerate(code_blocks(f"docs/hosts/{page}.md", "python"))
}
SUITE = """
import unittest
class Lamp(unittest.TestCase):
    def test_switch(self):
        self.assertEqual(1, 2)
for number in range(300):
    setattr(Lamp, f"test_case_{number}", lambda self: None)
"""


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, model, tmp_path, monkeypatch, capsys):
    (tmp_path / "test_lamp.py").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    model.script = [
        Reply(calls=[("run_tests", {})]),
        lambda seen: retrieve(spill_in(seen.results[0]), query="test_case_217"),
        "test_switch fails.",
    ]
    exec(EXAMPLES[name], example := {"__name__": "example"})

    assert capsys.readouterr().out == "test_switch fails.\n"
    reduced, retrieved = model.requests[-1].results
    assert "1 != 2" in reduced and "test_case_217" not in reduced
    assert "test_case_217" in retrieved
    if summarize := example.get("summarize"):
        model.script = ["Notes.", Reply("No", cut_off=True)]
        request = SummaryRequest([{"role": "user", "content": "Sum up."}], None, None, 99)
        whole, cut = summarize(request), summarize(request)
        assert (whole.text, whole.cut_off, cut.cut_off) == ("Notes.", False, True)
        assert model.requests[-1].max_tokens == 99
