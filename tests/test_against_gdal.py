"""Resampling, terrain products and statistics beside GDAL's own programs, and their invariants."""

import json

import morecantile
import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine
from support import cases
from support.server import MERCATOR, rgba, values

KERNELS = ["bilinear", "cubic", "lanczos", "average"]


def hills(shape=(700, 700)):
    """Heights from about 100 to 900 with detail down to a few pixels."""
    rows, cols = np.indices(shape)
    waves = [(200, 61, 83), (120, 17, 23), (50, 5.3, 4.1), (20, 1.9, 2.3)]
    return (
        500
        + sum(
            size * np.sin(cols / across + 1) * np.cos(rows / down) for size, across, down in waves
        )
    ).astype("float32")


def warped(gdal, path, tile, resampling):
    out = path.with_name("warped.tif")
    gdal(
        "gdalwarp",
        "-q",
        "-overwrite",
        "-et",
        0,
        "-ovr",
        "NONE",
        "-t_srs",
        "EPSG:3857",
        "-te",
        *MERCATOR.xy_bounds(tile),
        "-ts",
        256,
        256,
        "-r",
        resampling,
        path,
        out,
    )
    with rasterio.open(out) as file:
        return file.read(1), file.read_masks(1) > 0


@pytest.mark.parametrize("resampling", KERNELS)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("zoom", [-2, -1, 0, 2])
def test_kernels_agree_with_gdalwarp(server, write, gdal, resampling, dtype, zoom):
    path = write((hills() / 4).astype(dtype), nodata=0)
    layer = server.upload(path)
    tile = layer.centre_tile(zoom)
    (found,), valid = values(layer.tile(tile, ".tif", resampling=resampling))
    due, due_valid = warped(gdal, path, tile, resampling)
    assert (valid == due_valid).mean() > 0.995
    errors = np.abs(found.astype(float) - due)[valid & due_valid]

    # Of a range of 200. GDAL sizes its kernel from a whole chunk's bounding box, or for `average`
    # from two corners of the pixel, and we from the local scale; bytes can then round either way.
    assert errors.mean() < 0.1 and np.percentile(errors, 99) <= (1 if dtype == "uint8" else 0.3)


def test_mode_agrees_with_gdalwarp(server, write, gdal):
    layer = server.upload(path := write((hills() // 100).astype("uint8"), nodata=0))
    (found,), valid = values(layer.tile(tile := layer.centre_tile(-1), ".tif", resampling="mode"))
    due, due_valid = warped(gdal, path, tile, "mode")
    # The boxes differ a little, as for `average`, which decides the near ties.
    assert (found == due)[valid & due_valid].mean() > 0.99


@pytest.mark.parametrize("resampling", [*KERNELS, "mode"])
def test_there_is_no_halo_beside_nodata_or_a_mask(served, resampling):
    flat = np.full((cases.HEIGHT, cases.WIDTH), 200)
    rgba_pixels = np.stack([cases.with_gap(flat, 9)] * 3 + [255 * ~cases.gap()]).astype("uint8")
    for layer, _ in [
        served(cases.with_gap(flat.astype("int16"), -32768), nodata=-32768),
        served(cases.with_gap(flat.astype("float32"), np.nan)),
        served(rgba_pixels, photometric="rgb", alpha="yes"),
    ]:
        for zoom in (-2, 0):
            found, valid = values(
                layer.tile(layer.centre_tile(zoom), ".tif", resampling=resampling)
            )
            assert 0 < valid.mean() < 1 and np.allclose(found[:, valid], 200)
    assert set(np.unique(rgba(layer.tile(layer.centre_tile(), resampling=resampling))[..., 3])) == {
        0,
        255,
    }


@pytest.mark.parametrize(
    "params", [{"resampling": name} for name in KERNELS] + [{"algorithm": "slope"}]
)
def test_a_pixel_does_not_depend_on_its_tile(served, params):
    layer, _ = served(hills())
    parent = layer.centre_tile(-1)
    (whole,), valid = values(layer.tile(parent, "@2x.tif", **params))
    parts = [
        [
            values(
                layer.tile(
                    morecantile.Tile(2 * parent.x + x, 2 * parent.y + y, parent.z + 1),
                    ".tif",
                    **params,
                )
            )[0][0]
            for x in (0, 1)
        ]
        for y in (0, 1)
    ]
    assert valid.mean() > 0.5
    np.testing.assert_allclose(np.block(parts)[valid], whole[valid], atol=1e-3)


def test_a_magnified_plane_stays_a_plane(server, case):
    layer = server.upload(case(cases.tile_seams))
    (found,), _ = values(layer.tile(layer.centre_tile(6), ".tif", resampling="bilinear"))
    assert np.ptp(np.diff(found, axis=1)) < 1e-3 < np.diff(found, axis=1).min()


@pytest.mark.parametrize(
    ("product", "flags", "params", "tolerance"),
    [
        ("hillshade", [], {}, 1),
        ("slope", [], {}, 0.02),
        (
            "hillshade",
            ["-az", 100, "-alt", 20, "-z", 0.3],
            {"azimuth": 100, "angle_altitude": 20, "z_exaggeration": 0.3},
            1,
        ),
    ],
)
def test_terrain_products_agree_with_gdaldem(
    served, gdal, tmp_path, product, flags, params, tolerance
):
    layer, source = served(cases.with_gap(hills((cases.HEIGHT, cases.WIDTH)), -9999), nodata=-9999)
    gdal("gdaldem", product, "-q", "-compute_edges", *flags, source.name, tmp_path / "due.tif")
    (found,), valid = values(
        layer.native(source, "tif", algorithm=product, algorithm_params=json.dumps(params))
    )
    np.testing.assert_array_equal(valid, ~cases.gap())
    # gdaldem takes grid metres, 0.03% short of true ones here, and extrapolates at the rim.
    with rasterio.open(tmp_path / "due.tif") as file:
        errors = np.where(valid, np.abs(found.astype(float) - file.read(1)), 0)[1:-1, 1:-1]
    assert errors.max() <= tolerance and errors.mean() < 0.05


@pytest.mark.parametrize("grid", ["WebMercatorQuad", "WorldCRS84Quad", "EuropeanETRS89_LAEAQuad"])
def test_slope_is_in_true_ground_units_at_every_zoom(served, grid):
    # A plane that rises 3 in 4 to the east and 1 in 4 to the north, at 67 degrees north.
    rows, cols = np.indices((800, 800)) * 30 / 0.9996
    layer, source = served(
        (0.75 * cols - 0.25 * rows).astype("float32"),
        transform=Affine(30, 0, 488_000, 0, -30, 7_500_000),
    )
    for zoom in (9, 11, 14):
        tile = morecantile.tms.get(grid).tile(*source.lnglat(), zoom - 3 * grid.startswith("Euro"))
        (found,), valid = values(
            layer.get(f"/tiles/{grid}/{tile.z}/{tile.x}/{tile.y}.tif", algorithm="slope")
        )
        # The European grid's axes are not quite at right angles on the ground here.
        assert abs(np.median(found[valid]) - np.degrees(np.arctan(np.hypot(0.75, 0.25)))) < 0.1


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_statistics_agree_with_gdalinfo(served, gdal, dtype):
    pixels = np.stack([hills((1300, 1100)), -hills((1300, 1100)) / 3]).astype(dtype)
    pixels[:, 100:700, :300] = -9999
    layer, source = served(pixels, nodata=-9999)
    found = layer.get("/statistics").json()
    for band in json.loads(gdal("gdalinfo", "-json", "-stats", source.name))["bands"]:
        due, ours = band["metadata"][""], found[f"b{band['band']}"]
        # gdalinfo prints fourteen digits, and four of the percentage.
        for name, key in [
            ("min", "MINIMUM"),
            ("max", "MAXIMUM"),
            ("mean", "MEAN"),
            ("std", "STDDEV"),
        ]:
            assert ours[name] == pytest.approx(float(due[f"STATISTICS_{key}"]), rel=1e-7)
        assert ours["valid_percent"] == pytest.approx(
            float(due["STATISTICS_VALID_PERCENT"]), abs=0.01
        )


def test_percentiles_and_histograms_agree_with_numpy(served):
    layer, _ = served(pixels := cases.with_gap(cases.elevation(), np.nan))
    found, due = (
        layer.get("/statistics", histogram_bins=7).json()["b1"],
        pixels[~cases.gap()].astype(float),
    )
    assert [found[name] for name in ("percentile_2", "median", "percentile_98")] == np.percentile(
        due, [2, 50, 98], method="inverted_cdf"
    ).tolist()
    assert found["histogram"] == [part.tolist() for part in np.histogram(due, 7)]
    assert (found["masked_pixels"], found["approximate"]) == (cases.gap().sum(), False)
    assert served(pixels * np.nan)[0].get("/statistics").json()["b1"]["min"] is None
