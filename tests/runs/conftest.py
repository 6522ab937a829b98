"""Every test that takes ``stores`` runs on SQLite, on PostgreSQL, and on Valkey beside SQLite."""

import pytest

from tests.services import postgres, valkey


@pytest.fixture(scope="package")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(scope="package")
def valkey_server():
    with valkey() as server:
        yield server


def _database(kind, request, tmp_path):
    pytest.importorskip("sqlalchemy", reason="needs the extra 'serve'")
    if kind != "postgres":
        return f"sqlite:///{tmp_path}/chats.db"
    server = request.getfixturevalue("postgres_server")
    server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return server.url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    return _database(request.param, request, tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "valkey"])
def stores(request, tmp_path):
    """Keyword arguments for ``Runs``."""
    broker = request.getfixturevalue("valkey_server").url if request.param == "valkey" else None
    return {"database": _database(request.param, request, tmp_path), "broker": broker}
