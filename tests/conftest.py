import gzip

import pytest
from hypothesis import HealthCheck, settings
from support import SHARED

from token_optimizer import Host

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a home of its own, and downloads nothing unless it unsets the switch."""
    monkeypatch.setenv("TOKEN_OPTIMIZER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("DSH_HOME", raising=False)
    monkeypatch.delenv("TOKEN_OPTIMIZER_STORE", raising=False)
    return tmp_path / "home"


@pytest.fixture
def load():
    """`load(profile="classic")` is a host with those settings. Rows to patch in go first."""
    hosts = []

    def load(*entries, **config):
        hosts.append(Host.load([[{"id": "dsh-token-optimizer", "config": config}, *entries]]))
        return hosts[-1]

    yield load
    for host in hosts:
        host.close()


@pytest.fixture(scope="session")
def deepseek_tokenizer(tmp_path_factory):
    """The path of DeepSeek's tokenizer.json."""
    packed = SHARED / "data" / "deepseek-v4-tokenizer.json.gz"
    if not packed.exists():
        pytest.skip("DeepSeek's tokenizer is not in ../shared/data")
    path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return str(path)
