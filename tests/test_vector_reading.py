"""A vector file is read as GDAL reads it, and GDAL reads what is written."""

import datetime
import decimal
import io
import json
import zipfile
from pathlib import Path

import pyproj
import pytest
from support.programs import for_corpus, need_package

# These are large, and a GPU host may be sent none of them.
geopandas = need_package("geopandas")
pandas = need_package("pandas")
pyarrow = need_package("pyarrow")
parquet = need_package("pyarrow.parquet")
pyogrio = need_package("pyogrio")
shapely = need_package("shapely")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

# About 10 cm. Datum shifts without grids agree with PROJ's to centimetres.
DEGREES = 1e-6

GEOMETRIES = [
    "POINT (1.5 2.25)",
    "POINT EMPTY",
    "MULTIPOINT (1 2, 3 4)",
    "LINESTRING (0 0, 1 1)",
    "LINESTRING EMPTY",
    "MULTILINESTRING ((0 0, 1 1), (2 2, 3 4))",
    "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1))",
    "POLYGON ((0 0, 2 2, 2 0, 0 3, 0 0))",
    "POLYGON EMPTY",
    "MULTIPOLYGON (((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1)), ((20 0, 29 0, 29 9, 20 0)))",
    "GEOMETRYCOLLECTION (POINT (1 2), LINESTRING (0 0, 1 1), POLYGON ((0 0, 9 0, 9 9, 0 0)))",
    "GEOMETRYCOLLECTION EMPTY",
    None,
]
SIMPLE_TYPES = ["POINT", "MULTIPOINT", "LINESTRING", "MULTILINESTRING", "POLYGON", "MULTIPOLYGON"]
FIELDS = {
    "open": ("boolean", "boolean", [True, None, False]),
    "count": ("integer", "Int64", [2**53 - 1, -1, None]),
    "small": ("integer", "Int16", [3, None]),
    "share": ("real", "Float64", [0.1, None, -2.5e10]),
    "name": ("text", object, ['Zürich "Z",\n東京\\', None, "NA"]),
}


@pytest.fixture(scope="module")
def server(cpu_server):
    """Reading is the same on both back ends."""
    return cpu_server


def frame(geometries, crs="EPSG:4326"):
    columns = {
        name: pandas.array([values[row % len(values)] for row in range(len(geometries))], dtype)
        for name, (_, dtype, values) in FIELDS.items()
    }
    return geopandas.GeoDataFrame(columns, geometry=shapely.from_wkt(geometries), crs=crs)


def of_type(name):
    return [None, *(wkt for wkt in GEOMETRIES if wkt and wkt.startswith(name))]


def save(features, path, **options):
    """Writes by the extension; a zip holds a Shapefile."""
    if path.suffix == ".parquet":
        features.to_parquet(path, **options)
    elif path.suffix == ".zip":
        features.to_file(path.with_suffix(".shp"), **options)
        pack(path, {part.name: part.read_bytes() for part in path.parent.glob(f"{path.stem}.*")})
    else:
        # GDAL cannot index a null geometry.
        unindexed = {"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {}
        features.to_file(path, **(unindexed | options))
    return path


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def load(path, **options):
    """As GDAL reads it. pyogrio's GDAL lacks Parquet, so Arrow reads that."""
    if isinstance(path, Path) and path.suffix == ".parquet":
        return geopandas.read_parquet(path)
    return pyogrio.read_dataframe(path, datetime_as_string=True, **options)


def plain(value):
    if isinstance(value, bytes):
        return value.hex().upper()
    return None if pandas.isna(value) else value


def outline(geometry):
    """Its types, and its paths without Z, M or the direction of rings. Empty is null."""
    if geometry is None or geometry.is_empty:
        return [], []
    if hasattr(geometry, "geoms"):
        parts = [outline(part) for part in geometry.geoms]
        return [geometry.geom_type, *(p[0] for p in parts)], [p for part in parts for p in part[1]]
    rings = shapely.get_rings(geometry)
    return [geometry.geom_type, len(rings)], list(rings) or [geometry]


def assert_same(found, wanted, tolerance=0.0):
    assert len(found) == len(wanted)
    assert sorted(found.columns) == sorted(wanted.columns)
    for name in wanted.columns.drop("geometry"):
        assert list(map(plain, found[name])) == list(map(plain, wanted[name])), name
    for row, pair in enumerate(zip(found.geometry, wanted.geometry, strict=True)):
        (types, paths), (wanted_types, wanted_paths) = map(outline, pair)
        assert types == wanted_types, row
        for path, other in zip(paths, wanted_paths, strict=True):
            is_turned = path.geom_type == "LinearRing" and path.equals_exact(
                other.reverse(), tolerance
            )
            assert is_turned or path.equals_exact(other, tolerance), row


def assert_holds(layer, wanted):
    """Checks the description and both exports, and returns the description."""
    described = layer.get().json()
    assert (described["kind"], described["feature_count"]) == ("vector", len(wanted))
    assert [field["name"] for field in described["fields"]] == list(wanted.columns.drop("geometry"))
    exported = load(io.BytesIO(layer.get("/features.fgb").content))
    # The format has no ids, so a key that is no field becomes a column.
    key = {"GeoPackage": "fid", "GeoJSON": "id"}.get(described["format"])
    assert_same(
        exported if key in wanted else exported.drop(columns=[key], errors="ignore"), wanted
    )
    assert exported.crs.equals(described["crs"], ignore_axis_order=True)
    degrees = load(io.BytesIO(layer.get("/features.geojson").content))
    is_wgs84 = wanted.crs.equals("EPSG:4326", ignore_axis_order=True)
    assert_same(degrees, wanted.to_crs("EPSG:4326"), 0.0 if is_wgs84 else DEGREES)
    return described


def refusal(server, content, **params):
    return server.problem("PUT", "/layers/refused", 422, data=content, params=params)


@pytest.mark.parametrize("extension", ["geojson", "geojsonl", "geojsons", "fgb", "gpkg", "parquet"])
def test_every_type_of_geometry_and_field(server, tmp_path, extension):
    path = save(frame(GEOMETRIES), tmp_path / f"mixed.{extension}")
    described = assert_holds(server.upload(path), load(path))
    assert described["fields"] == [{"name": name, "type": FIELDS[name][0]} for name in FIELDS]
    assert (described["crs"], described["notes"]) == ("EPSG:4326", [])
    assert described["bounds"] == pytest.approx([0, 0, 29, 9])


def test_geojson_tells_empty_from_null(server, tmp_path):
    layer = server.upload(save(frame(GEOMETRIES), tmp_path / "mixed.gpkg"))
    features = layer.get("/features.geojson").json()["features"]
    found = shapely.from_geojson([f["geometry"] and json.dumps(f["geometry"]) for f in features])
    wanted = shapely.from_wkt(GEOMETRIES)
    for measure in (shapely.get_type_id, shapely.is_empty):
        assert list(measure(found)) == list(measure(wanted))


@pytest.mark.parametrize("name", SIMPLE_TYPES)
def test_shapefiles_and_native_geoparquet(server, tmp_path, name):
    features = frame(of_type(name))
    for path in (
        save(features, tmp_path / "shapes.zip"),
        save(features, tmp_path / "native.parquet", geometry_encoding="geoarrow"),
    ):
        assert_holds(server.upload(path), load(path))


@pytest.mark.parametrize("driver", ["ESRI Shapefile", "FlatGeobuf", "GPKG", "CSV"])
@pytest.mark.parametrize("dimensions", ["XYZ", "XYM", "XYZM"])
def test_z_and_m_are_left_out(server, gdal, tmp_path, driver, dimensions):
    extension = {"ESRI Shapefile": "shp.zip", "FlatGeobuf": "fgb"}.get(driver, driver.lower())
    options = ["-lco", "GEOMETRY=AS_WKT"] if driver == "CSV" else []
    for name in SIMPLE_TYPES:
        features = frame(of_type(name)[1:2] * 2)[["small", "geometry"]]
        flat, path = save(features, tmp_path / f"{name}.geojson"), tmp_path / f"{name}.{extension}"
        gdal("ogr2ogr", "-f", driver, "-dim", dimensions, *options, path, flat)
        wanted = load(path) if driver in ("ESRI Shapefile", "FlatGeobuf") else load(flat)
        assert_holds(server.upload(path, crs="EPSG:4326"), wanted)


def test_an_indexed_flatgeobuf_keeps_the_order_of_its_index(server, tmp_path):
    points = [f"POINT ({row * 37 % 101} {row * 11 % 53})" for row in range(300)]
    path = save(frame(points), tmp_path / "indexed.fgb", SPATIAL_INDEX="YES")
    assert_holds(server.upload(path), load(path))


@pytest.mark.parametrize("compression", ["snappy", "gzip", "zstd", "brotli", "lz4", None])
def test_geoparquet_in_row_groups_with_a_box_column(server, tmp_path, compression):
    options = {"row_group_size": 4, "write_covering_bbox": True, "data_page_version": "2.0"}
    path = save(frame(GEOMETRIES), tmp_path / "groups.parquet", compression=compression, **options)
    assert_holds(server.upload(path), load(path))


def test_spherical_edges_follow_great_circles(server, tmp_path):
    ends = [(140, 36), (-122, 38)]
    geo = {"primary_column": "geometry", "columns": {"geometry": {"edges": "spherical"}}}
    table = pyarrow.table({"geometry": [shapely.LineString(ends).wkb]})
    parquet.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "a.pq")
    layer = server.upload(tmp_path / "a.pq")
    for lon, lat in pyproj.Geod(a=6371e3, f=0).npts(*ends[0], *ends[1], 6):
        assert layer.get(f"/point/{lon},{lat}", tolerance=2).json()["features"]


def test_parquet_types_become_numbers_and_text(server, tmp_path):
    columns = {
        "id": ([2**63 - 1], 2**63 - 1),
        "byte": (pyarrow.array([255], pyarrow.uint8()), 255),
        "price": ([decimal.Decimal("-1.25")], -1.25),
        "day": ([datetime.date(2020, 1, 31)], "2020-01-31"),
        "time": (pyarrow.array([1500], pyarrow.timestamp("ms", "UTC")), "1970-01-01T00:00:01.500Z"),
        "class": (pyarrow.array(["road"]).dictionary_encode(), "road"),
        "bytes": ([b"\x00\xff"], "00FF"),
        "names": ([{"main": "Bern", "other": ["Berne"]}], '{"main":"Bern","other":["Berne"]}'),
    }
    stored = {name: column for name, (column, _) in columns.items()}
    path = tmp_path / "plain.parquet"
    parquet.write_table(pyarrow.table(stored | {"geometry": [shapely.Point(1, 2).wkb]}), path)
    (feature,) = server.upload(path, crs="EPSG:4326").get("/features.geojson").json()["features"]
    assert feature["properties"] == {name: value for name, (_, value) in columns.items()}


@pytest.mark.parametrize("extension", ["zip", "fgb", "gpkg", "parquet", "geojson"])
@pytest.mark.parametrize(
    "crs",
    ["EPSG:26918", "EPSG:2263", "EPSG:3857", "ESRI:102003", "+proj=laea +lon_0=-70 +R=6371e3"],
)
def test_the_coordinate_system_is_the_files_own(server, tmp_path, crs, extension):
    features = frame(["LINESTRING (-74 40.7, -73.9 40.8)", "LINESTRING (-73.95 40.6, -73.8 40.7)"])
    path = save(features.to_crs(crs), tmp_path / f"projected.{extension}")
    # GeoJSON can only name a code.
    given = {"crs": pyproj.CRS(crs).to_wkt()} if extension == "geojson" and "+" in crs else {}
    if given:
        assert "?crs=" in refusal(server, path.read_bytes())
    assert_holds(server.upload(path, **given), load(path).set_crs(crs, allow_override=True))


@pytest.mark.parametrize("extension", ["zip", "fgb", "gpkg", "parquet"])
def test_a_missing_system_is_asked_for(server, tmp_path, extension):
    path = save(frame(["POINT (500000 5000000)"] * 3, None), tmp_path / f"bare.{extension}")
    assert "?crs=" in refusal(server, path.read_bytes())
    wanted = load(path).set_crs("EPSG:32633", allow_override=True)
    assert assert_holds(server.upload(path, crs="EPSG:32633"), wanted)["crs"] == "EPSG:32633"


def test_a_table_is_picked_by_name(server, tmp_path):
    path = tmp_path / "both.gpkg"
    for name in ("POINT", "POLYGON"):
        save(frame(of_type(name)), path, layer=name)
    assert '"POINT", "POLYGON"; pick one with ?table=' in refusal(server, path.read_bytes())
    assert_holds(server.upload(path, table="POLYGON"), load(path, layer="POLYGON"))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("CP1251", "Москва"), ("ISO-8859-2", "Łódź"), ("CP850", "Zürich"), ("CP932", "東京")],
)
def test_legacy_encodings(server, tmp_path, encoding, text):
    features = frame(["POINT (1 2)"]).assign(name=text)[["name", "geometry"]]
    path = save(features, tmp_path / "legacy.zip", encoding=encoding)
    assert_holds(server.upload(path), features)
    pack(path, {name: part for name, part in unpack(path).items() if name != "legacy.cpg"})
    assert_holds(server.upload(path, encoding=encoding), features)
    (note,) = server.upload(path).get().json()["notes"]
    assert "?encoding=" in note


def test_a_zip_from_macos_with_a_folder_and_capitals(server, tmp_path):
    clean = save(frame(of_type("POLYGON")), tmp_path / "roads.zip")
    parts = {f"Données/{name.upper()}": part for name, part in unpack(clean).items()}
    litter = {"__MACOSX/Données/._ROADS.SHP": b"\0\5\26\7", "Données/.DS_Store": b"\0"}
    assert_holds(server.upload(pack(tmp_path / "sent.zip", litter | parts)), load(clean))


CSV = """name,lon,lat,people,area
Zürich,8.5417,47.3769,421878,87.88
São Paulo,-46.6333,-23.5505,12325232,1521.11
"""
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CSV.encode(),
    "excel": ("\ufeff" + CSV.replace("\n", "\r\n")).encode(),
    "old mac": CSV.replace("\n", "\r").encode(),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "european": EUROPEAN.encode("cp1252"),
    "thousands": EUROPEAN.replace("421878", "421.878").replace("1521", "1.521").encode(),
    "declared": f"sep=;\n{EUROPEAN}".encode(),
    "titled": f"Cities, by size\nExported 2020\n\n{CSV}".encode(),
    "padded": CSV.replace("\n", ",,\n,,,,,,\n\n").encode(),
    "spaced": CSV.replace(",", ", ").replace("87.88", '"87.88"').encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_csv_as_people_save_it(server, tmp_path, saved):
    clean, path = tmp_path / "clean.csv", tmp_path / "saved.csv"
    clean.write_bytes(CSV.encode())
    path.write_bytes(SAVED[saved])
    wanted = load(clean, AUTODETECT_TYPE="YES", X_POSSIBLE_NAMES="lon", Y_POSSIBLE_NAMES="lat")
    assert_holds(server.upload(path), wanted.set_crs("EPSG:4326"))


def test_csv_with_wkt_keeps_and_notes_a_row_without_it(server, tmp_path):
    features = frame(GEOMETRIES)
    path = tmp_path / "shapes.csv"
    features.to_csv(path, index=False)
    assert "?crs=" in refusal(server, path.read_bytes())
    (note,) = assert_holds(server.upload(path, crs="EPSG:4326"), features)["notes"]
    assert note.startswith("1 row has no coordinates")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_geojson_as_windows_saves_it(server, tmp_path, encoding):
    clean = save(frame(GEOMETRIES).assign(name="Zürich"), tmp_path / "clean.geojson")
    path = tmp_path / "saved.geojson"
    path.write_text(clean.read_text("utf-8"), encoding, newline="\r\n")
    assert_holds(server.upload(path), load(clean))


@pytest.mark.parametrize("extension", ["geojson", "fgb", "gpkg", "parquet", "zip"])
def test_a_file_that_is_cut_short_is_refused(server, tmp_path, extension):
    whole = save(frame(["POINT (1 2)"] * 99), tmp_path / f"whole.{extension}").read_bytes()
    cause = "a whole zip" if extension == "zip" else "cut short"
    assert cause in refusal(server, whole[: len(whole) * 2 // 3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("lon,lat\nabout 3,4", 'line 2, column "lon": found "about 3"'),
        ("lon;lat;people\n1;2;1.234", "a decimal mark or a thousands separator"),
        ('name,lon,lat\n"Al,1,2\n"Bo,3,4', "line 2: a quote is opened and not closed"),
        ("town,people\nBern,1\nChur,2", 'the columns "town", "people"'),
        ("lat,lon\n139.7,35.7", "swap x and y"),
        ('{"type": "Topology", "objects": {}}', "TopoJSON"),
        ('var a = {"type": "FeatureCollection", "features": []};', "before the GeoJSON"),
        ('<?xml version="1.0"?><kml></kml>', "KML"),
    ],
)
def test_bad_text_is_refused_with_the_cause(server, content, cause):
    assert cause in refusal(server, content.encode())


@for_corpus("vector/*")
def test_corpus(server, path):
    columns = {"AUTODETECT_TYPE": "YES", "X_POSSIBLE_NAMES": "X", "Y_POSSIBLE_NAMES": "Y"}
    wanted = load(path, **(columns if path.suffix == ".csv" else {}))
    if "ulong" in wanted:
        # GDAL rounds 2**64 - 1 to a real; its digits are kept here.
        wanted["ulong"] = str(2**64 - 1)
    if wanted.crs:
        assert_holds(server.upload(path), wanted)
    else:
        assert "?crs=" in refusal(server, path.read_bytes())
        assert_holds(server.upload(path, crs="EPSG:4326"), wanted.set_crs("EPSG:4326"))
