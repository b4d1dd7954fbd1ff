"""Folders of band files, masks and composites, against NumPy."""

import csv
import io
import shutil

import numpy as np
import pytest
from affine import Affine
from shapely import box
from support.acquisitions import (
    CLOUDS,
    CRS,
    NORTH,
    SIDE,
    WEST,
    WINDOW,
    Acquisition,
    first_valid,
    grid,
    ndvi,
    pixel_of,
)
from support.features import geojson
from support.server import Layer, rgba, values

# ESA began to add an offset between the second and the third.
DAYS = ["20210704", "20210809", "20220605", "20220720", "20220831"]
SCENES = [Acquisition(day) for day in reversed(DAYS)]
NDVI = "(nir-red)/(nir+red)"
# Physical values are float32.
CLOSE = {"rtol": 1e-5, "atol": 1e-6, "equal_nan": True}

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty", "ignore:Degrees")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentinel")
    for scene in SCENES:
        scene.write(folder)
    return folder


@pytest.fixture
def layer(server, folder):
    return server.define({"type": "Mosaic", "url": str(folder)})


def stack(*bands, is_masked=True):
    return np.stack([scene.reflectance(*bands, is_masked=is_masked) for scene in SCENES])


def read(layer, **params):
    found, valid = values(layer.get(f"{WINDOW}.tif", crs=CRS, **params))
    return np.where(valid, found, np.nan)


def test_band_files_become_scenes_of_reflectance(layer):
    described = layer.get().json()
    assert (described["scene_count"], described["file_count"], described["skipped"]) == (5, 25, [])
    assert [band["name"] for band in described["bands"]] == ["B02", "B03", "B04", "B08", "SCL"]
    assert [date[:10].replace("-", "") for date in described["datetimes"]] == DAYS
    for scene in SCENES[1], SCENES[4]:
        day = f"{scene.day[:4]}-{scene.day[4:6]}-{scene.day[6:]}"
        found = read(layer, bands="red,B08", datetime=day)
        np.testing.assert_allclose(found, scene.reflectance("B04", "B08"), **CLOSE)
    classes, _ = values(layer.get(f"{WINDOW}.tif", crs=CRS, bands="scl", datetime="2021-07"))
    assert classes.dtype == "uint8"
    assert np.array_equal(classes[0, ::2, ::2], SCENES[4].scl)


def test_the_default_picture_is_true_colour_without_its_collar(layer):
    picture = rgba(layer.get(f"{WINDOW}.png", crs=CRS, datetime="2021-07"))
    colours = SCENES[4].reflectance("B04", "B03", "B02")
    shown = ~np.isnan(colours[0])
    assert np.array_equal(picture[..., 3] == 255, shown)
    for channel, band in enumerate(colours):
        levels = picture[..., channel][shown][np.argsort(band[shown])].astype(int)
        assert (np.diff(levels) >= 0).all() and levels[-1] - levels[0] > 150


@pytest.mark.parametrize(
    ("selection", "merge"),
    [
        ("first", first_valid),
        ("median", lambda scenes: np.nanmedian(scenes, 0)),
        ("mean", lambda scenes: np.nanmean(scenes, 0)),
        ("lowest", lambda scenes: np.nanmin(scenes, 0)),
        ("stdev", lambda scenes: np.nanstd(scenes, 0)),
        ("p0", lambda scenes: np.nanmin(scenes, 0)),
        ("p35", lambda scenes: np.nanpercentile(scenes, 35, 0)),
        ("p100", lambda scenes: np.nanmax(scenes, 0)),
    ],
)
def test_clouds_are_masked_before_scenes_are_merged(layer, selection, merge):
    due, style = merge(stack("B04", "B08")), {"mask": CLOUDS, "pixel_selection": selection}
    assert not np.allclose(due, merge(stack("B04", "B08", is_masked=False)), equal_nan=True)
    np.testing.assert_allclose(read(layer, bands="red,nir", **style), due, **CLOSE)
    if selection != "stdev":
        np.testing.assert_allclose(read(layer, expression=NDVI, **style)[0], ndvi(*due), **CLOSE)


@pytest.mark.parametrize(("method", "sign"), [("highest", 1), ("lowest", -1)])
def test_a_pixel_comes_from_the_scene_with_the_best_score(layer, method, sign):
    scores = sign * ndvi(*np.moveaxis(stack("B04", "B08"), 1, 0))
    due = pixel_of(stack("B03", "B02"), np.nan_to_num(scores, nan=-9).argmax(0))
    found = read(layer, bands="green,blue", mask=CLOUDS, pixel_selection=f"{method}:{NDVI}")
    np.testing.assert_allclose(found, due, **CLOSE)


def test_a_mask_reads_classes_with_nearest_whatever_the_kernel(layer):
    params = {"bands": "red", "mask": CLOUDS, "datetime": "2021-07"}
    smooth, due = read(layer, resampling="cubic", **params), stack("B04")[4]
    assert np.array_equal(np.isnan(smooth), np.isnan(due))


def test_a_mask_applies_on_every_route(layer):
    server, due = layer.server, np.nanmedian(stack("B04"), 0)[0]
    server.ask("PUT", f"{layer.path}/style", json={"mask": CLOUDS})
    style = {"bands": "red", "pixel_selection": "median"}
    statistics = layer.get("/statistics", **style).json()["red"]
    assert statistics["valid_pixels"] == (~np.isnan(due)).sum()
    assert statistics["mean"] == pytest.approx(np.nanmean(due))

    point = f"{WEST + 305},{NORTH - 205}"
    assert layer.get(f"/point/{point}", crs=CRS, **style).json()["values"] == [
        pytest.approx(due[20, 30])
    ]
    series = layer.get(f"/timeseries/{point}", crs=CRS, bands="red").json()["values"]
    history = stack("B04")[::-1, 0, 20, 30]
    assert np.isnan(history).any()
    np.testing.assert_allclose(np.array(series, float)[:, 0], history, **CLOSE)

    zones = server.send(geojson([box(WEST, NORTH - 10 * SIDE, WEST + 10 * SIDE, NORTH)], CRS))

    def means(**params):
        table = server.get(f"/zonal/{layer.name}/{zones.name}", format="csv", **params).text
        return [float(row["mean"]) for row in csv.DictReader(io.StringIO(table))]

    assert means(**style) == [pytest.approx(np.nanmean(due))]
    by_date = np.nanmean(stack("B04")[::-1], (1, 2, 3))
    assert means(bands="red", datetime="../..") == pytest.approx(by_date)


def test_only_the_bands_in_use_are_read(start, folder):
    layer = start("--allow", folder).define({"type": "Mosaic", "url": str(folder)})
    before = layer.server.metric("blocks_decoded_total")
    read(layer, expression=NDVI, mask=CLOUDS, pixel_selection="median")
    assert layer.server.metric("blocks_decoded_total") - before == 3 * len(SCENES)


def test_a_scene_that_lacks_a_band_is_never_shown_unmasked(server, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "scenes")
    SCENES[0].path(tmp_path / "scenes", "SCL", 20).unlink()
    SCENES[1].path(tmp_path / "scenes", "B08").unlink()
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "scenes")})
    message = layer.problem(f"{WINDOW}.tif", 400, crs=CRS, mask=CLOUDS)
    assert "20220831" in message and "no band SCL" in message
    due = ndvi(*first_valid(stack("B04", "B08")[2:]))
    found = read(layer, expression=NDVI, mask=CLOUDS, datetime="../2022-07")
    np.testing.assert_allclose(found[0], due, **CLOSE)


def test_masks_and_percentiles_suit_files_of_several_bands(server, write, tmp_path):
    pixels = np.random.default_rng(3).integers(0, 40, (7, 3, SIDE, SIDE)).astype("int16")
    for index, scene in enumerate(pixels):
        path = write(scene, f"scenes/{index}.tif", nodata=0, **grid(10))
    hidden = (pixels == 0) | (pixels[:, 2:] & 8 != 0)
    due = np.where(hidden, np.nan, pixels)[:, :2]
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "scenes")})
    found, _ = values(
        layer.get(f"{WINDOW}.tif", crs=CRS, bidx="1,2", mask="b3 & 8", pixel_selection="p25")
    )
    assert np.array_equal(found, np.nan_to_num(np.floor(np.nanpercentile(due, 25, 0) + 0.5)))
    alone = read(server.upload(path), bidx=1, mask="b3 & 8")
    assert np.array_equal(alone, due[-1, :1], equal_nan=True)


def test_landsat_scenes_of_two_instruments_share_their_bands(server, write, tmp_path):
    counts = np.random.default_rng(4).integers(8000, 30000, (2, 2, SIDE, SIDE)).astype("uint16")
    products = [("LC08", "20210704", (4, 5)), ("LE07", "20210626", (3, 4))]
    for (satellite, day, numbers), scene in zip(products, counts, strict=True):
        for number, band in zip(numbers, scene, strict=True):
            name = f"{satellite}_L2SP_192025_{day}_20210801_02_T1_SR_B{number}.TIF"
            write(band[None], f"scenes/{name}", **grid(10))
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "scenes")})
    found = read(layer, bands="red,nir", pixel_selection="mean")
    np.testing.assert_allclose(found, (counts * 2.75e-5 - 0.2).mean(0), **CLOSE)


def test_a_tile_of_a_hundred_masked_scenes_is_one_plan(roomy_server, tmp_path):
    """On a GPU, the fixture fails if the plan does not fit a lane and falls back to the CPU."""
    days = [f"2021{month:02}{day:02}" for month in range(1, 11) for day in range(1, 11)]
    scenes = [Acquisition(day) for day in days]
    for scene in scenes:
        scene.write(tmp_path)
    layer = roomy_server.define({"type": "Mosaic", "url": str(tmp_path)})
    window = f"{WINDOW.rsplit('/', 1)[0]}/{6 * SIDE}x{6 * SIDE}.tif"
    params = {"bands": "red,green,blue", "mask": CLOUDS, "pixel_selection": "median"}
    found, valid = values(layer.get(window, crs=CRS, **params))
    due = np.nanmedian([it.reflectance("B04", "B03", "B02", is_masked=True) for it in scenes], 0)
    np.testing.assert_allclose(np.where(valid, found, np.nan)[:, ::6, ::6], due, **CLOSE)


def test_landsats_quality_bits_have_names(server, write, tmp_path):
    flags = np.random.default_rng(5).integers(1, 1 << 15, (SIDE, SIDE)).astype("uint16") << 1
    for band in "SR_B4", "QA_PIXEL":
        name = f"LC08_L2SP_192025_20210704_20210801_02_T1_{band}.TIF"
        write(flags[None], f"scenes/{name}", **grid(10))
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "scenes")})
    found = read(layer, bands="red", mask="qa_pixel.cloud or qa_pixel.cloud_shadow")
    assert np.array_equal(np.isnan(found[0]), flags & 0b11000 > 0)
    assert np.array_equal(read(layer, expression="qa_pixel.cirrus_confidence")[0], flags >> 14)


@pytest.mark.parametrize(("code", "bands"), [("B04", 1), ("TCI", 3)])
def test_a_products_collar_is_nodata_in_one_file_and_in_a_folder(start, write, code, bands):
    pixels = np.random.default_rng(6).integers(1, 256, (bands, SIDE, SIDE)).astype("uint8")
    pixels[:, :, :10] = 0
    path = write(pixels, f"scenes/T33UUP_20210704T101031_{code}_10m.tif", **grid(10))
    server = start(path, "--allow", path.parent)
    for layer in (
        Layer(server, path.stem),
        server.define({"type": "Mosaic", "url": str(path.parent)}),
    ):
        assert layer.get().json()["nodata"] == 0
        np.testing.assert_array_equal(read(layer), np.where(pixels > 0, pixels, np.nan))
        assert np.array_equal(rgba(layer.get(f"{WINDOW}.png", crs=CRS))[..., 3] > 0, pixels[0] > 0)
        assert layer.get("/statistics").json()["b1"]["min"] == 1
        assert layer.get(f"/point/{WEST + 5},{NORTH - 5}", crs=CRS).json()["values"][0] is None
    assert server.get("/cog/statistics", url=path).json()["b1"]["min"] == 0


def test_map_sheets_that_are_numbered_like_bands_stay_a_mosaic(server, write, tmp_path):
    for column in range(3):
        transform = Affine(10, 0, WEST + 160 * column, 0, -10, NORTH)
        sheet = np.full((1, SIDE, 16), column + 1, "uint8")
        write(sheet, f"sheets/map_B{column + 1}.tif", crs=CRS, transform=transform)
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "sheets")})
    assert np.array_equal(read(layer)[0, 0], np.repeat([1, 2, 3], 16))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mask": "cloud > 1"}, "mask: "),
        ({"mask": "scl == 3; scl == 8"}, "one condition"),
        ({"mask": "b9 > 1"}, "mask: there is no band 9"),
        ({"pixel_selection": "p101"}, "p0 to p100"),
        ({"pixel_selection": "median:red"}, "highest:EXPRESSION"),
        ({"pixel_selection": "highest:red;nir"}, "one band"),
        ({"filter": "cloud < 20"}, "use mask"),
    ],
)
def test_bad_parameters_say_what_is_accepted(layer, params, message):
    assert message in layer.problem(f"{WINDOW}.png", 400, crs=CRS, **params)
