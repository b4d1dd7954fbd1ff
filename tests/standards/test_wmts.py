"""WMTS against OWSLib, GDAL and the official schemas."""

import morecantile
import pyproj
import pytest
import rasterio
from documents import (
    DOCUMENT,
    assert_same_as_xyz,
    capabilities,
    exception,
    find,
    middle_tile,
    xyz,
)
from lxml import etree
from owslib.wmts import WebMapTileService
from support.server import rgba

GRIDS = ["WebMercatorQuad", "WorldCRS84Quad", "WGS1984Quad"]
STYLE = {"colormap": '{"250": "#ff0000", "20": "#00ff00"}', "bidx": "2"}
TILE = {
    "SERVICE": "WMTS",
    "REQUEST": "GetTile",
    "VERSION": "1.0.0",
    "LAYER": "photo",
    "STYLE": "default",
    "FORMAT": "image/png",
    "TILEMATRIXSET": "WebMercatorQuad",
    "TILEMATRIX": "2",
    "TILEROW": "1",
    "TILECOL": "2",
}
INFO = {"REQUEST": "GetFeatureInfo", "INFOFORMAT": "application/json", "I": "0", "J": "0"}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("layer", ["photo", "plots"])
@pytest.mark.parametrize("address", ["/wmts", DOCUMENT])
def test_owslib_fetches_the_xyz_tiles(site, address, layer, grid):
    client, tile = WebMapTileService(site.url + address), middle_tile(site, layer, grid, 12)
    place = {"tilematrixset": grid, "tilematrix": "12", "row": tile.y, "column": tile.x}
    expected = xyz(site, layer, grid, tile)
    assert rgba(expected)[..., 3].any()
    assert client.gettile(layer=layer, **place).read() == expected.content
    jpeg = client.gettile(layer=layer, format="image/jpeg", **place).read()
    assert jpeg == xyz(site, layer, grid, tile, "jpg").content
    # Told of no operations, it uses the template.
    client.operations = []
    rest = client.gettile(layer=layer, **place)
    assert "/wmts/1.0.0/" in rest.geturl() and rest.read() == expected.content
    assert rest.info()["ETag"] == expected.headers["ETag"]
    assert rest.info()["X-Tilery-Cache"] == "hit"
    known = {"If-None-Match": expected.headers["ETag"]}
    site.ask("GET", rest.geturl().removeprefix(site.url), 304, headers=known)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("address", ["/wmts?service=WMTS&request=GetCapabilities", DOCUMENT])
def test_gdal_reads_the_xyz_pixels(site, address, grid):
    name = f"WMTS:{site.url}{address},layer=dem,tilematrixset={grid},zoom_level=13"
    with rasterio.open(name) as dataset:
        assert_same_as_xyz(dataset, site, "dem", grid, 13)


@pytest.mark.parametrize(
    ("layer", "grid", "zoom"),
    [("photo", "EuropeanETRS89_LAEAQuad", 9), ("arctic", "UPSArcticWGS84Quad", 4)],
)
def test_gdal_reads_the_regional_grids(site, layer, grid, zoom):
    name = f"WMTS:{site.url}/layers/{layer}/WMTSCapabilities.xml,tilematrixset={grid}"
    with rasterio.open(name) as dataset:
        assert_same_as_xyz(dataset, site, layer, grid, zoom)


def test_a_recent_gdal_opens_a_styled_stack_at_its_resolution(site, gdal):
    address = (
        f"{site.url}/layers/photo,dem/WMTSCapabilities.xml?dem.colormap_name=magma&opacity=0.5"
    )
    gdal("gdal_translate", "-q", "-oo", f"URL={address}", "WMTS:", "out.tif")
    with rasterio.open("out.tif") as dataset:
        style = {"dem.colormap_name": "magma", "opacity": 0.5}
        assert_same_as_xyz(dataset, site, "photo,dem", GRIDS[0], 12, **style)


@pytest.mark.parametrize("path", ["/layers/photo", "/overlay/clip/photo/plots"])
def test_a_layers_own_document_keeps_its_style(site, path):
    reply = site.get(f"{path}/WMTSCapabilities.xml", **STYLE, access_token="secret")
    assert "secret" not in reply.text and len(find(capabilities(reply), "//w:Layer")) == 1
    client, tile = WebMapTileService(reply.url), middle_tile(site, "photo", GRIDS[0], 12)
    (name,) = client.contents
    place = {"tilematrixset": GRIDS[0], "tilematrix": "12", "row": tile.y, "column": tile.x}
    expected = site.get(f"{path}/tiles/12/{tile.x}/{tile.y}.png", **STYLE).content
    assert client.gettile(layer=name, **place).read() == expected
    assert site.session.get(client.buildTileResource(name, **place)).content == expected
    legend = site.session.get(client[name].styles["default"]["legend"])
    assert legend.content == site.get(f"{path}/legend.png", **STYLE).content
    assert site.session.get(client.serviceMetadataURL).text == reply.text


def test_a_layers_own_document_takes_a_format_and_checks_its_style(site):
    path = "/layers/dem/WMTSCapabilities.xml"
    root = capabilities(site.get(path, tile_format="webp", algorithm="terrarium"))
    assert find(root, "//w:Format/text()") == ["image/webp"] and not find(root, "//w:LegendURL")
    assert find(root, "//w:ResourceURL/@template")[0].endswith(".webp?algorithm=terrarium")
    refused = site.ask("GET", f"{path}?colormap_name=nothing", 400)
    assert exception(refused) == ("InvalidParameterValue", "colormap_name")


def test_matrices_are_the_registered_ones(site):
    assert site.get("/wmts?service=WMTS&request=GetCapabilities").text == site.get(DOCUMENT).text
    capabilities(site.get(DOCUMENT))
    sets = WebMapTileService(site.url + DOCUMENT).tilematrixsets
    assert sets["WebMercatorQuad"].tilematrix["0"].scaledenominator == 559082264.0287178
    assert sets["WorldCRS84Quad"].tilematrix["0"].scaledenominator == 279541132.0143588
    for name in set(sets) - {"Rising"}:
        grid = morecantile.tms.get(name)
        assert pyproj.CRS(sets[name].crs) == pyproj.CRS(grid.crs.srs)
        for matrix in grid.tileMatrices[:16]:
            found = sets[name].tilematrix[matrix.id]
            assert found.topleftcorner == pytest.approx(matrix.pointOfOrigin)
            assert found.scaledenominator == pytest.approx(matrix.scaleDenominator)
            assert (found.matrixwidth, found.matrixheight) == (
                matrix.matrixWidth,
                matrix.matrixHeight,
            )


def test_layers_are_linked_to_the_grids_that_suit_them(site):
    client = WebMapTileService(site.url + DOCUMENT)
    others = {name: set(entry.tilematrixsetlinks) - set(GRIDS) for name, entry in client.items()}
    assert others["photo"] == {"EuropeanETRS89_LAEAQuad", "Rising"}
    assert others["arctic"] == {"UPSArcticWGS84Quad"}
    assert others["pacific"] == set() and others["world"] == {"Rising"}
    assert client["pacific"].boundingBoxWGS84[::2] == (-180, 180)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("layer", ["photo", "plots", "pacific", "world", "poles"])
def test_limits_are_the_tiles_over_the_layer(site, layer, grid):
    links = WebMapTileService(site.url + DOCUMENT)[layer].tilematrixsetlinks
    bounds = site.get(f"/layers/{layer}").json()["bounds"]
    for zoom, limits in list(links[grid].tilematrixlimits.items())[:16]:
        tiles = list(morecantile.tms.get(grid).tiles(*bounds, int(zoom), truncate=True))
        columns, rows = [tile.x for tile in tiles], [tile.y for tile in tiles]
        assert (limits.mintilecol, limits.maxtilecol) == (min(columns), max(columns))
        assert (limits.mintilerow, limits.maxtilerow) == (min(rows), max(rows))


def test_rows_count_from_the_top_in_a_grid_whose_rows_rise(site):
    with rasterio.open(
        f"WMTS:{site.url}{DOCUMENT},layer=photo,tilematrixset=Rising,zoom_level=3"
    ) as opened:
        box, size = ",".join(map(repr, opened.bounds)), f"{opened.width}x{opened.height}"
        window = rgba(site.get(f"/layers/photo/bbox/{box}/{size}.png", crs="EPSG:31468"))
        assert window[..., 3].mean() > 128
        # The window's mesh is not the tiles', so a few pixels fall on the other side of an edge.
        assert (opened.read(1) == window[..., 0])[window[..., 3] > 0].mean() > 0.97


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ("Contents", ["Contents"]),
        ("ServiceProvider,ServiceIdentification", ["ServiceIdentification", "ServiceProvider"]),
        ("OperationsMetadata,Themes", ["OperationsMetadata"]),
    ],
)
def test_sections(site, sections, expected):
    query = {"service": "WMTS", "request": "GetCapabilities", "acceptversions": "2.0.0,1.0.0"}
    root = capabilities(site.get("/wmts", sections=sections, **query))
    assert [etree.QName(child).localname for child in root][:-1] == expected


def test_keys_match_in_any_case_and_the_style_may_be_left_out(site):
    expected = site.get("/layers/photo/tiles/2/2/1.png").headers["ETag"]
    for query in [
        {key.title(): value for key, value in reversed(TILE.items())},
        TILE | {"STYLE": None, "STYLES": "", "WIDTH": "256"},
        TILE | {"STYLE": ""},
    ]:
        assert site.get("/wmts", **query).headers["ETag"] == expected


def test_a_tile_outside_the_limits_is_blank(site):
    pixels = rgba(site.get("/wmts", **TILE | {"TILECOL": "0"}))
    assert pixels.shape == (256, 256, 4) and not pixels[..., 3].any()


@pytest.mark.parametrize("key", sorted(set(TILE | INFO) - {"STYLE"}))
def test_a_missing_key(site, key):
    query = (TILE if key in TILE else TILE | INFO) | {key: None}
    code, locator = exception(site.ask("GET", "/wmts", 400, params=query))
    assert (code, locator.upper()) == ("MissingParameterValue", key)


@pytest.mark.parametrize("key", sorted(set(TILE | INFO) - {"REQUEST"}))
def test_an_invalid_value(site, key):
    query = TILE | INFO | {key: "<no\x01thing&>"}
    code, locator = exception(site.ask("GET", "/wmts", 400, params=query))
    assert (code, locator.upper()) == ("InvalidParameterValue", key)


@pytest.mark.parametrize(
    ("change", "status", "code", "locator"),
    [
        ({"TILEROW": "4"}, 400, "TileOutOfRange", "TileRow"),
        ({"TILECOL": "-1"}, 400, "TileOutOfRange", "TileCol"),
        ({"TILECOL": "9" * 30}, 400, "TileOutOfRange", "TileCol"),
        ({"TILEMATRIX": "31"}, 400, "InvalidParameterValue", "TileMatrix"),
        (INFO | {"I": "256"}, 400, "PointIJOutOfRange", "I"),
        ({"REQUEST": "GetMap"}, 501, "OperationNotSupported", "GetMap"),
        ({"rescale": "x"}, 400, "InvalidParameterValue", "rescale"),
        ({"REQUEST": "GetCapabilities", "Sections": "x"}, 400, "InvalidParameterValue", "Sections"),
        (
            {"REQUEST": "GetCapabilities", "AcceptVersions": "2"},
            400,
            "VersionNegotiationFailed",
            None,
        ),
    ],
)
def test_other_exceptions(site, change, status, code, locator):
    assert exception(site.ask("GET", "/wmts", status, params=TILE | change)) == (code, locator)


def test_paths_give_exception_reports_too(site):
    reply = site.ask("GET", "/wmts/1.0.0/photo/default/WebMercatorQuad/1/2/0.png", 400)
    assert exception(reply) == ("TileOutOfRange", "TileRow")
    assert exception(site.ask("GET", "/layers/none/WMTSCapabilities.xml", 404))
