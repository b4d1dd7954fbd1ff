"""A real TiTiler beside Tilery, and files for both to serve."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from sides import Pair, write_files
from support.server import wait_until

PEER = Path(__file__).parents[2] / "benches"


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("cog"))


@pytest.fixture(scope="session")
def titiler(tmp_path_factory):
    """Its address."""
    log = tmp_path_factory.mktemp("titiler") / "log"
    command = [sys.executable, "-m", "uvicorn", "titiler_peer:app", "--app-dir", PEER]
    with log.open("w") as out:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0", "--no-access-log"], stderr=out
        )
    try:
        wait_until(lambda: process.poll() is not None or "running on" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield re.search(r"running on (\S+)", log.read_text())[1]
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def both(server, titiler, files):
    with requests.Session() as session:
        session.trust_env = False
        yield Pair(session, server.url, titiler, files)
