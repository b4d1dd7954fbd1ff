"""A bad row or feature is kept without geometry and named, and a CSV's coordinates are found."""

import json
import sqlite3
import struct

import pytest
from support.programs import need_package

geopandas = need_package("geopandas")
pyarrow = need_package("pyarrow")
parquet = need_package("pyarrow.parquet")
shapely = need_package("shapely")


@pytest.fixture(scope="module")
def server(cpu_server):
    """Reading is the same on both back ends."""
    return cpu_server


def read(server, body, **params):
    """The coordinates and the properties of each feature, and the layer's notes."""
    layer = server.send(body.encode() if isinstance(body, str) else body, **params)
    features = layer.get("/features.geojson").json()["features"]
    points = [feature["geometry"] and feature["geometry"]["coordinates"] for feature in features]
    return points, [feature["properties"] for feature in features], layer.get().json()["notes"]


def refusal(server, text):
    return server.problem("PUT", "/layers/refused", 422, data=text.encode())


ROWS = [f"p{n},{-33.5 - n / 64},151.25,{n}\n" for n in range(40)]


@pytest.mark.parametrize("params", [{}, {"crs": "EPSG:4326"}])
@pytest.mark.parametrize("header", ["name,lat,lon,n", "name,y,x,n"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("lost,-999,-999,1", "(-999.0, -999.0)"),
        ("lost,151.25,-33.5,1", "not a longitude and a latitude"),
        ("lost,unknown,unknown,1", 'found "unknown"'),
        ("lost,-33.5,#REF!,1", 'found "#REF!"'),
        ("lost, found,-33.5,151.25,1", "past the header"),
        ('"lost,-33.5,151.25,1', "a quote is opened"),
    ],
)
def test_one_bad_row_changes_no_other(server, header, row, cause, params):
    params = {"crs": "EPSG:4326"} if "x" in header else params
    clean = read(server, "".join([f"{header}\n", *ROWS]), **params)
    text = "".join([f"{header}\n", *ROWS[:9], f"{row}\n", *ROWS[9:]])
    points, properties, (note,) = read(server, text, **params)
    assert points.pop(9) is None and properties.pop(9)["name"].startswith("lost")
    assert (points, properties) == clean[:2]
    assert note.startswith("line 11") and "kept without geometry" in note and cause in note


def test_units_and_a_repeated_header_leave_numbers_as_numbers(server):
    header = "lat,lon,depth\n"
    points, properties, _ = read(server, f"{header}deg N,deg E,m\n1,2,3\n{header}(1.5),2.5-,4\n")
    assert points == [None, [2, 1], None, [-2.5, -1.5]]
    assert [row["depth"] for row in properties] == [None, 3, None, 4]


def test_the_list_of_bad_rows_is_bounded(server):
    points, _, notes = read(server, "lon,lat\n" + "1,2\n1,2\n?,?\n-999,-999\n" * 500)
    assert (len(points), points.count(None), len(notes)) == (2000, 1000, 9)
    assert notes[-1].startswith("1000 bad features in all")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lon,lat\n1,2\nnorth,east\nsouth,west", "the first of 2 bad features"),
        ("lon,lat\n0,0\n500000,5000000\n500100,5000100", "?crs="),
        ("lat,lon\n-74,40\n-71,42\n-87,41\n-80,25\n-122,37\n-118,34", "swap x and y"),
        ("name,town\nAl,Bern\nBo,Chur", 'no coordinates, and the columns "name", "town"'),
        ("name;town", 'no coordinates, and the columns "name", "town"'),
        ("name\nAl\nBo", 'no coordinates, and the columns "name"'),
        ('name,range\nAl,"1.5, 120.5"', "no coordinates"),
        ('name,location\nAl,"47.5, 8.5"', "whether latitude or longitude comes first"),
        ("gps\n" + "47.5 8.5\n" * 40 + "147.5 8.5", "whether latitude or longitude comes first"),
    ],
)
def test_columns_that_must_be_wrong_are_refused(server, text, cause):
    assert cause in refusal(server, text)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ('"lat, lon"', '"47.5, -8.25"'),
        ("LatLng", '"(47.5,-8.25)"'),
        ("lon_lat", '"[-8.25, 47.5]"'),
        ("Latitude/Longitude", "47.5;-8.25"),
        ("latlong", "47.5 -8.25"),
        ("latlong", "47.5 -8.25 408"),
        ("lat_lon", '"47.5, -8.25, 408.5"'),
        ('"Position (lon, lat)"', '"-8,25; 47,5"'),
        ("geo_point_2d", '"47.5, -8.25"'),
        ("Coordinates", "47°30'N 8°15'W"),
        ("GPS", "W 8° 15.0' N 47° 30.0'"),
        ("Location", '"1 Main St\n(47.5 N, 8.25 W)"'),
    ],
)
def test_both_coordinates_in_one_column(server, name, cell):
    points, _, notes = read(server, f"Places\nname,{name}\na,{cell}\nb,{cell}\nc,unknown\nd,\n")
    assert points == [[-8.25, 47.5], [-8.25, 47.5], None, None]
    assert '"unknown"; expected two coordinates' in notes[0]


def test_longitudes_beyond_90_show_the_order(server):
    wanted = [[139.75, 35.5], [8.5, 47.25]]
    for cells in (wanted, [point[::-1] for point in wanted]):
        text = "name;location\n" + "".join(f"a;{a}, {b}\n" for a, b in cells)
        assert read(server, text)[0] == wanted


def feature(geometry, name):
    return json.dumps({"type": "Feature", "geometry": geometry, "properties": {"name": name}})


GOOD = {"type": "Point", "coordinates": [1, 2]}


@pytest.mark.parametrize(
    "bad",
    [
        {"type": "Point", "coordinates": ["", ""]},
        {"type": "Point", "coordinates": [-999, -999]},
        {"type": "MultiLineString", "coordinates": [[[0, 0], [1, 1]], [0, 0]]},
        {"type": "Circle", "coordinates": [1, 2]},
        {"type": "Polygon"},
        "POINT (1 2)",
    ],
)
def test_geojson(server, bad):
    features = [feature(GOOD, "a"), feature(bad, "b"), feature(GOOD, "c")]
    collection = f'{{"type": "FeatureCollection", "features": [{",".join(features)}]}}'
    for text in (collection, "\n".join(features)):
        points, properties, (note,) = read(server, text)
        assert points == [[1, 2], None, [1, 2]] and properties[1] == {"name": "b"}
        assert "feature 2 is kept without geometry" in note


def test_a_broken_line_of_geojson(server):
    line = feature(GOOD, "a")
    points, _, (note,) = read(server, f"{line}\n{line[:40]}\n{line}\n")
    assert points == [[1, 2], None, [1, 2]] and note.startswith("line 2")
    assert "cut short" in refusal(server, f"{line}\n{line[:40]}")


def test_kml_gpx_and_topojson(server):
    mark = "<Placemark><Point><coordinates>{}</coordinates></Point><name>b</name></Placemark>"
    shapes = [GOOD, {"type": "LineString", "arcs": [7], "properties": {"name": "b"}}]
    objects = {"a": {"type": "GeometryCollection", "geometries": shapes}}
    for text in (
        f"<kml>{mark.format('1,2')}{mark.format('1,5,2,5')}</kml>",
        '<gpx><wpt lon="1" lat="2"/><wpt lon="1" lat=""><name>b</name></wpt></gpx>',
        json.dumps({"type": "Topology", "objects": objects, "arcs": []}),
    ):
        points, properties, (note,) = read(server, text)
        assert points == [[1, 2], None] and "b" in properties[1].values()
        assert note.startswith("line 1, feature 2 is kept without geometry")


def test_one_bad_fix_does_not_spoil_a_track(server):
    fixes = "".join(f'<trkpt lon="1" lat="{lat}"/>' for lat in (2, 999, "", 3))
    points, _, (note,) = read(server, f"<gpx><trk><trkseg>{fixes}</trkseg></trk></gpx>")
    assert points == [[[[1, 2], [1, 3]]]] and "left out 2 points" in note


@pytest.mark.parametrize("extension", ["gpkg", "shp", "fgb", "parquet", "csv"])
def test_damaged_geometry_in_binary_forms(server, tmp_path, extension):
    lines = [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[1, 2], [3, 4]]]
    frame = geopandas.GeoDataFrame(geometry=shapely.linestrings(lines), crs="EPSG:4326")
    blobs = [line.wkb[: 20 if row == 1 else None] for row, line in enumerate(frame.geometry)]
    path = tmp_path / f"a.{extension}"
    if extension == "parquet":
        parquet.write_table(pyarrow.table({"geometry": blobs}), path)
    elif extension == "csv":
        path.write_text("\n".join(["wkb", *(blob.hex() for blob in blobs)]))
    else:
        frame.to_file(path, SPATIAL_INDEX="NO")
    if extension == "gpkg":
        database = sqlite3.connect(path, isolation_level=None)
        database.execute("UPDATE a SET geom = substr(geom, 1, 60) WHERE fid = 2")
        database.close()
    content = bytearray(path.read_bytes())
    if extension in ("shp", "fgb"):
        # The count of points or numbers lies before the coordinates.
        count = content.rindex(struct.pack("<4d", 5, 6, 7, 8)) - (8 if extension == "shp" else 4)
        content[count] = 99
    points, _, notes = read(server, bytes(content), crs="EPSG:4326")
    assert points == [lines[0], None, lines[2]] and "is kept without geometry" in notes[0]
