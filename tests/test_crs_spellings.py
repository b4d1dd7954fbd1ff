"""However a CRS is written, data lands where GDAL puts it, or is refused."""

import re

import pyproj
import pytest

ESRI_WGS84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["Degree",0.017453292519943295]]'
)
WGS84 = ESRI_WGS84.replace("GCS_WGS_1984", "WGS 84").replace("D_WGS", "WGS")
SPHERE = ESRI_WGS84.replace("298.257223563", "0").replace("1984", "1984_Major_Auxiliary_Sphere")
NULL_GRID = "+proj=merc +a=6378137 +b=6378137 +nadgrids=@null +wktext"
POINT = (1_000_000, 6_000_000)


def mercator(name, base=ESRI_WGS84, method="Mercator", more=""):
    origin = ",".join(
        f'PARAMETER["{parameter}",0]'
        for parameter in ("central_meridian", "false_easting", "false_northing")
    )
    return f'PROJCS["{name}",{base},PROJECTION["{method}"],{origin},UNIT["Meter",1]{more}]'


def sheet(point):
    return "x,y\n{},{}\n".format(*point)


def placed(server, crs, point=POINT):
    (feature,) = server.send(sheet(point), crs=crs).get("/features.geojson").json()["features"]
    return feature["geometry"]["coordinates"]


def by_proj(crs, point=POINT):
    found = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*point)
    return pytest.approx(found, abs=1e-6)


def refusal(server, crs):
    reply = server.session.put(f"{server.url}/layers/no", data=sheet(POINT), params={"crs": crs})
    assert reply.status_code in (400, 422)
    return reply.json()["detail"]


@pytest.mark.parametrize(
    "crs",
    [
        *("EPSG:900913", "EPSG:3785", "ESRI:102100", "ESRI:102113", NULL_GRID),
        mercator("WGS_84_Pseudo_Mercator"),
        mercator("WGS 84 / Pseudo-Mercator", WGS84, "Mercator_1SP"),
        mercator("WGS_1984_Web_Mercator", SPHERE),
        mercator("WGS_1984_Web_Mercator", WGS84, "Mercator_1SP"),
        mercator("WGS_1984_Web_Mercator_Auxiliary_Sphere"),
        mercator("Any", method="Mercator_Auxiliary_Sphere"),
        mercator("Google Mercator", WGS84, "Mercator_1SP", f',EXTENSION["PROJ4","{NULL_GRID}"]'),
        mercator("Google Mercator", WGS84, "Mercator_1SP", ',AUTHORITY["EPSG","900913"]'),
        pyproj.CRS(3785).to_wkt("WKT1_ESRI"),
    ],
    ids=lambda crs: crs[:48],
)
def test_web_mercator_under_its_older_names(server, crs):
    assert placed(server, crs) == by_proj(3857)


def test_mercator_that_only_hints_at_web_mercator_is_refused(server):
    assert placed(server, mercator("WGS_84_World_Mercator")) == by_proj(3395)
    for crs in [
        mercator("Google_Maps_Global_Mercator"),
        mercator("Any", more=',PARAMETER["semi_minor",6378137]'),
        mercator("Any", more=',AUTHORITY["ESRI","102100"]'),
    ]:
        assert "EPSG:3857" in refusal(server, crs)


def spellings(code):
    crs = pyproj.CRS(code)
    texts = [crs.to_wkt(version) for version in ("WKT1_GDAL", "WKT1_ESRI", "WKT2_2019")]
    return texts + [re.sub(r',(AUTHORITY|ID)\["EPSG","?\d+"?\]', "", text) for text in texts]


@pytest.mark.parametrize("code", [2000, 4120])
def test_a_datum_shift_that_cannot_be_computed_is_refused_in_every_spelling(server, code):
    for crs in [f"EPSG:{code}", *spellings(code)]:
        assert "datum shift" in refusal(server, crs)


@pytest.mark.parametrize(
    ("crs", "point"),
    [
        # Mhast is also an alias of three other datums.
        (pyproj.CRS(26432).to_wkt("WKT1_ESRI"), (850_000, 9_450_000)),
        # Edited text that still has its old code.
        (pyproj.CRS(32633).to_wkt("WKT1_GDAL").replace("500000", "33500000"), (33.5e6, 5e6)),
        (pyproj.CRS(32633).to_wkt("WKT1_GDAL").replace('"metre",1,', '"foot",0.3048,'), POINT),
        ("+proj=merc +ellps=airy +towgs84=446,-125,542 +nadgrids=@null", POINT),
    ],
    ids=["alias", "edited easting", "edited unit", "null grid"],
)
def test_unusual_definitions_are_read_as_proj_reads_them(server, crs, point):
    assert placed(server, crs, point) == by_proj(crs, point)
