"""A small store, each kind of write to it, and all that can be seen of it afterwards."""

import hashlib
import mmap
import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from rasterio.transform import Affine
from shapely import box

from support import cases
from support.features import PLANE, geojson
from support.programs import need
from support.server import values

WIDTH, HEIGHT = 1088, 32
BOX = f"/bbox/0,0,{WIDTH},{HEIGHT}"


def write_raster(path, level, **options):
    """A file that lacks overviews, all of whose pixels and statistics tell its `level`."""
    pixels = cases.pattern(WIDTH, HEIGHT) % 8 + np.uint8(level)
    place = {"crs": PLANE, "transform": Affine(1, 0, 0, 0, -1, HEIGHT), "blockysize": 32}
    cases.write(path, pixels, **place | options)
    return path


def shapes(level):
    return geojson([box(0, 0, WIDTH / 2, HEIGHT), box(WIDTH / 2, 0, WIDTH, HEIGHT)], v=[level] * 2)


class Writes:
    """Each request in `all` changes the store that `reset` makes."""

    NAMES = ("upload", "replace", "change kind", "define", "restyle", "unstyle", "delete")

    def __init__(self, folder):
        self.old, new = (write_raster(folder / "a.tif", value).read_bytes() for value in (40, 80))
        stack = {"type": "Stack", "layers": ["other"]}
        self.all = {
            "upload": ("PUT", "/layers/new?title=New", {"data": new}),
            "replace": ("PUT", "/layers/map?title=New", {"data": new}),
            "change kind": ("PUT", "/layers/map", {"data": shapes(9)}),
            "define": ("PUT", "/layers/map", {"json": stack}),
            "restyle": ("PUT", "/layers/map/style", {"json": {"rescale": "3,4"}}),
            "unstyle": ("DELETE", "/layers/map/style", {}),
            "delete": ("DELETE", "/layers/map", {}),
        }

    def reset(self, server):
        server.session.delete(f"{server.url}/layers/new", timeout=60)
        server.send(shapes(1), "other")
        server.send(self.old, "map", title="Old")
        server.ask("PUT", "/layers/map/style", json={"rescale": "1,2"})

    def send(self, server, name):
        method, path, options = self.all[name]
        return server.session.request(method, server.url + path, timeout=60, **options)


def shown(server):
    """Each layer's description, file, and values at full size and from an overview."""
    seen = {}
    for layer in server.get("/layers").json()["layers"]:
        path = f"/layers/{layer['id']}"
        sizes = [f"{WIDTH // step}x{HEIGHT // step}" for step in (1, 4)]
        parts = [values(server.get(f"{path}{BOX}/{size}.tif", crs=PLANE))[0] for size in sizes]
        if layer["kind"] not in ("stack", "mosaic"):
            parts.append(server.get(f"{path}/source").content)
        seen[layer["id"]] = (layer, [hashlib.sha256(part).hexdigest() for part in parts])
    return seen


def files(data):
    """Those in a data folder, without the random part of an upload's name."""
    found = [
        str(Path(at, name).relative_to(data)) for at, _, all_ in os.walk(data) for name in all_
    ]
    return sorted(re.sub(r"(?<=[0-9a-f]{16})-\w{6}", "", name) for name in found)


class Disk:
    """Steers faulty_disk.c in servers that are started with `env`."""

    FAULTS = (None, "kill", "full", "full once")

    def __init__(self, library, plan):
        plan.write_bytes(bytes(8))
        with plan.open("r+b") as file:
            self.plan = mmap.mmap(file.fileno(), 8)
        self.env = {"LD_PRELOAD": str(library), "DISK_FAULT": str(plan)}

    def arm(self, fault, calls):
        """Lets this many calls pass first."""
        struct.pack_into("i", self.plan, 4, calls)
        struct.pack_into("i", self.plan, 0, self.FAULTS.index(fault))

    def disarm(self):
        """Whether the fault came."""
        struct.pack_into("i", self.plan, 0, 0)
        return self.has_struck()

    def has_struck(self):
        return struct.unpack_from("i", self.plan, 4)[0] < 0


@pytest.fixture
def disk(tmp_path):
    source, library = Path(__file__).with_name("faulty_disk.c"), tmp_path / "faulty_disk.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([need("gcc"), *flags, source, "-o", library], check=True)
    return Disk(library, tmp_path / "plan")
