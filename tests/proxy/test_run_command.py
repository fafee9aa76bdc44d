"""`run` with a stand-in for the client: what it is given, its terminal, signals and status."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from proxy.bench import COMMAND

from token_optimizer.proxy.clients import Invocation, Unreachable, claude, codex, opencode

OURS = "http://127.0.0.1:1/path"
COUNTS_SIGNALS = """
import os, signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", os.isatty(0), flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.4)
sys.exit(40 + len(seen))
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for folder in ("user/.claude", "user/.codex", "project/.claude", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    for name in [each for each in os.environ if each.startswith(("ANTHROPIC", "CLAUDE", "CODEX"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(claude, "MANAGED", tmp_path / "managed")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "user"


@pytest.fixture
def install(tmp_path):
    def install(code, name="claude"):
        (path := tmp_path / "bin" / name).write_text(f"#!{sys.executable}\n{code}")
        path.chmod(0o700)
        return str(path)

    return install


@pytest.fixture
def configure(tmp_path):
    def configure(client, *arguments, program="", **environment):
        return client.configure(Invocation(program, arguments, environment, OURS, ["m"], tmp_path))

    return configure


def run(*arguments):
    return subprocess.run([*COMMAND, "run", *arguments], capture_output=True, text=True)


def settings_of(launch):
    return json.loads(Path(launch.arguments[0].removeprefix("--settings=")).read_text())


def test_arguments_output_and_status_are_the_clients(install):
    install("import sys; print(sys.argv[3:]); sys.exit(7)")
    done = run("claude", "--help", "--holdout", "a b", "--", "-x")
    assert (done.returncode, done.stdout) == (7, "['--help', '--holdout', 'a b', '--', '-x']\n")
    assert done.stderr.startswith("token-optimizer: no request came through: Claude Code ended")
    assert done.stderr.count("\n") == 1


def test_a_client_that_is_missing_or_out_of_reach(install, monkeypatch):
    assert "`codex` is not on the PATH" in run("codex").stderr
    install("import sys; print(sys.argv[1:])")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    done = run("claude", "-p", "Hi")
    assert done.stdout == "['-p', 'Hi']\n" and "CLAUDE_CODE_USE_BEDROCK is set" in done.stderr


def test_a_signal_reaches_the_client_and_ends_us_as_it_ends_that(install):
    install("import time; print(flush=True); time.sleep(60)")
    with subprocess.Popen([*COMMAND, "run", "claude"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.stdout.read() == b"" and process.wait(20) == -signal.SIGTERM


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("by_keyboard", [True, False])
def test_on_a_terminal_an_interrupt_arrives_once(install, by_keyboard):
    install(COUNTS_SIGNALS)
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(COMMAND[0], [*COMMAND, "run", "claude"])
    with os.fdopen(terminal, "r+b", buffering=0) as screen:
        assert screen.readline().strip() == b"ready True"
        screen.write(b"\x03") if by_keyboard else os.kill(pid, signal.SIGINT)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 41


def test_a_client_that_suspends_itself_suspends_the_run(install):
    install("import signal, sys; signal.raise_signal(signal.SIGSTOP); sys.exit(3)")
    process = subprocess.Popen([*COMMAND, "run", "claude"], process_group=0)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    time.sleep(0.1)
    process.send_signal(signal.SIGCONT)
    assert process.wait(20) == 3


def test_claude_keeps_tool_search_and_the_users_settings(configure, tmp_path):
    own = {"model": "opus", "permissions": {"allow": ["Edit"]}, "env": {"SECRET": "hidden"}}
    (file := tmp_path / "own.json").write_text("\ufeff" + json.dumps(own))
    launch = configure(claude, "--settings", "{}", "-p", f"--settings={file}", "Hi")
    assert launch.arguments[2:] == ["-p", "Hi"] and "hidden" not in str(launch.arguments)
    assert str(launch.routes[""]) == "https://api.anthropic.com"
    settings = settings_of(launch)
    assert settings["model"] == "opus" and settings["permissions"]["allow"] == [
        "Edit",
        "mcp__spill",
    ]
    expected = {"SECRET": "hidden", "ENABLE_TOOL_SEARCH": "true", "ANTHROPIC_BASE_URL": OURS}
    assert settings["env"].items() >= expected.items()
    off = configure(claude, ENABLE_TOOL_SEARCH="false", HTTPS_PROXY="http://out", NO_PROXY="a")
    assert "ENABLE_TOOL_SEARCH" not in settings_of(off)["env"]
    assert off.environment["NO_PROXY"] == "a,127.0.0.1" and off.network["NO_PROXY"] == "a"


def test_claudes_upstream_follows_its_layers_and_its_trust(configure, user, tmp_path):
    def name(path, host):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": f"https://{host}"}}))

    def upstream(*arguments):
        return configure(claude, *arguments, ANTHROPIC_BASE_URL="https://shell").routes[""].host

    assert upstream() == "shell"
    name(user / ".claude/settings.json", "user")
    assert upstream() == "user"
    name(Path(".claude/settings.json"), "project")
    with pytest.raises(Unreachable, match="trust the folder"):
        upstream()
    assert (upstream("-p"), upstream("--setting-sources", "user")) == ("project", "user")
    trusted = {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}
    (user / ".claude.json").write_text(json.dumps(trusted))
    name(Path(".claude/settings.local.json"), "local")
    assert upstream() == "local"
    name(tmp_path / "managed/managed-settings.json", "policy")
    with pytest.raises(Unreachable, match="managed settings"):
        upstream()
    (user / ".claude/settings.json").write_text("{")
    with pytest.raises(Unreachable, match=r"settings\.json are malformed"):
        upstream()


def test_codexs_upstream_follows_its_layers(configure, user):
    assert configure(codex, "exec", "Hi").routes == {"": None}
    (user / ".codex/config.toml").write_text('openai_base_url = "https://base/v1"\r\n')
    own = 'model_provider = "own"\n[model_providers.own]\nbase_url = "https://profile/api"'
    (user / ".codex/work.config.toml").write_text(own)
    for arguments, upstream, key in [
        ([], "https://base/v1", "openai_base_url"),
        (["-pwork"], "https://profile/api", "model_providers.own.base_url"),
        (["exec", "-c", "openai_base_url=https://flag"], "https://flag", "openai_base_url"),
    ]:
        launch = configure(codex, *arguments, "Hi")
        assert str(launch.routes["/v1"]) == upstream and launch.arguments[-1] == "Hi"
        assert [each for each in launch.arguments if key in each][-1].endswith(f'"{OURS}/v1"')


def test_opencodes_providers_each_keep_their_upstream(configure, install):
    models = [
        ("anthropic", "@ai-sdk/anthropic", ""),
        ("deepseek", "@ai-sdk/openai-compatible", "https://api.deepseek.com"),
        ("own", "@ai-sdk/openai", ""),
        ("google", "@ai-sdk/google", ""),
        ("mixed", "@ai-sdk/openai", "https://one"),
        ("mixed", "@ai-sdk/openai", "https://two"),
    ]
    listed = ({"providerID": name, "api": {"npm": npm, "url": url}} for name, npm, url in models)
    answers = {
        "models": "\n".join(f"name\n{json.dumps(each, indent=2)}" for each in listed),
        "debug": json.dumps({"provider": {"own": {"options": {"baseURL": "https://own/v1"}}}}),
    }
    program = install(f"import sys; print({answers!r}[sys.argv[1]])", "opencode")
    given = '{"model": "own/m", "permission": "ask", /* mine */ }'
    launch = configure(opencode, program=program, OPENCODE_CONFIG_CONTENT=given)
    content = json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])
    assert {
        name: str(launch.routes[each["options"]["baseURL"].removeprefix(OURS)])
        for name, each in content["provider"].items()
    } == {
        "anthropic": "https://api.anthropic.com/v1",
        "deepseek": "https://api.deepseek.com",
        "own": "https://own/v1",
    }
    assert content["model"] == "own/m"
    assert list(content["permission"].items()) == [("*", "ask"), ("spill_*", "allow")]
