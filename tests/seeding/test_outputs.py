"""What `tilery seed` writes, as other programs read it."""

import json
import os
import pty
import re
import sqlite3
import subprocess
from contextlib import closing, suppress

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from archives import OUTPUTS, bounds_of, reader, served, tiles_in
from rasterio.windows import from_bounds
from support.features import geojson
from support.seeding import is_visible, pixels, served_around
from support.server import MERCATOR, environment


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_tiles_are_the_served_ones(seed, server, scene, tmp_path, name):
    layer, out, style = server.upload(scene), tmp_path / name, "bidx=2&colormap_name=viridis"
    described = layer.get().json()
    counts = seed(scene, out, "--query", style)
    zooms = range(described["minzoom"], described["maxzoom"] + 1)
    due = served_around(layer, zooms, bidx=2, colormap_name="viridis")
    assert tiles_in(out) == {place: tile for place, tile in due.items() if is_visible(tile)}
    assert counts.stored == len(tiles_in(out)) > 10
    assert {file.name for file in tmp_path.iterdir()} == {scene.name, name}


@pytest.mark.parametrize("extension", ["jpg", "webp", "tif"])
def test_other_formats_at_twice_the_size(seed, server, scene, tmp_path, extension):
    layer, out = server.upload(scene), tmp_path / "tiles.pmtiles"
    seed(layer.name, out, "--zoom", 12, "--format", extension, "--scale", 2)
    shown = [
        place
        for place, content in served_around(layer, [12], "@2x.png").items()
        if is_visible(content)
    ]
    assert tiles_in(out) == served(layer, shown, f"@2x.{extension}")


def test_gdal_reads_raster_mbtiles(seed, server, scene, tmp_path):
    layer, out = server.upload(scene), tmp_path / "tiles.mbtiles"
    seed(scene, out, "--zoom", "11-12")
    tile = layer.centre_tile()
    with rasterio.open(out) as file:
        window = from_bounds(*MERCATOR.xy_bounds(tile), file.transform).round_offsets(
            pixel_precision=3
        )
        found = file.read(window=window.round_lengths())
        assert file.driver == "MBTiles" and file.overviews(1) == [2]
    assert np.array_equal(found.transpose(1, 2, 0), pixels(layer.tile(tile).content))


def test_gdal_reads_raster_pmtiles(seed, server, scene, tmp_path, gdal):
    layer, out = server.upload(scene), tmp_path / "tiles.pmtiles"
    seed(scene, out, "--zoom", "11-12")
    tile = layer.centre_tile()
    gdal(
        "gdal_translate", f"/vsipmtiles/{out}/{tile.z}/{tile.x}/{tile.y}.png", tmp_path / "one.tif"
    )
    with (
        pytest.warns(rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(tmp_path / "one.tif") as file,
    ):
        found = file.read().transpose(1, 2, 0)
    assert np.array_equal(found, pixels(layer.tile(tile).content)[..., :3])


@pytest.mark.parametrize("name", OUTPUTS[1:])
def test_gdal_reads_vector_archives(seed, server, tmp_path, name):
    source, out = tmp_path / "My Plots.geojson", tmp_path / name
    boxes = [shapely.box(1e5 * n, 1e5, 1e5 * n + 5e4, 2e5) for n in (1, 2, 3)]
    source.write_text(geojson(boxes, owner=["a", "b", "c"], size=[1, 2, 3]))
    seed(source, out, "--zoom", "0-8", "--format", "mvt")
    found = pyogrio.read_dataframe(out, layer="My-Plots").dissolve("owner")
    assert list(found["size"]) == [1, 2, 3]
    assert np.allclose(found.bounds, shapely.bounds(boxes), atol=100)
    layer = server.upload(source, "My-Plots")
    due = served_around(layer, range(9), ".mvt")
    assert tiles_in(out) == {place: tile for place, tile in due.items() if tile}


def test_equal_tiles_are_stored_once(seed, aligned, tmp_path):
    noise = np.random.default_rng(2).integers(0, 256, (1, 256, 512), dtype="uint8")
    source = aligned(np.tile(noise, (1, 9, 5)))
    for name in OUTPUTS[1:]:
        assert seed(source, tmp_path / name, "--zoom", 12).stored == 90
        assert len(set(tiles_in(tmp_path / name).values())) == 2
        assert (tmp_path / name).stat().st_size < 400_000
    header = reader(tmp_path / "tiles.pmtiles").header()
    assert (header["addressed_tiles_count"], header["tile_contents_count"]) == (90, 2)


def test_an_archive_with_leaf_directories(seed, server, tmp_path):
    random = np.random.default_rng(3)
    points = shapely.points(random.uniform(-1e7, 1e7, (17_000, 2)))
    layer, out = server.send(geojson(points)), tmp_path / "tiles.pmtiles"
    counts = seed(layer.name, out, "--zoom", 14, "--format", "mvt")
    archive, tiles = reader(out), tiles_in(out)
    assert archive.header()["leaf_directory_length"] > 0 and len(tiles) == counts.stored >= 17_000
    some = list(tiles)[::1500]
    assert served(server.upload(out), some, ".mvt") == served(layer, some, ".mvt")
    assert all(archive.get(*place) for place in some)


def test_metadata(seed, server, scene, tmp_path):
    layer = server.upload(scene, title="A scene", attribution="Someone")
    for name in OUTPUTS[1:]:
        seed(layer.name, tmp_path / name, "--zoom", "9-10")
    archive, bounds = reader(tmp_path / "tiles.pmtiles"), layer.get().json()["bounds"]
    header = archive.header()
    sides = [header[f"{side}_e7"] / 1e7 for side in ("min_lon", "min_lat", "max_lon", "max_lat")]
    assert np.allclose(sides, bounds) and (header["min_zoom"], header["max_zoom"]) == (9, 10)
    with closing(sqlite3.connect(tmp_path / "tiles.mbtiles")) as database:
        rows = dict(database.execute("SELECT name, value FROM metadata"))
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    for metadata in (rows, archive.metadata()):
        assert (metadata["name"], metadata["attribution"]) == ("A scene", "Someone")
        assert metadata["format"] == "png"
        assert np.allclose(json.loads(f"[{metadata['bounds']}]"), bounds)


def test_zooms_and_bounds_are_those_of_the_stored_tiles(seed, aligned, tmp_path):
    # One pixel of data in nine tiles, which shows only from some zoom on.
    values = np.zeros((768, 768), "uint8")
    values[301, 301] = 200
    source = aligned(values, nodata=0)
    for name in OUTPUTS[1:]:
        seed(source, tmp_path / name, "--zoom", "0-12", "--query", "rescale=0,255")
    zooms = sorted(z for z, _, _ in tiles_in(tmp_path / "tiles.pmtiles"))
    with closing(sqlite3.connect(tmp_path / "tiles.mbtiles")) as database:
        rows = dict(database.execute("SELECT name, value FROM metadata"))
    assert zooms[0] > 0 and (rows["minzoom"], rows["maxzoom"]) == (str(zooms[0]), "12")
    header = reader(tmp_path / "tiles.pmtiles").header()
    for bounds in (bounds_of(header), json.loads(f"[{rows['bounds']}]")):
        assert np.allclose(bounds, MERCATOR.bounds(2049, 1025, 12), rtol=0, atol=1e-6)


def test_a_lone_point_and_a_world_of_equal_tiles_verify(seed, tmp_path):
    world = shapely.box(-180, -89, 180, 89)
    for name, shape in [("point", shapely.Point(10, 50)), ("world", world)]:
        (source := tmp_path / f"{name}.geojson").write_text(geojson([shape], "EPSG:4326"))
        seed(source, tmp_path / f"{name}.pmtiles", "--zoom", "0-3", "--query", "stroke_color=none")
        assert len(tiles_in(tmp_path / f"{name}.pmtiles")) >= 4


def test_a_dry_run_counts_and_writes_nothing(seed, scene, tmp_path):
    out = tmp_path / "tiles"
    said = seed.run(scene, out, "--zoom", "10-14", "--dry-run").stdout
    assert not out.exists()
    count, size = re.search(r"(\d+) tiles to make, about ([\d.]+) MB", said).groups()
    counts = seed(scene, out, "--zoom", "10-14")
    assert int(count) == counts.stored + counts.blank
    assert float(size) * 1e6 == pytest.approx(sum(map(len, tiles_in(out).values())), rel=0.25)


def test_a_terminal_shows_progress(seed, scene, tmp_path):
    ours, theirs = pty.openpty()
    command = seed.command(scene, tmp_path / "tiles.pmtiles", "--zoom", "12-15")
    env, shown = environment(TERM="xterm"), b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert re.search(rb"\d+ of \d+ tiles, \d+ a second, \w+ left", shown), shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--zoom", "14-8"], "rising range"),
        (["--zoom", "99"], "within WebMercatorQuad"),
        (["--format", "gif"], "png, jpg"),
        (["--format", "mvt"], "needs a vector layer"),
        (["--query", "colour=red"], "colour: there is no such parameter"),
        (["--query", "bidx=7"], "bidx"),
        (["--bbox", "1,2,3"], "west,south,east,north"),
        (["--bbox", "400000,5000000,500000,5100000"], "degrees"),
        (["--shard", "4/4"], "from 0"),
        (["--scale", "3"], "1 or 2"),
        (["--coverage", "nowhere.geojson"], "--coverage"),
        (["--grid", "WorldCRS84Quad"], "only WebMercatorQuad"),
    ],
)
def test_a_bad_order_says_why_and_leaves_nothing(seed, scene, tmp_path, flags, cause):
    assert cause in seed.refusal(scene, tmp_path / "tiles.pmtiles", *flags)
    assert list(tmp_path.iterdir()) == [scene]


def test_a_damaged_block_fails_the_run(seed, scene, tmp_path):
    content = bytearray(scene.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 500] = bytes(500)
    scene.write_bytes(content)
    assert "is corrupt" in seed.refusal(scene, tmp_path / "tiles.pmtiles", "--zoom", 12)
    assert not (tmp_path / "tiles.pmtiles").exists()
