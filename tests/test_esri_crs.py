"""ESRI's codes, and the older forms of `.prj`, put data where PROJ and GDAL put it."""

import collections
import io
import math
import os
import sqlite3
import zipfile

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
import tifffile
from pyproj.enums import PJType
from rasterio import Affine
from support.features import geojson

ALBERS, POINT = "ESRI:102003", (1_000_000, 200_000)
# A centimetre of latitude.
TOLERANCE = 1e-7
# Metres from PROJ 9.5.1. The last three agree with 9.8.1, whose shifts the tables hold.
KNOWN_MISSES = {"102159": 0.02, "104126": 0.02, "104022": 6, "104186": 0.3, "104645": 6}


def first_point(layer):
    return layer.get("/features.geojson").json()["features"][0]["geometry"]["coordinates"]


def by_proj(crs, point=POINT):
    found = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*point)
    return pytest.approx(found, abs=TOLERANCE)


def sheet(point=POINT):
    return "x,y\n{},{}\n".format(*point)


def refusal(server, crs):
    return server.problem("PUT", "/layers/no", 400, data=sheet(), params={"crs": crs})


def frame(crs):
    return geopandas.GeoDataFrame(geometry=[shapely.Point(POINT)], crs=crs)


def test_geojson_and_a_table_in_esri_codes(server):
    named = server.send(geojson([shapely.Point(POINT)], "urn:ogc:def:crs:ESRI::102003"))
    assert first_point(named) == by_proj(ALBERS)
    table = server.send(sheet((1e6, 5e6)), crs="ESRI:54009")
    assert first_point(table) == by_proj("ESRI:54009", (1e6, 5e6))


@pytest.mark.parametrize(
    "crs",
    [
        *("esri:102003", "EPSG:102003", "102003", "ESRI:102003+5703", "+init=esri:102003"),
        "http://www.opengis.net/def/crs/ESRI/0/102003",
        "https://spatialreference.org/ref/esri/102003/",
        '{"id": {"authority": "ESRI", "code": 102003}}',
        pyproj.CRS(ALBERS).to_json(),
        pyproj.CRS(ALBERS).to_wkt(),
        pyproj.CRS(ALBERS).to_wkt("WKT1_GDAL"),
        pyproj.CRS(ALBERS).to_wkt("WKT1_ESRI")[:-1] + ',AUTHORITY["Esri",102003]]',
    ],
    ids=lambda crs: crs[:24] + crs[24:][-24:],
)
def test_every_spelling_gives_the_code(server, crs):
    layer = server.send(sheet(), crs=crs)
    assert layer.get().json()["crs"] == ALBERS
    assert first_point(layer) == by_proj(ALBERS)


@pytest.mark.parametrize("extension", ["gpkg", "fgb", "parquet"])
def test_files_keep_the_code(server, tmp_path, extension):
    path = tmp_path / f"point.{extension}"
    (frame(ALBERS).to_parquet if extension == "parquet" else frame(ALBERS).to_file)(path)
    layer = server.upload(path)
    assert layer.get().json()["crs"] == ALBERS
    assert geopandas.read_file(io.BytesIO(layer.get("/features.fgb").content)).crs == ALBERS


@pytest.mark.parametrize(
    ("keys", "citation"),
    [
        ((1024, 0, 1, 1, 3072, 0, 1, 54009), ""),
        ((1024, 0, 1, 1, 1026, 34737, 11, 0), "ESRI:54009|"),
    ],
)
def test_geokeys_with_an_esri_code(server, tmp_path, keys, citation):
    tags = [
        (33550, "d", 3, (10, 10, 0)),
        (33922, "d", 6, (0, 0, 0, *POINT, 0)),
        (34735, "H", 12, (1, 1, 0, 2, *keys)),
        (34737, "s", 0, citation),
    ]
    tifffile.imwrite(tmp_path / "keys.tif", np.ones((4, 4), "uint8"), extratags=tags)
    assert server.upload(tmp_path / "keys.tif").get().json()["crs"] == "ESRI:54009"


@pytest.mark.parametrize("code", [ALBERS, "ESRI:54009", "ESRI:102718", "ESRI:53009"])
def test_rasters_that_gdal_writes_and_reads(server, write, code):
    transform = Affine(10, 0, POINT[0] - 15, 0, -10, POINT[1] + 15)
    layer = server.upload(write(np.ones((3, 3), "uint8"), crs=code, transform=transform))
    assert layer.get().json()["center"] == by_proj(code)
    box = "{},{},{},{}".format(*np.subtract(POINT, 15), *np.add(POINT, 15))
    again = server.send(layer.get(f"/bbox/{box}/3x3.tif", crs=code).content)
    assert again.get().json()["center"] == by_proj(code)


def test_a_negative_scale_turns_the_axes(server):
    point = (-50_000, 3_700_000)
    assert first_point(server.send(sheet(point), crs="ESRI:102482")) == by_proj(2048, point)


def test_codes_that_cannot_be_computed_are_refused_by_name(server):
    assert "Bonne" in refusal(server, "ESRI:54024")
    assert "ESRI:199999" in refusal(server, "ESRI:199999")
    assert "not on Earth" in refusal(server, "ESRI:104905")


def test_esri_codes_agree_with_proj(server):
    """Every 20th code, or with TILERY_TEST_ALL_CODES=1 all, in the middle of its area of use."""
    kinds = [PJType.PROJECTED_CRS, PJType.GEOGRAPHIC_2D_CRS, PJType.GEOGRAPHIC_3D_CRS]
    known = pyproj.database.query_crs_info("ESRI", kinds, allow_deprecated=True)
    outcomes = collections.defaultdict(list)
    for info in known[:: 1 if os.environ.get("TILERY_TEST_ALL_CODES") else 20]:
        code, area = f"ESRI:{info.code}", info.area_of_use
        lon = area.west + 0.52 * ((area.east - area.west) % 360 or 360)
        place = (lon + 180) % 360 - 180, 0.48 * area.south + 0.52 * area.north
        try:
            transformer = pyproj.Transformer.from_crs(4326, code, always_xy=True)
            point = transformer.transform(*place, errcheck=True)
            expected = transformer.transform(*point, direction="INVERSE", errcheck=True)
        except pyproj.exceptions.ProjError:
            point, expected = (0, 0), None
        url = f"{server.url}/layers/code"
        reply = server.session.put(url, data=sheet(point), params={"crs": code})
        if not reply.ok:
            assert "not supported" in reply.text or "not on Earth" in reply.text, code
            outcomes["refused" if expected else "refused, as by PROJ"].append(code)
        elif expected:
            (feature,) = server.get("/layers/code/features.geojson").json()["features"]
            east, north = np.subtract(feature["geometry"]["coordinates"], expected)
            miss = math.hypot(east * math.cos(math.radians(place[1])), north)
            is_known = miss * 111_000 < KNOWN_MISSES.get(info.code, 0)
            outcome = "agree" if miss < TOLERANCE else "known to differ" if is_known else "differ"
            outcomes[outcome].append((code, miss * 111_000))
        else:
            outcomes["unchecked"].append(code)
    print({outcome: len(codes) for outcome, codes in outcomes.items()})
    assert not outcomes["differ"], f"metres apart: {outcomes['differ']}"
    assert len(outcomes["agree"]) > 10 * len(outcomes["refused"])


def keywords(projection, *parameters, **others):
    header = {"Datum": "NAD83", "Units": "METERS", "Xshift": "0.0", "Yshift": "0.0"} | others
    lines = [f"{name:14}{value}" for name, value in header.items() if value]
    values = [f"{value} /* a value (meters)" for value in parameters]
    return "\r\n".join([f"Projection    {projection}", *lines, "Parameters", *values, ""])


def zipped(tmp_path, prj):
    """A shapefile of one point with this `.prj`, which also stays in `tmp_path`."""
    frame(4326).to_file(tmp_path / "point.shp")
    (tmp_path / "point.prj").write_text(prj, newline="")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in tmp_path.glob("point.*"):
            archive.write(path, path.name)
    return content.getvalue()


CONE = "29 30 0.000", "45 30 0.000", "-96 0 0.000", "23 0 0.000", "1000.0", "2000.0"


@pytest.mark.parametrize(
    "prj",
    [
        keywords("UTM", Zone=10),
        keywords("utm", Zone=12, Datum="nad27", Spheroid="CLARKE1866"),
        keywords("UTM", Zone=55, Datum="GDA94", Yshift="10000000.0"),
        keywords("UTM", "15 0 0", "50 0 0", Datum="WGS84"),
        keywords("UTM", Zone=31, Datum="ED50"),
        keywords("UTM", Zone=31, Datum=None, Spheroid="INT1909"),
        keywords("STATEPLANE", Fipszone=3104, Units="FEET"),
        keywords("STATEPLANE", Fipszone=405),
        keywords("STATEPLANE", Zone=3326, Datum="NAD27", Units="FEET"),
        keywords("STATEPLANE", Zone=5601, Units="3.2808398950131"),
        keywords("STATEPLANE", Fipszone=5103, Datum="NAD27", Units="FEET"),
        keywords("GREATBRITAIN_GRID", Datum=None),
        keywords("ALBERS", *CONE),
        keywords("ALBERS", *CONE, Units="FEET"),
        keywords("LAMBERT", *CONE, Datum="WGS72"),
        keywords("LAMBERT", *CONE, Datum=None).replace("Parameters", "Parameters 6378000 6357000"),
        keywords("EQUIDISTANT_CONIC", 1, *CONE[1:]),
        keywords("LAMBERT_AZIMUTHAL", *CONE[2:]),
        keywords("TRANSVERSE", 0.9996, *CONE[2:]),
        keywords("POLAR", "-45 0 0", "70 0 0", 0, 0, Datum="WGS84"),
        keywords("MERCATOR", *CONE[2:]),
        keywords("POLYCONIC", *CONE[2:]),
        keywords("Mercator_Auxiliary_Sphere", Datum="WGS84"),
        pyproj.CRS(5070).to_wkt("WKT1_ESRI", pretty=True),
    ],
    ids=lambda prj: " ".join(prj.split()[1:8]),
)
def test_a_prj_is_read_as_gdal_reads_it(server, tmp_path, prj):
    layer = server.send(zipped(tmp_path, prj))
    assert first_point(layer) == by_proj(geopandas.read_file(tmp_path / "point.shp").crs)


@pytest.mark.parametrize(
    ("prj", "crs"),
    [
        ("EPSG:5070\r\n", 5070),
        ("+proj=utm +zone=10 +datum=NAD83\n", 26910),
        (pyproj.CRS(5070).to_wkt(pretty=True), 5070),
        (pyproj.CRS("ESRI:102035").to_wkt("WKT1_ESRI"), "ESRI:102035"),
        ("\ufeff" + keywords("UTM", Zone=10) + "\x1a", 26910),
        (keywords("UTM", Zone=-33, Datum="WGS84"), 32733),
        (keywords("GEOGRAPHIC", Units="DS"), None),
    ],
    ids=[
        "code",
        "PROJ string",
        "WKT 2",
        "on a sphere",
        "from DOS",
        "negative zone",
        "decimal seconds",
    ],
)
def test_other_forms_of_prj(server, tmp_path, prj, crs):
    found = first_point(server.send(zipped(tmp_path, prj)))
    if crs:
        assert found == by_proj(crs)
    else:
        assert [found[0] % 360, found[1]] == pytest.approx(np.divide(POINT, 3600), abs=TOLERANCE)


def test_a_prj_that_would_need_a_guess_is_refused(server):
    for prj, mention in [
        (keywords("BONNE", *CONE), "BONNE"),
        (keywords("ALBERS", *CONE[:3]), "3 parameters"),
        (keywords("UTM", Zone=10, Datum=None), "no Datum"),
        (keywords("UTM", Zone=10, Datum="TOKYO"), "TOKYO"),
        (keywords("UTM", Zone=10, Units="FURLONGS"), "FURLONGS"),
        (keywords("UTM", Zone=10, Yshift="-4000000"), "Yshift"),
        (keywords("UTM", Zone=61), "1 to 60"),
        (keywords("STATEPLANE", Fipszone=9999), "9999"),
    ]:
        assert mention in refusal(server, prj)


@pytest.mark.parametrize(
    ("organization", "code", "wkt2", "expected"),
    [
        ("NONE", 1, pyproj.CRS("+proj=eqearth +lon_0=10 +datum=WGS84").to_wkt(), None),
        ("esri", 102003, "undefined", ALBERS),
        ("EPSG", 102100, "undefined", "EPSG:3857"),
        ("epsg", 5070, "", "EPSG:5070"),
    ],
    ids=["WKT 2", "ESRI", "ESRI's code as EPSG's", "EPSG"],
)
def test_a_geopackage_without_wkt_1(server, tmp_path, organization, code, wkt2, expected):
    path = tmp_path / "point.gpkg"
    frame(32633).to_file(path, dataset_options={"CRS_WKT_EXTENSION": "YES"})
    with sqlite3.connect(path) as database:
        database.execute(
            """update gpkg_spatial_ref_sys set organization = ?, organization_coordsys_id = ?,
            definition = 'undefined', definition_12_063 = ? where srs_id = 32633""",
            (organization, code, wkt2),
        )
    database.close()
    assert first_point(server.upload(path)) == by_proj(expected or wkt2)
