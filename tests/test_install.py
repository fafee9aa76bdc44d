"""A wheel and a git URL, each installed outside the checkout, run the README's commands."""

import re
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from proxy.bench import Upstream
from stand_ins import new_user
from support import ROOT, require

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
SHIPPED = ("cordis.yml", "cordis.patch.yml", "preset-cordis.yml", "docs/samples/session.json")


def wheel(source):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent, source], check=True)
    (built,) = source.parent.glob("*.whl")
    return built


def git_url(source):
    require(shutil.which("git"), "git is not installed")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        subprocess.run(["git", *identity, *step], cwd=source, check=True, capture_output=True)
    (requirement,) = re.findall(r'"(.* @ git\+URL)"', (ROOT / "README.md").read_text("utf-8"))
    # Older pips refuse a named requirement whose URL has no host.
    return requirement.replace("URL", source.as_uri().replace("file://", "file://localhost"))


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_replays_runs_and_serves_the_dashboard(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__"))
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package(source)], check=True)
    shutil.rmtree(source)
    for name in SHIPPED:
        assert (site / "token_optimizer" / name).read_bytes() == (ROOT / name).read_bytes()

    command = site / "bin" / "token-optimizer"
    with Upstream() as upstream:
        environment = new_user(tmp_path / "user", upstream) | {"PYTHONPATH": str(site)}
        outside = {"cwd": tmp_path, "env": environment, "encoding": "utf-8"}

        def output(*words):
            return subprocess.check_output(words, stderr=subprocess.STDOUT, timeout=60, **outside)

        where = output(sys.executable, "-c", "import token_optimizer as t; print(t.__file__)")
        assert where.startswith(str(site))
        assert "SPILL_ID" in output(command, "compress", ROOT / "docs/samples/pytest.log")
        assert re.search(r"this is the sample.*\$\d", output(command, "replay"), re.DOTALL)
        assert "1 call billed" in output(command, "run", "claude")
        assert [seen.is_reduced for seen in upstream.seen] == [True]

    with subprocess.Popen([command, "dashboard"], stdout=subprocess.PIPE, **outside) as dashboard:
        try:
            address = urlsplit(dashboard.stdout.readline().strip())
            connection = HTTPConnection(address.netloc, timeout=30)
            connection.request("GET", f"/?{address.query}")
            page = connection.getresponse()
            assert page.status == 200 and "claude-sonnet-5" in page.read().decode()
        finally:
            dashboard.terminate()
