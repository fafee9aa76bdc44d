import pytest
from stores.server import Server, Wire, programs
from support import require


@pytest.fixture(scope="session")
def server():
    require(programs(), "PostgreSQL's server is not installed")
    with Server() as running:
        yield running


@pytest.fixture
def database(server, monkeypatch):
    """The URL of an empty database, which is now the store."""
    monkeypatch.setenv("TOKEN_OPTIMIZER_STORE", url := server.url(server.new_database()))
    return url


@pytest.fixture
def wire(server, monkeypatch):
    """The same, behind a `Wire`."""
    with Wire(server.port) as between:
        url = server.url(server.new_database(), between.port)
        monkeypatch.setenv("TOKEN_OPTIMIZER_STORE", url)
        yield between


@pytest.fixture(params=["files", "postgres"])
def store(request):
    """Each of the two stores in turn. The database's URL, or None."""
    return request.getfixturevalue("database") if request.param == "postgres" else None
