"""A database, and a server that may read it."""

import pytest
from support.postgres import postgres
from support.server import Server


@pytest.fixture(scope="session")
def database():
    with postgres() as database:
        yield database.with_postgis()


@pytest.fixture(scope="session")
def live(binary, database, tmp_path_factory):
    flags = ["--backend", "cpu", "--allow", database.url()]
    server = Server(binary, tmp_path_factory.mktemp("live") / "data", *flags)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def publish(live, database):
    """Defines a layer of a table. Its URL has no credentials, so those of --allow apply."""

    def publish(table, **options):
        return live.define({"type": "Source", "url": database.url(""), "table": table, **options})

    return publish
