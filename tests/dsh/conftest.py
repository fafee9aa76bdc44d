from importlib.util import find_spec

import pytest
from dsh.rig import Rig, has_sandbox
from dsh.scripted_model import ScriptedModel
from support import require


@pytest.fixture
def rig(tmp_path):
    require(find_spec("deepseek_harness"), "deepseek-harness-sdk is not installed")
    with ScriptedModel([]) as model:
        yield Rig(tmp_path, model)


@pytest.fixture
def shell():
    """For a test in which DSH runs a command."""
    require(has_sandbox(), "DSH's shell needs bubblewrap (bwrap), which is missing or cannot run")
