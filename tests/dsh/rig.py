"""The real DSH in a home of its own, offline, talking to the scripted model."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from dsh.scripted_model import Call

from token_optimizer.adapters.dsh.install import Profile, install

HERE = Path(__file__).parent
ROW = "dsh-token-optimizer"
FIGURES = f"plugin:{ROW}/figures"
DSH = [sys.executable, "-c", "from deepseek_harness_runtime import main; main()"]
FAILING_RUN = "".join(
    [
        "============================= test session starts ==============================\n",
        *(f"tests/test_cart.py::test_case_{n} PASSED [{n // 7:3}%]\n" for n in range(600)),
        "tests/test_cart.py::test_total FAILED [100%]\n",
        "=================================== FAILURES ===================================\n",
        "E       assert 41 == 42\n",
        "========================= 1 failed, 600 passed in 3.21s ========================\n",
    ]
)
RUN_TESTS = Call("bash", {"description": "Run the tests", "command": "sh ./run-tests"})


@cache
def has_sandbox():
    """On Linux, DSH's shell needs bubblewrap, which some containers have but cannot run."""
    if sys.platform != "linux":
        return True
    probe = [shutil.which("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "true"]
    return bool(probe[0]) and subprocess.run(probe, capture_output=True).returncode == 0


class Rig:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.home, self.workspace = folder / "dsh", folder / "workspace"
        for name in ("workspace", "user", "tmp"):
            (folder / name).mkdir(parents=True)
        (self.workspace / "run-tests").write_text(f"cat <<'END'\n{FAILING_RUN}END\nexit 1\n")
        self.env = {
            "DSH_HOME": str(self.home),
            "HOME": str(folder / "user"),
            "TMPDIR": str(folder / "tmp"),
            "DEEPSEEK_BASE_URL": model.url,
            "DEEPSEEK_API_KEY": "scripted",
            "DSH_TELEMETRY_DISABLED": "1",
            "HF_HUB_OFFLINE": "1",
        }

    def install(self, name):
        with pytest.MonkeyPatch.context() as patch:
            for key, value in self.env.items():
                patch.setenv(key, value)
            install(profile := Profile.named(name))
        return profile

    def patches(self, *rows, **config):
        """The offline patch, then one with these rows and our row's `config`."""
        path = self.folder / "test.patch.yml"
        path.write_text(json.dumps([*rows, *([{"id": ROW, "config": config}] if config else [])]))
        return str(HERE / "offline.patch.yml"), str(path)

    def sdk(self, *rows, **config):
        from deepseek_harness import DeepSeekHarness

        return DeepSeekHarness(
            dsh_home=str(self.home),
            cwd=str(self.workspace),
            env=self.env,
            patches=self.patches(*rows, **config),
            initialize_timeout_seconds=120,
            request_timeout_seconds=120,
            shutdown_timeout_seconds=30,
        )

    def start(self, profile, patches, *arguments):
        return subprocess.Popen(
            [*DSH, "--profile", profile, *(f"--patch={each}" for each in patches), *arguments],
            env=os.environ | self.env,
            cwd=self.workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def turn(self, session, script, prompt="Carry on.", on_notification=None):
        """Run one turn that must use up `script`. Returns its events and its requests."""
        self.model.play(script)
        before = len(self.model.requests)
        result = session.run(prompt, on_notification=on_notification)
        assert result.finish_reason == "completed", result.events[-1]
        assert not self.model.steps_left
        return result.events, self.model.requests[before:]

    def signal_child(self, number):
        """Signal the Python child that this rig's DSH started, known by its home."""
        if not Path("/proc/self").exists():
            pytest.skip("finding the child needs /proc")
        ending, found = f"adapters.dsh\0{self.home}\0".encode(), []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [int(path.parent.name)] * path.read_bytes().endswith(ending)
        (child,) = found
        os.kill(child, number)


def window(tokens):
    models = [{"id": "deepseek-flash", "contextWindow": tokens}]
    config = {"defaultContextWindow": tokens, "maxTokens": 4000, "models": models}
    return {"id": "llm-deepseek", "config": config}


def spill_in(text):
    return re.findall(r"sha256:[0-9a-f]{12,64}", text)[-1]


def retrieve(query, source=lambda request: request.tool_results[-1]):
    """A step that searches the archived text that `source` names."""
    return lambda request: Call(
        "retrieve_spill", {"spillId": spill_in(source(request)), "query": query}
    )


def checkpoint_in(request):
    """The text block that holds the request's checkpoint."""
    blocks = (block for message in request.body["messages"] for block in message["content"])
    (text,) = (b["text"] for b in blocks if "<compacted-summary>" in b.get("text", ""))
    return text


def data_of(events, kind):
    return [event["data"] for event in events if event["type"] == kind]
