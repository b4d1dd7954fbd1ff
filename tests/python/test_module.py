"""`import tilery`, with the real GeoPandas, xarray, folium, ipyleaflet and IPython kernel."""

import datetime
import io
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import requests
import xarray as xr
from PIL import Image
from shapely import Point, box
from support import cases, cubes, keys, notebooks
from support.keys import ADMIN, PLACE, TILE, token_of
from support.programs import need_package
from support.server import environment, rgba, wait_until

import tilery

ROOT = Path(__file__).parents[2]
POINT = "point/{},{}".format(*PLACE)


@pytest.fixture(scope="module")
def started(binary):
    with tilery.start(binary=binary, backend="cpu") as server:
        yield server


@pytest.fixture(scope="module")
def running(binary, tmp_path_factory):
    text = keys.settings(public=["open"], viewer=(["*"], ["tiles"]))
    server = keys.start_with_keys(binary, tmp_path_factory.mktemp("running"), text)
    yield server
    server.stop()


@pytest.fixture(params=["started", "connected"])
def either(request, started, running):
    if request.param == "started":
        return started
    return tilery.connect(running.url, ADMIN, read_token=token_of("viewer"))


@pytest.fixture
def dem(tmp_path):
    return keys.write_dem(tmp_path / "My DEM.tif")


@pytest.fixture
def outside(binary):
    """The environment of another Python that finds the module and the program."""
    path = f"{binary.parent}:{os.environ['PATH']}"
    return environment(PYTHONPATH=str(ROOT / "python"), PATH=path, TILERY_BACKEND="cpu")


def fetch(template):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(template.format(z=TILE.z, x=TILE.x, y=TILE.y))


def test_a_path_gives_tiles_in_a_style(either, dem):
    layer = either.add(dem, rescale=(0, 1), colormap_name="viridis")
    assert layer.id.startswith("My-DEM") and layer.bounds == pytest.approx(keys.BOUNDS)
    # The top of Matplotlib's viridis.
    assert tuple(rgba(fetch(layer.tile_url()))[128, 128]) == (253, 231, 36, 255)
    assert tuple(rgba(fetch(layer.tile_url(colormap_name=None)))[128, 128]) == (255,) * 4
    with rasterio.open(dem) as file:
        assert layer.get("point/10.51,45.51")["values"] == list(next(file.sample([(10.51, 45.51)])))


def test_a_file_is_added_with_its_sidecars(either, tmp_path):
    frame = gpd.GeoDataFrame({"name": ["Zürich"]}, geometry=[Point(8.5, 47.4)], crs=4326)
    frame.to_crs(2056).to_file(tmp_path / "towns.shp")
    assert either.add(tmp_path / "towns.shp").bounds[:2] == pytest.approx((8.5, 47.4), abs=1e-3)
    Image.fromarray(cases.pattern(10, 10)).save(tmp_path / "scan.tif")
    (tmp_path / "scan.tfw").write_text("0.1\n0\n0\n-0.1\n10.05\n45.95\n")
    assert either.add(str(tmp_path / "scan.tif"), crs="EPSG:4326").bounds == pytest.approx(
        keys.BOUNDS
    )
    assert either.add(keys.write_cube(tmp_path / "cube.zarr")).description["kind"] == "cube"


def test_a_folder_is_a_mosaic(started, dem):
    assert started.add(dem.parent).description["kind"] == "mosaic"


def test_only_a_given_id_replaces_a_layer(either, dem):
    first, second = either.add(dem), either.add(keys.write_dem(dem.with_name("My DEM.tiff"), 900))
    assert first.id != second.id and first.get(POINT) != second.get(POINT)
    either.add(dem, second.id)
    assert first.get(POINT) == second.get(POINT)
    either.remove(second.id)
    assert first.id in either.layers() and second.id not in either.layers() and dem.exists()


def test_a_geodataframe_keeps_its_rows_and_fields(started):
    columns = {
        "name": ["b", "a", None],
        "class": pd.Categorical(["x", "y", "x"]),
        2024: [1.5, np.nan, 3.0],
        "big": [2**53 + 1, 0, 1],
    }
    shapes = [box(10.6, 45, 11, 46), box(10, 45, 10.6, 46), None]
    frame = gpd.GeoDataFrame(columns, geometry=shapes, crs=4326).to_crs(32632)
    frame["centre"] = frame.centroid
    layer = started.add(frame.rename_geometry("outline"), attribute="big")
    features = layer.get("features.geojson")["features"]
    assert [feature["properties"] for feature in features[:2]] == [
        {"name": "b", "class": "x", "2024": 1.5, "big": 2**53 + 1},
        {"name": "a", "class": "y", "2024": None, "big": 0},
    ]
    assert layer.bounds == pytest.approx(keys.BOUNDS, abs=0.02)
    assert fetch(layer.tile_url("mvt")).content and rgba(fetch(layer.tile_url()))[128, 128, 3]
    assert started.add(frame.geometry[:2]).description["feature_count"] == 2
    with pytest.raises(tilery.TileryError, match="crs="), pytest.warns(UserWarning):
        started.add(frame.set_crs(None, allow_override=True))


def test_xarray_objects_keep_their_values(started, tmp_path):
    with xr.open_dataset(keys.write_cube(tmp_path / "cube.nc")) as dataset:
        dataset = dataset.load()
    where = {"lon": 10.55, "lat": 45.55, "method": "nearest"}
    # As if the file had been packed, with no room for the values that are now in memory.
    dataset.field.encoding.update(dtype="int8", scale_factor=0.01, _FillValue=-128)
    dataset.field.attrs["valid_range"] = np.float32([1000, 2000])
    dataset.attrs.update(nested={"a": 1}, flag=True, nothing=None)
    first = dataset.field.sel(**where).values[0]
    for source, style in [
        (dataset, {"datetime": datetime.date(2024, 1, 1)}),
        (dataset.field, {"datetime": dataset.time[0]}),
        (dataset.field, {"datetime": (None, "2024-01-01")}),
        (dataset.field.isel(time=0).rename(None), {}),
        (dataset.drop_vars("time").rename(time="level"), {"sel": {"level": 0}}),
    ]:
        layer = started.add(source, **style)
        assert layer.get("point/10.55,45.55", **layer.style)["values"] == [first]
    assert dataset.field.encoding["dtype"] == "int8" and "nested" in dataset.attrs


def test_rioxarray_objects_keep_their_crs_and_colours(started, write):
    path = write(cases.bands(3))
    expected = started.add(path)
    with need_package("rioxarray").open_rasterio(path) as image:
        added = [started.add(data) for data in (image, image.sel(band=2) * 0.5, image[:1] > 99)]
    for layer in added:
        assert layer.bounds == pytest.approx(expected.bounds)
    pictures = [Image.open(io.BytesIO(layer.preview())) for layer in (expected, added[0])]
    assert np.array_equal(*pictures)
    place = "point/{},{}".format(*expected.description["center"])
    assert added[1].get(place)["values"] == [expected.get(place)["values"][1] / 2]


def test_mistakes_say_what_is_wrong_and_leave_nothing(started, dem):
    before = started.layers()
    with pytest.raises(tilery.TileryError, match="viridis") as raised:
        started.add(dem, colormap_name="virdis")
    assert raised.value.status == 400
    with pytest.raises(FileNotFoundError):
        started.add("absent.tif")
    with pytest.raises(TypeError, match="ndarray"):
        started.add(cubes.numbered(2, 2))
    assert started.layers() == before


def test_a_bad_setting_is_reported(binary):
    with pytest.raises(tilery.TileryError, match="tpu"):
        tilery.start(binary=binary, backend="tpu")


def test_an_address_lets_nobody_write_or_name_files(started, running, dem):
    address = started.add(dem).tile_url()
    token = {"access_token": address.split("access_token=")[1]}
    assert fetch(address.split("?")[0]).status_code == 401
    assert fetch(f"{started.url}/cog/info?url={dem}&{address.split('?')[1]}").status_code == 403
    with requests.Session() as session:
        session.trust_env = False
        reply = session.delete(f"{started.url}/layers/a", headers=keys.bearer(*token.values()))
    assert reply.status_code == 403

    writer = tilery.connect(running.url, ADMIN)
    assert "token" not in writer.add(dem, "open").tile_url()
    with pytest.raises(tilery.TileryError, match="read_token"):
        writer.add(dem, "closed").tile_url()
    assert fetch(tilery.connect(running.url, token_of("viewer")).layer("closed").tile_url()).ok
    with pytest.raises(tilery.TileryError, match="valid token"):
        tilery.connect(running.url, "wrong")


def test_folium_and_ipyleaflet_get_working_layers(started, dem):
    folium, ipyleaflet = need_package("folium"), need_package("ipyleaflet")
    layer = started.add(dem, title="<b>{{ 6 * 7 }}", colormap=[[[0, 999], "#f00"]])
    page = folium.Map(tiles=None).add_child(layer.to_folium()).add_child(folium.LayerControl())
    text = page.get_root().render()
    assert "<b>" not in text and "6 * 7" in text
    widget = ipyleaflet.Map(layers=[layer.to_ipyleaflet(opacity=0.5)])
    in_page = re.search(r'"(http://127[^"]+)"', text)[1].encode().decode("unicode_escape")
    for address in (in_page, widget.layers[0].get_state()["url"]):
        assert tuple(rgba(fetch(address))[128, 128]) == (255, 0, 0, 255)


def test_a_server_outlives_the_thread_that_started_it(binary):
    servers = []
    thread = threading.Thread(
        target=lambda: servers.append(tilery.start(binary=binary, backend="cpu"))
    )
    thread.start()
    thread.join()
    with servers[0] as server:
        assert server.layers() == [] and "serving" in server.log()
    assert not server.is_running


SCRIPT = """
import os, sys, time, tilery
layer = tilery.add(sys.argv[1])
if os.fork() == 0:
    # A worker that outlives its parent.
    sys.stdin.read()
    os._exit(0)
print(layer.server.url, flush=True)
time.sleep(float(sys.argv[2]))
"""


@pytest.mark.parametrize("ending", [None, signal.SIGKILL], ids=["exit", "killed"])
def test_the_server_ends_with_python(outside, dem, tmp_path, ending):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-c", SCRIPT, dem, "600" if ending else "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=outside | {"TMPDIR": scratch}, text=True, **pipes) as python:
        url = python.stdout.readline().strip()
        if ending:
            assert fetch(f"{url}/healthz").ok and list(scratch.iterdir())
            python.send_signal(ending)
        wait_until(lambda: not list(scratch.iterdir()))
        with pytest.raises(requests.ConnectionError):
            fetch(f"{url}/healthz")


def test_the_guide_runs_as_a_notebook(outside, tmp_path):
    need_package("folium"), need_package("ipyleaflet")
    keys.write_dem(tmp_path / "dem.tif")
    keys.write_cube(tmp_path / "forecast.nc", "t2m")
    gpd.read_file(io.StringIO(keys.zones("a"))).to_file(tmp_path / "counties.gpkg")
    guide = (ROOT / "docs/python.md").read_text().split("\n## Servers")[0]
    cells = re.findall(r"^```python\n(.*?)^```", guide, re.M | re.S)
    shown = [outputs[-1] for outputs in notebooks.run(cells, tmp_path, env=outside)]
    raster, stack = map(notebooks.picture, shown[:2])
    assert raster.shape == (32, 32, 4) and len(np.unique(raster[..., 1])) > 20
    assert stack[..., 3].any() and "<iframe" in shown[0]["data"]["text/html"]
    assert "/tiles/" in shown[2]["data"]["text/html"]
    assert "application/vnd.jupyter.widget-view+json" in shown[3]["data"]
