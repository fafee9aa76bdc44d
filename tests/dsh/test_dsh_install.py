"""`token-optimizer dsh`, on real profiles."""

import json
import shutil

import pytest
from click.testing import CliRunner
from dsh.rig import ROW

from token_optimizer.cli import main

MANIFEST = {"name": "mine", "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base"]}}}


@pytest.fixture
def dsh(rig):
    def dsh(command, profile="sdk", *options):
        return CliRunner().invoke(
            main, ["dsh", command, "--profile", profile, *options], env=rig.env
        )

    return dsh


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def make_profile(rig, data):
    manifest = rig.home / "profiles" / "mine" / "package.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_bytes(data)
    return manifest


def test_install_checks_activation_and_doctor_says_what_is_wrong(rig, dsh):
    installed = dsh("install", "web")
    assert installed.exit_code == 0, installed.output
    assert "ok       activation" in installed.output and "warning  tokenizers" in installed.output
    assert not rig.model.requests
    folder = rig.home / "profiles" / "web"

    (folder / "rival.js").write_text("export function apply() {}")
    rows = [{"insert": [{"id": "dsh-headroom", "name": "./rival.js"}]}]
    rows += [{"id": ROW, "config": {"profile": "leen"}}]
    (folder / "cordis.patch.yml").write_text(json.dumps(rows))
    examined = dsh("doctor", "web", "--json")
    findings = {each["check"]: each for each in json.loads(examined.output)["findings"]}
    assert examined.exit_code == 1
    assert "did you mean 'lean'" in findings["activation"]["detail"]
    assert findings["other plugins"]["status"] == "warning"
    assert findings["other plugins"]["detail"].startswith("dsh-headroom")

    rows = [{"id": ROW, "config": "classic", "compaction": False}, {"id": "token-optimizer"}]
    misplaced = rig.patches(*rows)[1]
    examined = dsh("doctor", "web", "--patch", misplaced)
    assert examined.exit_code == 1 and "key 'config' must be a mapping" in examined.output
    assert "key 'compaction' is beside `config:`" in examined.output
    assert examined.output.count("DSH skips a row") == 1

    off = rig.patches({"id": ROW, "disabled": True})[1]
    assert "a patch disables the row" in dsh("doctor", "web", "--patch", off).output
    broken = rig.patches({"id": "token-meter", "disabled": True})[1]
    assert "tokenMeter" in dsh("doctor", "web", "--patch", broken).output

    bundle = folder / "node_modules" / ROW
    (bundle / "link.js").write_text("")
    assert "not that of this version" in dsh("doctor", "web").output
    (bundle / "installed.json").write_text(json.dumps({"python": str(rig.folder / "gone")}))
    assert "is gone" in dsh("doctor", "web").output
    shutil.rmtree(bundle)
    assert "its files are gone" in dsh("doctor", "web").output
    assert "Removed" in dsh("uninstall", "web").output
    assert "not installed" in dsh("doctor", "web").output


@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_installing_twice_and_uninstalling_restores_the_profile(rig, dsh, start, newline):
    text = start + json.dumps(MANIFEST, indent=4).replace("\n", newline)
    manifest = make_profile(rig, text.encode())
    before = files_in(rig.home)
    rig.install("mine")
    once = files_in(rig.home)
    rig.install("mine")
    assert files_in(rig.home) == once
    assert json.loads(manifest.read_bytes())["dsh"]["profile"]["bundles"][-1] == ROW
    assert "Removed" in dsh("uninstall", "mine").output
    assert files_in(rig.home) == before
    assert "Not installed" in dsh("uninstall", "mine").output


def test_uninstalling_keeps_later_changes(rig, dsh):
    manifest = make_profile(rig, json.dumps(MANIFEST).encode())
    rig.install("mine")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"name": "renamed"}))
    dsh("uninstall", "mine")
    assert json.loads(manifest.read_text()) == MANIFEST | {"name": "renamed"}


@pytest.mark.parametrize(
    "data, message",
    [
        ("{", "is not JSON"),
        ("[]", "has no list at dsh.profile.bundles"),
        (json.dumps(MANIFEST | {"dependencies": {ROW: "0.3.0"}}), f"remove {ROW}"),
    ],
)
def test_a_profile_that_cannot_take_the_plugin_is_left_alone(rig, dsh, data, message):
    make_profile(rig, data.encode())
    before = files_in(rig.home)
    refused = dsh("install", "mine")
    assert refused.exit_code == 1 and message in refused.output
    assert files_in(rig.home) == before


@pytest.mark.parametrize(
    "name, message", [("../up", "not the name of a profile"), ("typo", "there is no profile")]
)
def test_a_wrong_profile_name_is_refused(dsh, name, message):
    refused = dsh("install", name)
    assert refused.exit_code == 1 and message in refused.output
