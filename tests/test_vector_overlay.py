"""Overlay as geometry, held against GeoPandas, GEOS and PROJ's geodesics."""

import geopandas
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from shapely import LineString, MultiLineString, MultiPoint, Point, Polygon, box
from support.features import COUNTIES, PLANE, geojson

pytestmark = pytest.mark.filterwarnings("ignore:Geometry is in a geographic CRS")

OPERATIONS = ["intersection", "union", "difference", "symmetric_difference", "identity"]
DEGREES = "EPSG:4326"
GEOD = pyproj.Geod(ellps="WGS84")


def frame(geometries, crs=PLANE, **columns):
    columns = {"n": range(len(geometries))} | columns
    return geopandas.GeoDataFrame(columns, geometry=list(geometries), crs=crs)


def upload(server, table):
    columns = {name: table[name].tolist() for name in table.columns if name != "geometry"}
    return server.send(geojson(table.geometry, crs=table.crs.to_string(), **columns))


def read(reply):
    table = pyogrio.read_dataframe(reply.content)
    assert set(table.geometry.dropna().is_valid_reason()) <= {"Valid Geometry"}
    return table


def ask(operation, left, right, **params):
    return left.server.get(f"/overlay/{operation}/{left.name}/{right.name}/features.fgb", **params)


@pytest.fixture
def overlay(server):
    def overlay(operation, left, right, **params):
        return read(ask(operation, upload(server, left), upload(server, right), **params))

    return overlay


def sources(table):
    names = [name for name in ("n", "n_1", "n_2") if name in table]
    return list(table[names].fillna(-1).astype(int).itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def counties(roomy_server):
    """The counties and the same moved, each as a table and as a layer."""
    source = pyogrio.read_dataframe(COUNTIES, encoding="latin1")
    left = frame(source.geometry, DEGREES, state=source["STATE_FIPS"])
    right = frame(source.geometry.translate(0.137, 0.071), DEGREES)
    return (left, right), (upload(roomy_server, left), upload(roomy_server, right))


@pytest.mark.parametrize("operation", [*OPERATIONS, "clip"])
def test_counties_against_moved_counties(counties, operation):
    (left, right), layers = counties
    if operation == "clip":
        # geopandas.clip gives the same, but cuts each county by the whole country.
        expected = geopandas.overlay(left, right[["geometry"]], keep_geom_type=True)
        expected = expected.dissolve("n", as_index=False)
    else:
        expected = geopandas.overlay(left, right, operation, keep_geom_type=True)
    reply = ask(operation, *layers)
    result = read(reply)
    assert reply.headers["X-Tilery-Repaired"] == "0,0"
    assert sorted(result.columns) == sorted(expected.columns)
    assert result.area.sum() == pytest.approx(expected.area.sum(), rel=1e-8)
    if operation in ("intersection", "clip"):
        assert len(result) == pytest.approx(len(expected), rel=1e-3)
    # GeoPandas subtracts neighbours one by one, and each rounding leaves slivers of its own.
    ours, theirs = (table[table.area > 1e-12] for table in (result, expected))
    assert sources(ours) == sources(theirs)
    assert ours.area.to_numpy() == pytest.approx(theirs.area.to_numpy(), abs=1e-10)


def test_counties_dissolve_into_states(counties):
    (table, _), (layer, _) = counties
    expected = table.dissolve("state", as_index=False)
    result = read(layer.get("/features.fgb", dissolve="state"))
    assert (
        result[["state", "n"]].to_numpy().tolist() == expected[["state", "n"]].to_numpy().tolist()
    )
    assert result.area.to_numpy() == pytest.approx(expected.area.to_numpy(), rel=1e-10)
    assert result.length.to_numpy() == pytest.approx(expected.length.to_numpy(), rel=1e-6)


@pytest.mark.parametrize("predicate", ["intersects", "within", "contains"])
@pytest.mark.parametrize("side", [0, 1], ids=["themselves", "moved"])
def test_counties_join(counties, side, predicate):
    tables, layers = counties
    left, right = tables[0].geometry, tables[side].geometry
    expected = right.sindex.query(left, predicate=predicate, sort=True)
    result = read(ask("join", layers[0], layers[side], predicate=predicate))
    assert sources(result) == list(zip(*expected, strict=True))


@pytest.mark.parametrize("operation", ["intersection", "union", "difference", "clip", "join"])
def test_a_box_gives_the_whole_features_that_touch_it(counties, operation):
    _, layers = counties
    whole = read(ask(operation, *layers))
    expected = whole[whole.intersects(box(-100.3, 38.2, -98.1, 39.9))]
    result = read(ask(operation, *layers, bbox="-100.3,38.2,-98.1,39.9"))
    assert sources(result) == sources(expected)
    assert result.area.to_numpy() == pytest.approx(expected.area.to_numpy(), abs=1e-12)


def lattice(kind, seed, count=60):
    """Valid features on so few points that they touch and overlap in every way."""
    random, found = np.random.default_rng(seed), []

    def points(least, most):
        return random.integers(0, 5, (random.integers(least, most + 1), 2)) + random.integers(0, 3)

    def polygon():
        if random.random() < 0.3:
            return box(0, 0, 6, 6).difference(MultiPoint(points(3, 4)).convex_hull)
        return shapely.make_valid(Polygon(points(3, 5)))

    make = {
        "Point": lambda: MultiPoint(points(1, 2)),
        "LineString": lambda: MultiLineString([points(2, 3) for _ in range(random.integers(1, 3))]),
        "Polygon": polygon,
    }[kind]
    while len(found) < count:
        geometry = make()
        # Crossings that are not on the lattice would be rounded.
        is_exact = not (shapely.get_coordinates(geometry) % 0.25).any()
        if geometry.geom_type.endswith(kind) and geometry.is_valid and is_exact:
            found.append(geometry)
    return frame(found)


@pytest.mark.parametrize("predicate", ["intersects", "within", "contains", "disjoint"])
@pytest.mark.parametrize("right_kind", ["Point", "LineString", "Polygon"])
@pytest.mark.parametrize("left_kind", ["Point", "LineString", "Polygon"])
def test_joins_agree_with_geos(server, left_kind, right_kind, predicate):
    tables = lattice(left_kind, 1), lattice(right_kind, 2)
    left, right = (np.array(table.geometry) for table in tables)
    matches = getattr(shapely, predicate)(left[:, None], right)
    layers = [upload(server, table) for table in tables]
    pairs = read(ask("join", *layers, predicate=predicate))
    assert sources(pairs) == list(zip(*np.nonzero(matches), strict=True))
    assert shapely.equals(np.array(pairs.geometry), left[np.nonzero(matches)[0]]).all()
    for keep, is_kept in [("matched", matches.any(1)), ("unmatched", ~matches.any(1))]:
        result = read(ask("join", *layers, predicate=predicate, keep=keep))
        assert result["n"].tolist() == np.flatnonzero(is_kept).tolist()


@pytest.mark.parametrize("operation", [*OPERATIONS, "clip"])
@pytest.mark.parametrize("kind", ["Point", "LineString"])
def test_lines_and_points_against_polygons(overlay, kind, operation):
    left, right = lattice(kind, 3, 200), lattice("Polygon", 4, 12)
    left, right = left[left.is_simple], right[right.area < 12]
    if operation == "clip":
        # The reference unites them, which keeps only upright borders exactly where they are.
        right = frame(right.envelope[right.envelope.area < 10])
        expected = geopandas.overlay(left, frame([right.union_all()]), "intersection", True)
        expected = expected.drop(columns="n_2")
    else:
        expected = geopandas.overlay(left, right, operation, keep_geom_type=True)
    result = overlay(operation, left, right)
    if kind == "LineString":
        result, expected = (table[table.length > 1e-9] for table in (result, expected))
    assert len(result) > 20
    assert sources(result) == sources(expected)
    assert result.length.to_numpy() == pytest.approx(expected.length.to_numpy(), abs=1e-9)
    assert result.hausdorff_distance(expected, align=False).max() < 1e-9


def test_polygons_intersected_with_lines_give_lines(overlay):
    result = overlay(
        "intersection", frame([box(0, 0, 2, 2)]), frame([LineString([(1, 1), (5, 1)])])
    )
    assert result.geometry.tolist() == [LineString([(1, 1), (2, 1)])]


def test_a_collection_is_cut_part_by_part(overlay):
    parts = [box(0, 0, 4, 4), LineString([(0, 5), (4, 5)]), Point(1, 6), Point(3, 6)]
    result = overlay("clip", frame([shapely.GeometryCollection(parts)]), frame([box(2, -1, 9, 9)]))
    polygon, line, point = shapely.get_parts(result.geometry[0])
    assert polygon.equals(box(2, 0, 4, 4))
    assert line.equals(LineString([(2, 5), (4, 5)]))
    assert point.equals(Point(3, 6))


@pytest.mark.parametrize("kind", ["Point", "LineString", "Polygon"])
def test_dissolving_counts_what_overlaps_once(server, kind):
    table = lattice(kind, 5).assign(key=np.arange(60) % 4)
    result = read(upload(server, table).get("/features.fgb", dissolve="key"))
    expected = table.dissolve("key", as_index=False)
    assert result["n"].tolist() == expected["n"].tolist()
    assert result.area.to_numpy() == pytest.approx(expected.area.to_numpy())
    assert result.hausdorff_distance(expected).max() < 1e-9
    if kind == "LineString":
        assert result.length.to_numpy() == pytest.approx(expected.length.to_numpy())
    if kind == "Point":
        assert result.count_coordinates().tolist() == expected.count_coordinates().tolist()


def test_an_unsuitable_operation_names_both_kinds(server):
    points, lines = (upload(server, lattice(kind, 1, 3)).name for kind in ("Point", "LineString"))
    detail = server.problem("GET", f"/overlay/union/{points}/{lines}/features.fgb", 400)
    assert "left layer has points" in detail
    assert "right layer has lines" in detail


def test_invalid_polygons_are_repaired_and_counted(server):
    bow_tie = Polygon([(0, 0), (4, 4), (4, 0), (0, 4)])
    spike = Polygon([(0, 0), (4, 0), (9, 0), (4, 0), (4, 4), (0, 4)])
    overlapping = shapely.MultiPolygon([box(0, 0, 2, 2), box(1, 1, 3, 3)])
    touching_hole = Polygon(box(0, 0, 4, 4).exterior, [[(0, 2), (2, 1), (2, 3)]])
    left = upload(server, frame([bow_tie, spike, overlapping, touching_hole]))
    reply = ask("intersection", left, upload(server, frame([box(-1, -1, 10, 10)])))
    assert reply.headers["X-Tilery-Repaired"] == "3,0"
    assert read(reply).area.tolist() == [8, 16, 7, 14]


def test_the_right_layer_is_brought_into_the_left_system(overlay):
    left = frame([box(500_000, 5_000_000, 510_000, 5_010_000)], "EPSG:32633")
    right = frame([box(505_000, 5_004_000, 520_000, 5_020_000).segmentize(100)], left.crs)
    result = overlay("intersection", left, right.to_crs(DEGREES))
    assert result.crs == left.crs
    assert result.area.tolist() == pytest.approx([5_000 * 6_000], rel=1e-7)


@pytest.mark.parametrize(
    "across",
    [
        box(170, 0, 190, 10),
        box(-190, 0, -170, 10),
        Polygon([(170, 0), (-170, 0), (-170, 10), (170, 10)]),
        shapely.MultiPolygon([box(170, 0, 180, 10), box(-180, 0, -170, 10)]),
    ],
)
def test_the_antimeridian_parts_nothing(overlay, across):
    one = frame([across], DEGREES)
    other = frame([box(-175, 5, -160, 20), box(160, 8, 172, 20), box(-10, 0, 10, 1)], DEGREES)
    for left, right in [(one, other), (other, one)]:
        assert overlay("intersection", left, right).area.tolist() == [25, 4]
        assert overlay("union", left, right).area.sum() == 200 + 225 + 144 + 20 - 29
        assert len(overlay("join", left, right)) == 2
    line = frame([LineString([(160, 1), (-160, 1)])], DEGREES)
    assert overlay("clip", line, one).length.tolist() == [20]


def outline_in_degrees(table):
    """The vertices of the outlines, and the middles of their edges."""
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(table.geometry)))
    points = np.concatenate([[*ring, *(ring[1:] + ring[:-1]) / 2] for ring in rings])
    return pyproj.Transformer.from_crs(table.crs, DEGREES, always_xy=True).transform(*points.T)


def distances(longitudes, latitudes, geometry, crs):
    """To the nearest of many points along a geometry, whose edges are straight in its system."""
    dense = geometry.segmentize(geometry.length / 4000) if geometry.length else geometry
    to_degrees = pyproj.Transformer.from_crs(crs, DEGREES, always_xy=True)
    x, y = to_degrees.transform(*shapely.get_coordinates(dense).T)
    places = list(zip(longitudes, latitudes, strict=True))[:: len(longitudes) // 150 + 1]
    return np.array([GEOD.inv(*np.broadcast_arrays(*at, x, y))[2].min() for at in places])


@pytest.fixture
def buffered(overlay):
    def buffered(geometry, crs, metres):
        nothing = frame([Point(0, 0)], crs)[:0]
        left = frame([geometry], crs)
        return overlay("join", left, nothing, keep="unmatched", left_buffer=metres)

    return buffered


@pytest.mark.parametrize(
    ("geometry", "crs", "metres"),
    [
        (Point(10, 0), DEGREES, 1),
        (Point(10, 80), DEGREES, 500),
        (Point(179.9, -40), DEGREES, 2_000_000),
        (LineString([(0, 0), (40, 70), (90, 72)]), DEGREES, 100_000),
        (LineString([(1e6, 1.2e7), (1.1e6, 1.21e7), (1e6, 1.22e7)]), PLANE, 3000),
        (LineString([(-3e5, 1e4), (3e5, 2e4)]), "EPSG:3413", 50_000),
        (box(9e5, 2e5, 9.1e5, 2.2e5), "EPSG:2263", 500),
        (box(10, 60, 14, 63), DEGREES, 20_000),
        (box(10, 60, 14, 63), DEGREES, -20_000),
        (box(4e5, 5e6, 4.1e5, 5.01e6) - box(4.04e5, 5.004e6, 4.08e5, 5.008e6), "EPSG:32633", -700),
    ],
)
def test_a_buffer_is_in_metres_on_the_ground(buffered, geometry, crs, metres):
    result = buffered(geometry, crs, metres)
    outline = geometry.boundary if geometry.area else geometry
    found = distances(*outline_in_degrees(result), outline, crs)
    assert found == pytest.approx(abs(metres), rel=3e-3)
    assert (geometry.contains if metres < 0 else geometry.within)(result.geometry[0])


@pytest.mark.parametrize("metres", [30, 800, 20_000, -800])
def test_buffers_of_ragged_shapes_agree_with_geos(overlay, metres):
    source = pyogrio.read_dataframe(COUNTIES, encoding="latin1", bbox=(-76.3, 37, -76, 39))
    # Within a county of its central meridian, this map is true to 1 part in 10,000.
    table = frame(source.segmentize(0.002), DEGREES).to_crs("+proj=tmerc +lon_0=-76.2 +datum=WGS84")
    nothing = frame([Point(0, 0)])[:0]
    result = overlay("join", table.to_crs(DEGREES), nothing, keep="unmatched", left_buffer=metres)
    expected = table.buffer(metres)
    strays = result.to_crs(table.crs).symmetric_difference(expected).area / expected.length
    assert len(result) > 5
    assert strays.max() < abs(metres) * 2e-3


@pytest.mark.parametrize("crs", [DEGREES, PLANE, "EPSG:3413", "EPSG:8857"])
@pytest.mark.parametrize("centre", [(20, 88), (179.5, 60)])
def test_a_buffer_may_hold_a_pole_or_cross_the_edge_of_the_map(overlay, centre, crs):
    random = np.random.default_rng(1)
    reaches = random.choice([5e4, 2.9e5, 3.97e5, 4.03e5, 6e5], 400)
    x, y, _ = GEOD.fwd(*np.broadcast_arrays(*centre, random.uniform(0, 360, 400), reaches))
    places = frame(shapely.points(x, y), DEGREES).to_crs(crs)
    result = overlay("clip", places, frame([Point(centre)], DEGREES).to_crs(crs), right_buffer=4e5)
    assert result["n"].tolist() == np.flatnonzero(reaches < 4e5).tolist()


@pytest.mark.parametrize("crs", [DEGREES, PLANE, "EPSG:3413"])
def test_min_area_is_in_square_metres_on_the_ground(overlay, crs):
    cells = frame([box(10, y, 11, y + 1).segmentize(0.01) for y in (50, 60, 70)], DEGREES)
    middle = abs(GEOD.geometry_area_perimeter(cells.geometry[1])[0])
    cover = frame([box(0, 40, 20, 80).segmentize(1)], DEGREES)
    for share, kept in [(0.9999, [0, 1]), (1.0001, [0])]:
        result = overlay("clip", cells.to_crs(crs), cover, min_area=middle * share)
        assert result["n"].tolist() == kept
