"""MBTiles and PMTiles served as layers."""

import gzip
import io
import random
import sqlite3
import struct
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely
from archives import OUTPUTS, served, tiles_in
from PIL import Image
from pmtiles.convert import mbtiles_to_pmtiles
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import from_bounds
from support.features import geojson
from support.seeding import is_visible, mbtiles
from support.server import MERCATOR, Layer, wait_until


@pytest.fixture(params=OUTPUTS[1:])
def archive(request, seed, scene, tmp_path):
    seed(scene, tmp_path / request.param, "--zoom", "10-12")
    return tmp_path / request.param


def test_uploaded(server, archive):
    layer, tiles = server.upload(archive), tiles_in(archive)
    described = layer.get().json()
    facts = [described[name] for name in ("kind", "format", "container", "minzoom", "maxzoom")]
    assert facts == ["archive", "png", archive.suffix[1:], 10, 12]
    assert served(layer, tiles) == tiles
    assert not any(map(is_visible, served(layer, [(12, 0, 0), (3, 4, 2), (20, 5, 5)]).values()))
    assert layer.get("/source").content == archive.read_bytes()
    for link in described["links"]:
        assert "{" in link["href"] or server.get(link["href"]).ok
    layer.problem("/tiles/3/8/0.png", 404)
    for path in ["/tiles/0/0/0.jpg", "/tiles/WorldCRS84Quad/0/0/0.png", "/bbox/0,0,1,1/9x9.png",
                 "/point/13.9,47.9", "/statistics", "/legend.png", "/features.geojson",
                 "/tiles/0/0/0.png?rescale=0,9", f",{layer.name}/tiles/0/0/0.png"]:  # fmt: skip
        assert "archive" in layer.problem(path, 400), path
    server.ask("PUT", f"{layer.path}/style", 400, json={"opacity": 0.5})
    server.ask("PUT", "/layers/of-it", 422, json={"type": "Mosaic", "layers": [layer.name]})
    sources = set(server.data.glob("sources/*"))
    server.ask("DELETE", layer.path)
    wait_until(lambda: set(server.data.glob("sources/*")) < sources)


def test_in_place_as_a_source_and_after_a_restart(start, seed, scene, archive, tmp_path):
    tiles, server = tiles_in(archive), start("--allow", tmp_path)
    names = [
        server.upload(archive).name,
        server.define({"type": "Source", "url": str(archive)}).name,
    ]
    server = start(tmp_path, "--allow", tmp_path)
    for name in [*names, "tiles"]:
        assert served(Layer(server, name), tiles) == tiles
    other = tmp_path / f".other{archive.suffix}"
    seed(scene, other, "--zoom", 9)
    other.rename(archive)
    wait_until(lambda: server.get("/layers/tiles").json()["maxzoom"] == 9)
    assert served(Layer(server, "tiles"), tiles_in(archive)) == tiles_in(archive)


def test_in_object_storage(start, archive, bucket):
    server = start(bucket.put(archive.name, archive.read_bytes()), env=bucket.env)
    assert served(Layer(server, "tiles"), tiles_in(archive)) == tiles_in(archive)


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_through_the_standards(server, seed, scene, tmp_path, extension):
    seed(scene, tmp_path / "tiles.pmtiles", "--zoom", "10-12", "--format", extension)
    layer = server.upload(tmp_path / "tiles.pmtiles")
    tile, document = layer.centre_tile(), layer.get("/tilejson.json").json()
    due = tiles_in(tmp_path / "tiles.pmtiles")[tile.z, tile.x, tile.y]
    assert (document["minzoom"], document["maxzoom"]) == (10, 12)
    assert server.session.get(document["tiles"][0].format(**tile._asdict())).content == due
    path = f"/ogc/collections/{layer.name}/map/tiles"
    assert len(server.get(path).json()["tilesets"]) == 1
    assert server.get(f"{path}/WebMercatorQuad/{tile.z}/{tile.y}/{tile.x}").content == due
    everything = ElementTree.fromstring(server.get("/wmts/1.0.0/WMTSCapabilities.xml").content)
    (entry,) = (
        x for x in everything.findall(".//{*}Layer") if x.findtext("{*}Identifier") == layer.name
    )
    assert [x.text[6:] for x in entry.findall("{*}Format")] == [extension.replace("jpg", "jpeg")]
    address = f"WMTS:{server.url}{layer.path}/WMTSCapabilities.xml"
    with rasterio.Env(GDAL_ENABLE_WMS_CACHE="NO"), rasterio.open(address) as file:
        window = from_bounds(*MERCATOR.xy_bounds(tile), file.transform)
        found = file.read([1, 2, 3], window=window.round_offsets(pixel_precision=3).round_lengths())
    # JPEG decoders differ in how they enlarge the colours, so GDAL's reads both.
    with pytest.warns(NotGeoreferencedWarning), rasterio.open(io.BytesIO(due)) as file:
        np.testing.assert_array_equal(found, file.read([1, 2, 3]))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_rasters_by_other_tools(server, scene, tmp_path, kind):
    theirs, converted = tmp_path / "gdal.mbtiles", tmp_path / "converted.pmtiles"
    rasterio.shutil.copy(scene, theirs, driver="MBTiles", TILE_FORMAT=kind)
    mbtiles_to_pmtiles(str(theirs), str(converted), None)
    tiles, suffix = tiles_in(theirs), ".png" if kind == "PNG" else ".jpg"
    for file in (theirs, converted):
        assert served(server.upload(file), tiles, suffix) == tiles


@pytest.mark.parametrize("name", OUTPUTS[1:])
def test_vectors_by_gdal(server, tmp_path, name):
    plots = pyogrio.read_dataframe(geojson([shapely.box(1e5, 1e5, 9e5, 3e5)], size=[4]).encode())
    driver = "MBTiles" if name.endswith("mbtiles") else "PMTiles"
    pyogrio.write_dataframe(plots, tmp_path / name, "plots", driver, MAXZOOM="6")
    layer, tiles = server.upload(tmp_path / name), tiles_in(tmp_path / name)
    assert served(layer, [*tiles, (6, 0, 0)], ".mvt") == tiles | {(6, 0, 0): b""}
    document = layer.get("/tilejson.json").json()
    assert document["tiles"][0].endswith(".mvt") and document["maxzoom"] == 6
    assert [(entry["id"], entry["fields"]) for entry in document["vector_layers"]] == [
        ("plots", {"size": "Number"})
    ]
    assert (
        server.get(f"/ogc/collections/{layer.name}/tiles/WebMercatorQuad/0/0/0").content
        == tiles[0, 0, 0]
    )


def database(path, script, *rows):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(script)
        for row in rows:
            database.execute("INSERT INTO tiles VALUES (?, ?, ?, ?)", row)
    return path


TABLE = "CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data);"


def test_mixed_formats_and_no_metadata(server, tmp_path):
    files = {kind: io.BytesIO() for kind in ("jpeg", "png")}
    for kind, file in files.items():
        Image.new("RGB", (256, 256)).save(file, kind)
    rows = [(zoom, 0, 0, file.getvalue()) for zoom, file in enumerate(files.values())]
    layer = server.upload(database(tmp_path / "bare.mbtiles", TABLE, *rows))
    types = [
        layer.get(f"/tiles/{coord}.jpg").headers["Content-Type"] for coord in ("0/0/0", "1/0/1")
    ]
    assert types == ["image/jpeg", "image/png"] and layer.get().json()["maxzoom"] == 1


def image(kind, side, level=200):
    file = io.BytesIO()
    Image.new("RGB", (side, side), (level,) * 3).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize("container", ["mbtiles", "pmtiles"])
@pytest.mark.parametrize(
    ("kind", "side"), [("jpeg", 256), ("jpeg", 512), ("png", 512), ("webp", 384)]
)
def test_the_tiles_decide_format_size_and_zooms(server, tmp_path, container, kind, side):
    # The bounds hold two tiles of zoom 10, of which the eastern one is missing.
    west, east = MERCATOR.bounds(540, 343, 10), MERCATOR.bounds(541, 343, 10)
    box = shapely.box(*west[:2], *east[2:]).buffer(-1e-6).bounds
    said = {"format": "png" if kind == "jpeg" else "jpg", "minzoom": "0", "maxzoom": "14"}
    said |= {"bounds": ",".join(map(str, box)), "center": "10,50,0"}
    tiles = {(9, 270, 171): image(kind, side, 100), (10, 540, 343): image(kind, side)}
    path = mbtiles(tmp_path / "a.mbtiles", tiles, **said)
    if container == "pmtiles":
        mbtiles_to_pmtiles(str(path), str(path := tmp_path / "a.pmtiles"), None)
        content = path.read_bytes()
        path.write_bytes(content[:100] + bytes([0, 14]) + content[102:])
    layer, extension = server.upload(path), kind.replace("jpeg", "jpg")
    document = layer.get("/tilejson.json").json()
    assert [document[name] for name in ("minzoom", "maxzoom", "tileSize")] == [9, 10, side]
    assert document["tiles"][0].endswith(extension)
    assert (
        served(layer, tiles, f".{extension}") == served(layer, tiles, f".{said['format']}") == tiles
    )
    gap = layer.get(f"/tiles/10/541/343.{extension}")
    blank = Image.open(io.BytesIO(gap.content))
    assert blank.size == (side, side) and not is_visible(gap.content)
    assert gap.headers["Content-Type"] == blank.get_format_mimetype()

    def follow(document, relation):
        (link,) = [link for link in document["links"] if link["rel"].endswith(relation)]
        return server.session.get(link["href"]).json()

    (entry,) = server.get(f"/ogc/collections/{layer.name}/map/tiles").json()["tilesets"]
    assert follow(entry, "tiling-scheme")["tileMatrices"][10]["tileWidth"] == side
    limits = follow(entry, "self")["tileMatrixSetLimits"]
    assert [limit["tileMatrix"] for limit in limits] == ["9", "10"]
    if kind != "webp":
        address = f"WMTS:{server.url}{layer.path}/WMTSCapabilities.xml"
        with rasterio.Env(GDAL_ENABLE_WMS_CACHE="NO"), rasterio.open(address) as file:
            assert file.shape == (side, 2 * side)
            colours = file.read()
        assert (colours[0, :, :side] == 200).all() and not colours[3, :, side:].any()


def test_tiles_in_a_write_ahead_log_are_served(start, tmp_path):
    first, second = image("png", 256, 1), image("png", 256, 2)
    path = mbtiles(tmp_path / "a.mbtiles", {(0, 0, 0): first})
    layer = Layer(start(path), "a")
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA journal_mode = wal")
        for zoom in (1, 2):
            writer.execute("INSERT INTO tiles VALUES (?, 0, ?, ?)", (zoom, 2**zoom - 1, second))
            writer.commit()
            address = f"{layer.server.url}{layer.path}/tiles/{zoom}/0/0.png"
            wait_until(lambda at=address: layer.server.session.get(at).content == second)


def test_files_that_would_exhaust_the_server(server, seed, scene, tmp_path):
    def refusal(content):
        return server.problem("PUT", "/layers/refused", 422, data=content)

    bomb = database(tmp_path / "bomb.mbtiles", TABLE, (0, 0, 0, gzip.compress(bytes(70 << 20), 1)))
    assert "over the limit of 64 MiB" in refusal(bomb.read_bytes())
    endless = """CREATE VIEW tiles AS
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n)
        SELECT 0 zoom_level, i tile_column, 0 tile_row, x'00' tile_data FROM n WHERE i < 0"""
    assert "too long" in refusal(database(tmp_path / "endless.mbtiles", endless).read_bytes())
    seed(scene, tmp_path / "sound.pmtiles", "--zoom", 9)
    sound = (tmp_path / "sound.pmtiles").read_bytes()
    assert "cut short" in refusal(sound[:-9])
    assert "version 2" in refusal(sound[:7] + b"\2" + sound[8:])
    assert "Brotli" in refusal(sound[:97] + b"\3" + sound[98:])

    def with_root(root):
        """Uncompressed, and also the only leaf."""
        sections = struct.pack("<6Q", 127, len(root), 0, 0, 127, len(root))
        return sound[:8] + sections + sound[56:97] + b"\1" + sound[98:127] + root + sound[127:]

    assert "malformed" in refusal(with_root(b"\xff" * 8 + b"\x7f"))
    assert "circle" in refusal(with_root(bytes([1, 0, 0, 5, 1])))


def test_random_damage_is_never_the_servers_fault(server, archive):
    sound, places, damage = archive.read_bytes(), list(tiles_in(archive))[::4], random.Random(6)
    reach = 300 if archive.suffix == ".pmtiles" else 100_000
    statuses = set()
    for _ in range(25):
        content = bytearray(sound)
        for _ in range(1 + reach // 500):
            content[damage.randrange(reach)] = damage.randrange(256)
        reply = server.session.put(f"{server.url}/layers/damaged", data=bytes(content))
        paths = ["", "/tilejson.json", *(f"/tiles/{z}/{x}/{y}.png" for z, x, y in places)]
        replies = [
            server.session.get(f"{server.url}/layers/damaged{route}") for route in paths if reply.ok
        ]
        statuses |= {answer.status_code for answer in [reply, *replies]}
    assert 422 in statuses and statuses <= {200, 201, 400, 422}
