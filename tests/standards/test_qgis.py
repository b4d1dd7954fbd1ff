"""Headless QGIS draws, identifies and reads layers through each standard."""

import json
import subprocess
from pathlib import Path
from urllib.parse import quote

import morecantile
import numpy as np
import pyproj
import pytest
from documents import DOCUMENT
from PIL import Image
from support.programs import lacking
from support.server import MERCATOR, rgba

# Debian's package is for Debian's Python.
PYTHON = "/usr/bin/python3"
TILE = morecantile.Tile(34, 22, 6)
VIEW = {"crs": "EPSG:3857", "box": list(MERCATOR.xy_bounds(TILE)), "size": [256, 256]}
TO_MERCATOR = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    """Performs a task of qgis_client.py. The result has any image as RGBA."""
    if not Path("/usr/lib/python3/dist-packages/qgis").is_dir():
        lacking("Debian's python3-qgis is not installed")
    home = tmp_path_factory.mktemp("qgis")
    env = {"HOME": home, "XDG_RUNTIME_DIR": home, "QT_QPA_PLATFORM": "offscreen", "LANG": "C.UTF-8"}
    command = [PYTHON, Path(__file__).with_name("qgis_client.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen(command, env=env, **pipes)

    def perform(kind, source, draws=False, **task):
        task |= {"kind": kind, "source": source} | ({"image": f"{home}/map.png"} if draws else {})
        print(json.dumps(task), file=process.stdin, flush=True)
        result = json.loads(process.stdout.readline())
        assert "failure" not in result and not result.get("errors"), result
        if draws:
            with Image.open(task["image"]) as image:
                result["image"] = np.asarray(image.convert("RGBA"))
        return result

    with process:
        yield perform
        process.kill()


def source(url, **options):
    """A data source as QGIS's dialog writes it."""
    return "&".join(f"{key}={quote(str(value))}" for key, value in (options | {"url": url}).items())


def wms(url, layer, **options):
    defaults = {"crs": "EPSG:3857", "format": "image/png", "layers": layer, "styles": ""}
    return source(url, **defaults | options)


def assert_shows(image, reply):
    expected = rgba(reply)
    assert (expected[..., 3] == 255).mean() > 0.1
    # QGIS cuts its request to the layer's bounds, which may move a cell's edge by a pixel.
    is_equal = (image == expected).all(axis=-1) | (
        image[..., 3] + expected[..., 3].astype(int) == 0
    )
    assert is_equal.mean() > 0.97


def tile(server, layer, **style):
    return server.get(f"/layers/{layer}/tiles/{TILE.z}/{TILE.x}/{TILE.y}.png", **style)


def test_the_temporal_controller_steps_through_wms(qgis, weather):
    times = weather.get("/layers/cube").json()["datetimes"]
    temporal = {"type": "wmst", "temporalSource": "provider", "allowTemporalUpdates": "true"}
    layer = wms(f"{weather.url}/wms", "cube", **temporal, timeDimensionExtent=",".join(times))
    images = [qgis("wms", layer, draws=True, time=time, **VIEW)["image"] for time in times[:2]]
    assert not np.array_equal(*images)
    for image, time in zip(images, times, strict=False):
        assert_shows(image, tile(weather, "cube", datetime=time))


def test_wms_in_degrees_keeps_its_style_and_has_a_legend(qgis, weather):
    style = {"colormap_name": "magma", "variable": "rain"}
    url = f"{weather.url}/layers/cube/wms?colormap_name=magma"
    layer = wms(url, "cube", crs="EPSG:4326", styles="rain")
    view = {"crs": "EPSG:4326", "box": [10, 45, 16, 50], "size": [240, 200]}
    result = qgis("wms", layer, draws=True, legend=True, **view)
    expected = weather.get("/layers/cube/bbox/10,45,16,50/240x200.png", **style)
    assert_shows(result["image"], expected)
    height, width, _ = rgba(weather.get("/layers/cube/legend.png", **style)).shape
    assert result["legend"] == [width, height]


@pytest.mark.parametrize("service", ["wms", "wmts"])
def test_maps_are_drawn_and_identified(qgis, weather, service):
    if service == "wms":
        layer = wms(f"{weather.url}/wms?fill_color=red", "fields")
    else:
        url = f"{weather.url}/layers/fields/WMTSCapabilities.xml?fill_color=red"
        layer = wms(url, "fields", styles="default", tileMatrixSet="WebMercatorQuad")
    point = TO_MERCATOR.transform(14, 47)
    result = qgis("wms", layer, draws=True, identify=point, **VIEW)
    is_red = (rgba(tile(weather, "fields", fill_color="red")) == [255, 0, 0, 255]).all(axis=-1)
    assert is_red.mean() > 0.1 and (result["image"][is_red] == [255, 0, 0, 255]).all()
    assert "name = east" in result["text"]
    ((attributes, marked),) = result["features"]
    assert attributes == {"name": "east", "pop": 20}
    # A pixel is 2.4 km wide.
    assert marked == pytest.approx(point, abs=2500)


def test_wmts_of_all_layers_has_the_xyz_pixels(qgis, weather):
    layer = wms(weather.url + DOCUMENT, "cube", styles="default", tileMatrixSet="WebMercatorQuad")
    image = qgis("wms", layer, draws=True, **VIEW)["image"]
    assert_shows(image, tile(weather, "cube"))


def test_vector_tiles_are_drawn_in_place(qgis, weather):
    url = f"{weather.url}/layers/fields/tiles/{{z}}/{{x}}/{{y}}.mvt"
    image = qgis("vector tiles", source(url, type="xyz"), draws=True, **VIEW)["image"]
    is_covered = rgba(tile(weather, "fields"))[..., 3] > 0
    assert is_covered.mean() > 0.1 and ((image[..., 3] > 0) == is_covered).mean() > 0.98


def test_features_are_read_page_by_page(qgis, start):
    server = start()
    server.send("lon,lat,n\n" + "".join(f"{n / 100},5,{n}\n" for n in range(1200)), "posts")
    layer = f"url='{server.url}/ogc' typename='posts' restrictToRequestBBOX='1'"
    assert sorted(row["n"] for row in qgis("features", layer)["features"]) == list(range(1200))
    near = qgis("features", layer, box=[0.995, 4, 1.025, 6])["features"]
    assert sorted(row["n"] for row in near) == [100, 101, 102]
