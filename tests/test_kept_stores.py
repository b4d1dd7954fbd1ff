"""Stores that releases made open whole in every later one. Never change them to make this pass."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stores.content import COLOURS, FIELDS, FLOOD, PATTERN, WIDE
from support import old_uploads
from support.features import PLANE, window
from support.server import Layer, rgba, values

STORES = Path(__file__).parent / "stores"


def inside(shape):
    west, south, east, north = map(int, shape.bounds)
    mask = np.zeros((64, 64), bool)
    mask[64 - north : 64 - south, west:east] = True
    return mask


def assert_pixels(server):
    def bands(name, **params):
        pixels, valid = values(window(Layer(server, name), "tif", **params))
        return np.where(valid, pixels, 0)

    def image(name):
        return rgba(window(Layer(server, name), "png")).transpose(2, 0, 1)

    crops = 5 * inside(FIELDS[0]) + 7 * inside(FIELDS[1])
    red = np.array([255, 0, 0]).reshape(3, 1, 1)
    wide = Layer(server, "wide").get("/bbox/0,0,1088,64/1088x64.tif", crs=PLANE)
    for name, found, due in [
        ("grey", bands("grey", expression="b1"), PATTERN),
        ("grey's style", image("grey")[:3], 255 - PATTERN),
        ("colour", bands("colour"), COLOURS),
        ("wide", values(wide)[0], WIDE),
        ("fields' style", image("fields")[0], crops),
        ("flood", bands("flood", attribute="depth"), 3 * inside(FLOOD)),
        ("source", bands("source"), PATTERN + 2),
        ("folder", bands("folder"), PATTERN),
        ("mosaic", bands("mosaic"), np.hstack([PATTERN[:, :32], PATTERN[:, :32] + 1])),
        ("stack", image("stack")[:3], np.where(inside(FLOOD), red, COLOURS)),
        # min_area drops the piece of the second field.
        ("overlay", bands("overlay", attribute="crop"), 5 * inside(FIELDS[0] & FLOOD)),
        ("the style of a file in place", image("placed")[:3], COLOURS[2]),
    ]:
        assert (found == due).all(), name
    (well,) = server.get("/layers/wells/features.geojson").json()["features"]
    assert well["properties"]["name"] == "Колодец"


@pytest.mark.parametrize("kept", ["format-1", "format-2"])
@pytest.mark.parametrize("caches", ["kept", "deleted"])
def test_a_kept_store_opens_whole(start, backend, kept, caches, tmp_path, monkeypatch):
    shutil.copytree(STORES / kept, tmp_path, dirs_exist_ok=True)
    if caches == "deleted":
        shutil.rmtree(tmp_path / "data/derived", ignore_errors=True)
    monkeypatch.chdir(tmp_path)
    described = json.loads((tmp_path / "described.json").read_text())
    # The second start sees whatever the first has migrated or swept.
    for _ in range(2):
        server = start("outside/placed.tif", "--allow", "outside", backend=backend)
        listed = {entry["id"]: entry for entry in server.get("/layers").json()["layers"]}
        assert listed.keys() == described.keys()
        for name, due in described.items():
            assert {key: listed[name].get(key) for key in due} == due
        assert_pixels(server)
    assert json.loads((server.data / "store.json").read_text()) == {"format": 2}
    assert not list(server.data.glob("set-aside/*"))
    for path in (STORES / kept / "data/layers").iterdir():
        if file := json.loads(path.read_text()).get("file"):
            uploaded = (STORES / kept / "data/sources" / file).read_bytes()
            assert server.get(f"/layers/{path.stem}/source").content == uploaded
    server.ask("DELETE", "/layers/wide", 204)
    server.ask("PUT", "/layers/grey/style", 200, json={"rescale": "1,2"})


def test_uploads_of_format_1_keep_their_text(start, tmp_path):
    def read(path):
        return (tmp_path / "data" / path).read_bytes()

    def write(path, content):
        (tmp_path / "data" / path).write_bytes(content)

    old_uploads.store_as_format_1(start(), read, write)
    for _ in range(2):
        server = start()
        old_uploads.assert_text_is_kept(server, read)
    # Uploaded anew, the same bytes are guessed otherwise.
    for name in ["csv", "russian-dbf", "cut-dbf"]:
        content, _, _, names = old_uploads.UPLOADS[name]
        feature = server.send(content).get("/features.geojson").json()["features"][0]
        assert feature["properties"]["name"] != names[0], name
