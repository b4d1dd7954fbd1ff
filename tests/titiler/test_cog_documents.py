"""JSON and errors from the /cog routes are TiTiler's."""

import copy
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from sides import BOX, IN_GAP, NAMES, PLACE, TRIANGLE, assert_alike, pixels, tile

WMTS = {"": "http://www.opengis.net/wmts/1.0", "ows": "http://www.opengis.net/ows/1.1"}


@pytest.mark.parametrize("name", NAMES)
def test_info(both, name):
    assert_alike(*both.documents("/cog/info", name))
    assert_alike(*both.documents("/cog/info.geojson", name), rel=1e-7)
    assert_alike(*both.documents("/cog/info.geojson", name, crs="epsg:3857"), rel=1e-7)


@pytest.mark.parametrize(
    ("name", "grid", "params"),
    [
        *[(name, "WebMercatorQuad", {}) for name in ["wide", "degrees", "mercator"]],
        ("rgb", "WorldCRS84Quad", {"tile_format": "jpg", "tilesize": 256, "bidx": [3, 2, 1]}),
        ("dem", "WebMercatorQuad", {"minzoom": 2, "maxzoom": 20, "expression": "b1+1", "v": "&"}),
    ],
)
def test_tilejson(both, name, grid, params):
    ours, theirs = both.documents(f"/cog/{grid}/tilejson.json", name, **params)
    [url], [other] = (map(urlsplit, document.pop("tiles")) for document in [ours, theirs])
    assert_alike(ours, theirs, rel=1e-7)
    assert f"http://{url.netloc}" == both.our_url
    assert (url.path, parse_qsl(url.query)) == (other.path, parse_qsl(other.query))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("place", [PLACE, IN_GAP])
def test_points(both, name, place):
    assert_alike(*both.documents("/cog/point/{},{}".format(*place), name))


@pytest.mark.parametrize(
    "params",
    [
        {"bidx": [4, 2]},
        {"expression": "(B4-b3)/(b4+b3);b1*2.5"},
        {"unscale": "true", "resampling": "bilinear"},
    ],
)
def test_points_in_another_system(both, params):
    path = "/cog/point/415361.5,5305031"
    assert_alike(*both.documents(path, "wide", coord_crs="EPSG:32633", **params), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[(name, {}) for name in NAMES],
        ("wide", {"bidx": 3, "p": [5, 50, 100], "histogram_bins": 7, "max_size": 320}),
        ("wide", {"expression": "b4/b3", "histogram_range": "0.5,2"}),
        ("wide", {"algorithm": "max", "histogram_bins": "0,2000,5000,6000"}),
        ("palette", {"categorical": "true"}),
        ("palette", {"categorical": "true", "c": [4, 2, 99]}),
        ("mercator", {"nodata": 115, "width": 160}),
    ],
)
def test_statistics(both, name, params):
    assert_alike(*both.documents("/cog/statistics", name, **params), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "params", "rel"),
    [("degrees", {}, 1e-3), ("dem", {"dst_crs": "epsg:32633", "cover_scale": 4}, 5e-3)],
)
def test_statistics_of_features(both, name, params, rel):
    ours, theirs = both.documents("/cog/statistics", name, body=TRIANGLE, **params)
    for document in [ours, theirs]:
        # One pixel more or less on the outline can change these.
        del document["properties"]["statistics"]["b1"]["minority"]
        del document["properties"]["statistics"]["b1"]["majority"]
    assert_alike(ours, theirs, rel)


def test_statistics_of_a_collection(both):
    point, beside = copy.deepcopy(TRIANGLE), copy.deepcopy(TRIANGLE)
    point["geometry"] = {"type": "Point", "coordinates": list(PLACE)}
    beside["geometry"] = {"type": "LineString", "coordinates": [[15.0001, 47.0], [15.01, 47.01]]}
    point["properties"] = None
    collection = {"type": "FeatureCollection", "features": [point, beside]}
    ours = both.ours("/cog/statistics", "palette", body=collection, dst_crs="epsg:32633").json()
    first, second = (feature["properties"]["statistics"]["b1"] for feature in ours["features"])
    [value] = both.theirs("/cog/point/{},{}".format(*PLACE), "palette").json()["values"]
    assert (first["valid_pixels"], first["mean"]) == (1, pytest.approx(value))
    assert (second["valid_pixels"], second["mean"]) == (0, None)


def test_colour_maps(both):
    ours, theirs = (document["colormaps"] for document in both.documents("/colorMaps"))
    assert {entry["id"] for entry in ours} >= {entry["id"] for entry in theirs}
    assert ours[0]["links"][0].keys() == theirs[0]["links"][0].keys()
    assert both.session.get(ours[0]["links"][0]["href"]).ok
    for name in ["viridis", "rdylgn_r", "cfastie", "rplumbo", "schwarzwald"]:
        ours, theirs = both.documents(f"/colorMaps/{name}")
        assert list(ours) == list(theirs)
        np.testing.assert_allclose(list(ours.values()), list(theirs.values()), atol=1)
    for params in [{}, {"orientation": "vertical"}, {"width": 100, "height": 7}]:
        replies = both.replies("/colorMaps/viridis", f="png", **params)
        np.testing.assert_equal(*map(pixels, replies))


def test_grids(both):
    ours, theirs = (document["tileMatrixSets"] for document in both.documents("/tileMatrixSets"))
    assert ours[0]["links"][0].keys() == theirs[0]["links"][0].keys()
    for listed in ours:
        definition, other = both.documents(urlsplit(listed["links"][0]["href"]).path)
        assert definition["crs"] == other["crs"]
        for matrix, expected in zip(
            definition["tileMatrices"][:10], other["tileMatrices"], strict=False
        ):
            assert {key: matrix[key] for key in expected} == {
                key: value if isinstance(value, str) else pytest.approx(value, rel=1e-6)
                for key, value in expected.items()
            }


def test_the_wmts_document_leads_to_the_same_tiles(both):
    style = {"rescale": "0,900", "colormap_name": "terrain"}
    options = {"zooms": "WebMercatorQuad::9,15", "use_epsg": "true", "SERVICE": "WMTS"}
    reply = both.ours("/cog/WMTSCapabilities.xml", "dem", **style, **options)
    assert reply.headers["Content-Type"] == "application/xml"
    document = ElementTree.fromstring(reply.content)
    [layer] = document.findall("Contents/Layer", WMTS)
    assert layer.findtext("ows:Identifier", None, WMTS) == "dem"
    grids = [element.text for element in layer.findall("TileMatrixSetLink/TileMatrixSet", WMTS)]
    assert grids[0] == "WebMercatorQuad" and "UPSArcticWGS84Quad" not in grids
    assert document.findtext("Contents/TileMatrixSet/ows:SupportedCRS", None, WMTS) == "EPSG:3857"
    limits = layer.find("TileMatrixSetLink", WMTS).findall(".//TileMatrixLimits", WMTS)
    assert [int(element[0].text) for element in limits] == list(range(9, 16))
    _, zoom, x, y = tile(13).rsplit("/", 3)
    template = layer.find("ResourceURL", WMTS).get("template")
    address = template.format(TileMatrixSet=grids[0], TileMatrix=zoom, TileCol=x, TileRow=y)
    assert both.session.get(address).content == both.ours(f"{tile(13)}.png", "dem", **style).content


def test_gdal_reads_the_wmts_document(both, gdal, tmp_path):
    address = both.ours("/cog/WMTSCapabilities.xml", "rgb").url
    expected = both.ours(f"{tile(12)}.png", "rgb")
    west, south, east, north = expected.headers["Content-Bbox"].split(",")
    options = ["-q", "--config", "GDAL_ENABLE_WMS_CACHE", "NO", "-of", "ENVI"]
    window = ["-projwin", west, north, east, south, "-co", "INTERLEAVE=BSQ"]
    source = f"WMTS:{address},tilematrixset=WebMercatorQuad"
    gdal("gdal_translate", *options, *window, source, tmp_path / "tile")
    found = np.fromfile(tmp_path / "tile", "uint8").reshape(4, 256, 256)
    np.testing.assert_equal(found, pixels(expected))


@pytest.mark.parametrize(
    ("path", "params"),
    [
        (tile(13), {"url": None}),
        ("/cog/info", {"url": None}),
        (f"{tile(13)}@2x.png", {}),
        (f"{tile(13)}.gif", {}),
        ("/cog/tiles/Nowhere/0/0/0", {}),
        ("/cog/Nowhere/tilejson.json", {}),
        ("/cog/WebMercatorQuad/tilejson.json", {"tile_format": "gif"}),
        ("/cog/WebMercatorQuad/tilejson.json", {"rescale": "1"}),
        (tile(13), {"bidx": "1,2,3"}),
        (tile(13), {"tilesize": 0}),
        (tile(13), {"buffer": -1}),
        (tile(13), {"padding": "wide"}),
        (tile(13), {"format": "gif"}),
        (tile(13), {"rescale": "0,a"}),
        (tile(13), {"resampling": "q1"}),
        (tile(13), {"reproject": "gauss"}),
        (tile(13), {"unscale": "perhaps"}),
        (tile(13), {"return_mask": ""}),
        (tile(13), {"color_formula": "brighter"}),
        (tile(13), {"colormap_name": "nameless"}),
        (tile(13), {"algorithm": "nameless"}),
        (tile(13), {"algorithm": "hillshade", "algorithm_params": "{"}),
        ("/cog/point/east,47", {}),
        ("/cog/point/14,47.9", {"coord_crs": "nowhere"}),
        ("/cog/preview", {"max_size": "large"}),
        (f"/cog/bbox/{BOX}/9xb.png", {}),
        ("/cog/statistics", {"histogram_bins": "many"}),
        ("/cog/statistics", {"histogram_range": "1"}),
        ("/cog/statistics", {"p": "half"}),
        ("/cog/statistics", {"body": TRIANGLE, "cover_scale": 1001}),
        ("/colorMaps/nameless", {}),
        ("/tileMatrixSets/Nowhere", {}),
    ],
)
def test_invalid_parameters(both, path, params):
    ours, theirs = (
        document["detail"][0] for document in both.documents(path, "rgb", status=422, **params)
    )
    assert ours.keys() == theirs.keys()
    assert (ours["type"], ours["loc"]) == (theirs["type"], theirs["loc"])


@pytest.mark.parametrize(
    ("path", "params", "status"),
    [
        (tile(13), {"expression": "b1+"}, 400),
        (tile(13), {"bidx": 1, "colormap": "{"}, 400),
        (tile(13), {"bidx": 1, "colormap": '{"1": "#12"}'}, 400),
        (tile(13), {"colormap_name": "viridis"}, 400),
        (tile(13), {"algorithm": "hillshade", "algorithm_params": '{"azimuth": 400}'}, 400),
        (tile(13), {"nodata": "none"}, 422),
        ("/cog/tiles/13/4412/2851.png", {}, 404),
        ("/cog/preview/20x20", {}, 404),
        ("/cog/feature.png", {}, 405),
        ("/cog/info", {"body": {}}, 405),
        ("/cog/feature.png", {"body": TRIANGLE["geometry"]}, 422),
        ("/cog/statistics", {"body": {"type": "FeatureCollection"}}, 422),
        ("/cog/statistics", {"body": TRIANGLE | {"geometry": {"type": "Polygon"}}}, 422),
    ],
)
def test_other_errors(both, path, params, status):
    ours, theirs = both.documents(path, "rgb", status=status, **params)
    assert ours.keys() == theirs.keys()
    assert type(ours["detail"]) is type(theirs["detail"])
