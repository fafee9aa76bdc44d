import pytest
from proxy.bench import Proxy, Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def start(upstream):
    """`start(*options)` is a running `token-optimizer proxy` in front of `upstream`."""
    started = []

    def start(*options, **environment):
        started.append(Proxy("--upstream", f"{upstream.url}/base", *options, **environment))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def proxy(start):
    return start()
