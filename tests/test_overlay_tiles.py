"""Overlays as images, against the exact result uploaded as a layer of its own."""

import json
import socket
import subprocess

import numpy as np
import pytest
import shapely
from rasterio.features import geometry_mask
from shapely import LineString, Point, box
from support import cases
from support.features import geojson
from support.server import Layer, environment, rgba, values, wait_until

OPERATIONS = ["intersection", "union", "difference", "symmetric_difference", "identity", "clip"]
WINDOW = "/bbox/0,0,0.64,0.64/128x128"


def overlay(operation, left, right):
    layer = Layer(left.server, "")
    layer.path = f"/overlay/{operation}/{left.name}/{right.name}"
    return layer


def discs(seed, count):
    random = np.random.default_rng(seed)
    return shapely.buffer(shapely.points(random.uniform(0, 0.64, (count, 2))), 0.09).tolist()


@pytest.fixture(scope="module")
def sides(server):
    """Both overlap themselves, and the right one is in another system."""
    in_metres = shapely.transform(discs(2, 9), lambda degrees: degrees * 111_319.49).tolist()
    return (
        server.send(geojson(discs(1, 12), crs=None, v=range(1, 13))),
        server.send(geojson(in_metres, v=range(20, 29))),
    )


def exact(layer, **params):
    return layer.server.send(layer.get("/features.fgb", **params).content)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_burned_tiles_equal_the_exact_result_burned(sides, operation):
    layer = overlay(operation, *sides)
    due, fields = exact(layer), [field["name"] for field in layer.get().json()["fields"]]
    assert fields == (["v"] if operation in ("difference", "clip") else ["v_1", "v_2"])
    styles = [{"merge": "count", "fill": 0, "dtype": "uint8"}, {}, {"all_touched": 1}]
    styles += [
        {"attribute": field, "merge": how} for field in fields for how in ("last", "sum", "min")
    ]
    for style in [*styles, {"filter": f"{fields[-1]} % 2 != 0", "attribute": fields[0]}]:
        (found, valid), (wanted, mask) = (
            values(source.get(f"{WINDOW}.tif", **style)) for source in (layer, due)
        )
        assert mask.sum() > 1000
        np.testing.assert_array_equal(valid, mask, str(style))
        np.testing.assert_array_equal(found, wanted, str(style))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_drawn_tiles_look_like_the_exact_result_drawn(sides, operation):
    layer = overlay(operation, *sides)
    due = exact(layer)
    for field in layer.get().json()["fields"]:
        style = {"attribute": field["name"], "rescale": "0,30", "stroke_width": 0}
        found, wanted = (
            rgba(source.get(f"{WINDOW}.png", **style)).astype(int) for source in (layer, due)
        )
        # Where two edges cross one pixel, shares of it are multiplied instead of intersected.
        assert (abs(found - wanted)[..., 3] > 8).mean() < 0.03
        solid = (found[..., 3] == 255) & (wanted[..., 3] == 255)
        assert (abs(found - wanted)[solid].max(axis=-1) <= 8).mean() > 0.9


def test_points_lines_joins_and_buffers_as_tiles(server, sides):
    dots = shapely.points(np.random.default_rng(3).uniform(0, 0.64, (200, 2))).tolist()
    things = server.send(geojson([*dots, LineString([(0, 0), (0.6, 0.5)])], crs=None))
    for layer, params in [
        (overlay("clip", things, sides[1]), {}),
        (overlay("join", things, sides[1]), {"keep": "unmatched"}),
        (overlay("intersection", sides[0], things), {"right_buffer": 1500, "min_area": 3e6}),
    ]:
        due = exact(layer, **params)
        burned, wanted = (
            values(source.get(f"{WINDOW}.tif", merge="count", fill=0, **more))[0]
            for source, more in [(layer, params), (due, {})]
        )
        assert wanted.any() and (burned == wanted).all()
        # A layer's outlines are simplified by up to a fifth of a pixel, and pieces are not.
        alpha = rgba(layer.get(f"{WINDOW}.png", **params))[..., 3].astype(int)
        assert abs(alpha - rgba(due.get(f"{WINDOW}.png"))[..., 3]).max() <= 80


@pytest.mark.parametrize("operation", ["intersection", "union"])
def test_tiles_in_demand_stop_cutting_and_stay_the_same(start, operation):
    server = start("--tile-cache", "0")
    layers = [server.send(geojson(discs(seed, 30), crs=None, v=range(30))) for seed in (1, 2)]
    both = overlay(operation, *layers)
    tiles = ["8/128/127.png", "11/1025/1022.png", "11/1025/1022.mvt", "10/512/511.tif"]

    def lookups(result):
        return server.metric("cache_requests_total", cache="overlay", result=result)

    def ask(tile, area):
        return both.get(f"/tiles/{tile}", filter="v_1 != 3", attribute="v_1", min_area=area).content

    # Each area makes another overlay, whose first tile is cut. No piece lies between these areas.
    cut = [ask(tile, 1e6 + number / 100) for number, tile in enumerate(tiles, 1)]
    assert (lookups("miss"), lookups("hit")) == (4, 0) and all(len(tile) > 500 for tile in cut)
    wait_until(lambda: ask(tiles[0], 1e6) and lookups("hit"))
    misses = lookups("miss")
    assert [ask(tile, 1e6) for tile in tiles] == cut
    assert lookups("miss") == misses


def test_a_large_buffer_made_tile_by_tile_equals_the_whole(server, sides):
    random = np.random.default_rng(4)
    # The road's buffer reaches into the window from a start that is far outside it.
    road = LineString([(3, 3), (0.66, 0.3)])
    things = [road, *shapely.points(random.uniform(-3, 3, (6000, 2)))]
    many = server.send(geojson(things, crs=None, v=range(len(things))))
    for layer, settings in [
        (overlay("difference", sides[0], many), {"right_buffer": 4000}),
        (overlay("union", many, sides[1]), {"left_buffer": 4000}),
        (overlay("difference", sides[0], many), {"right_buffer": 4000, "min_area": 1.5e8}),
        (overlay("join", sides[0], many), {"right_buffer": 500}),
    ]:
        due, count = exact(layer, **settings), {"merge": "count", "fill": 0}
        for window in (WINDOW, "/bbox/0.3,0.3,0.38,0.38/64x64"):
            found, wanted = (
                layer.get(f"{window}.tif", **count, **settings),
                due.get(f"{window}.tif", **count),
            )
            assert window != WINDOW or np.ptp(values(wanted)[0]) > 0
            np.testing.assert_array_equal(values(found)[0], values(wanted)[0], str(settings))


def test_a_union_that_would_lose_features_is_refused(server):
    plot = server.send(geojson([box(4e5, 5e6, 5e5, 5.1e6)], crs="EPSG:32633"))
    world = server.send(geojson([box(14, 45, 16, 46), box(100, -5, 110, 5)], crs=None))
    assert "all of 1 of the right" in overlay("union", plot, world).problem("/features.fgb", 400)
    near = overlay("union", plot, world).get("/features.geojson", bbox="10,40,20,50")
    assert len(near.json()["features"]) == 3
    assert len(overlay("union", world, plot).get("/features.geojson").json()["features"]) == 4


def test_a_projected_result_is_valid_in_degrees(server):
    # The notch ends 10 m from an edge that bends by kilometres once only its ends are converted.
    notched = [(1e5, 6e6), (9e5, 6e6), (9e5, 6.1e6), (5e5, 6e6 + 10), (1e5, 6.1e6)]
    mirrored = [(x, 12e6 - 1000 - y) for x, y in notched]
    left = server.send(geojson(map(shapely.Polygon, (notched, mirrored)), crs="EPSG:32633"))
    right = server.send(geojson([box(0, 5e6, 1e6, 7e6)], crs="EPSG:32633"))

    def validity(layer):
        features = layer.get("/features.geojson").json()["features"]
        return [shapely.geometry.shape(feature["geometry"]).is_valid for feature in features]

    assert False in validity(left)
    assert validity(overlay("clip", left, right)) == [True, True]


def test_a_raster_is_clipped_or_cut_by_polygons(server, served):
    raster, source = served(cases.bands(3))
    (west, south, east, north), crs = source.bounds, source.crs.to_string()
    disc = Point((west + east) / 2, (south + north) / 2).buffer((east - west) / 3.1)
    shapes = server.send(geojson([disc, box(*source.bounds)], crs=crs, n=[1, 2]))
    inside = geometry_mask([disc], source.shape, source.transform, invert=True)
    for operation, due in [("clip", inside), ("difference", ~inside)]:
        layer = overlay(operation, raster, shapes)
        found, valid = values(layer.native(source, "tif", filter="n == 1"))
        assert (valid == due).all() and (found[:, due] == source.read()[:, due]).all()
        assert ((rgba(layer.native(source, "png", filter="n == 1"))[..., 3] > 0) == due).all()
        assert (
            layer.get("/statistics", filter="n == 1").json()["b2"]["sum"]
            == source.read(2)[due].sum()
        )
        centre = layer.get(f"/point/{disc.centroid.x},{disc.centroid.y}", crs=crs, filter="n == 1")
        assert (centre.json()["values"][0] is None) == (operation == "difference")


def test_a_saved_overlay_follows_its_inputs_on_every_route(start):
    server = start()
    server.send(geojson([box(0, 0, 2, 2)], crs=None, name=["plot"]), "plots")
    server.send(geojson([box(1, 1, 3, 3)], crs=None, depth=[1]), "flood")
    definition = {"type": "Overlay", "op": "intersection", "left": "plots", "right": "flood"}
    saved = server.define(definition | {"min_area": 5})
    assert saved.get("/point/1.5,1.5").json()["features"][0]["properties"] == {
        "name": "plot",
        "depth": 1,
    }
    tile = saved.get("/tiles/5/16/15.png")
    server.send(geojson([box(0, 1, 3, 3)], crs=None, depth=[7]), "flood")
    assert (rgba(saved.get("/tiles/5/16/15.png")) != rgba(tile)).any()
    saved = Layer(start(), saved.name)
    assert saved.get("/statistics").json()["depth"]["sum"] == 7
    assert b"depth" in saved.get("/tiles/5/16/15.mvt").content
    (feature,) = saved.get("/features.geojson").json()["features"]
    assert shapely.geometry.shape(feature["geometry"]).equals(box(0, 1, 2, 2))
    assert saved.get("/features.geojson", min_area=1e12).json()["features"] == []
    assert rgba(Layer(saved.server, f"plots,{saved.name}").get("/tiles/5/16/15.png"))[..., 3].any()
    assert "overlay" in saved.server.problem("DELETE", "/layers/flood", 409)


def test_an_input_cannot_change_so_that_what_is_made_of_it_breaks(start):
    server = start()
    for name in "ab":
        server.send(geojson([box(0, 0, 2, 2)], crs=None, **{name: [1]}), name)
    saved = server.define({"type": "Overlay", "op": "identity", "left": "a", "right": "b"})
    server.define({"type": "Stack", "layers": [{"id": saved.name, "style": {"attribute": "b"}}]})
    for body, words in [
        (geojson([Point(0, 0)], b=[1]), "points"),
        (geojson([box(0, 0, 1, 1)]), "no field"),
    ]:
        assert words in server.problem("PUT", "/layers/b", 409, data=body)
    assert "a, b" in Layer(server, "a,b").problem("/tiles/0/0/0.png", 400, **{"c.radius": 1})


def test_a_box_chooses_whole_dissolved_groups(start):
    layer = start().send(geojson([box(x, 0, x + 1, 1) for x in range(3)], crs=None, k=[1, 1, 2]))
    (found,) = layer.get("/features.geojson", dissolve="k", bbox="0,0,0.5,1").json()["features"]
    assert shapely.geometry.shape(found["geometry"]).area == 2


def test_what_makes_no_sense_is_refused_with_both_kinds(start, write):
    server = start()
    raster = server.upload(write(cases.bands(1)))
    plots, dots = (
        server.send(geojson([shape], crs=None)) for shape in (box(0, 0, 1, 1), Point(0, 0))
    )
    for layer, params, words in [
        (overlay("union", raster, plots), {}, ["a raster", "a vector layer"]),
        (overlay("clip", plots, raster), {}, ["a vector layer and a raster"]),
        (overlay("clip", raster, dots), {}, ["raster", "points"]),
        (overlay("difference", plots, dots), {}, ["polygons", "points"]),
        (overlay("merge", plots, plots), {}, ["symmetric_difference"]),
        (overlay("clip", plots, plots), {"keep": "matched"}, ["only for join"]),
        (overlay("join", plots, plots), {"predicate": "near"}, ["disjoint"]),
        (overlay("clip", plots, plots), {"right_buffer": "inf"}, ["right_buffer"]),
        (plots, {"min_area": 1}, ["for overlays"]),
    ]:
        detail = layer.problem("/tiles/0/0/0.png", 400, **params)
        assert all(word in detail for word in words), detail


def test_a_client_that_leaves_stops_its_overlay_and_tiles_go_on(start):
    server = start()
    layer = server.send(geojson(discs(4, 2500), crs=None))
    host, port = server.url.removeprefix("http://").split(":")
    with socket.create_connection((host, port)) as client:
        path = f"{overlay('clip', layer, layer).path}/features.fgb"
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert rgba(layer.get("/tiles/0/0/0.png"))[..., 3].any()
    wait_until(lambda: "an overlay was stopped" in server.log())


def test_the_command_writes_what_the_route_sends(binary, start, tmp_path, backend):
    server, out = start(), tmp_path / "out.geojson"
    (tmp_path / "left.json").write_text(geojson(discs(1, 5), crs=None, v=range(5)))
    left, right = server.upload(tmp_path / "left.json"), server.send(geojson(discs(2, 5), crs=None))
    command = [binary, "overlay", "union", tmp_path / "left.json", right.name, "--out", out]
    command += ["--data-dir", server.data, "--query", "min_area=1e6", "--backend", backend]
    subprocess.run([*command, "--gpu-memory", "1GiB"], check=True, env=environment())
    found = json.loads(out.read_text())["features"]
    due = overlay("union", left, right).get("/features.geojson", min_area=1e6).json()["features"]
    assert (
        [feature["properties"] for feature in found]
        == [feature["properties"] for feature in due]
        != []
    )
    for ours, other in zip(found, due, strict=True):
        ours, other = (shapely.geometry.shape(each["geometry"]) for each in (ours, other))
        assert ours.hausdorff_distance(other) < 1e-12
