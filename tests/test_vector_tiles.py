"""Vector tiles follow version 2.1 of their specification, and `fields` chooses what they hold."""

import numpy as np
import pyogrio
import pytest
import shapely
from shapely import GeometryCollection, LineString, MultiPoint, Point, Polygon, box
from support.features import COUNTIES, geojson

MOVE, LINE, CLOSE = 1, 2, 7


def varints(data):
    value = shift = 0
    for at, byte in enumerate(data):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value, at + 1
            value = shift = 0


def message(data):
    """A protocol buffer's values, by field number."""
    found, data = {}, memoryview(data)
    while data:
        key, used = next(varints(data))
        data = data[used:]
        value, used = next(varints(data)) if key & 7 in (0, 2) else ({1: 8, 5: 4}[key & 7], 0)
        if key & 7:
            value, used = bytes(data[used : used + value]), used + value
        found.setdefault(key >> 3, []).append(value)
        data = data[used:]
    return found


def packed(fields, number):
    return [value for chunk in fields.get(number, []) for value, _ in varints(chunk)]


def check_geometry(kind, integers):
    commands, paths, cursor, integers = [], [], np.zeros(2, int), iter(integers)
    for head in integers:
        command, count = head & 7, head >> 3
        commands.append(command)
        assert count == 1 if command == CLOSE or (command, kind > 1) == (MOVE, True) else count > 0
        paths += [[]] * (command == MOVE)
        for _ in range(count * (command != CLOSE)):
            step = [(value >> 1) ^ -(value & 1) for value in (next(integers), next(integers))]
            assert any(step) or command == MOVE
            cursor = cursor + step
            paths[-1].append(tuple(cursor))
    pattern = [MOVE, LINE, CLOSE][:kind]
    assert commands == pattern * (len(paths) if kind > 1 else 1)
    if kind == 3:
        polygons = []
        for ring in paths:
            assert ring[0] != ring[-1]
            # An exterior ring has a positive area in the tile's coordinates.
            polygons += [[]] * bool(shapely.LinearRing(ring).is_ccw)
            polygons[-1].append(ring)
        assert shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons]).is_valid


def checked_layers(reply):
    """Each layer's name and keys."""
    layers = []
    for layer in map(message, message(reply.content)[3]):
        keys, values = layer.get(3, []), layer.get(4, [])
        assert (layer[15], layer[5], len(layer[1])) == ([2], [4096], 1)
        assert len(set(keys)) == len(keys) and len(set(values)) == len(values)
        assert all(len(message(value)) == 1 for value in values)
        for feature in map(message, layer[2]):
            tags = packed(feature, 2)
            assert len(tags) == 2 * len(set(tags[::2]))
            assert max(tags[::2], default=-1) < len(keys) and max(tags[1::2], default=-1) < len(
                values
            )
            check_geometry(*feature[3], packed(feature, 4))
        layers.append((layer[1][0].decode(), [key.decode() for key in keys]))
    assert len(dict(layers)) == len(layers)
    return layers


def advertised(server, path, **params):
    document = server.get(f"{path}/tilejson.json", tile_format="mvt", **params).json()
    return [(layer["id"], list(layer["fields"])) for layer in document["vector_layers"]]


@pytest.fixture(scope="module")
def things(server):
    shapes = [
        Polygon([(0, 0), (9, 9), (9, 0), (0, 12)]),
        box(-170, -80, 170, 80).difference(box(1, 1, 2, 2)),
        LineString([(0, 0), (0, 0), (1e-9, 0), (5, 5), (0, 0)]),
        MultiPoint([(1, 1), (1, 1), (3, 3)]),
        GeometryCollection([Point(1, 2), LineString([(170, 0), (190, 5)]), box(4, 4, 5, 5)]),
    ]
    columns = {"a": [1, 1, -1, None, 0], "b": ["1", "", None, "é", "1"], "c": [1.0, 0.5, 1, 0, 0]}
    return server.send(geojson(shapes, crs=None, **columns))


def test_tiles_follow_the_specification(server, things):
    table = pyogrio.read_dataframe(COUNTIES, encoding="latin1")
    counties = server.send(geojson(table.geometry, crs=None, name=table["NAME"].tolist()))
    for layer, tile in [
        (things, "0/0/0"),
        (things, "5/16/15"),
        (counties, "1/0/0"),
        (counties, "6/18/24"),
    ]:
        assert len(checked_layers(layer.get(f"/tiles/{tile}.mvt"))) == 1


def test_a_layer_that_a_stack_repeats_gets_a_name_of_its_own(server, things):
    name = things.name
    server.send(geojson([Point(1, 1)], crs=None, z=[1]), f"{name}_2")
    path = f"/layers/{name},{name},{name}_2,{name}"
    layers = checked_layers(server.get(f"{path}/tiles/0/0/0.mvt"))
    assert layers == advertised(server, path)
    wanted = [name, f"{name}_3", f"{name}_2", f"{name}_4"]
    assert list(dict(layers)) == list(server.get(f"{path}/point/1,1").json()["layers"]) == wanted


def test_fields_chooses_the_fields(server, things):
    cover = server.send(geojson([box(-9, -9, 20, 20)], crs=None, z=[1]))
    overlay = f"/overlay/intersection/{things.name}/{cover.name}"
    for path, fields in [(things.path, ["a", "c"]), (overlay, ["b", "z"])]:
        asked = {"fields": ",".join(fields).upper(), "filter": "b == '1'"}
        ((_, keys),) = checked_layers(server.get(f"{path}/tiles/0/0/0.mvt", **asked))
        assert keys == advertised(server, path, **asked)[0][1] == fields
        for route in ["/features.geojson", "/point/4.5,4.5"]:
            assert (
                list(server.get(path + route, **asked).json()["features"][0]["properties"])
                == fields
            )
        assert list(server.get(f"{path}/statistics", **asked).json()) == fields
        table = pyogrio.read_dataframe(server.get(f"{path}/features.fgb", **asked).content)
        assert list(table.columns) == [*fields, "geometry"]
    assert 'no field "d"' in things.problem("/tiles/0/0/0.mvt", 400, fields="a,d")
    assert "vector tiles" in things.problem("/tiles/0/0/0.png", 400, fields="a")
    server.ask("PUT", f"{cover.path}/style", json={"fields": []})
    assert checked_layers(cover.get("/tiles/0/0/0.mvt")) == [(cover.name, [])]
    cover.get("/tiles/0/0/0.png")
