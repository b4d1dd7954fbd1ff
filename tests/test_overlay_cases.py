"""JTS's overlay cases and seeded degenerate ones, on each back end, held against GEOS."""

from math import frexp
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from support.features import geojson
from support.programs import for_corpus

REFERENCES = {
    "intersection": shapely.intersection,
    "clip": shapely.intersection,
    "difference": shapely.difference,
    "symmetric_difference": shapely.symmetric_difference,
    "union": shapely.union,
    "identity": lambda left, _: left,
}


def parse(element):
    text = "".join((element.text or "").split()) if element is not None else ""
    if not text:
        return None
    is_hex = text[0] == "0"
    return shapely.from_wkb(text) if is_hex else shapely.from_wkt(element.text, on_invalid="fix")


def polygons_of(geometry):
    parts = shapely.get_parts(shapely.get_parts(shapely.get_parts(geometry)))
    return [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]


def in_degrees(geometries):
    """Scaled by a power of two, which changes no bit, since GeoJSON is written in WGS 84."""
    scale = 2.0 ** (6 - frexp(np.abs(shapely.get_coordinates(geometries)).max())[1])
    return shapely.transform(geometries, lambda coordinates: coordinates * scale)


def filled(geometry):
    """By the stated rule: even-odd within a polygon, and the union of polygons."""
    parts = [shapely.make_valid(part) for part in polygons_of(geometry)]
    return shapely.union_all(polygons_of(shapely.GeometryCollection(parts)))


def features(reply):
    found = reply.json()["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in found]
    assert set(shapely.is_valid_reason(shapes)) <= {"Valid Geometry"}
    return shapes, [feature["properties"] for feature in found]


def assert_same_region(pieces, expected, slack, label):
    assert sum(piece.area for piece in pieces) == pytest.approx(expected.area, abs=slack), label
    expected = shapely.MultiPolygon(polygons_of(expected))
    for piece in pieces:
        assert piece.difference(expected).area <= slack, label


def check_pair(server, pair, label):
    pair = in_degrees(pair)
    left, right = (server.send(geojson([geometry], crs=None)).name for geometry in pair)
    a, b = map(filled, pair)
    # No vertex moves further than a few steps of the grid.
    slack = 1e-12 * (a.length + b.length)
    for operation, reference in REFERENCES.items():
        pieces, _ = features(server.get(f"/overlay/{operation}/{left}/{right}/features.geojson"))
        assert_same_region(pieces, reference(a, b), slack, f"{label}: {operation}")


def check_union(server, geometry, label):
    parts = in_degrees(polygons_of(geometry))
    layer = server.send(geojson(parts, crs=None, key=[1] * len(parts)))
    united, _ = features(layer.get("/features.geojson", dissolve="key"))
    expected = shapely.union_all([filled(part) for part in parts])
    assert len(united) == 1
    assert_same_region(united, expected, 1e-12 * shapely.length(parts).sum(), label)


@for_corpus("overlay/*.xml")
def test_the_polygon_cases_of_jts(server, path):
    checked = 0
    for number, case in enumerate(ElementTree.parse(path).iter("case")):
        a, b = parse(case.find("a")), parse(case.find("b"))
        if b is None and polygons_of(a):
            check_union(server, a, f"case {number}")
        elif polygons_of(a) and polygons_of(b):
            pair = [shapely.MultiPolygon(polygons_of(side)) for side in (a, b)]
            check_pair(server, pair, f"case {number}")
        else:
            continue
        checked += 1
    if not checked:
        pytest.skip("it has no case of polygons alone")


def lattice_polygons(random, count, unit):
    """Tangles on so few points that edges overlap and vertices touch everywhere."""
    rings = (random.integers(0, 7, (random.integers(3, 10), 2)) * unit for _ in range(count))
    return [shapely.Polygon(ring) for ring in rings]


@pytest.mark.parametrize("unit", [1, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_tangles_give_valid_pieces_that_add_up(server, seed, unit):
    random = np.random.default_rng(seed)
    sides = [lattice_polygons(random, count, unit) for count in (40, 4)]
    left, right = (
        server.send(geojson(side, crs=None, n=list(range(len(side))))).name for side in sides
    )

    def areas(operation, one, other, field):
        route = f"/overlay/{operation}/{one}/{other}/features.geojson"
        pieces, properties = features(server.get(route))
        owners = np.array([row[field] for row in properties], int)
        return np.bincount(owners, [piece.area for piece in pieces], 40)

    whole = areas("clip", left, left, "n")
    parts = areas("clip", left, right, "n") + areas("difference", left, right, "n")
    assert whole.sum() > 0
    assert parts == pytest.approx(whole, abs=1e-11)
    assert areas("difference", left, left, "n").sum() < 1e-11
    pairs = areas("intersection", left, right, "n_1")
    assert pairs == pytest.approx(areas("intersection", right, left, "n_2"), abs=1e-11)
