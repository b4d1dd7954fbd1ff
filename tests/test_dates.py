"""Mosaics of dated files, against NumPy."""

import csv
import functools
import io

import numpy as np
import pytest
import rasterio
from affine import Affine
from shapely import box
from support.features import geojson
from support.server import Layer, rgba, values

PLACE = {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 10, 0, -0.01, 50), "nodata": 0}
# Neither in order of names nor in its reverse.
NAMES = ["b_20210615", "c_2021-07-04T101031", "a_20210720", "b_20220101"]
DATES = [
    f"{day}Z"
    for day in (
        "2021-06-15T00:00:00",
        "2021-07-04T10:10:31",
        "2021-07-20T00:00:00",
        "2022-01-01T00:00:00",
    )
]
WINDOW = "/bbox/10,49.6,10.4,50/40x40"


@pytest.fixture
def stack():
    """Two bands on four dates, each with its own holes."""
    random = np.random.default_rng(1)
    pixels = random.integers(1, 1000, (4, 2, 40, 40)).astype("uint16")
    hidden = np.broadcast_to(random.random((4, 1, 40, 40)) < 0.3, pixels.shape)
    return np.ma.masked_array(pixels, hidden)


@pytest.fixture
def mosaic(start, tmp_path):
    def mosaic(backend="cpu"):
        server = start("--allow", tmp_path, backend=backend)
        return server.define({"type": "Mosaic", "url": str(tmp_path / "scenes")})

    return mosaic


@pytest.fixture
def scenes(stack, write):
    return [
        write(pixels.filled(0), f"scenes/{name}.tif", **PLACE)
        for name, pixels in zip(NAMES, stack, strict=True)
    ]


def first_valid(stack):
    return np.take_along_axis(stack.filled(0), (~stack.mask).argmax(0)[None], 0)[0]


@pytest.mark.usefixtures("scenes")
def test_datetime_picks_scenes_and_the_latest_comes_first(mosaic, stack, backend):
    layer = mosaic(backend)
    assert layer.get().json()["datetimes"] == DATES
    for params, picked in [
        ({}, [3, 2, 1, 0]),
        ({"datetime": "2021"}, [2, 1, 0]),
        ({"datetime": "2021-07"}, [2, 1]),
        ({"datetime": "2021-07-04"}, [1]),
        ({"datetime": "2021-07-04T12:10:31+02:00"}, [1]),
        ({"datetime": "2021-06-15T15:00:00Z"}, [0]),
        ({"datetime": "../2021-07-04"}, [1, 0]),
        ({"datetime": "2021-07-05/..", "sortby": "datetime"}, [2, 3]),
        ({"sortby": "id"}, [2, 0, 3, 1]),
    ]:
        assert np.array_equal(
            values(layer.get(f"{WINDOW}.tif", **params))[0], first_valid(stack[picked])
        ), params
    highest, valid = values(layer.get(f"{WINDOW}.tif", datetime="2021", pixel_selection="highest"))
    assert np.array_equal(highest * valid, stack[:3].max(0).filled(0))
    assert f"the nearest is of {DATES[2]}" in layer.problem(
        f"{WINDOW}.png", 404, datetime="2021-08-01T00:00:00Z"
    )
    assert "2021-07-04" in layer.problem(f"{WINDOW}.png", 400, datetime="04/07/2021")
    assert "-datetime" in layer.problem(f"{WINDOW}.png", 400, sortby="cloud")


@pytest.mark.usefixtures("scenes")
def test_a_saved_date_applies_on_every_route(mosaic, stack):
    layer = mosaic()
    server, scene = layer.server, stack[0]
    server.ask("PUT", f"{layer.path}/style", json={"datetime": "2021-06", "bidx": 1})
    zone = server.send(geojson([box(10, 49.6, 10.4, 50)], crs=None))
    clip = Layer(server, "")
    clip.path = f"/overlay/clip/{layer.name}/{zone.name}"
    for shown in (layer, clip):
        assert np.array_equal(values(shown.get(f"{WINDOW}.tif"))[0][0], scene[0].filled(0))
        assert shown.get("/statistics").json()["b2"]["mean"] == pytest.approx(scene[1].mean())
    stacked = server.get(f"/layers/{layer.name},{zone.name}/statistics", datetime="2022").json()
    assert stacked[layer.name]["b1"]["mean"] == pytest.approx(stack[3, 0].mean())
    rows = server.get(f"/zonal/{layer.name}/{zone.name}").json()
    assert [row["sum"] for row in rows] == pytest.approx(scene.sum((1, 2)).tolist())
    assert np.array_equal(
        values(layer.get(f"{WINDOW}.tif", datetime=""))[0][0], first_valid(stack[::-1])[0]
    )
    assert layer.get("/timeseries/10.005,49.995").json()["datetime"] == DATES


@pytest.mark.usefixtures("scenes")
def test_a_time_series_has_each_date_that_covers_the_point(mosaic, stack, write):
    write(
        stack[0].filled(0),
        "scenes/far_20210801.tif",
        **PLACE | {"transform": Affine(0.01, 0, 20, 0, -0.01, 50)},
    )
    layer = mosaic()
    row, column = np.argwhere(stack.mask[:, 0].sum(0) == 1)[0]
    path = f"/timeseries/{10.005 + column / 100},{49.995 - row / 100}"
    expected = stack[:, :, row, column]
    assert layer.get(path).json() == {
        "datetime": DATES,
        "values": expected.tolist(),
        "band_names": ["b1", "b2"],
    }
    table = list(
        csv.reader(io.StringIO(layer.get(f"{path}.csv", datetime="2021", expression="-b1+b2").text))
    )
    assert table[0] == ["datetime", "'-b1+b2"]
    differences = (expected[:3, 1].astype(float) - expected[:3, 0]).tolist()
    assert [(date, float(cell) if cell else None) for date, cell in table[1:]] == list(
        zip(DATES, differences, strict=False)
    )
    assert layer.get("/timeseries/0,0").json()["values"] == []


@pytest.mark.usefixtures("scenes")
def test_zonal_statistics_have_a_row_for_each_date(mosaic, stack):
    layer = mosaic()
    zones = layer.server.send(
        geojson([box(10, 49.8, 10.4, 50), box(10, 49.6, 10.4, 49.8)], crs=None)
    )
    get = functools.partial(layer.server.get, f"/zonal/{layer.name}/{zones.name}")
    halves = [stack[:, :, :20], stack[:, :, 20:]]
    expected = [
        (
            zone,
            DATES[date],
            f"b{band + 1}",
            half[date, band].sum(),
            np.ptp(half[date, band].compressed()),
        )
        for zone, half in enumerate(halves)
        for date in range(3)
        for band in range(2)
    ]
    rows = get(datetime="2021", stats="p0,p100").json()
    assert [
        (r["id"], r["datetime"], r["band"], round(r["sum"]), r["p100"] - r["p0"]) for r in rows
    ] == expected
    table = list(csv.DictReader(io.StringIO(get(datetime="../..", bidx=1, format="csv").text)))
    assert [row["datetime"] for row in table] == DATES * 2
    feature = get(datetime="2021", bidx=2, format="geojson").json()["features"][1]
    assert feature["properties"][f"{DATES[1]}_max"] == halves[1][1, 1].max()
    merged = get(datetime="2021", bidx=1, pixel_selection="highest").json()
    assert [(row.get("datetime"), round(row["sum"])) for row in merged] == [
        (None, half[:3, 0].max(0).sum()) for half in halves
    ]


def test_dates_share_one_scale_and_one_stretch(mosaic, write):
    """Sentinel-2 gained an offset in 2022, so equal reflectance is stored differently."""
    ramp = np.indices((40, 40)).sum(0).astype("uint16")[None] * 10 + 1
    for name, pixels, offset in [
        ("2020", ramp // 2 + 1, 0),
        ("2021", ramp, 0),
        ("2022", ramp + 1000, -0.1),
    ]:
        with rasterio.open(write(pixels, f"scenes/{name}.tif", **PLACE), "r+") as file:
            file.scales, file.offsets = [1e-4], [offset]
    layer = mosaic()
    dark, old, new = (
        rgba(layer.get(f"{WINDOW}.png", datetime=year)).astype(int) for year in (2020, 2021, 2022)
    )
    assert abs(old - new).max() <= 1
    assert dark[..., 0].max() < 140 < old[..., 0].max()
    series = layer.get("/timeseries/10.005,49.995", unscale="true").json()["values"]
    assert np.allclose(series, 1e-4, rtol=0, atol=1e-7)


def test_dates_come_from_metadata_too(mosaic, write, stack):
    tags = {
        "a_20200101": {"ACQUISITION_DATE": "2021-06-15"},
        "b_20210720": {"TIFFTAG_DATETIME": "2024:01:01 00:00:00"},
        "c": {"TIFFTAG_DATETIME": "2021:07:04 10:10:31"},
    }
    for name, items in tags.items():
        with rasterio.open(write(stack[0].filled(0), f"scenes/{name}.tif", **PLACE), "r+") as file:
            file.update_tags(**items)
    assert mosaic().get().json()["datetimes"] == DATES[:3]
    write(stack[0].filled(0), "scenes/stray.tif", **PLACE)
    layer = mosaic()
    assert "datetimes" not in layer.get().json()
    assert '"stray.tif" has none' in layer.problem(f"{WINDOW}.png", 400, datetime="2021")
    assert '"stray.tif" has none' in layer.problem("/timeseries/10,50", 400)


def test_a_mosaic_of_layers_is_dated_by_their_ids_and_keeps_its_order(server, scenes, stack):
    ids = [
        server.upload(path, f"rain-{year}").name
        for path, year in zip(scenes, (2019, 2020, 2021), strict=False)
    ]
    layer = server.define({"type": "Mosaic", "layers": ids})
    assert np.array_equal(
        values(layer.get(f"{WINDOW}.tif", datetime="2020/.."))[0], first_valid(stack[1:3])
    )


@pytest.mark.parametrize(
    ("names", "shift", "is_written", "top"),
    [
        (["tk25_2011", "tk25_2012"], 0.3, False, 1),
        (["195011", "195012"], 0.3, False, 1),
        (["tile_2048_1024", "tile_2048_1124"], 0, False, 1),
        (["a_detail", "b_background"], 0, True, 1),
        (["cover_2011", "cover_2012"], 0, False, 2),
        (["scene_20110101", "scene_20120101"], 0.3, False, 2),
    ],
)
def test_only_sure_dates_change_the_order_of_paths(mosaic, write, names, shift, is_written, top):
    for index, name in enumerate(names):
        place = PLACE | {"transform": Affine(0.01, 0, 10 + index * shift, 0, -0.01, 50)}
        path = write(np.full((1, 40, 40), index + 1, "uint8"), f"scenes/{name}.tif", **place)
        if is_written:
            with rasterio.open(path, "r+") as file:
                file.update_tags(TIFFTAG_DATETIME=f"2024:01:0{index + 1} 00:00:00")
    assert values(mosaic().get(f"{WINDOW}.tif"))[0][0, 20, 35] == top
