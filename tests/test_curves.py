"""Circular arcs become the edges that GDAL makes of them."""

import math
import random
import struct

import pytest
from support.programs import need_package
from support.vector_files import assert_like_gdal, exported, load, notes

pandas = need_package("pandas")
pyarrow = need_package("pyarrow")
parquet = need_package("pyarrow.parquet")
pyogrio = need_package("pyogrio")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def server(cpu_server):
    """Reading is the same on both back ends."""
    return cpu_server


CURVES = [
    "CIRCULARSTRING (0 0, 1 1, 2 0)",
    "CIRCULARSTRING (2 0, 1 1, 0 0, -3 -1, 5 -4)",
    "CIRCULARSTRING (0 0, 4 3, 0 0)",
    "CIRCULARSTRING (0 0, 5 0.01, 10 0)",
    "CIRCULARSTRING (0 0, 1 1, 3 3)",
    "CIRCULARSTRING EMPTY",
    "COMPOUNDCURVE ((0 0, 1 0), CIRCULARSTRING (1 0, 2 1, 3 0), (3 0, 4 4))",
    "CURVEPOLYGON (CIRCULARSTRING (-9 0, 9 0, -9 0), (0 0, 1 0, 1 1, 0 0))",
    "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))",
    "MULTICURVE ((0 0, 1 1), CIRCULARSTRING (0 0, 1 1, 2 0))",
    "MULTISURFACE (((5 5, 6 5, 6 6, 5 5)), CURVEPOLYGON (CIRCULARSTRING (0 0, 2 0, 0 0)))",
]


def wkt_table(geometries):
    return "n,WKT\n" + "".join(f'{n},"{wkt}"\n' for n, wkt in enumerate(geometries))


@pytest.mark.parametrize("dimensions", ["XY", "XYZ", "XYM", "XYZM"])
@pytest.mark.parametrize("extension", ["csv", "gpkg", "fgb"])
def test_curves_get_the_vertices_that_gdal_gives_them(
    server, gdal, tmp_path, extension, dimensions
):
    source, path, lines = (tmp_path / name for name in ("in.csv", f"a.{extension}", "lines.gpkg"))
    source.write_text(wkt_table(CURVES))
    own = {"csv": ["-lco", "GEOMETRY=AS_WKT"], "fgb": ["-lco", "SPATIAL_INDEX=NO"], "gpkg": []}
    common = ["-oo", "KEEP_GEOM_COLUMNS=NO", "-oo", "AUTODETECT_TYPE=YES", "-a_srs", "EPSG:3857"]
    gdal("ogr2ogr", *common, *own[extension], "-dim", dimensions, path, source)
    gdal("ogr2ogr", *common, "-nlt", "CONVERT_TO_LINEAR", lines, source)
    # GDAL hides the arc's middle point in the last bits of some vertices.
    assert_like_gdal(server.upload(path, crs="EPSG:3857"), load(lines), 1e-6)


def test_arcs_of_any_size_match_gdal_and_themselves_reversed(server, tmp_path):
    generator = random.Random(1)
    arcs = [
        [f"{500_000 + generator.uniform(0, size)} {generator.uniform(0, size)}" for _ in range(3)]
        for size in [1, 100, 10_000] * 40
    ]
    path = tmp_path / "arcs.csv"
    both = [way for arc in arcs for way in (arc, arc[::-1])]
    path.write_text(wkt_table(f"CIRCULARSTRING ({','.join(arc)})" for arc in both))
    layer = server.upload(path, crs="EPSG:32633")
    assert_like_gdal(layer, load(path, KEEP_GEOM_COLUMNS="NO", AUTODETECT_TYPE="YES"), 1e-3)
    lines = [list(line.coords) for line in exported(layer).geometry]
    assert lines[::2] == [line[::-1] for line in lines[1::2]]


def test_degenerate_arcs_are_lines_and_surfaces_are_polygons(server):
    ring = "((0 0, 1 0, 1 1, 0 0))"
    cases = {
        "CIRCULARSTRING (0 0, 0 0, 2 0)": "LINESTRING (0 0, 2 0)",
        "CIRCULARSTRING (1 1, 1 1, 1 1)": "LINESTRING (1 1, 1 1)",
        "CIRCULARSTRING (0 0, 1 1, 2 0, 3 3)": None,
        f"GEOMETRYCOLLECTION (CURVEPOLYGON {ring})": f"GEOMETRYCOLLECTION (POLYGON {ring})",
        f"TRIANGLE {ring}": f"POLYGON {ring}",
        f"TIN ({ring})": f"MULTIPOLYGON ({ring})",
        f"POLYHEDRALSURFACE ({ring})": f"MULTIPOLYGON ({ring})",
    }
    layer = server.send(wkt_table(cases), crs="EPSG:3857")
    assert [shape and shape.wkt for shape in exported(layer).geometry] == list(cases.values())
    assert "CircularString of 4 points" in notes(layer)


def test_a_circle_has_its_area_in_geopackage_parquet_and_ewkb(server, tmp_path):
    ring = [(-100, 0), (0, 100), (100, 0), (0, -100), (-100, 0)]
    arcs = struct.pack(">BII10d", 0, 8, 5, *(value for point in ring for value in point))
    circle = struct.pack("<BII", 1, 10, 1) + arcs
    extended = struct.pack("<BIII", 1, 10 | 1 << 29, 32633, 1) + arcs
    shapes = pandas.Series([circle]).to_numpy()
    package, table = tmp_path / "a.gpkg", tmp_path / "a.parquet"
    pyogrio.raw.write(package, shapes, [], [], crs="EPSG:32633", geometry_type="Unknown")
    parquet.write_table(pyarrow.table({"geometry": [circle]}), table)
    for layer in (
        server.upload(package),
        server.upload(table, crs="EPSG:32633"),
        server.send(f"geom\n{extended.hex()}"),
    ):
        assert exported(layer).area[0] == pytest.approx(math.pi * 10_000, rel=0.001)


def test_the_vertices_of_arcs_count_towards_the_limit(start):
    circles = wkt_table([f"CIRCULARSTRING (0 0{', 2 0, 0 0' * 2000})"])
    server = start("--max-vertices", "100000")
    assert "--max-vertices" in server.problem("PUT", "/layers/refused", 413, data=circles)
