"""Stores that releases made open whole in every later one. Never change them to make this pass."""

import json
import shutil
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest
from stores.content import API, COLOURS, FIELDS, FLOOD, IN_PLACE, PATTERN, WIDE, stac_api
from support import old_uploads
from support.features import PLANE, window
from support.server import MERCATOR, Layer, rgba, values, wait_until

STORES = Path(__file__).parent / "stores"


def inside(shape):
    west, south, east, north = map(int, shape.bounds)
    mask = np.zeros((64, 64), bool)
    mask[64 - north : 64 - south, west:east] = True
    return mask


def bands_of(server, name, **params):
    pixels, valid = values(window(Layer(server, name), "tif", **params))
    return np.where(valid, pixels, 0)


def image_of(server, name):
    return rgba(window(Layer(server, name), "png")).transpose(2, 0, 1)


def assert_pixels(server):
    bands, image = partial(bands_of, server), partial(image_of, server)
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


def assert_layers_of_format_2(server, api):
    bands = partial(bands_of, server)
    prices = 50 * inside(FIELDS[0]) + 70 * inside(FIELDS[1])
    for name, found, due in [
        ("item", bands("item"), COLOURS),
        ("search", bands("search"), COLOURS),
        ("cube's style", bands("cube"), PATTERN),
        ("cube", bands("cube", datetime="2024-01-02"), 255 - PATTERN),
        ("bands", bands("bands", bands="one,two"), np.stack([COLOURS[1], PATTERN])),
        ("join", bands("join", attribute="price"), prices),
        ("summary", bands("summary", attribute="sum"), 17 * inside(FIELDS[0])),
        ("map", image_of(server, "map")[2], prices),
        ("the file that hides a layer", bands("hiding"), PATTERN + 3),
        ("one table of a file in place", bands("hazards-flood"), inside(FLOOD)),
    ]:
        assert (found == due).all(), name
    trees = server.get("/layers/trees/features.geojson").json()["features"]
    assert [tree["properties"]["height"] for tree in trees] == [4, 4, 9]
    asked = parse_qs(next(request.query for request in api.requests if request.path == "/search"))
    assert (asked["collections"], asked["ids"]) == (["survey"], ["a"])
    assert asked["datetime"][0].startswith("2024-01-01")


def assert_jobs(server, kept):
    """Those that had ended are as they were, and the others get done."""

    def jobs():
        return {job["id"]: job for job in server.get("/jobs").json()["jobs"]}

    wait_until(lambda: all(job["state"] not in ("queued", "running") for job in jobs().values()))
    records = [json.loads(path.read_text()) for path in kept.glob("jobs/*/job.json")]
    assert jobs().keys() == {record["id"] for record in records} and len(records) == 5
    for record in records:
        job, address = jobs()[record["id"]], f"/jobs/{record['id']}/archive"
        assert job["request"] == record["request"]
        assert job["state"] == ("cancelled" if record["state"] == "cancelled" else "done")
        if record["state"] == "done":
            (archive,) = kept.glob(f"jobs/{record['id']}/output/*")
            assert server.get(address).content == archive.read_bytes()
        elif record["state"] == "running":
            archive, fields = server.send(server.get(address).content), Layer(server, "fields")
            for tile in MERCATOR.tiles(*fields.get().json()["bounds"], 22):
                due = rgba(fields.tile(tile, attribute="crop"))
                assert np.array_equal(rgba(archive.tile(tile)), due)


def contents(data, folder):
    return {path.name: path.read_bytes() for path in data.glob(f"{folder}/*")}


@pytest.fixture
def api(tmp_path):
    with stac_api(tmp_path) as api:
        yield api


@pytest.mark.parametrize("kept", ["format-1", "format-2"])
@pytest.mark.parametrize("caches", ["kept", "deleted"])
def test_a_kept_store_opens_whole(start, backend, kept, caches, api, tmp_path, monkeypatch):
    shutil.copytree(STORES / kept, tmp_path, dirs_exist_ok=True)
    flags = ["outside/placed.tif", "--allow", "outside"]
    if is_format_2 := kept == "format-2":
        search = tmp_path / "data/layers/search.json"
        search.write_text(search.read_text().replace(API, api.url))
        flags = [
            *IN_PLACE,
            "--allow",
            "outside",
            "--allow",
            api.url,
            "--max-in-memory-file",
            "4000",
        ]
    if caches == "deleted":
        shutil.rmtree(tmp_path / "data/derived", ignore_errors=True)
    monkeypatch.chdir(tmp_path)
    described = json.loads((tmp_path / "described.json").read_text())
    # The second start sees whatever the first has migrated or swept.
    for _ in range(2):
        server = start(*flags, backend=backend)
        listed = {entry["id"]: entry for entry in server.get("/layers").json()["layers"]}
        assert listed.keys() == described.keys()
        for name, due in described.items():
            # An attribution that was removed must stay so.
            if is_format_2:
                due.setdefault("attribution", None)
            assert {key: listed[name].get(key) for key in due} == due
        assert_pixels(server)
        if is_format_2:
            assert_layers_of_format_2(server, api)
    assert json.loads((server.data / "store.json").read_text()) == {"format": 2}
    assert contents(server.data, "set-aside") == contents(STORES / kept / "data", "set-aside")
    uploads = contents(STORES / kept / "data", "sources")
    uploads.pop("0123456789abcdef-Unkept", None)
    assert contents(server.data, "sources") == uploads and not contents(server.data, "disposable")
    for path in (STORES / kept / "data/layers").iterdir():
        record = json.loads(path.read_text())
        # A catalog is made of several files, and has no /source.
        if (file := record.get("file")) and not record.get("has_links"):
            uploaded = (STORES / kept / "data/sources" / file).read_bytes()
            assert server.get(f"/layers/{path.stem}/source").content == uploaded
    if is_format_2:
        assert_jobs(server, STORES / kept / "data")
        # The id that the migration left unclaimed goes to the file that format 1 gave it.
        late = shutil.copy("outside/placed.tif", "outside/Zürich.tif")
        server = start(late, *flags, backend=backend)
        assert server.get("/layers/Z-rich/style").json() == {"opacity": 0.5}
        server.ask("DELETE", "/layers/bands", 204)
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
