"""Descriptions, points, statistics, features and vector tiles, which no back end affects."""

import json
import time

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from shapely import LineString, Point, Polygon, box
from support.features import COUNTIES, geojson
from support.server import MERCATOR, Layer, rgba, values, wait_until

TOWNS = {
    "name": ["Oslo", "O'Neill", None, "Århus", "Bern"],
    "pop 2020": [700, 3, 50, None, 130],
    "port": [True, False, None, True, False],
}


@pytest.fixture
def towns(start):
    geometries = [box(0, 0, 4, 4), box(2, 2, 6, 6), LineString([(0, 9), (9, 0)]), Point(3, 3), None]
    return start().send(geojson(geometries, crs=None, **TOWNS), "towns")


def ids(reply):
    return [feature["id"] for feature in reply.json()["features"]]


def test_the_description_and_the_layer_outlast_a_restart(towns, start):
    described, source = towns.get().json(), towns.get("/source")
    assert (described["kind"], described["feature_count"]) == ("vector", 5)
    assert (described["bounds"], described["crs"]) == ([0, 0, 9, 9], "EPSG:4326")
    assert [(field["name"], field["type"]) for field in described["fields"]] == list(
        zip(TOWNS, ["text", "integer", "boolean"], strict=True)
    )
    assert 'filename="towns.geojson"' in source.headers["Content-Disposition"]
    links = {link["rel"]: link["href"] for link in described["links"]}
    assert rgba(towns.server.get(links["preview"]))[..., 3].any()
    again = Layer(start(), "towns")
    assert (again.get().json(), again.get("/source").content) == (described, source.content)
    wait_until(lambda: again.server.metric("cache_bytes", cache="geometry") > 0)
    again.server.ask("DELETE", again.path)
    assert again.server.metric("cache_bytes", cache="geometry") == 0
    wait_until(lambda: not list((again.server.data / "sources").iterdir()))


def test_an_empty_layer_answers_every_route(start):
    layer = start().send(geojson([], crs=None))
    assert not rgba(layer.get("/tiles/0/0/0.png"))[..., 3].any()
    assert layer.get("/tiles/0/0/0.mvt").content == b""
    assert ids(layer.get("/point/0,0")) == ids(layer.get("/features.geojson")) == []
    assert layer.get("/statistics").json() == {}
    assert rgba(layer.get("/legend.png")).size


def test_filters(towns):
    for text, due in {
        "`pop 2020` > 100": [0, 4],
        "(`pop 2020` >= 50) & (NAME != 'Oslo')": [2, 4],
        "name == 'O''Neill' or name = \"Århus\"": [1, 3],
        "name < 'C' OR name == 'Nowhere'": [4],
        "port": [0, 3],
        "~port": [1, 4],
        "port == false and not log10(`pop 2020`) > 1": [1],
        "isnull(name) | isnull(`pop 2020`)": [2, 3],
    }.items():
        assert ids(towns.get("/features.geojson", filter=text)) == due, text


def test_errors_name_the_parameter_and_the_cause(towns, write):
    for params, words in [
        ({"filter": "size > 1"}, "pop 2020"),
        ({"filter": "name > 1"}, "compared with text"),
        ({"filter": "name == 'Oslo"}, "closing"),
        ({"filter": "`pop 2020` + 1"}, "comparison"),
        ({"filter": "é" * 30}, "éé"),
        ({"attribute": "size"}, "name, pop 2020, port"),
        ({"attribute": "name", "merge": "sum"}, "holds text"),
        ({"attribute": "name", "colormap": "[]"}, "field of text"),
        ({"merge": "add"}, "sum"),
        ({"merge": "sum", "fill": -1, "dtype": "uint8"}, "uint8"),
        ({"fill_color": "reddish"}, "CSS colour"),
        ({"fill_colour": "red"}, "fill_color"),
        ({"radius": "1e9"}, "0 to 128"),
        ({"stroke_width": "nan"}, "0 to 64"),
        ({"bidx": 1}, "for rasters"),
    ]:
        assert words in towns.problem("/tiles/0/0/0.png", 400, **params)
    assert "south below north" in towns.problem("/features.fgb", 400, bbox="0,1,1,0")
    raster = towns.server.upload(write(np.ones((1, 8, 8), "uint8")))
    for path in ["/tiles/0/0/0.mvt", "/features.geojson", "/tiles/0/0/0.png?merge=sum"]:
        assert "raster" in raster.problem(path, 400)
    mosaic = {"type": "Mosaic", "layers": ["towns"]}
    assert "vector layer" in towns.server.problem("PUT", "/layers/m", 422, json=mosaic)


def test_a_point_finds_what_holds_it_from_the_top_and_then_the_nearest(towns):
    found = towns.get("/point/3,3")
    assert ids(found) == [3, 1, 0]
    assert found.json()["features"][0]["properties"] == {
        "name": "Århus",
        "pop 2020": None,
        "port": True,
    }
    assert ids(towns.get("/point/3.01,3")) == ids(towns.get("/point/363.01,3")) == [1, 0]
    assert ids(towns.get("/point/3.01,3", tolerance=1200)) == [1, 0, 3]
    assert ids(towns.get("/point/4.6,4.6", zoom=5)) == [1, 2]
    assert ids(towns.get("/point/3,3", filter="~port", limit=1)) == [1]
    assert ids(towns.get("/point/50,50")) == []


def test_statistics_of_fields(towns):
    found, numbers = towns.get("/statistics").json(), np.array([700, 3, 50, 130])
    people = found["pop 2020"]
    assert [people[key] for key in ("count", "null_count", "min", "max", "sum")] == [
        4,
        1,
        3,
        700,
        883,
    ]
    assert people["std"] == pytest.approx(numbers.std())
    assert people["histogram"][0] == np.histogram(numbers)[0].tolist()
    assert (found["name"]["unique"], found["port"]["top"]) == (4, {"false": 2, "true": 2})
    chosen = towns.get("/statistics", attribute="pop 2020", filter="port == false").json()
    assert [(name, figures["sum"]) for name, figures in chosen.items()] == [("pop 2020", 133)]


def test_features_in_a_box_are_those_that_geos_finds(start):
    layer, frame = Layer(start(COUNTIES), "UScounties"), pyogrio.read_dataframe(COUNTIES)
    for bounds in [(-100.3, 35.2, -97.1, 41.9), (-88.01, 44.01, -88, 44.02), (-40, 0, -30, 10)]:
        due = frame[frame.intersects(box(*bounds))]
        bbox = ",".join(map(str, bounds))
        assert ids(layer.get("/features.geojson", bbox=bbox)) == due.index.tolist()
        found = pyogrio.read_dataframe(layer.get("/features.fgb", bbox=bbox).content)
        assert found["NAME"].tolist() == due["NAME"].tolist()
        assert shapely.equals(found.geometry.values, due.geometry.values).all()
    assert ids(layer.get("/features.geojson", offset=7, limit=2)) == [7, 8]


@pytest.mark.parametrize("zoom", [3, 9])
def test_gdal_reads_vector_tiles_clipped_and_simplified(start, tmp_path, zoom):
    layer, tile = Layer(start(COUNTIES), "UScounties"), MERCATOR.tile(-85.2, 37.3, zoom)
    reply, path = layer.tile(tile, ".mvt"), tmp_path / f"{tile.z}-{tile.x}-{tile.y}.pbf"
    assert reply.headers["Content-Type"] == "application/vnd.mapbox-vector-tile"
    path.write_bytes(reply.content)
    found = pyogrio.read_dataframe(path, layer="UScounties", CLIP="NO").set_index("mvt_id")
    inside = box(*MERCATOR.xy_bounds(tile))
    cell = inside.length / 4 / 4096
    due = pyogrio.read_dataframe(COUNTIES).to_crs(3857).make_valid()
    due = due.intersection(inside.buffer(64 * cell, join_style="mitre"))
    assert set(due.index[due.area > 100 * cell**2]) <= set(found.index)
    assert found.is_valid.all()
    due = due[found.index]
    assert found["FIPS"].tolist() == pyogrio.read_dataframe(COUNTIES)["FIPS"][found.index].tolist()
    assert (found.symmetric_difference(due).area <= cell * due.length).all()
    assert found.count_coordinates().sum() < due.count_coordinates().sum() * (
        0.5 if zoom == 3 else 1.1
    )


def test_folders_serve_vector_files_and_follow_their_changes(start, write, tmp_path):
    folder, plot = tmp_path / "files", Polygon([(1, 1), (2, 1), (2, 2)])
    write(np.ones((1, 8, 8), "uint8"), "files/site.tif")
    (folder / "site.GEOJSON").write_text(geojson([plot], crs=None))
    (folder / "package.json").write_text(json.dumps({"name": "not a map"}))
    (folder / "survey.csv").write_text("x,y\n500000,6000000\n")
    frame = pyogrio.read_dataframe(folder / "site.GEOJSON")
    for table in ("roads", "plots"):
        pyogrio.write_dataframe(frame, folder / "town.gpkg", layer=table)
    server = start(folder)
    listed = {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}
    assert {name: layer.get("kind") for name, layer in listed.items()} == {
        "site": "raster",
        "site-2": "vector",
        "survey": None,
        "town-plots": "vector",
        "town-roads": "vector",
    }
    assert "crs" in listed["survey"]["error"]
    time.sleep(0.01)
    (folder / "site.GEOJSON").write_text(geojson([plot, plot], crs=None))
    wait_until(lambda: server.get("/layers/site-2").json()["feature_count"] == 2)


def test_filters_tell_wide_integers_apart(start):
    wide = 1234567890123456789
    layer = start().send(geojson([Point(0, 0)] * 4, k=[wide + 1, wide, -wide, wide + 2]))
    for text, due in {
        f"k=={wide}": [1],
        f"k>{wide}": [0, 3],
        f"k==-{wide}": [2],
        "k>5": [0, 1, 3],
    }.items():
        assert ids(layer.get("/features.geojson", filter=text)) == due


def test_a_point_follows_the_files_edges_and_true_metres(start):
    server = start()
    triangle = server.send(geojson([Polygon([(0, 0), (60, 0), (60, 60)])], crs=None))
    assert [ids(triangle.get(f"/point/30,{lat}")) for lat in (29.99, 30.01)] == [[0], []]
    places = [Point(0, 70), Point(0, -90), Point(179.9999, 0)]
    dots, geod = server.send(geojson(places, crs=None)), pyproj.Geod(ellps="WGS84")
    for lon, lat, feature in [(0, 80, 0), (9, 60, 0), (99, 90, 0), (50, -89, 1), (-179.999, 0, 2)]:
        metres = geod.inv(lon, lat, *places[feature].coords[0])[2]
        found = [
            dots.get(f"/point/{lon},{lat}", tolerance=metres * factor) for factor in (0.999, 1.001)
        ]
        assert list(map(ids, found)) == [[], [feature]]
    assert ids(dots.get("/point/0,-90")) == [1]
    assert ids(
        server.send(geojson([Point(0, 0)], crs="EPSG:3031")).get("/point/0,0", crs=3031)
    ) == [0]


def test_a_saved_category_and_filter_can_be_set_aside(towns):
    towns.server.ask("PUT", f"{towns.path}/style", json={"attribute": "name", "filter": "port"})
    assert np.nanmax(values(towns.get("/tiles/0/0/0.tif"))[0]) == 1
    assert rgba(towns.get("/tiles/0/0/0.png", merge="count"))[..., 3].any()
    assert [ids(towns.get("/point/3,3", **params)) for params in ({}, {"filter": ""})] == [
        [3, 0],
        [3, 1, 0],
    ]
