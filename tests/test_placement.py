"""Every pixel is where an exact reprojection puts it."""

import json
import warnings

import morecantile
import numpy as np
import pyproj
import pytest
import rasterio
from rasterio.io import MemoryFile
from rasterio.transform import Affine
from support import cases
from support.oracle import Source
from support.programs import for_corpus
from support.server import MERCATOR, rgba, values

# The share of pixels that must agree; JPEG decoders differ in how they upsample chroma.
EXACT, LOSSY = 0.998, 0.95


def assert_placed(server, path):
    with warnings.catch_warnings(action="ignore"):
        source = Source.open(path)
        try:
            tiles = dict(source.sample_tiles())
        except pyproj.exceptions.ProjError:
            assert "Earth" in server.problem(
                "PUT", "/layers/elsewhere", 422, data=path.read_bytes()
            )
            return
        levels = {tile: [source] for tile in tiles}
        if source.overviews >= 2:
            # Zoomed out, a tile must show one of the file's own levels.
            (z, x, y), slack = next(iter(tiles.items()))
            out = max(z - 3, 0), x >> 3, y >> 3
            tiles[out] = max(slack, 0.3)
            levels[out] = [
                source,
                *(Source.open(path, overview_level=n) for n in range(source.overviews)),
            ]
    layer = server.upload(path)
    assert tiles
    for (z, x, y), slack in tiles.items():
        found, valid = values(layer.get(f"/tiles/{z}/{x}/{y}.tif"))
        assert (found.dtype, len(found)) == (source.values.dtype, len(source.values))
        share = max(level.agreement((z, x, y), slack, found, valid) for level in levels[z, x, y])
        assert share >= (LOSSY if source.lossy else EXACT), (z, x, y)
        assert (rgba(layer.get(f"/tiles/{z}/{x}/{y}.png"))[..., 3] > 0).any() == valid.any()
    server.ask("DELETE", layer.path)


@pytest.mark.parametrize("function", cases.CASES, ids=lambda function: function.__name__)
def test_awkward_cases(server, case, function):
    assert_placed(server, case(function))


@for_corpus("raster/*")
def test_corpus(server, path):
    assert_placed(server, path)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3031", Affine(30_000, 0, -2_400_000, 0, -30_000, 1_700_000)),
        ("EPSG:27700", Affine(100, 0, 400_000, 0, -100, 300_000)),
        ("EPSG:4326", Affine(0.2, 0, 170, 0, -0.2, 10)),
        ("+proj=sinu +R=6371007.181", Affine(5000, 0, -11_119_505, 0, -5000, 4_447_802)),
    ],
)
def test_other_systems(server, write, crs, transform):
    assert_placed(server, write(cases.pattern(), crs=crs, transform=transform))


def assert_on_grid(layer, grid, name, source, lon, lat, zoom):
    tile = grid.tile(lon, lat, zoom)
    reply = layer.get(f"/tiles/{name}/{tile.z}/{tile.x}/{tile.y}.tif")
    with MemoryFile(reply.content) as memory, memory.open() as file:
        assert np.allclose(file.bounds, grid.xy_bounds(tile), rtol=1e-7)
        rows, cols = np.indices(file.shape) + 0.5
        to_source = pyproj.Transformer.from_crs(file.crs, source.crs, always_xy=True)
        cols, rows = ~source.transform * to_source.transform(*(file.transform * (cols, rows)))
        found, valid = file.read(1), file.dataset_mask() > 0
    inside = (cols >= 0) & (cols < source.width) & (rows >= 0) & (rows < source.height)
    due = source.read(1)[rows[inside].astype(int), cols[inside].astype(int)]
    assert inside.sum() > 5000
    # The rest lie within the mesh's tolerance of a pixel's edge.
    assert (valid == inside).mean() > 0.999 and (found[inside] == due).mean() > 0.97


@pytest.mark.parametrize(
    ("name", "lat", "zoom"),
    [
        ("WebMercatorQuad", 50, 5),
        ("WorldCRS84Quad", 50, 4),
        ("WGS1984Quad", 50, 4),
        ("WorldMercatorWGS84Quad", 50, 5),
        ("EuropeanETRS89_LAEAQuad", 50, 2),
        ("UPSArcticWGS84Quad", 78, 4),
        ("UPSAntarcticWGS84Quad", -78, 4),
    ],
)
def test_standard_grids(served, name, lat, zoom):
    layer, source = served(
        cases.pattern(), crs="EPSG:4326", transform=Affine(0.25, 0, -8, 0, -0.1, lat + 6)
    )
    assert_on_grid(layer, morecantile.tms.get(name), name, source, 12, lat, zoom)


def test_a_custom_grid(start, backend, write, tmp_path):
    grid = morecantile.TileMatrixSet.custom(
        [400_000, 5_300_000, 420_000, 5_320_000],
        pyproj.CRS("EPSG:25833"),
        id="Local",
        tile_width=200,
        tile_height=200,
    )
    (tmp_path / "grid.json").write_text(json.dumps(grid.model_dump(exclude_none=True, mode="json")))
    server = start("--grid", tmp_path / "grid.json", backend=backend)
    layer = server.upload(path := write(cases.pattern()))
    with rasterio.open(path) as source:
        assert_on_grid(layer, grid, "Local", source, *source.lnglat(), 2)
    assert "Local" in layer.problem("/tiles/Nowhere/0/0/0.png", 404)


def test_bounds_across_the_antimeridian(server, case):
    layer = server.upload(case(cases.antimeridian_utm))
    described = layer.get().json()
    west, south, east, north = described["bounds"]
    assert 179 < west < 180 and -180 < east < -179 and described["maxzoom"] == 7
    for lon in (179.5, -179.8):
        assert rgba(layer.tile(MERCATOR.tile(lon, -17, 7)))[..., 3].any()
    shown = rgba(layer.get(f"/bbox/{west},{south},{east},{north}/200x100.png"))[..., 3] > 0
    assert shown[50, 10:190].all()


def test_a_pole_inside_the_image(served):
    layer, _ = served(
        cases.pattern(),
        crs="EPSG:3413",
        transform=Affine(30_000, 0, -2_400_000, 0, -30_000, 1_700_000),
    )
    assert [layer.get().json()["bounds"][index] for index in (0, 2, 3)] == [-180, 180, 90]
    assert rgba(layer.get("/tiles/0/0/0.png"))[:10, :, 3].all()
    assert rgba(layer.get("/tiles/UPSArcticWGS84Quad/6/32/32.png"))[..., 3].all()


def test_a_global_grid_from_0_to_360_has_no_gap(server, case):
    layer = server.upload(case(cases.longitudes_0_360))
    assert layer.get().json()["bounds"] == [-180, -90, 180, 90]
    for resampling in ("nearest", "cubic", "average"):
        assert rgba(layer.get("/tiles/0/0/0.png", resampling=resampling))[..., 3].all()
