"""A mosaic of abutting files gives what the one whole file would."""

import math

import numpy as np
import pytest
import shapely
from rasterio.enums import Resampling
from rasterio.transform import Affine
from support import cases
from support.features import geojson
from support.server import MERCATOR, rgba, values

UTM, GRID = cases.UTM_33_NORTH, Affine(10, 0, 500_000, 0, -10, 5_000_000)
KERNELS = ["bilinear", "cubic", "lanczos", "average", "mode"]
FIGURES = ["count", "sum", "mean", "min", "max"]


@pytest.fixture
def mosaic(server, write, tmp_path):
    """Defines a mosaic of files, each given as its pixels, its place on GRID and its options."""

    def mosaic(*files, overviews=(), **shared):
        folder = next(server.ids)
        for number, (pixels, place, options) in enumerate(files):
            options = {"transform": GRID @ place} | shared | options
            scaling = {
                name: options.pop(name)
                for name in ("scales", "offsets", "units")
                if name in options
            }
            (tmp_path / folder).mkdir(exist_ok=True)
            with cases.create(tmp_path / folder / f"{number:03}.tif", pixels, **options) as file:
                file.write(pixels.reshape(-1, *pixels.shape[-2:]))
                for name, value in scaling.items():
                    setattr(file, name, value)
                if overviews:
                    file.build_overviews(overviews, Resampling.average)
        return server.define({"type": "Mosaic", "url": str(tmp_path / folder)})

    return mosaic


def sheets(pixels, side, overlap=0):
    height, width = pixels.shape[-2:]
    return [
        (pixels[..., y : y + side + overlap, x : x + side + overlap], Affine.translation(x, y), {})
        for y in range(0, height - overlap, side)
        for x in range(0, width - overlap, side)
    ]


def window(left, top, right, bottom, size, kind="tif"):
    """The path of an image, by its edges in GRID's pixels."""
    (west, north), (east, south) = GRID @ (left, top), GRID @ (right, bottom)
    return f"/bbox/{west},{south},{east},{north}/{size}x{size}.{kind}?crs={UTM}"


def plane(side, degrees=20):
    rise = 10 * math.tan(math.radians(degrees)) / math.sqrt(2)
    return (np.indices((side, side)).sum(0) * rise).astype("float32")


def zones(server, *boxes):
    shapes = [shapely.box(*(GRID @ box[:2]), *(GRID @ box[2:])) for box in boxes]
    return server.send(geojson(shapes, crs=UTM))


def zonal(raster, polygons, **params):
    return raster.server.get(f"/zonal/{raster.name}/{polygons.name}", **params).json()


def assert_same_images(layers, path, **params):
    (found, valid), (due, due_valid) = (values(layer.get(path, **params)) for layer in layers)
    np.testing.assert_array_equal(valid, due_valid)
    # Each file has its own mesh, so weights differ in their last bits and a rounding may flip.
    tolerance = 1e-3 if due.dtype.kind == "f" else 1
    np.testing.assert_allclose(found[:, valid], due[:, valid].astype(float), atol=tolerance)


@pytest.mark.parametrize("resampling", KERNELS)
@pytest.mark.parametrize(
    ("dtype", "count", "overlap"), [("float32", 1, 0), ("uint8", 3, 0), ("int16", 5, 1)]
)
def test_kernels_read_across_files(served, mosaic, resampling, dtype, count, overlap):
    pixels = np.random.default_rng(1).integers(1, 9, (count, 120 + overlap, 120 + overlap)) * 25
    pixels = pixels.astype(dtype)
    layers = mosaic(*sheets(pixels, 40, overlap)), served(pixels, transform=GRID)[0]
    # Magnified at a corner, shrunk, and ending just short of a file that the kernel still reaches.
    for edges, size in [
        ((36.13, 35.21, 45.13, 44.21), 67),
        ((1.07, 2.11, 117.07, 118.11), 37),
        ((41.3, 40.1, 79.9, 79.7), 50),
    ]:
        assert_same_images(layers, window(*edges, size), resampling=resampling)


@pytest.mark.parametrize("resampling", KERNELS)
def test_kernels_read_across_a_border_of_nodata(served, mosaic, resampling):
    pixels = np.random.default_rng(2).integers(1, 9, (60, 60)).astype("float32")
    rows, columns = np.indices(pixels.shape)
    sides = columns + 9 * np.sin(rows / 5) < 30
    parts = [(np.where(side, pixels, -1), Affine.identity(), {}) for side in (sides, ~sides)]
    layers = mosaic(*parts, nodata=-1), served(pixels, transform=GRID)[0]
    for size in (23, 131):
        assert_same_images(layers, window(3.1, 3.3, 55.1, 55.3, size), resampling=resampling)


@pytest.mark.parametrize("selection", ["first", "mean"])
def test_a_slope_has_no_seam_in_any_tile(mosaic, selection):
    layer = mosaic(*sheets(plane(200), 100))
    for zoom in (15, 16, 19):
        bounds = layer.get().json()["bounds"]
        tile = MERCATOR.tile(np.mean(bounds[::2]), np.mean(bounds[1::2]), zoom)
        (slope,), valid = values(
            layer.tile(tile, ".tif", algorithm="slope", pixel_selection=selection)
        )
        inner = np.s_[:, :] if valid.all() else eroded(valid, 5)
        assert valid.mean() > 0.5 and abs(slope[inner] - 20).max() < 0.1


def eroded(valid, pixels):
    for _ in range(pixels):
        valid = (
            valid
            & np.roll(valid, 1, 0)
            & np.roll(valid, -1, 0)
            & np.roll(valid, 1, 1)
            & np.roll(valid, -1, 1)
        )
    return valid


@pytest.mark.parametrize(
    ("side", "overlap", "overviews", "tolerance"),
    [
        (1200, 0, (), 0.05),
        (1200, 1, (), 0.05),
        # The last pixel of an overview that we build lies only partly on a file of odd size.
        (1202, 0, (), 1.2),
        (1201, 0, (2, 4), 0.2),
    ],
)
def test_a_slope_has_no_seam_in_overviews(mosaic, side, overlap, overviews, tolerance):
    layer = mosaic(*sheets(plane(2 * side + overlap), side, overlap), overviews=overviews)
    (slope,), _ = values(layer.get(window(600, 600, 1800, 1800, 250), algorithm="slope"))
    assert abs(slope - 20).max() < tolerance


def test_a_slope_has_no_seam_where_a_file_of_another_crs_ends(mosaic):
    shifted = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500003 +y_0=4 +datum=WGS84"
    rise = 10 * math.tan(math.radians(20)) / math.sqrt(2)
    layer = mosaic(
        (plane(100)[:, :50], Affine.identity(), {}),
        (plane(100) + np.float32(0.1 * rise), Affine.identity(), {"crs": shifted}),
    )
    (slope,), _ = values(layer.get(window(40, 40, 60, 60, 100), algorithm="slope"))
    assert abs(slope - 20).max() < 0.1


def test_files_of_different_scales_share_one(server, mosaic):
    """Reflectance as Sentinel-2 stored it before and after 2022, and as floats."""
    layer = mosaic(
        *[
            (
                np.full((20, 20), stored, dtype),
                Affine.translation(20 * at, 0),
                {"scales": [scale], "offsets": [offset]},
            )
            for at, (stored, dtype, scale, offset) in enumerate(
                [(2000, "uint16", 1e-4, -0.1), (1000, "uint16", 1e-4, 0), (0.1, "float32", 1, 0)]
            )
        ]
    )
    for params in [{}, {"resampling": "cubic"}, {"pixel_selection": "median"}]:
        found, valid = values(layer.get(window(0, 0, 60, 20, 90), **params))
        assert valid.all() and found == pytest.approx(2000)
    assert values(layer.get(window(0, 0, 60, 20, 90), unscale="true"))[0] == pytest.approx(0.1)
    for x in (10, 30, 50):
        point = layer.get("/point/{},{}".format(*(GRID @ (x, 5))), crs=UTM).json()
        assert point["values"] == pytest.approx([2000])
    found = layer.get("/statistics", unscale="true").json()["b1"]
    (row,) = zonal(layer, zones(server, (0, 0, 60, 20)), unscale="true")
    assert [found["min"], found["max"], row["min"], row["max"]] == pytest.approx([0.1] * 4)


def test_heights_in_feet_and_in_metres_meet_without_a_step(mosaic):
    heights = plane(60) + 500
    layer = mosaic(
        (heights[:, :30], Affine.identity(), {"units": ["m"]}),
        (heights[:, 30:] / 0.3048, Affine.translation(30, 0), {"units": ["ft"]}),
    )
    (slope,), _ = values(layer.get(window(10, 10, 50, 50, 100), algorithm="slope"))
    assert abs(slope - 20).max() < 0.05


@pytest.mark.parametrize("overlap", [0, 3])
def test_statistics_count_every_file_and_every_pixel_once(served, mosaic, overlap):
    pixels = np.random.default_rng(3).integers(0, 50, (170 + overlap,) * 2).astype("int16")
    pixels[5, 5], pixels[15, 165] = 9000, -9000
    layer, whole = (
        mosaic(*sheets(pixels, 10, overlap), nodata=7),
        served(pixels, transform=GRID, nodata=7)[0],
    )
    assert layer.get().json()["file_count"] == 289
    found, due = (raster.get("/statistics").json()["b1"] for raster in (layer, whole))
    assert found.pop("histogram") == due.pop("histogram")
    assert found == pytest.approx(due) and not found["approximate"]
    image = window(0, 0, 170, 170, 170, "png")
    np.testing.assert_array_equal(rgba(layer.get(image)), rgba(whole.get(image)))


def test_statistics_weigh_files_by_their_area(mosaic):
    """A fine file over a quarter of a coarse one."""
    layer = mosaic(
        (np.full((100, 100), 8, "uint8"), Affine.identity(), {}),
        (np.full((20, 20), 4, "uint8"), Affine.scale(10), {}),
    )
    for max_size in (4096, 110):
        found = layer.get("/statistics", max_size=max_size).json()["b1"]
        assert [found["mean"], found["count"]] == pytest.approx([5, 40_000], rel=0.01)
    assert layer.get("/statistics", pixel_selection="lowest").json()["b1"]["max"] == 4


def test_a_damaged_file_leaves_the_others_their_default_stretch(start, backend, write, tmp_path):
    heights = cases.elevation()
    write(heights, "both/a.tif", transform=GRID)
    path = write(heights, "both/b.tif", transform=GRID @ Affine.translation(160, 0))
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    server = start("--allow", tmp_path, "--gpu-memory", "1GiB", backend=backend)
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "both")})
    assert rgba(layer.get(window(0, 0, 100, 100, 100, "png")))[..., 0].std() > 50


@pytest.mark.parametrize("crs", [UTM, "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500000 +datum=WGS84"])
def test_each_zone_is_read_on_the_finest_grid_under_it(server, mosaic, crs):
    fine = np.ones((100, 100), "float32")
    fine[41, 41] = 1000
    layer = mosaic(
        (np.full((5, 5), 3, "float32"), Affine(20, 0, 100, 0, 20, 0), {"crs": crs}),
        (fine, Affine.identity(), {}),
    )
    rows = zonal(layer, zones(server, (0, 0, 100, 100), (100, 0, 200, 100), (0, 0, 150, 100)))
    assert [[row[name] for name in ("count", "sum", "max")] for row in rows] == [
        pytest.approx(due) for due in ([10_000, 10_999, 1000], [25, 75, 3], [15_000, 25_999, 1000])
    ]


@pytest.mark.parametrize(
    "grid",
    [GRID, GRID @ Affine.rotation(25), GRID @ Affine.scale(1, -1)],
    ids=["north-up", "rotated", "south-up"],
)
def test_zones_over_abutting_files_get_the_whole_files_figures(server, served, mosaic, grid):
    pixels = np.random.default_rng(4).uniform(0, 99, (90, 90)).astype("float32")
    parts = [(part, place, {"transform": grid @ place}) for part, place, _ in sheets(pixels, 30)]
    polygons = server.send(geojson([shapely.Point(grid @ (40, 50)).buffer(333)], crs=UTM))
    (found,), (due,) = (
        zonal(raster, polygons) for raster in (mosaic(*parts), served(pixels, transform=grid)[0])
    )
    assert [found[name] for name in FIGURES] == pytest.approx([due[name] for name in FIGURES])


def test_files_on_opposite_sides_of_the_world_are_measured(server, mosaic):
    pixels = np.ones((50, 50), "uint8")
    layer = mosaic(
        (pixels, Affine.identity(), {}), (3 * pixels, Affine.identity(), {"crs": "EPSG:32703"})
    )
    found = layer.get("/statistics").json()["b1"]
    assert (found["mean"], found["count"]) == (2, 5000)
    assert zonal(layer, zones(server, (0, 0, 50, 50)))[0]["sum"] == pytest.approx(2500)
