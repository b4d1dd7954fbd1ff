"""A small store, each kind of write to it, and all that can be seen of it afterwards."""

import gzip
import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import xarray as xr
from rasterio.transform import Affine
from shapely import box

from support import cases, cubes, keys
from support.features import PLANE, geojson
from support.patience import PATIENCE
from support.server import rgba, values, wait_until

WIDTH, HEIGHT = 1088, 32
BOX = f"/bbox/0,0,{WIDTH},{HEIGHT}"


def write_raster(path, level, width=WIDTH, **options):
    """A file that lacks overviews, all of whose pixels and statistics tell its `level`."""
    pixels = cases.pattern(width, HEIGHT) % 8 + np.uint8(level)
    place = {"crs": PLANE, "transform": Affine(1, 0, 0, 0, -1, HEIGHT), "blockysize": 32}
    cases.write(path, pixels, **place | options)
    return path


def shapes(level):
    return geojson([box(0, 0, WIDTH / 2, HEIGHT), box(WIDTH / 2, 0, WIDTH, HEIGHT)], v=[level] * 2)


def write_cube(path, level):
    steps = np.stack([cases.pattern(WIDTH, HEIGHT) % 8 + np.uint8(level)] * 2)
    times = np.array(["2024-01-01", "2024-01-02"], "datetime64[s]")
    coordinates = {
        "time": times,
        "y": HEIGHT - 0.5 - np.arange(HEIGHT),
        "x": np.arange(WIDTH) + 0.5,
    }
    return cubes.save(xr.Dataset({"field": (list(coordinates), steps)}, coordinates), path)


class Writes:
    """Each request in `all` changes the store that `reset` makes, on a server with `FLAGS`."""

    NAMES = ("upload", "replace", "change kind", "define", "restyle", "unstyle", "delete")
    NAMES += ("retitle", "delete retitled", "upload packed", "upload table")
    NAMES += ("replace retitled", "replace cube", "delete cube")
    NAMES += ("replace indexed", "delete indexed", "define join", "define summary", "define map")
    FLAGS = ("--max-in-memory-file", "4000")

    def __init__(self, folder):
        self.old, new = (write_raster(folder / "a.tif", value).read_bytes() for value in (40, 80))
        old_cube, cube = (write_cube(folder / "a.nc", value).read_bytes() for value in (40, 80))
        old_indexed, indexed = (shapes(level).ljust(4096) for level in (2, 3))
        layer, rows = "/layers/map", "v,rate\n1,10\n"
        stack = {"type": "Stack", "layers": ["other"]}
        join = {"type": "Join", "layer": "other", "table": "rates", "on": "v"}
        summary = {"type": "Summary", "source": "other", "zones": "other"}
        self.all = {
            "upload": ("PUT", "/layers/new?title=New", {"data": new}),
            "replace": ("PUT", f"{layer}?title=New", {"data": new}),
            "change kind": ("PUT", layer, {"data": shapes(9)}),
            "define": ("PUT", layer, {"json": stack}),
            "restyle": ("PUT", f"{layer}/style", {"json": {"rescale": "3,4"}}),
            "unstyle": ("DELETE", f"{layer}/style", {}),
            "delete": ("DELETE", layer, {}),
            "retitle": ("PATCH", layer, {"json": {"title": "New", "attribution": None}}),
            # The new title replaces the one that PATCH gave, whose attribution stays.
            "replace retitled": ("PUT", f"{layer}?title=New", {"data": new}),
            "delete retitled": ("DELETE", layer, {}),
            "upload packed": ("PUT", "/layers/new", {"data": gzip.compress(new)}),
            "upload table": ("PUT", "/layers/new?geometry=none", {"data": rows}),
            "replace cube": ("PUT", f"{layer}?crs={PLANE}", {"data": cube}),
            "delete cube": ("DELETE", layer, {}),
            "replace indexed": ("PUT", layer, {"data": indexed}),
            "delete indexed": ("DELETE", layer, {}),
            "define join": ("PUT", "/layers/new", {"json": join}),
            "define summary": ("PUT", "/layers/new", {"json": summary}),
            "define map": ("PUT", "/layers/new", {"json": keys.map_of("other")}),
        }
        retitle = ("PATCH", layer, {"json": {"title": "Patched", "attribution": "Ours"}})
        # What a write needs first, by the last word of its name.
        self.needs = {
            "retitle": retitle,
            "retitled": retitle,
            "cube": ("PUT", f"{layer}?crs={PLANE}", {"data": old_cube}),
            "indexed": ("PUT", layer, {"data": old_indexed}),
            "join": ("PUT", "/layers/rates?geometry=none", {"data": rows}),
        }

    def reset(self, server, name="upload"):
        """Makes the store that the write of this name starts from."""
        server.session.delete(f"{server.url}/layers/new", timeout=PATIENCE)
        server.send(shapes(1), "other")
        server.send(self.old, "map", title="Old")
        server.ask("PUT", "/layers/map/style", json={"rescale": "1,2"})
        if need := self.needs.get(name.split()[-1]):
            method, path, options = need
            server.ask(method, path, **options)

    def send(self, server, name):
        method, path, options = self.all[name]
        return server.session.request(method, server.url + path, timeout=PATIENCE, **options)


def shown(server):
    """Each layer's description, file, features, and pixels at full size and from an overview."""
    seen = {}
    for layer in server.get("/layers").json()["layers"]:
        path, kind, parts = f"/layers/{layer['id']}", layer["kind"], []
        for step in () if kind == "table" else (1, 4):
            window = f"{path}{BOX}/{WIDTH // step}x{HEIGHT // step}"
            if kind == "map":
                parts.append(rgba(server.get(f"{window}.png", crs=PLANE)).tobytes())
            else:
                parts.append(values(server.get(f"{window}.tif", crs=PLANE))[0])
        if kind in ("vector", "table"):
            parts.append(server.get(f"{path}/features.geojson").content)
        if kind != "mosaic" and not layer.get("members"):
            parts.append(server.get(f"{path}/source").content)
        seen[layer["id"]] = (layer, [hashlib.sha256(part).hexdigest() for part in parts])
    return seen


def files(data):
    """Those in a data folder, without the random part of an upload's name."""
    found = [
        str(Path(at, name).relative_to(data)) for at, _, all_ in os.walk(data) for name in all_
    ]
    return sorted(re.sub(r"(?<=[0-9a-f]{16})-\w{6}", "", name) for name in found)


def write_large_mosaic(folder, kind):
    """The definition of a mosaic of so many scenes that it gets overviews of the whole layer, and
    stored footprints as a `folder`, or stored items as a `catalog`."""
    folder.mkdir()
    # A scene of this width needs neither overviews nor a thumbnail of its own.
    first = write_raster(folder / "0.tif", 40, width=512)
    if kind == "folder":
        for number in range(1, 260):
            shutil.copy(first, folder / f"{number}.tif")
        return {"type": "Mosaic", "url": str(folder)}
    grid = {"proj:code": PLANE, "proj:shape": [HEIGHT, 512]}
    item = {
        "type": "Feature",
        "stac_version": "1.1.0",
        "bbox": [0, 0, 0.0046, 0.0003],
        "properties": grid | {"proj:transform": [1, 0, 0, 0, -1, HEIGHT]},
        "assets": {"grey": {"href": "0.tif"}},
    }
    items = [item | {"id": str(number)} for number in range(500)]
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return {"type": "Mosaic", "url": str(folder / "items.json")}


def await_overviews(server):
    """Waits until the build of a large mosaic's overviews has ended, in any way."""
    wait_until(lambda: server.process.poll() is not None or "overviews" in server.log())


def commands_that_write(binary, folder):
    """Each command that writes one file, and that file, which is alone in its folder."""
    raster, vector = write_raster(folder / "a.tif", 40), folder / "a.geojson"
    vector.write_text(shapes(1))
    (folder / "out").mkdir()
    window = ["--crs", PLANE, "--bounds", f"0,0,{WIDTH},{HEIGHT}", "--size", f"{WIDTH}x{HEIGHT}"]
    flags = ["--backend", "cpu", "--data-dir", folder / "data", "--out"]
    return {
        arguments[0]: ([binary, *arguments, *flags, out], out)
        for arguments, out in [
            (["export", raster], folder / "out/a.tif"),
            (["rasterize", vector, *window], folder / "out/a.tif"),
            (["overlay", "union", vector, vector], folder / "out/a.fgb"),
        ]
    }
