"""Names, titles and values stay text wherever they land."""

import csv
import io

import lxml.html
import pytest
import shapely
from documents import DOCUMENT, capabilities, find
from lxml import etree
from support import cases
from support.features import geojson

TEXT = '<script>alert("1")</script> & ]]> \'é\x01\x00\uffff\r\nSet-Cookie: a=b'
AS_XML = TEXT.translate(dict.fromkeys([0, 1, 0xFFFF], "\ufffd")).replace("\r\n", "\n")
PIXEL = "/wmts/1.0.0/odd/default/WebMercatorQuad/0/0/0/127/128"


@pytest.fixture
def odd(start):
    server = start()
    body = geojson([shapely.box(0, 0, 9, 9)], crs=None, **{TEXT: [TEXT]})
    server.send(body, "odd", title=TEXT, attribution=TEXT)
    return server


def test_in_capabilities(odd):
    for path in (DOCUMENT, "/layers/odd/WMTSCapabilities.xml"):
        root = capabilities(odd.get(path, note=TEXT))
        assert find(root, "//w:Layer/ows:Title/text()") == [AS_XML.replace('"', "'")]
        assert find(root, "//w:Layer/ows:Abstract/text()") == [AS_XML]


def test_in_json_that_maps_put_into_their_pages(odd):
    document = odd.get("/layers/odd/tilejson.json", tile_format="mvt").json()
    assert document["name"] == TEXT and list(document["vector_layers"][0]["fields"]) == [TEXT]
    for metadata in (document, odd.get("/ogc/collections/odd").json()):
        assert "<" not in metadata["attribution"] and "&lt;script&gt;" in metadata["attribution"]


def test_in_feature_info(odd):
    assert odd.get(f"{PIXEL}.json").json()["features"][0]["properties"] == {TEXT: TEXT}
    page = lxml.html.fromstring(odd.get(f"{PIXEL}.html").text)
    assert not page.xpath("//script")
    assert [cell.text.replace("\r", "") for cell in page.xpath("//th|//td")] == [AS_XML] * 2
    (found,) = etree.fromstring(odd.get(f"{PIXEL}.xml").content).iter("Property")
    assert found.text == AS_XML and found.get("name").startswith("<script>")
    plain = odd.get(f"{PIXEL}.txt")
    assert (
        len(plain.text.splitlines()) == 2 and plain.headers["X-Content-Type-Options"] == "nosniff"
    )


def test_in_a_spreadsheet(start, write):
    server = start()
    formulas = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    harmless = ["-5", "+49", "a=b", "x;=1"]
    texts = formulas + harmless
    server.upload(write(cases.pattern()), "raster")
    shapes = [shapely.box(13.83, 47.97, 13.85, 47.99)] * len(texts)
    server.send(geojson(shapes, crs=None, **{"=name": texts}), "zones")
    body = server.get("/zonal/raster/zones.csv").text
    cells = [row[-1] for row in csv.reader(io.StringIO(body, newline=""))]
    assert cells == [f"'{text}" for text in ["=name", *formulas]] + harmless
    assert '"x;=1"' in body
