import shutil
from importlib.util import find_spec

import pytest
from dsh.rig import Rig, has_sandbox
from dsh.scripted_model import ScriptedModel
from dsh.web import PATIENCE_MS, Web
from playwright.sync_api import expect, sync_playwright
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


@pytest.fixture
def web(rig, shell):
    require(chromium := shutil.which("chromium"), "chromium is not on PATH")
    with sync_playwright() as driver:
        expect.set_options(timeout=PATIENCE_MS)
        web = Web(rig, driver.chromium.launch(executable_path=chromium))
        yield web
        web.stop()
