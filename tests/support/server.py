"""The real binary, on a port of its own."""

import io
import itertools
import os
import re
import subprocess
import time
from pathlib import Path

import morecantile
import numpy as np
import requests
from PIL import Image
from rasterio.io import MemoryFile

from support.patience import PATIENCE

MERCATOR = morecantile.tms.get("WebMercatorQuad")


def environment(**extra):
    """This process's, without the variables that steer the tests or the user's AWS profile."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TILERY_") or name == "TILERY_GPU_LIBRARIES"
    }
    kept.pop("AWS_PROFILE", None)
    return kept | {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull} | extra


class Server:
    def __init__(self, binary, data, *arguments, env=None, listen="127.0.0.1:0", log=None):
        self.data, self.log_path = data, log or Path(f"{data}.log")
        command = [binary, "serve", "--listen", listen, "--data-dir", data, *arguments]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment(**env or {})
            )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on "), self.log()
        self.url = line.split()[-1].replace("0.0.0.0", "127.0.0.1")
        self.session = requests.Session()
        self.session.trust_env = False
        self.vector_tiles = 0
        self.ids = (f"layer{number}" for number in itertools.count())

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        assert "panicked" not in self.log()

    def log(self):
        return self.log_path.read_text()

    def ask(self, method, path, status=None, **options):
        reply = self.session.request(method, self.url + path, timeout=PATIENCE, **options)
        self.vector_tiles += reply.ok and ".mvt" in path
        assert reply.status_code == status if status else reply.ok, (
            f"{path}: {reply.status_code} {reply.text[:400]}"
        )
        return reply

    def get(self, path, **params):
        return self.ask("GET", path, params=params)

    def problem(self, method, path, status, **options):
        """The detail of an error, which must have this status."""
        reply = self.ask(method, path, status, **options)
        assert reply.headers["Content-Type"] == "application/problem+json"
        return reply.json()["detail"]

    def upload(self, path, name=None, **params):
        return self.send(Path(path).read_bytes(), name, **params)

    def send(self, body, name=None, **params):
        name = name or next(self.ids)
        self.ask("PUT", f"/layers/{name}", data=body, params=params)
        return Layer(self, name)

    def define(self, definition):
        name = next(self.ids)
        self.ask("PUT", f"/layers/{name}", json=definition)
        return Layer(self, name)

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        lines = [
            line
            for line in self.get("/metrics").text.splitlines()
            if re.match(rf"tilery_{name}[ {{]", line)
        ]
        assert lines, f"there is no metric {name}"
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            float(line.split()[-1]) for line in lines if all(pair in line for pair in wanted)
        )


class Layer:
    def __init__(self, server, name):
        self.server, self.name, self.path = server, name, f"/layers/{name}"

    def get(self, path="", **params):
        return self.server.get(self.path + path, **params)

    def problem(self, path, status, **params):
        return self.server.problem("GET", self.path + path, status, params=params)

    def centre_tile(self, zoom_offset=0):
        described = self.get().json()
        return MERCATOR.tile(*described["center"], described["maxzoom"] + zoom_offset)

    def tile(self, tile, suffix=".png", **params):
        return self.get(f"/tiles/{tile.z}/{tile.x}/{tile.y}{suffix}", **params)

    def native(self, source, extension, **params):
        """An image on a north-up dataset's own grid."""
        box = ",".join(map(repr, source.bounds))
        return self.get(
            f"/bbox/{box}/{source.width}x{source.height}.{extension}",
            crs=source.crs.to_string(),
            **params,
        )


def rgba(reply):
    return np.asarray(Image.open(io.BytesIO(reply.content)).convert("RGBA"))


def values(reply):
    """A COG's bands, and where it has data."""
    with MemoryFile(reply.content) as memory, memory.open() as file:
        return file.read(), file.dataset_mask() > 0


def wait_until(condition):
    """Polls patiently: background work has a low priority, and crawls on a busy machine."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def ended_job(server, job_id):
    """A job once it has ended. Jobs have the lowest priority, so one `wait` may not be enough."""

    def job():
        return server.get(f"/jobs/{job_id}", wait=60).json()

    wait_until(lambda: job()["state"] not in ("queued", "running"))
    return job()
