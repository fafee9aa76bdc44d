"""The examples of docs/hosts/dsh.md."""

import shlex

from click.testing import CliRunner
from dsh.rig import RUN_TESTS, retrieve
from dsh.scripted_model import Say
from support import code_blocks

from token_optimizer.cli import main


def test_the_examples_install_and_configure_a_headless_agent(rig, shell):
    commands, patch = (code_blocks("docs/hosts/dsh.md", kind)[0] for kind in ("sh", "yaml"))
    for line in commands.splitlines():
        result = CliRunner().invoke(main, shlex.split(line)[1:], env=rig.env)
        assert result.exit_code == 0, result.output
    # The home's patch is the one that Python reads too, and it holds rows that are not ours.
    others = "- id: tools\n  config:\n    mode: !!js process.env.DSH_TOOLS_MODE\n"
    (rig.home / "cordis.patch.yml").write_text(patch + others)

    rig.model.play([RUN_TESTS, retrieve("test_case_345 "), Say("Done.")])
    output, errors = rig.start("headless", rig.patches(), "Test it.").communicate(timeout=120)
    assert output.strip().endswith("Done.") and "token-optimizer" not in errors
    reduced, found = max((request.tool_results for request in rig.model.requests), key=len)
    assert "chars omitted" in reduced and "test_case_345 PASSED" in found
