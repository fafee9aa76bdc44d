"""Each before and after in docs/reducers.md is what the reducers do."""

import re
from pathlib import Path

import pytest

from token_optimizer.reducers.output import Output
from token_optimizer.reducers.pipeline import BUILT_IN, reduce

PAGE = (Path(__file__).parents[2] / "docs" / "reducers.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```console\n\$ (.*?)\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)


def expand(before):
    def rows(match):
        return "".join(f"{match[1]}{i}{match[4]}" for i in range(int(match[2]), int(match[3]) + 1))

    return re.sub(r"(?m)^(.*)\{(\d+)\.\.(\d+)\}(.*\n)", rows, before)


def reduced(command, before):
    return reduce(Output(expand(before), "bash", {"command": command}))


@pytest.mark.parametrize(("command", "before", "after"), EXAMPLES, ids=[e[0] for e in EXAMPLES])
def test_example(command, before, after):
    assert reduced(command, before).text.strip("\n") == expand(after).strip("\n")


def test_every_reducer_that_shortens_without_a_budget_has_an_example():
    shown = {reduced(command, before).reducer for command, before, _ in EXAMPLES}
    assert {reducer.name for reducer in BUILT_IN} - shown == {"excerpt"}


def test_the_example_reducer():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    reducers = (*names["result_reducers"](), *BUILT_IN)
    text = "Refreshing state...\n" * 9 + "Plan: 1 to add\n"
    output = Output(text, "bash", {"command": "terraform plan"})
    assert reduce(output, None, reducers).text == "[lines 1-9 omitted]\nPlan: 1 to add\n"
