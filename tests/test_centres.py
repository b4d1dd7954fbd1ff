"""A map that opens at a layer's centre shows the layer."""

import numpy as np
import pyogrio
import pytest
from rasterio.transform import from_origin
from shapely import LineString, Point, box
from support.features import COUNTIES, geojson


def centre(server, path, **params):
    found = server.get(f"{path}/tilejson.json", **params).json()["center"][:2]
    assert params or found == server.get(path).json()["center"]
    return found


def assert_on_data(server, path, **params):
    found = server.get(
        "{}/point/{},{}".format(path, *centre(server, path, **params)), **params
    ).json()
    parts = found.get("layers", {path: found}).values()
    assert any(part.get("features") or any(part.get("values", [])) for part in parts), path


def test_one_stray_row_does_not_move_the_centre(server):
    rows = "".join(f"p{n},{-33.8 - n / 1000},151.2\n" for n in range(40))
    layer = server.send(f"name,lat,lon\n{rows}unknown,0,0\n")
    assert centre(server, layer.path) == pytest.approx([151.2, -33.82], abs=0.01)


def test_the_counties_open_on_a_county_that_their_filter_shows(server):
    table = pyogrio.read_dataframe(COUNTIES, encoding="latin1")
    layer = server.send(geojson(table.geometry, crs=None, state=table["STATE"].tolist()))
    assert_on_data(server, layer.path)
    assert_on_data(server, layer.path, filter="state == 'AK'")
    server.ask("PUT", f"{layer.path}/style", json={"filter": "state == 'HI'"})
    assert_on_data(server, layer.path)


@pytest.mark.parametrize(
    "shapes",
    [
        [box(0, 0, 9, 9).difference(box(1, 1, 8, 8))],
        [LineString([(0, 0), (9, 0), (9, 9)])],
        [None, Point(179, 1), Point(-179, 2), box(181, 5, 185, 6)],
    ],
    ids=["ring", "line", "antimeridian"],
)
def test_the_centre_is_on_a_feature(server, shapes):
    layer, empty = server.send(geojson(shapes, crs=None)), server.send(geojson([], crs=None))
    assert_on_data(server, layer.path)
    assert_on_data(server, f"/layers/{empty.name},{layer.name}")


def test_an_overlay_opens_on_its_result(server):
    left = server.send(geojson([box(10 * n, 0, 10 * n + 8, 8) for n in range(9)], crs=None))
    corner = server.send(geojson([box(87, 7, 99, 20)], crs=None))
    most = server.send(geojson([box(-5, -5, 87, 20)], crs=None))
    well = server.send(geojson([Point(-0.5, 4)], crs=None))
    for operation in ["intersection", "clip", "join", "union"]:
        assert_on_data(server, f"/overlay/{operation}/{left.name}/{corner.name}")
    for operation in ["difference", "symmetric_difference"]:
        assert_on_data(server, f"/overlay/{operation}/{left.name}/{most.name}")
    assert_on_data(server, f"/overlay/clip/{left.name}/{well.name}", right_buffer=100_000)


def test_mosaics_and_clipped_rasters_open_on_pixels(server, write):
    def square(west):
        place = {"crs": "EPSG:4326", "transform": from_origin(west, 8, 0.125, 0.125)}
        return server.upload(write(np.ones((1, 64, 64), "uint8"), f"{west}.tif", **place))

    mosaic = server.define({"type": "Mosaic", "layers": [square(0).name, square(90).name]})
    corner = server.send(geojson([box(7, 7, 30, 30)], crs=None))
    assert_on_data(server, mosaic.path)
    assert_on_data(server, f"/overlay/clip/{mosaic.name}/{corner.name}")


@pytest.mark.parametrize("missing", ["nodata", "nan", "alpha"])
def test_a_raster_opens_on_valid_pixels(server, write, missing):
    pixels = np.zeros((4 if missing == "alpha" else 1, 700, 900), "uint8")
    pixels[:, 20:200, 600:850] = 255
    options = {"nodata": {"nodata": 0}, "alpha": {"photometric": "RGB", "alpha": "YES"}}
    if missing == "nan":
        pixels = np.where(pixels, pixels, np.nan).astype("float32")
    assert_on_data(server, server.upload(write(pixels, **options.get(missing, {}))).path)
