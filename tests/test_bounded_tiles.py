"""A vector tile stays under 500 kB, by thinning that is even and consistent between zooms."""

import io

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from support.features import COUNTIES, geojson
from support.server import MERCATOR, Server
from support.towns import CITY, buildings, city_tile, sent_bytes, tile_features, trips

LIMIT, THINNED = 500_000, "X-Tilery-Thinned"
WORLD = MERCATOR.tile(0, 0, 0)
LONE = [(-70.0, -30.0), (150.0, -33.0), (30.0, 5.0)]


@pytest.fixture(scope="module", params=["memory", "disk"])
def server(request, binary, tmp_path_factory):
    flags = ["--backend", "cpu", "--max-in-memory-file", "1" if request.param == "disk" else "1GiB"]
    server = Server(binary, tmp_path_factory.mktemp("bounded") / "data", *flags)
    yield server
    server.stop()


def upload(server, frame):
    frame.to_parquet(body := io.BytesIO(), row_group_size=10_000)
    return server.send(body.getvalue())


@pytest.fixture(scope="module")
def points(server):
    """Many points, and then three that are far from all others."""
    frame = trips(120_000)
    lone = frame.iloc[: len(LONE)].set_geometry(shapely.points(LONE), crs=4326)
    frame = pd.concat([frame, lone], ignore_index=True)
    return upload(server, frame), frame


def test_a_hundred_thousand_named_points_in_one_city(server):
    random = np.random.default_rng(2)
    columns = (random.normal(2.35, 0.1, 100_000), random.normal(48.85, 0.07, 100_000))
    rows = zip(*columns, random.integers(0, 10**9, 100_000), strict=True)
    layer = server.send(
        "lon,lat,name\n" + "".join(f"{x:.6f},{y:.6f},address {n}\n" for x, y, n in rows)
    )
    assert LIMIT / 5 < sent_bytes(layer, WORLD) < LIMIT
    cached = layer.tile(WORLD, ".mvt")
    assert (cached.headers["X-Tilery-Cache"], cached.headers[THINNED]) == ("hit", "features")
    assert THINNED not in layer.tile(city_tile(13), ".mvt").headers


def test_zooming_in_only_adds_features(points, tmp_path):
    (layer, frame), shown = points, set()
    for zoom in (0, 5, 7, 8, 9, 10, 11):
        tile = city_tile(zoom)
        assert sent_bytes(layer, tile) < LIMIT
        features, reply = tile_features(layer, tile, tmp_path)
        west, south, east, north = MERCATOR.bounds(tile)
        inside, ids = set(frame.cx[west:east, south:north].index), set(features["mvt_id"])
        assert shown & inside <= ids
        assert (THINNED in reply.headers) == bool(inside - ids)
        assert features["fare"].tolist() == frame["fare"][features["mvt_id"]].tolist()
        assert features["mvt_id"].is_monotonic_increasing
        shown = ids
    assert inside <= shown


def test_thinning_is_even_and_keeps_lone_features(points, tmp_path):
    layer, frame = points
    kept = frame.index.isin(tile_features(layer, WORLD, tmp_path)[0]["mvt_id"])
    assert kept[-len(LONE) :].all() and 0.1 < kept.mean() < 0.5
    in_city = shapely.distance(frame.geometry.values, shapely.Point(CITY)) < 0.1
    # Each part has over 30,000 features, so its share's standard deviation is under 0.003.
    for part in (in_city, frame["fare"] > 12, frame.index < 60_000):
        assert kept[part].mean() == pytest.approx(kept[~part].mean(), abs=0.015)


def test_a_filter_and_fewer_fields_leave_room(points, tmp_path):
    layer, frame = points
    features, reply = tile_features(layer, WORLD, tmp_path, filter="fare > 40")
    assert THINNED not in reply.headers
    assert features["mvt_id"].tolist() == frame.index[frame["fare"] > 40].tolist()
    assert len(tile_features(layer, WORLD, tmp_path, fields="[]")[0]) > len(
        tile_features(layer, WORLD, tmp_path)[0]
    )


def test_the_layers_of_a_stack_share_one_limit(server, points, tmp_path):
    houses, few = upload(server, buildings(40_000)), upload(server, trips(500, seed=5))
    stack = server.define({"type": "Stack", "layers": [houses.name, points[0].name, few.name]})
    assert sent_bytes(stack, city_tile(5)) < LIMIT
    path = tmp_path / "5-16-11.pbf"
    path.write_bytes(stack.tile(city_tile(5), ".mvt").content)
    counts = [
        pyogrio.read_info(path, layer=layer.name, CLIP="NO", force_feature_count=True)["features"]
        for layer in (houses, points[0], few)
    ]
    alone = len(tile_features(few, city_tile(5), tmp_path)[0])
    assert min(counts[:2]) > 3000 and counts[2] == alone


def test_small_polygons_and_lines_do_not_vanish(server, tmp_path):
    shapes = [shapely.box(10, 10, 10.0001, 10.0001), shapely.LineString([(20, 20), (20.0001, 20)])]
    features, reply = tile_features(server.send(geojson(shapes, crs=None)), WORLD, tmp_path)
    assert THINNED not in reply.headers
    cell = 2 * MERCATOR.xy_bounds(WORLD).right / 4096
    assert features.area.tolist() == pytest.approx([cell * cell, 0])
    assert features.length.tolist() == pytest.approx([4 * cell, cell])


def test_detailed_lines_are_rounded_before_any_is_left_out(server, tmp_path):
    steps = np.random.default_rng(3).normal(0, 0.8, (1500, 300, 2))
    starts = np.random.default_rng(4).uniform(-60, 60, (1500, 1, 2))
    frame = trips(1500).set_geometry(shapely.linestrings(starts + steps.cumsum(axis=1)), crs=4326)
    layer, tile = upload(server, frame), WORLD
    features, reply = tile_features(layer, tile, tmp_path)
    assert (reply.headers.get(THINNED), len(features)) == ("coordinates", 1500)
    assert sent_bytes(layer, tile) < LIMIT


def test_a_feature_that_is_too_large_by_itself_is_left_out(server):
    noise = np.random.default_rng(5).bytes(600_000).hex()
    layer = server.send(geojson([shapely.Point(1, 1)], crs=None, text=[noise]))
    reply = layer.tile(WORLD, ".mvt")
    assert (reply.content, reply.headers[THINNED]) == (b"", "features")
    assert THINNED not in layer.tile(WORLD, ".mvt", fields="[]").headers


def test_the_counties_are_all_there_at_zoom_0(server, tmp_path):
    counties = geopandas.read_file(COUNTIES, encoding="latin1").set_crs(4326, allow_override=True)
    features, reply = tile_features(upload(server, counties), WORLD, tmp_path)
    assert THINNED not in reply.headers and len(features) == len(counties)
