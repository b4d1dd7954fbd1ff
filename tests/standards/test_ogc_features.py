"""OGC API - Features, in memory and on disk, against Shapely, PROJ, OWSLib and GDAL."""

import io
import json
from datetime import UTC, datetime, timedelta, timezone

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from owslib.ogcapi.features import Features
from support.features import geojson
from support.items import item, items, pages
from support.server import Layer, Server

COUNT = 2500
EPSG = "http://www.opengis.net/def/crs/EPSG/0/"
CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
BOX = (13.2, 47.2, 13.5, 47.6)
START = datetime(2021, 7, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def table():
    """Diagonal lines in UTM, whose bounding boxes touch more than they do, an hour apart."""
    corners = np.random.default_rng(1).uniform([35e4, 521e4], [42e4, 531e4], (COUNT, 2))
    lines = shapely.linestrings(np.stack([corners, corners + 9000], axis=1))
    zones = [timezone(timedelta(hours=hours)) for hours in (0, 13, -11)]
    seen = [(START + timedelta(hours=n)).astimezone(zones[n % 3]).isoformat() for n in range(COUNT)]
    seen[7] = None
    built = [f"{2000 + n % 20}-05-06" for n in range(COUNT)]
    columns = {"n": range(COUNT), "built": built, "time": seen}
    return geopandas.GeoDataFrame(columns, geometry=lines, crs=32633)


@pytest.fixture(scope="module", params=["1GiB", "1"], ids=["memory", "disk"])
def lines(request, binary, table, tmp_path_factory):
    flags = ["--backend", "cpu", "--max-in-memory-file", request.param]
    server = Server(binary, tmp_path_factory.mktemp("items") / "data", *flags)
    table.to_parquet(file := io.BytesIO())
    yield server.send(file.getvalue(), "lines")
    server.stop()


def numbers(layer, **params):
    return [feature["properties"]["n"] for feature in items(layer, **{"limit": 400} | params)]


def test_the_pages_make_up_the_export(lines):
    found = list(pages(lines, limit=1000))
    assert [(page["numberReturned"], page["numberMatched"]) for page in found] == [
        (size, COUNT) for size in (1000, 1000, 500)
    ]
    assert items(lines, limit=1250) == lines.get("/features.geojson").json()["features"]
    assert next(pages(lines))["numberReturned"] == 10
    assert numbers(lines, offset=2490, limit=3) == list(range(2490, COUNT))
    assert numbers(lines, offset=COUNT) == []
    assert len(numbers(lines, limit=10**9)) == COUNT


def test_a_bounding_box_selects_what_geos_does(lines, table):
    due = list(table["n"][table.to_crs(4326).intersects(shapely.box(*BOX))])
    assert 100 < len(due) < 1000
    west, south, east, north = BOX
    assert numbers(lines, bbox=f"{west},{south},{east},{north}", limit=90) == due
    assert numbers(lines, bbox=f"{west},{south},0,{east},{north},9") == due
    swapped = {"bbox": f"{south},{west},{north},{east}", "bbox-crs": EPSG + "4326"}
    assert numbers(lines, **swapped, filter="n % 2 == 0") == [n for n in due if n % 2 == 0]
    # Few of the bounding boxes that hold this point have their line pass through it.
    x, y = table.geometry[COUNT - 1].coords[0]
    point = {"bbox": f"{x},{y},{x},{y}", "bbox-crs": EPSG + "32633"}
    assert numbers(lines, **point, limit=1) == [COUNT - 1]


def test_features_with_no_geometry_match_any_bounding_box(lines):
    # On disk, the nulls share one chunk with far points, and fill another.
    points = [shapely.Point(1, 1), None, *[shapely.Point(99, -9)] * 50, *[None] * 1100]
    layer = lines.server.send(geojson(points, crs=None, n=range(len(points))))
    assert numbers(layer, bbox="0,0,2,2") == [0, 1, *range(52, len(points))]
    assert numbers(layer, bbox="5,5,6,6", filter="n < 53") == [1, 52]
    assert len(layer.get("/features.geojson", bbox="0,0,2,2").json()["features"]) == 1


def test_a_blank_date_matches_and_a_rare_one_is_tested(lines):
    dates = [None] * 2000
    dates[1:4] = "2020-05-06", "", "2021-05-06"
    layer = lines.server.send(geojson([shapely.Point(1, 1)] * 2000, n=range(2000), date=dates))
    assert numbers(layer, datetime="2021", filter="n < 5") == [0, 2, 3, 4]


@pytest.mark.parametrize(
    ("params", "due"),
    [
        ({"datetime": "2021-07-02T03:00:00Z"}, [7, 27]),
        ({"datetime": "2021-07-03"}, [7, *range(48, 72)]),
        ({"datetime": "../2021-07-01T05:00:00+02:00"}, [0, 1, 2, 3, 7]),
        ({"datetime": "2021-10-13/..", "filter": "n > 7 or n == 0"}, [*range(2496, COUNT)]),
        ({"datetime": "2003", "datetime_field": "built"}, [*range(3, COUNT, 20)]),
    ],
)
def test_datetime_selects_by_instant_and_keeps_the_undated(lines, params, due):
    assert numbers(lines, **params) == due


@pytest.mark.parametrize("code", [4326, 3857, 3035, 32633])
def test_coordinates_are_projs_in_the_crss_own_axis_order(lines, table, code):
    reply = lines.server.get("/ogc/collections/lines/items", crs=f"{EPSG}{code}")
    assert reply.headers["Content-Crs"] == f"<{EPSG}{code}>"
    found = [feature["geometry"]["coordinates"] for feature in reply.json()["features"]]
    x, y = shapely.get_coordinates(table.geometry[:10]).T
    due = np.column_stack(pyproj.Transformer.from_crs(32633, code).transform(x, y))
    np.testing.assert_allclose(np.reshape(found, (-1, 2)), due, atol=1e-7 if code == 4326 else 0.01)


def test_a_feature_is_found_by_its_id(lines):
    assert item(lines, 1234) == next(pages(lines, offset=1234))["features"][0]
    assert item(lines, 0, fields="n")["properties"] == {"n": 0}
    for missing in (COUNT, "a'b"):
        assert "no feature" in lines.server.problem(
            "GET", f"/ogc/collections/lines/items/{missing}", 404
        )
    named = json.loads(geojson([shapely.Point(1, 2), None, shapely.Point(3, 4)], crs=None))
    for feature, name in zip(named["features"], ["it's", 7, "way/5"], strict=True):
        feature["id"] = name
    layer = lines.server.send(json.dumps(named))
    found = [item(layer, name) for name in ("it's", 7, "way%2F5")]
    assert [(feature["id"], feature["geometry"]) for feature in found] == [
        (feature["id"], feature["geometry"]) for feature in named["features"]
    ]


def test_owslib_and_gdal_read_the_features(lines, table, gdal):
    client = Features(f"{lines.server.url}/ogc")
    assert "lines" in client.feature_collections()
    collection = client.collection("lines")
    assert (collection["storageCrs"], collection["crs"][0]) == (EPSG + "32633", CRS84)
    assert client.collection_item("lines", "5")["properties"]["n"] == 5
    due = list(table["n"][table.to_crs(4326).intersects(shapely.box(*BOX))])
    page = client.collection_items("lines", bbox=list(BOX), limit=1000)
    assert [feature["id"] for feature in page["features"]] == due

    options = ["-oo", "PAGE_SIZE=900", "-select", "n"]
    gdal("ogr2ogr", *options, "all.gpkg", f"OAPIF:{lines.server.url}/ogc", "lines")
    copy = geopandas.read_file("all.gpkg")
    assert copy.crs == table.crs and copy.geom_equals_exact(table, 1e-6).all()


def test_tables_and_computed_layers_have_items_and_rasters_none(site, start):
    collections = {
        entry["id"]: entry for entry in site.get("/ogc/collections").json()["collections"]
    }
    assert [collections[name]["itemType"] for name in ("dem", "plots")] == ["none", "feature"]
    assert "vector layer" in site.problem("GET", "/ogc/collections/dem/items", 400)
    # A layer with no dates matches any time, as the standard demands.
    assert len(items(Layer(site, "plots"), datetime="1999")) == 2

    server = start()
    plots = server.send(site.get("/layers/plots/source").content, "plots")
    wells = server.send(site.get("/layers/well/source").content)
    rates = server.send("name,rate\nwest,1\neast,2\n", geometry="none")
    assert server.get(f"/ogc/collections/{rates.name}").json()["itemType"] == "feature"
    definitions = [
        {"type": "Join", "layer": "plots", "table": rates.name, "on": {"name": "name"}},
        {"type": "Summary", "source": wells.name, "zones": "plots"},
        {"type": "Overlay", "op": "intersection", "left": "plots", "right": "plots"},
    ]
    for layer in [plots, rates, *map(server.define, definitions)]:
        due = layer.get("/features.geojson").json()["features"]
        assert items(layer, limit=1) == due and item(layer, due[-1]["id"]) == due[-1]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"limit": 0}, "limit"),
        ({"cursor": "-1"}, "cursor"),
        ({"bbox": "1,2,3"}, "minx"),
        ({"bbox": "1,5,3,4"}, "south below north"),
        ({"crs": EPSG + "1"}, "crs"),
        ({"bbox-crs": "+proj=laea +lat_0=3"}, "must be a code"),
        ({"datetime": "yesterday"}, "START/END"),
        ({"datetime": "2021", "datetime_field": "name"}, "does not hold dates"),
        ({"name": "west"}, '"filter"'),
        ({"properties": "name"}, '"fields"'),
        ({"sortby": "name"}, "sortby"),
        ({"f": "html"}, "not json"),
    ],
)
def test_a_bad_parameter_is_named(site, params, words):
    assert words in site.problem("GET", "/ogc/collections/plots/items", 400, params=params)
