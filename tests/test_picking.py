"""A point query puts the feature under the cursor first, and counts those that it leaves out."""

import numpy as np
import pyproj
import pytest
import shapely
from shapely import Point, box
from support.features import geojson

GEOD = pyproj.Geod(ellps="WGS84")
SQUARES = [box(x / 20, y / 20, (x + 1) / 20, (y + 1) / 20) for x in range(20) for y in range(20)]


def numbers(found):
    return [feature["properties"]["n"] for feature in found["features"]]


def test_the_feature_under_the_cursor_comes_first(server):
    squares = server.send(geojson(SQUARES, crs=None, n=range(400)))
    cover = server.send(geojson([box(-1, -1, 2, 2)], crs=None))
    place, asked = "/point/0.525,0.525", {"zoom": 4, "limit": 3}
    every = squares.get(place, zoom=4, limit=1000).json()
    assert (numbers(every)[0], every["more"]) == (210, 0)
    stacked = server.get(f"/layers/{cover.name},{squares.name}{place}", **asked).json()
    for found in [
        squares.get(place, **asked).json(),
        server.get(f"/overlay/clip/{squares.name}/{cover.name}{place}", **asked).json(),
        stacked["layers"][squares.name],
    ]:
        assert numbers(found) == numbers(every)[:3]
        assert found["more"] == len(every["features"]) - 3 > 300


@pytest.mark.parametrize(
    ("crs", "place", "metres"),
    [
        ("EPSG:4326", (10, 60), 300),
        ("EPSG:4326", (10, 60), 400_000),
        ("EPSG:4326", (179.9, -20), 50_000),
        ("EPSG:4326", (30, 89.5), 200_000),
        ("EPSG:3857", (10, 70), 200_000),
        ("EPSG:32633", (14, 45), 20_000),
    ],
)
def test_the_nearest_come_first_and_the_rest_are_counted(server, crs, place, metres):
    random = np.random.default_rng(1)
    distances = random.uniform(0, 1.5 * metres, 2000)
    lon, lat, _ = GEOD.fwd(*np.broadcast_arrays(*place, random.uniform(0, 360, 2000), distances))
    points = shapely.points(
        *pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    )
    layer = server.send(geojson(points, crs=crs, n=range(2000)))
    found = layer.get("/point/{},{}".format(*place), tolerance=metres, limit=50).json()
    assert numbers(found) == np.argsort(distances)[:50].tolist()
    assert found["more"] == (distances <= metres).sum() - 50


def test_feature_information_lists_the_nearest_first(server):
    points = [Point(0.8 + n / 100, -0.7) for n in range(130)]
    layer = server.send(geojson(points, crs=None, n=range(130)))
    asked = {
        **{"SERVICE": "WMTS", "VERSION": "1.0.0", "REQUEST": "GetFeatureInfo", "LAYER": layer.name},
        **{"STYLE": "default", "FORMAT": "image/png", "TILEMATRIXSET": "WebMercatorQuad"},
        **{"TILEMATRIX": 0, "TILEROW": 0, "TILECOL": 0, "I": 128, "J": 128},
    }
    found = server.get("/wmts", **asked, INFOFORMAT="application/json").json()
    assert (numbers(found), found["more"]) == (list(range(100)), 30)
    assert server.get("/wmts", **asked, INFOFORMAT="text/plain").text.endswith("and 30 more\n")
