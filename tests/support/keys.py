"""Servers with keys, and small layers in one place for them to guard."""

import json

import morecantile
import numpy as np
from rasterio.transform import from_bounds
from shapely import box

from . import cases, cubes
from .features import geojson
from .server import Server

ADMIN = "admin-t0ken"
BOUNDS, PLACE = (10, 45, 11, 46), (10.5, 45.5)
TILE = morecantile.tms.get("WebMercatorQuad").tile(*PLACE, 9)


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def token_of(key):
    return f"{key}-t0ken"


def settings(public=(), **keys):
    """A settings file. Each key is given as its layers and its rights."""
    lines = [f"public_layers = {json.dumps(list(public))}"]
    for name, (layers, rights) in keys.items():
        lines += [f"[keys.{name}]", f'token = "{token_of(name)}"']
        lines += [f"layers = {json.dumps(layers)}", f"rights = {json.dumps(rights)}"]
    return "\n".join(lines) + "\n"


def start_with_keys(binary, folder, text, *flags):
    """A server whose own session has the write token, and which may read the files in `folder`."""
    (folder / "tilery.toml").write_text(text)
    own = ["--config", folder / "tilery.toml", "--token", ADMIN, "--allow", folder]
    server = Server(binary, folder / "data", "--backend", "cpu", *own, *flags)
    server.session.headers.update(bearer(ADMIN))
    return server


def ask_as(server, key, method, path, **options):
    """The reply to the holder of a key, or for None to a caller with no token."""
    headers = {"Authorization": None} | bearer(key and token_of(key)) | options.pop("headers", {})
    return server.session.request(method, server.url + path, headers=headers, **options)


def write_dem(path, base=100):
    pixels = base + cases.pattern(32, 32).astype("float32")
    cases.write(path, pixels, crs="EPSG:4326", transform=from_bounds(*BOUNDS, 32, 32))
    return path


def write_cube(path, name="field"):
    times = np.array(["2024-01-01", "2024-01-02"], "datetime64[s]")
    lons, lats = np.linspace(10.05, 10.95, 10), np.linspace(45.95, 45.05, 10)
    return cubes.save(
        cubes.on_degrees(lons, lats, times, **{name: cubes.numbered(2, 10, 10)}), path
    )


def zones(word):
    shapes = [box(10.1, 45.1, 10.9, 45.6), box(10.1, 45.6, 10.9, 45.9)]
    return geojson(shapes, None, name=[f"{word} south", f"{word} north"], pop=[10, 90])


def map_of(layer_id, *layers, **more):
    """A MapLibre style that fills a vector layer, whose source is called `s`."""
    sources = {"s": {"type": "vector", "url": f"tilery://{layer_id}"}}
    fill = {"id": "fill", "type": "fill", "source": "s"}
    return {"version": 8, "sources": sources, "layers": [fill, *layers], **more}
