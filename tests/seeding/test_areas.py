"""Which tiles a run makes, for each kind of layer and of area."""

import re
import subprocess
import sys

import morecantile
import numpy as np
import pytest
import shapely
from archives import served, tiles_in
from rasterio.transform import from_bounds
from support.features import geojson
from support.seeding import assert_same_pixels, is_visible, run, served_around
from support.server import MERCATOR, Layer, environment

RING = shapely.Point(0, 0).buffer(30) - shapely.Point(3, 0).buffer(21)
# Near the scene, in metres of Web Mercator.
X, Y = 1_552_000, 6_095_000


@pytest.fixture
def world(write):
    place = from_bounds(-180, -90, 180, 90, 64, 32)
    return write(np.full((1, 32, 64), 7, "uint8"), crs="EPSG:4326", transform=place)


def places(tiles):
    return {(z, x, y) for x, y, z in tiles}


@pytest.mark.parametrize(
    "box",
    [
        (-10.5, 20, 31, 44),
        (170, -20, -165, 5),
        (0, 0, 90, 66.51326044311186),
        (-180, -90, 180, -80),
    ],
)
def test_a_box(seed, world, tmp_path, box):
    seed(world, tmp_path / "tiles.pmtiles", "--zoom", "0-4", "--bbox", ",".join(map(str, box)))
    assert set(tiles_in(tmp_path / "tiles.pmtiles")) == places(MERCATOR.tiles(*box, range(5)))


@pytest.mark.parametrize("east", [0, 19.5e6])
def test_a_polygon_with_a_hole(seed, world, tmp_path, east):
    ring = shapely.transform(RING, lambda points: points * 1e5 + [east, 1e5])
    (tmp_path / "area.geojson").write_text(geojson([ring]))
    seed(world, tmp_path / "tiles.pmtiles", "--zoom", 6, "--coverage", tmp_path / "area.geojson")
    width = 2 * MERCATOR.xy_bbox.right
    both = ring | shapely.transform(ring, lambda points: points - [width, 0])
    every = MERCATOR.tiles(-180, -40, 180, 40, 6)
    due = places(tile for tile in every if both.intersects(shapely.box(*MERCATOR.xy_bounds(tile))))
    assert set(tiles_in(tmp_path / "tiles.pmtiles")) == due


@pytest.mark.parametrize("grid", ["WorldCRS84Quad", "EuropeanETRS89_LAEAQuad"])
def test_other_grids(seed, server, scene, tmp_path, grid):
    seed(scene, tmp_path / "tiles", "--grid", grid, "--zoom", "8-10")
    due = served_around(server.upload(scene), range(8, 11), grid=morecantile.tms.get(grid))
    assert_same_pixels(tiles_in(tmp_path / "tiles"), due)


def test_features_across_the_antimeridian(seed, server, tmp_path):
    shapes = [shapely.box(175, -3, 183, 4), shapely.Point(179.99, 20), shapely.Point(-120, -30)]
    layer = server.send(geojson(shapes, crs=None))
    seed(layer.name, tmp_path / "tiles", "--zoom", "0-3", "--query", "radius=20")
    due = served_around(layer, range(4), bounds=(-180, -45, 180, 45), radius=20)
    assert_same_pixels(tiles_in(tmp_path / "tiles"), due)


def test_empty_regions_are_not_visited(seed, server, aligned, tmp_path):
    sparse = [shapely.Point(-1.5e7, -8e6), shapely.LineString([(1e7, 9e6), (1.0001e7, 9.001e6)])]
    layer = server.send(geojson(sparse))
    counts = seed(layer.name, tmp_path / "features", "--zoom", "0-20")
    assert counts.stored > 100 and counts.blank < counts.stored / 4
    for index, (x, y) in enumerate([(10, 500), (4000, 3500)]):
        aligned(np.full((1, 8, 8), 9, "uint8"), x, y, f"mosaic/{index}.tif")
    counts = seed(tmp_path / "mosaic", tmp_path / "files", "--zoom", "18")
    assert counts.stored == 8 and counts.blank <= 24


def test_a_filled_burn(seed, server, tmp_path):
    layer = server.send(geojson([shapely.Point(X, Y), shapely.Point(X + 5e4, Y + 5e4)]))
    flags = ["--zoom", 11, "--format", "tif", "--query", "fill=0"]
    seed(layer.name, tmp_path / "own", *flags)
    assert set(tiles_in(tmp_path / "own")) == places(
        MERCATOR.tiles(*layer.get().json()["bounds"], 11)
    )
    seed(layer.name, tmp_path / "far", *flags, "--bbox", "1,1,1.3,1.3")
    assert set(tiles_in(tmp_path / "far")) == places(MERCATOR.tiles(1, 1, 1.3, 1.3, 11))


@pytest.mark.parametrize(
    "kind", ["list", "Stack", "Mosaic", "clip", "intersection", "union", "difference", "buffered"]
)
def test_layers_made_of_layers(seed, server, scene, tmp_path, kind):
    raster = server.upload(scene).name
    left = server.send(geojson([shapely.box(X - 9e3, Y - 9e3, X + 4e4, Y)])).name
    right = server.send(geojson([shapely.Point(X, Y).buffer(2e4)])).name
    overlay = {"type": "Overlay", "op": kind, "left": left, "right": right}
    definition = {
        "Stack": {"type": "Stack", "layers": [raster, {"id": left, "style": {"opacity": 0.5}}]},
        "Mosaic": {"type": "Mosaic", "layers": [raster]},
        "clip": overlay | {"left": raster},
        "buffered": overlay | {"op": "union", "right_buffer": 5000, "min_area": 1},
    }.get(kind, overlay)
    layer = Layer(server, f"{raster},{right}") if kind == "list" else server.define(definition)
    seed(layer.name, tmp_path / "tiles.mbtiles", "--zoom", "11-12")
    assert_same_pixels(tiles_in(tmp_path / "tiles.mbtiles"), served_around(layer, [11, 12]))


def test_a_saved_style_applies(seed, server, scene, tmp_path):
    layer = server.upload(scene)
    server.ask("PUT", f"{layer.path}/style", json={"bidx": [1], "colormap_name": "magma"})
    seed(layer.name, tmp_path / "tiles", "--zoom", 11)
    tiles = tiles_in(tmp_path / "tiles")
    assert tiles and tiles == served(layer, tiles)


def test_overviews_are_built_outside_the_store(seed, server, write, tmp_path):
    source = write(np.random.default_rng(4).integers(0, 256, (1, 1200, 2100), dtype="uint8"))
    command = seed.command(source, tmp_path / "tiles", "--zoom", "8-9")
    command[command.index(str(server.data))] = str(tmp_path / "no-store")
    assert run(command).returncode == 0
    assert not (tmp_path / "no-store").exists() and not list(tmp_path.glob("tiles/**/*.tif"))
    due = served_around(server.upload(source), [8, 9])
    assert tiles_in(tmp_path / "tiles") == {k: tile for k, tile in due.items() if is_visible(tile)}


def test_a_source_ten_times_the_cache(seed, aligned, tmp_path):
    """Its 320 blocks decode to 168 MB, and is walked with a cache of 16 MiB."""
    ramp = np.arange(4096, dtype="float64")[None, None].repeat(5120, axis=1)
    source = aligned(ramp, blockxsize=256, blockysize=256)
    flags = ["--query", "rescale=0,4096", "--threads", 2, "--log-level", "debug"]

    def measure(name, *more):
        # A child of this process would start with its size.
        meter = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        meter += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        command = [
            sys.executable,
            "-c",
            meter,
            *seed.command(source, tmp_path / name, *flags, *more),
        ]
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment(), check=True
        )
        decoded = int(re.search(r"cpu_blocks=(\d+)", done.stderr)[1])
        return int(done.stdout.split()[-1]) / 1024, decoded

    idle, _ = measure("none.pmtiles", "--zoom", 12, "--bbox", "50,1,51,2")
    peak, decoded = measure("tiles.pmtiles", "--zoom", 12, "--block-cache", "16MiB")
    # Blocks on the seams between far parts of the walk come twice, and the cache holds only 31.
    assert peak < idle + 16 + 32 and decoded < 2 * 320
    _, decoded = measure("deep.pmtiles", "--zoom", "12-13", "--block-cache", "96MiB")
    # Both zooms read the same blocks.
    assert decoded <= 1.25 * 320
