"""A real coding agent with a scratch home, a dummy key and no network but a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from clients.inside import PORT
from support import ROOT

BIN = ROOT / ".venv/clients/node_modules/.bin"
GATEWAY, KEY = f"http://127.0.0.1:{PORT}/gateway", "dummy-key-7f3a"
UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
_PROVIDER = {"options": {"baseURL": f"{GATEWAY}/v1", "apiKey": KEY}}
_OPENCODE_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")

# Each client's own settings name a gateway, which is the model.
SETTINGS = {
    "claude": (".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}})),
    "codex": (
        ".codex/config.toml",
        f'openai_base_url = "{GATEWAY}/v1"\nchatgpt_base_url = "{GATEWAY}/backend-api/"\n'
        "check_for_update_on_startup = false\nanalytics.enabled = false\n"
        "feedback.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n"
        'sandbox_mode = "workspace-write"\nprojects."$PROJECT".trust_level = "trusted"\n',
    ),
    "opencode": (
        ".config/opencode/opencode.json",
        json.dumps(
            {
                "$schema": "https://opencode.ai/config.json",
                "provider": {
                    "anthropic": _PROVIDER,
                    "openai": _PROVIDER,
                    "chat": _PROVIDER | {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}},
                },
                "enabled_providers": ["anthropic", "openai", "chat"],
                "model": "anthropic/claude-sonnet-5",
                "share": "disabled",
            }
        ),
    ),
}
_ENVIRONMENT = {
    "claude": {
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    },
    "codex": {"CODEX_API_KEY": KEY},
    "opencode": {f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE_OFF}
    | {"npm_config_offline": "true"},
}
_START = {
    "claude": ["-p", "--permission-mode", "manual", "--allowedTools=Bash(python3 *)"],
    "codex": ["exec"],
    "opencode": ["run"],
}
_RESUME = {"claude": ["--continue"], "codex": ["resume", "--last"], "opencode": ["--continue"]}


def can_isolate():
    probe = [*UNSHARE, "ip", "link", "set", "lo", "up"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


@dataclass
class Outcome:
    status: int
    output: str
    last_line: str
    requests: list

    def at(self, step):
        """The requests that the model answered with this step, such as "main 2"."""
        return [each for each in self.requests if each.get("step") == step]

    def text(self, step):
        body = self.at(step)[-1]["body"]
        return json.dumps(body.get("messages") or body["input"])


class Rig:
    def __init__(self, client, folder, home):
        self.client, self.folder, self._runs = client, folder, 0
        self.project, self.user = folder / "project", folder / "user"
        for each in (self.project, folder / "tmp"):
            each.mkdir()
        shutil.copy(Path(__file__).with_name("noisy.py"), self.project)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        name, text = SETTINGS[client]
        self.settings = self.user / name
        self.settings.parent.mkdir(parents=True)
        self.settings.write_text(text.replace("$PROJECT", str(self.project)))
        path = [
            BIN,
            Path(shutil.which("node")).parent,
            Path(sys.executable).parent,
            "/usr/bin:/bin",
        ]
        self.environment = _ENVIRONMENT[client] | {
            "PATH": ":".join(map(str, path)),
            "HOME": str(self.user),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "HF_HUB_OFFLINE": "1",
            "TOKEN_OPTIMIZER_HOME": str(home),
        }

    def run(self, lanes, *flags, resume=False, direct=False, prompt="Find the fault. RIG:main"):
        self._runs += 1
        (requests := self.folder / f"requests-{self._runs}").mkdir()
        ours = [] if direct else [sys.executable, "-m", "token_optimizer", "run"]
        arguments = [*_START[self.client], *_RESUME[self.client] * resume, *flags, prompt]
        job = {
            "command": [*ours, self.client, *arguments],
            "environment": self.environment,
            "folder": str(self.project),
            "lanes": lanes,
            "requests": str(requests),
            "first": 1000 * self._runs,
        }
        done = subprocess.run(
            [*UNSHARE, sys.executable, "-m", "clients.inside"],
            input=json.dumps(job),
            cwd=ROOT / "tests",
            capture_output=True,
            text=True,
        )
        seen = [json.loads(path.read_text()) for path in sorted(requests.iterdir())]
        last_line = done.stderr.strip().rpartition("\n")[2]
        return Outcome(done.returncode, done.stdout + done.stderr, last_line, seen)
