"""An overlay uses the features that its layers show, or those that a side's filter chooses."""

import json
import subprocess

import numpy as np
import pytest
from rasterio.transform import from_origin
from shapely import LineString, Point, box
from support.features import PLANE, geojson, window
from support.server import Layer, environment, rgba, values

PARCELS = [box(2, 2, 30, 30), box(34, 2, 62, 30), box(2, 34, 30, 62)]
FLOODS = [box(10, 10, 50, 20), box(10, 24, 20, 50)]


def restyle(layer, **style):
    layer.server.ask("PUT", f"{layer.path}/style", json=style)


def overlay(operation, left, right):
    layer = Layer(left.server, "")
    layer.path = f"/overlay/{operation}/{left.name}/{right.name}"
    return layer


def rows(layer, **params):
    features = layer.get("/features.geojson", **params).json()["features"]
    return [feature["properties"] for feature in features]


def answers(layer, **params):
    """What each route gives, without ids, which follow positions in the file."""
    point = layer.get("/point/15,15", crs=PLANE, **params).json()["features"]
    return [
        rows(layer, **params),
        [feature["properties"] for feature in point],
        layer.get("/statistics", **params).json(),
        rgba(window(layer, "png", **params)).tolist(),
        values(window(layer, "tif", merge="count", fill=0, **params))[0].tolist(),
        values(window(layer, "tif", merge="count", fill=0, min_area=1, **params))[0].tolist(),
    ]


@pytest.mark.parametrize("operation", ["intersection", "union", "difference", "join"])
@pytest.mark.parametrize("buffer", [{}, {"right_buffer": 3}], ids=["plain", "buffered"])
def test_a_filtered_side_is_as_if_it_had_only_those_features(server, operation, buffer):
    left, right = server.send(geojson(PARCELS, n=[0, 1, 2])), server.send(geojson(FLOODS, m=[0, 1]))
    cut = server.send(geojson(PARCELS[::2], n=[0, 2])), server.send(geojson(FLOODS[1:], m=[1]))
    both = overlay(operation, left, right)
    whole, wanted = answers(both, **buffer), answers(overlay(operation, *cut), **buffer)
    assert whole != wanted
    filters = {"left.filter": "n != 1", "right.filter": "m == 1"}
    assert answers(both, **buffer, **filters) == wanted
    sides = {"type": "Overlay", "op": operation, "left": left.name, "right": right.name}
    assert answers(server.define(sides | filters | buffer)) == wanted

    saved, cleared = server.define(sides | buffer), dict.fromkeys(filters, "")
    tiles = [f"/tiles/19/262144/262143.{extension}" for extension in ("png", "mvt")]
    before = [layer.get(tile, **buffer) for layer in (both, saved) for tile in tiles]
    restyle(left, filter=filters["left.filter"])
    restyle(right, filter=filters["right.filter"])
    assert answers(both, **buffer) == answers(saved) == wanted
    after = [layer.get(tile, **buffer) for layer in (both, saved) for tile in tiles]
    for old, new in zip(before, after, strict=True):
        assert old.content != new.content and old.headers["ETag"] != new.headers["ETag"]
    assert answers(both, **buffer, **cleared) == whole
    restyle(saved, **cleared)
    assert answers(saved) == whole


@pytest.fixture
def towns_and_roads(start):
    server = start()
    towns = [Point(0, 100), Point(0, 5100), Point(0, 9000), Point(50, 100)]
    roads = [LineString([(-900, y), (900, y)]) for y in (0, 5000)]
    towns = server.send(geojson(towns, town=list("abcd")), "towns")
    roads = server.send(geojson(roads, road=["A1", "B2"]), "roads")
    restyle(towns, filter="town != 'd'")
    restyle(roads, filter="road == 'A1'")
    return towns, roads


def test_towns_near_the_one_road_that_is_shown(towns_and_roads):
    near = overlay("join", *towns_and_roads)
    assert rows(near, right_buffer=500, keep="matched") == [{"town": "a"}]
    assert rows(near, right_buffer=500, keep="unmatched") == [{"town": "b"}, {"town": "c"}]
    assert rows(near, right_buffer=500, **{"right.filter": "road == 'Z'"}) == []
    assert near.problem("/features.fgb", 400, **{"right.filter": "town == 'a'"}).startswith(
        "right.filter"
    )
    assert "overlays" in towns_and_roads[0].problem("/features.fgb", 400, **{"left.filter": "1"})


def test_commands_follow_the_saved_filters(towns_and_roads, binary, tmp_path):
    def run(*arguments):
        flags = ["--backend", "cpu", "--data-dir", towns_and_roads[0].server.data]
        subprocess.run([binary, *arguments, *flags], check=True, env=environment())

    out = tmp_path / "near.geojson"
    for more, wanted in [("", "a"), ("&left.filter=&right.filter=road=='B2'", "b")]:
        run("overlay", "join", "towns", "roads", "--out", out, "--query", f"right_buffer=500{more}")
        assert [row["properties"]["town"] for row in json.loads(out.read_text())["features"]] == [
            wanted
        ]
    restyle(towns_and_roads[0], filter="town == 'b'")
    run("seed", "towns", "--coverage", "roads", "--zoom", "15", "--out", tmp_path / "none")
    run("seed", "towns", "--coverage", "towns", "--zoom", "15", "--out", tmp_path / "some")
    assert not list((tmp_path / "none").rglob("*.png")) and list((tmp_path / "some").rglob("*.png"))


def test_a_raster_is_clipped_to_the_polygons_that_are_shown(server, write):
    path = write(np.ones((1, 64, 64), "uint8"), crs=PLANE, transform=from_origin(0, 64, 1, 1))
    parcels = server.send(geojson(PARCELS, n=[0, 1, 2]))
    raster = server.upload(path)
    clipped = overlay("clip", raster, parcels)
    restyle(parcels, filter="n == 0")
    for params, count in [({}, 1), ({"right.filter": ""}, 3), ({"filter": "n > 0"}, 2)]:
        assert values(window(clipped, "tif", **params))[1].sum() == count * 28 * 28
    assert clipped.get("/statistics").json()["b1"]["count"] == 28 * 28
    assert "vector layer on the left" in clipped.problem("/statistics", 400, **{"left.filter": "n"})


def test_a_stack_passes_side_filters_on(server):
    left, right = server.send(geojson(PARCELS, n=[0, 1, 2]), "left"), server.send(geojson(FLOODS))
    saved = server.define({"type": "Overlay", "op": "clip", "left": "left", "right": right.name})

    def found(names, **params):
        layers = server.get(f"/layers/{names}/point/15,15", crs=PLANE, **params).json()["layers"]
        return [len(layer["features"]) for layer in layers.values()]

    assert found(f"{left.name},{saved.name}", **{"left.filter": "n == 1"}) == [0, 1]
    assert found(f"{left.name},{saved.name}", **{f"{saved.name}.left.filter": "n == 1"}) == [1, 0]
    assert found(f"{right.name},{saved.name}", **{"left.filter": "n == 1"}) == [1, 0]
