"""Cubes as layers: choosing variables, levels and times, and every route, against xarray."""

import gzip
import io
import shutil
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from support.cubes import LAT, LON, check_centres, numbered, on_degrees, point, save, source
from support.origin import web_server
from support.server import MERCATOR, Layer, environment, rgba, values, wait_until

LONS, LATS = np.arange(0.5, 24), np.arange(55.5, 40, -1)
TIMES = pd.date_range("2021-06-29", periods=6)
NAMES = list(TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"))
PLACE, TILE = {"lon": 7.5, "lat": 47.5}, MERCATOR.tile(7.5, 47.5, 4)
PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 270.0, "_FillValue": -32768}


def forecast():
    random, shape = np.random.default_rng(3), (len(TIMES), 3, len(LATS), len(LONS))
    warming = 3 * np.arange(len(TIMES))[:, None, None]
    temperature = (270 + warming + random.uniform(0, 9, shape)[:, 0]).round(2)
    temperature[:, :2, :3] = np.nan
    dims, speed = ("time", "level", "lat", "lon"), {"units": "m s-1"}
    dataset = xr.Dataset(
        {
            "t2m": (
                ("time", "lat", "lon"),
                temperature,
                {"units": "K", "long_name": "Temperature"},
            ),
            "u": (dims, random.normal(0, 9, shape).astype("f4"), speed),
            "v": (dims, random.normal(0, 9, shape).astype("f4"), speed),
            "land": (("lat", "lon"), random.integers(0, 2, shape[2:]).astype("u1")),
        },
        {
            "time": TIMES,
            "level": ("level", np.float32([1000, 850, 0.1]), {"units": "hPa"}),
            "lat": ("lat", LATS, LAT),
            "lon": ("lon", LONS, LON),
        },
    )
    dataset.t2m.encoding = dict(PACKED)
    return dataset


CUBE = forecast()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(CUBE, tmp_path_factory.mktemp("cube") / "forecast.nc")


@pytest.fixture(scope="module")
def layer(server, path):
    return server.upload(path)


def check(layer, expected, **params):
    check_centres(layer, LONS, LATS, expected, count=4, **params)


def polygons(server, *shapes):
    features = [{"type": "Feature", "geometry": shapely.geometry.mapping(it)} for it in shapes]
    return server.define({"type": "FeatureCollection", "features": features})


def test_the_description(layer):
    described = layer.get().json()
    assert (described["kind"], described["datetimes"]) == ("cube", NAMES)
    assert described["bounds"] == [0, 40, 24, 56]
    first, second, _, last = described["variables"]
    assert first == {"name": "t2m", "title": "Temperature", "units": "K", "dimensions": ["time"]}
    assert (second["dimensions"], last["dimensions"]) == (["time", "level"], [])
    levels = {"values": [1000, 850, 0.1], "units": "hPa"}
    assert described["dimensions"] == {"time": {"values": NAMES}, "level": levels}


def test_the_defaults_are_the_first_variable_and_level_and_the_last_step(layer):
    check(layer, CUBE.t2m[-1])
    check(layer, CUBE.u[-1, 0], variable="u")
    check(layer, CUBE.land, variable="land", datetime="2021-07-01")


@pytest.mark.parametrize(
    ("params", "step", "level"),
    [
        ({"sel": "level=850", "datetime": "2021-06-30"}, 1, 1),
        ({"sel": "level=0.1", "datetime": "2021-06"}, 1, 2),
        ({"sel": "level=nearest::900", "datetime": "../2021-07-02T05:00:00+05:00"}, 3, 1),
        ({"sel": ["level=850.0", "time=nearest::2021-07-01T11:00"]}, 2, 1),
        ({"datetime": "2021-07", "sortby": "datetime"}, 2, 0),
    ],
)
def test_choosing_a_level_and_a_step(layer, params, step, level):
    check(layer, CUBE.v[step, level], variable="v", **params)


@pytest.mark.parametrize(
    ("params", "status", "message"),
    [
        ({"datetime": "2021-07-01T13:00:00Z"}, 404, f"the nearest is of {NAMES[3]}"),
        ({"datetime": "2021-02-31"}, 400, "is not like 2021"),
        ({"variable": "lat"}, 400, "use t2m, u, v, land"),
        ({"variable": "u", "sel": "level=900"}, 400, "the nearest is 850; it has 1000, 850, 0.1"),
        ({"sel": "depth=0"}, 400, "the cube has level, time"),
        ({"sel": "850"}, 400, "is not like level=500"),
        ({"expression": "u+w"}, 400, "t2m, u, v, land"),
    ],
)
def test_a_bad_choice_says_what_there_is(layer, params, status, message):
    assert message in layer.problem("/point/7,47", status, **params)


def test_expressions_and_masks_across_variables(layer):
    wind = CUBE.sel(level=850, time="2021-07-01").astype(float)
    speed = np.hypot(wind.u, wind.v)
    params = {"sel": "level=850", "datetime": "2021-07-01"}
    check(layer, speed, expression="sqrt(u**2 + v**2)", **params)
    check(layer, wind.t2m.where(wind.land == 1), mask="land == 0", **params)
    check(layer, 2 * wind.v, variable="v", expression="2*b1", **params)
    found = point(layer, *PLACE.values(), bands="v,t2m", **params)
    assert found == pytest.approx([wind[name].sel(PLACE).item() for name in ("v", "t2m")])


@pytest.mark.parametrize(
    ("method", "reduce"),
    [("mean", "mean"), ("highest", "max"), ("median", "median"), ("stdev", "std")],
)
def test_merges_over_a_range_of_time(layer, method, reduce):
    july, params = CUBE.sel(time="2021-07"), {"datetime": "2021-07", "pixel_selection": method}
    expected = getattr(july.t2m, reduce)("time").sel(PLACE).item()
    assert point(layer, *PLACE.values(), **params) == [pytest.approx(expected, abs=1e-4)]
    speed = getattr(np.hypot(july.u, july.v).astype(float)[:, 0], reduce)("time").sel(PLACE).item()
    found = point(layer, *PLACE.values(), expression="sqrt(u*u+v*v)", **params)
    assert found == [pytest.approx(speed, abs=1e-4)]


def test_a_time_series(layer):
    series = layer.get("/timeseries/7.5,47.5").json()
    assert series["datetime"] == NAMES
    assert np.ravel(series["values"]) == pytest.approx(CUBE.t2m.sel(PLACE).values)
    series = layer.get("/timeseries/7.5,47.5", bands="u,v", sel="level=850", datetime="2021-06")
    wind = CUBE[["u", "v"]].sel(PLACE).sel(level=850, time="2021-06").to_dataarray().T
    assert series.json()["values"] == wind.values.tolist()
    assert "has no time" in layer.problem("/timeseries/7.5,47.5", 400, variable="land")


def test_statistics_zones_and_clips(server, layer):
    (statistics,) = layer.get("/statistics", datetime=NAMES[1]).json().values()
    assert (statistics["count"], statistics["mean"]) == pytest.approx(
        (378, CUBE.t2m[1].mean().item())
    )
    zones = polygons(server, shapely.box(4, 44, 9, 50))
    inside = CUBE.sel(lon=slice(4, 9), lat=slice(50, 44))
    rows = server.get(f"/zonal/{layer.name}/{zones.name}", datetime="2021-06").json()
    assert [row["datetime"] for row in rows] == NAMES[:2]
    assert [row["mean"] for row in rows] == pytest.approx(
        inside.t2m[:2].mean(["lat", "lon"]).values
    )
    (row,) = server.get(f"/zonal/{layer.name}/{zones.name}", expression="u-v").json()
    assert row["mean"] == pytest.approx(float((inside.u - inside.v)[-1, 0].mean()), abs=1e-5)
    clip = f"/overlay/clip/{layer.name}/{zones.name}"
    (statistics,) = server.get(f"{clip}/statistics", variable="u", sel="level=850").json().values()
    assert (statistics["count"], statistics["max"]) == (30, inside.u[-1, 1].max())


@pytest.mark.parametrize("kind", ["uneven", "curvilinear"])
def test_zones_weigh_the_cells_of_a_grid_that_is_not_affine(server, tmp_path, kind):
    lons, lats = np.meshgrid(np.arange(10, 30.0), 40 + np.cumsum(1.03 ** np.arange(12)))
    if kind == "curvilinear":
        lons = lons + (lats - 40) / 4
    cells = {"lon": (("j", "i"), lons, LON), "lat": (("j", "i"), lats, LAT)}
    field = numbered(*lons.shape)
    layer = server.upload(
        save(xr.Dataset({"field": (("j", "i"), field)}, cells), tmp_path / "a.nc")
    )
    # The ring runs through centres, so it holds a quarter of four cells, and half of those between.
    ring = [(lons[cell], lats[cell]) for cell in [(2, 3), (2, 9), (7, 9), (7, 3)]]
    zones = polygons(server, shapely.Polygon(ring), shapely.box(-170, -80, 170, 80))
    part, whole = server.get(f"/zonal/{layer.name}/{zones.name}").json()
    assert (part["count"], part["mean"]) == pytest.approx((30, field[2:8, 3:10].mean()), rel=2e-3)
    assert (whole["count"], whole["sum"]) == pytest.approx((field.size, field.sum()), rel=2e-3)


def test_every_step_has_the_same_colours_and_legend(layer):
    colours = {}
    for name in NAMES:
        (field,), has_data = values(layer.tile(TILE, ".tif", datetime=name))
        picture = rgba(layer.tile(TILE, datetime=name))
        assert ((picture[..., 3] > 0) == has_data).all()
        for value, colour in zip(field[has_data][::97], picture[has_data][::97], strict=True):
            assert colours.setdefault(value, tuple(colour)) == tuple(colour)
    (cold_red, _, cold_blue, _), (warm_red, _, warm_blue, _) = (
        colours[it(colours)] for it in (min, max)
    )
    assert cold_blue > cold_red and warm_red > warm_blue
    assert len(set(colours.values())) > 100
    assert len({layer.get("/legend.png", datetime=name).content for name in NAMES}) == 1


def test_saved_styles_stacks_and_bands(server, path):
    layer = server.upload(path)
    style = {"variable": "u", "sel": "level=850", "rescale": "0,1"}
    server.ask("PUT", f"{layer.path}/style", json=style)
    check(layer, CUBE.u[-1, 1])
    check(layer, CUBE.v[0, 1], variable="v", sel=f"time={NAMES[0]}")
    assert "no variable" in server.problem(
        "PUT", f"{layer.path}/style", 400, json={"variable": "w"}
    )
    zones = polygons(server, shapely.box(4, 44, 9, 50))
    stack = Layer(server, f"{layer.name},{zones.name}")
    found = stack.get("/point/7.5,47.5", datetime=NAMES[2]).json()["layers"][layer.name]
    assert found["values"] == [CUBE.u[2, 1].sel(PLACE)]
    assert stack.get("/tilejson.json").json()["datetimes"] == NAMES
    band = lambda name: {"layer": layer.name, "style": {"variable": "t2m", "datetime": name}}  # noqa: E731
    both = server.define({"type": "Bands", "bands": {"a": band(NAMES[0]), "b": band(NAMES[4])}})
    change = CUBE.t2m.sel(PLACE)[4] - CUBE.t2m.sel(PLACE)[0]
    assert point(both, *PLACE.values(), expression="b-a") == [
        pytest.approx(change.item(), abs=1e-4)
    ]


def test_time_is_a_dimension_in_tilejson_and_wmts(server, layer):
    document = layer.get("/tilejson.json", datetime="2021-06-30").json()
    assert (document["datetimes"], document["datetime"]) == (NAMES, NAMES[1])
    assert "datetimes" not in layer.get("/tilejson.json", variable="land").json()
    root = ElementTree.fromstring(layer.get("/WMTSCapabilities.xml").content)
    dimension = root.find(".//{*}Dimension")
    assert [it.text for it in dimension.findall("{*}Value")] == NAMES
    assert dimension.find("{*}Default").text == NAMES[-1]
    template = root.find(".//{*}ResourceURL").get("template").removeprefix(server.url)
    keys = {"Style": "default", "TileMatrixSet": "WebMercatorQuad", "TileMatrix": TILE.z}
    keys |= {"TileRow": TILE.y, "TileCol": TILE.x}
    for time, name in ((NAMES[1], NAMES[1]), ("default", NAMES[-1])):
        expected = layer.tile(TILE, datetime=name).content
        assert server.get(template.format(Time=time, **keys)).content == expected
        request = {
            "service": "WMTS",
            "version": "1.0.0",
            "request": "GetTile",
            "format": "image/png",
        }
        assert (
            server.get("/wmts", layer=layer.name, TIME=time, **request, **keys).content == expected
        )


def test_a_folder_of_files_that_differ_in_time_is_one_cube(server, tmp_path):
    # Each file has its own packing, as downloads of ERA5 do, and wind is in files of its own.
    for start, offset in ((2, 290.0), (0, 250.0)):
        part = CUBE.isel(time=slice(start, start + 2))
        save(
            part[["t2m"]],
            tmp_path / f"t{-start}.nc",
            encoding={"t2m": PACKED | {"add_offset": offset}},
        )
    save(CUBE[["u"]], tmp_path / "wind" / "u.zarr")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "t0.nc").read_bytes()[:500])
    layer = server.define({"type": "Mosaic", "url": str(tmp_path)})
    described = layer.get().json()
    assert described["datetimes"] == NAMES[:4]
    assert [cause.partition(":")[0] for cause in described["skipped"]] == ["cut.nc"]
    check(layer, CUBE.t2m[:4].max("time"), datetime="2021", pixel_selection="highest")
    check(layer, CUBE.t2m[3] + CUBE.u[3, 0], expression="t2m + u")
    save(CUBE[["t2m"]].isel(time=[4]), tmp_path / "t4.nc")
    wait_until(lambda: layer.get().json().get("datetimes") == NAMES[:5])
    check(layer, CUBE.t2m[4])


def test_files_without_time_are_dated_by_their_names(server, tmp_path):
    for step in range(3):
        save(CUBE[["t2m"]].isel(time=step, drop=True), tmp_path / f"t2m.{TIMES[step]:%Y%m%d}.nc")
    layer = source(server, tmp_path)
    assert layer.get().json()["datetimes"] == NAMES[:3]
    check(layer, CUBE.t2m[1], datetime="2021-06-30")


def test_files_that_each_hold_one_level(server, tmp_path):
    for level in range(2):
        save(CUBE[["u"]].isel(level=level), tmp_path / f"u{level}.nc")
    save(CUBE[["t2m"]].assign_coords(height=2), tmp_path / "v.nc")
    layer = source(server, tmp_path)
    described = layer.get().json()
    assert [it["dimensions"] for it in described["variables"]] == [["time", "level"], ["time"]]
    assert described["dimensions"]["level"] == {"values": [1000, 850], "units": "hPa"}
    check(layer, CUBE.u[-1, 0])
    check(layer, CUBE.u[-1, 1], sel="level=850")


def test_a_level_or_a_lead_time_that_leaves_no_choice_needs_none(server, tmp_path):
    for step in range(2):
        lead = {"lead": ("lead", [step], {"units": "hours"})}
        part = CUBE.isel(time=[step], level=0, drop=True).expand_dims("lead").assign_coords(lead)
        save(part[["t2m"]].expand_dims(height=[2]), tmp_path / f"t{step}.nc")
        save(part[["u"]].expand_dims(height=[10]), tmp_path / f"u{step}.nc")
    layer = source(server, tmp_path)
    check(layer, CUBE.t2m[1] + CUBE.u[1, 0], expression="t2m + u")


def test_variables_named_like_bands(server, tmp_path):
    layer = source(server, save(CUBE.rename(u="b11", v="b2"), tmp_path / "bands.nc"))
    check(layer, CUBE.u[-1, 0] - CUBE.v[-1, 0] + CUBE.t2m[-1], expression="b11 - b2 + b1")
    check(layer, CUBE.v[-1, 0], bands="b2")


def test_packed_files(cpu_server, path, tmp_path):
    both = io.BytesIO()
    with zipfile.ZipFile(both, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("t2m", "u"):
            archive.write(save(CUBE[[name]], tmp_path / f"{name}.nc"), f"data/{name}.nc")
    store = shutil.make_archive(tmp_path / "store", "zip", save(CUBE, tmp_path / "a.zarr"))
    for content in (gzip.compress(path.read_bytes()), both.getvalue(), Path(store).read_bytes()):
        layer = cpu_server.send(content)
        check(layer, CUBE.u[-1, 0], variable="u")
        assert layer.get("/source").content == content


def test_uploads_last_until_they_are_deleted(start, path):
    start().upload(path, "kept")
    server = start()
    check(Layer(server, "kept"), CUBE.t2m[-1])
    server.ask("DELETE", "/layers/kept")
    wait_until(lambda: not any((server.data / "sources").iterdir()))


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_replaced_upload_goes_and_a_layer_with_the_same_content_stays(start, path, pack):
    server, content = start(), pack(path.read_bytes())
    check(server.send(content, "replaced"), CUBE.t2m[-1])
    twin = server.send(content, "twin")
    server.send(content, "replaced")
    wait_until(lambda: len(list((server.data / "sources").iterdir())) == 2)
    check(twin, CUBE.t2m[-1])


def test_a_remote_file_is_read_only_where_a_tile_needs_it(start, tmp_path):
    field = np.random.default_rng(5).random((40, 200, 400), "f4")
    dataset = on_degrees(
        np.arange(400) / 10, np.arange(200) / 10, pd.date_range("2021", periods=40), a=field
    )
    path = save(dataset, tmp_path / "www" / "a.nc", encoding={"a": {"chunksizes": (1, 100, 100)}})
    with web_server(path.parent) as origin:
        layer = Layer(start(f"{origin.url}/a.nc"), "a")
        check_centres(layer, dataset.lon, dataset.lat, field[7], datetime="2021-01-08")
        spans = [it.headers["Range"].removeprefix("bytes=").split("-") for it in origin.requests]
    assert sum(int(last) - int(first) for first, last in spans) < path.stat().st_size / 4


def test_only_large_fields_get_overviews(start, tmp_path, path):
    field = (numbered(2100, 4200, dtype="i4") // 1000 % 200).astype("u1")
    dataset = on_degrees(np.arange(4200) / 100, np.arange(2100) / 100, a=field)
    server = start(
        path, save(dataset, tmp_path / "large.nc", encoding={"a": {"zlib": True, "complevel": 1}})
    )
    built = lambda: len(list((server.data / "derived").glob("*.tif")))  # noqa: E731
    Layer(server, "forecast").tile(MERCATOR.tile(0, 0, 0))
    assert built() == 0
    (pixels,), has_data = values(Layer(server, "large").tile(MERCATOR.tile(10, 10, 2), ".tif"))
    assert built() == 1
    assert pixels[has_data].mean() == pytest.approx(field.mean(), rel=0.05)
    shutil.copy(path, tmp_path / "large.nc")
    wait_until(lambda: server.get("/layers/large") and built() == 0)


def test_commands_take_a_cube(binary, layer, path, tmp_path):
    query = {"variable": "u", "sel": "level=850", "datetime": "2021-07-01"}
    text = "&".join(f"{name}={value}" for name, value in query.items())
    for arguments in (
        ["seed", path, "--out", tmp_path / "tiles", "--zoom", "4"],
        ["export", path, "--out", tmp_path / "u.tif"],
    ):
        command = [binary, *arguments, "--query", text, "--backend", "cpu"]
        subprocess.run(command, check=True, capture_output=True, env=environment(), cwd=tmp_path)
    exported = type("Reply", (), {"content": (tmp_path / "u.tif").read_bytes()})
    assert (values(exported)[0] == CUBE.u[2, 1].values).all()
    seeded = type(
        "Reply", (), {"content": (tmp_path / f"tiles/4/{TILE.x}/{TILE.y}.png").read_bytes()}
    )
    assert (rgba(seeded) == rgba(layer.tile(TILE, **query))).all()
