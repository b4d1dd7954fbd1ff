"""A real STAC API: stac-fastapi on PostgreSQL, on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from support.patience import PATIENCE
from support.postgres import postgres
from support.seaweed import free_ports
from support.server import wait_until


class StacApi:
    def __init__(self, url, log):
        self.url, self.log = url, log
        self.session = requests.Session()
        self.session.trust_env = False

    def post(self, path, document):
        reply = self.session.post(self.url + path, json=document, timeout=PATIENCE)
        assert reply.ok, reply.text

    def add_collection(self, name, items, bbox=(-180, -90, 180, 90)):
        extent = {"spatial": {"bbox": [bbox]}, "temporal": {"interval": [[None, None]]}}
        about = {"stac_version": "1.0.0", "description": name, "license": "other", "links": []}
        self.post("/collections", {"type": "Collection", "id": name, "extent": extent, **about})
        features = [item | {"collection": name} for item in items]
        self.post(f"/collections/{name}/items", {"type": "FeatureCollection", "features": features})

    def searches(self, method=""):
        """How many requests to /search it has answered."""
        return self.log.read_text().count(f"{method} /search")


@pytest.fixture(scope="session")
def stac_api(tmp_path_factory):
    (port,), log = free_ports(1), tmp_path_factory.mktemp("stac-api") / "log"
    env = os.environ | {
        "PGHOST": "127.0.0.1",
        "PGUSER": "postgres",
        "PGPASSWORD": "unused",
        "PGDATABASE": "postgres",
        "ENABLE_TRANSACTIONS_EXTENSIONS": "true",
    }
    app = [
        "--factory",
        "stac_fastapi.pgstac.app:create_app",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with postgres() as database, log.open("w") as out:
        env["PGPORT"] = str(database.port)
        subprocess.run([Path(sys.executable).with_name("pypgstac"), "migrate"], env=env, check=True)
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", "uvicorn", *app], env=env, stdout=out, stderr=out
        )
        try:
            wait_until(lambda: process.poll() is not None or "running on" in log.read_text())
            assert process.poll() is None, log.read_text()
            yield StacApi(f"http://127.0.0.1:{port}", log)
        finally:
            process.kill()
            process.wait()
