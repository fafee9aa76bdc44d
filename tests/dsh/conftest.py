import pytest
from dsh.rig import Rig
from dsh.scripted_model import ScriptedModel


@pytest.fixture
def rig(tmp_path):
    pytest.importorskip("deepseek_harness")
    with ScriptedModel([]) as model:
        yield Rig(tmp_path, model)
