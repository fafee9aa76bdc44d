"""Stand-ins for the coding agents, so that `run` is tried as the manual shows it.

Each asks the model once, at the address that `run` gave it, and prints its arguments.
"""

import json
import os
import sys

from proxy.bench import body

CLIENT = """
import json, os, re, sys
from http.client import HTTPConnection
from pathlib import Path

name, arguments = Path(sys.argv[0]).name, sys.argv[1:]
if arguments == ["debug", "config"]:
    print("{}")
    sys.exit()
if arguments == ["models", "--verbose"]:
    api = {"npm": "@ai-sdk/anthropic", "url": os.environ["ANTHROPIC_BASE_URL"] + "/v1"}
    print(json.dumps({"providerID": "anthropic", "api": api}, indent=1))
    sys.exit()
if name == "claude":
    given, path = Path(arguments[0].removeprefix("--settings=")).read_text(), "/v1/messages"
elif name == "codex":
    given, path = " ".join(arguments), "/responses"
else:
    given, path = os.environ["OPENCODE_CONFIG_CONTENT"], "/messages"
address, base = re.search(r'"http://(127\\.0\\.0\\.1:\\d+)([^"]*)"', given).groups()
connection = HTTPConnection(address, timeout=30)
connection.request("POST", base + path, BODY, {"x-api-key": "sk-ant-api-dummy"})
assert b"Done." in connection.getresponse().read()
print(json.dumps(arguments))
"""


def new_user(folder, upstream):
    """The environment of someone with no logs, whose only agents are stand-ins for `upstream`."""
    for name in ("bin", ".codex"):
        (folder / name).mkdir(parents=True)
    (folder / ".codex/config.toml").write_text(f'openai_base_url = "{upstream.url}/v1"')
    for name, api in {"claude": "anthropic", "codex": "responses", "opencode": "anthropic"}.items():
        program = folder / "bin" / name
        program.write_text(f"#!{sys.executable}\nBODY = {json.dumps(body(api))!r}{CLIENT}")
        program.chmod(0o700)
    return {
        **{name: os.environ[name] for name in ("TOKEN_OPTIMIZER_HOME", "HF_HUB_OFFLINE")},
        "HOME": str(folder),
        "PATH": str(folder / "bin"),
        "ANTHROPIC_BASE_URL": upstream.url,
        "PYTHONUTF8": "1",
    }
