"""OGC API - Tiles against OWSLib, GDAL and morecantile."""

import json

import morecantile
import pytest
import rasterio
from documents import assert_same_as_xyz, middle_tile, xyz
from owslib.ogcapi import Collections
from support.server import rgba

RELATION = "http://www.opengis.net/def/rel/ogc/1.0/"


def follow(site, document, rel):
    (link,) = (link for link in document["links"] if link["rel"] in (rel, RELATION + rel))
    reply = site.get(link["href"].removeprefix(site.url))
    assert reply.headers["Content-Type"] == link["type"]
    return reply.json()


def test_owslib_lists_the_layers(site):
    client = Collections(f"{site.url}/ogc")
    classes = client.conformance()["conformsTo"]
    for name in ("core", "tileset", "tilesets-list", "geodata-tilesets"):
        assert f"http://www.opengis.net/spec/ogcapi-tiles-1/1.0/conf/{name}" in classes
    layers = site.get("/layers").json()["layers"]
    assert [entry["id"] for entry in client.collections()["collections"]] == [
        entry["id"] for entry in layers
    ]
    bounds = site.get("/layers/dem").json()["bounds"]
    assert client.collection("dem")["extent"]["spatial"]["bbox"] == [bounds]


@pytest.mark.parametrize(
    ("layer", "kind", "extensions", "style"),
    [
        ("photo", "map", ["png", "jpg", "webp"], {"bidx": "2", "colormap_name": "magma"}),
        ("dem", "coverage", ["tif"], {}),
        ("plots", "vector", ["mvt"], {"filter": "pop > 10"}),
        ("dem,plots", "map", ["png", "jpg", "webp"], {"plots.fill_color": "#f00"}),
    ],
)
def test_links_lead_to_the_xyz_tiles(site, layer, kind, extensions, style):
    collection = site.get(f"/ogc/collections/{layer}", **style).json()
    entries = follow(site, collection, f"tilesets-{kind}")["tilesets"]
    assert len({entry.get("tileMatrixSetURI") for entry in entries}) == len(entries) == 4
    for entry in entries[:3]:
        tileset = follow(site, entry, "self")
        assert tileset["dataType"] == kind
        grid = follow(site, tileset, "tiling-scheme")["id"]
        limits = tileset["tileMatrixSetLimits"][9]
        tile = middle_tile(site, layer, grid, 9)
        assert limits["minTileRow"] <= tile.y <= limits["maxTileRow"] <= tile.y + 1
        assert limits["minTileCol"] <= tile.x <= limits["maxTileCol"] <= tile.x + 1
        items = [link for link in tileset["links"] if link["rel"] == "item"]
        for link, extension in zip(items, extensions, strict=True):
            reply = site.session.get(
                link["href"].format(tileMatrix=9, tileRow=tile.y, tileCol=tile.x)
            )
            expected = xyz(site, layer, grid, tile, extension, **style)
            assert link["templated"] and reply.headers["Content-Type"] == link["type"]
            assert reply.headers["ETag"] == expected.headers["ETag"]
            assert reply.content == expected.content


@pytest.mark.parametrize("grid", ["WebMercatorQuad", "WorldCRS84Quad"])
def test_gdal_reads_the_xyz_pixels(site, gdal, grid):
    options = ["-oo", f"TILEMATRIXSET={grid}", "-oo", "IMAGE_FORMAT=PNG", "-oo", "CACHE=NO"]
    gdal("gdal_translate", "-q", *options, f"OGCAPI:{site.url}/ogc/collections/dem", "out.tif")
    with rasterio.open("out.tif") as dataset:
        zoom = morecantile.tms.get(grid).zoom_for_res(dataset.res[0])
        assert_same_as_xyz(dataset, site, "dem", grid, zoom)


def test_gdal_reads_the_vector_tiles(site, gdal):
    name = f"OGCAPI:{site.url}/ogc/collections/plots"
    found = json.loads(gdal("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", name, "Zoom level 8"))
    assert {feature["properties"]["name"] for feature in found["features"]} == {"west", "east"}
    lon, lat = found["features"][0]["geometry"]["coordinates"][0][0]
    assert 13.829 < lon < 13.871 and 47.969 < lat < 47.991


def test_a_vector_tileset_describes_its_layers(site):
    layers = site.get("/ogc/collections/plots,well/tiles/WebMercatorQuad").json()["layers"]
    assert [(entry["id"], entry["geometryDimension"]) for entry in layers] == [
        ("plots", 2),
        ("well", 0),
    ]
    types = {
        name: schema["type"] for name, schema in layers[0]["propertiesSchema"]["properties"].items()
    }
    assert types == {"name": "string", "pop": "integer", "share": "number", "open": "boolean"}


def test_tile_matrix_sets_are_the_registered_ones(site):
    entries = follow(site, site.get("/ogc").json(), "tiling-schemes")["tileMatrixSets"]
    assert len(entries) == 8
    for entry in entries[:7]:
        ours = morecantile.TileMatrixSet.model_validate(follow(site, entry, "self"))
        theirs = morecantile.tms.get(entry["id"])
        assert (ours.uri, ours.crs, ours.orderedAxes) == (
            theirs.uri,
            theirs.crs,
            theirs.orderedAxes,
        )
        assert ours.xy_bounds(3, 5, 4) == pytest.approx(theirs.xy_bounds(3, 5, 4))


def test_a_published_grid_reads_back(site, start, tmp_path):
    published = site.get("/ogc/tileMatrixSets/Rising").json()
    assert published["tileMatrices"][0]["pointOfOrigin"] == [5_250_000, 4_580_000]
    (tmp_path / "grid.json").write_text(json.dumps(published), "utf-8-sig")
    other = start("--grid", tmp_path / "grid.json")
    assert other.get("/ogc/tileMatrixSets/Rising").json() == published


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("image/jpeg", "image/jpeg"),
        ("image/png;q=0.5, image/webp", "image/webp"),
        ("image/avif,image/webp,image/*,*/*;q=0.8", "image/png"),
    ],
)
def test_the_format_is_negotiated(site, accept, expected):
    path = "/ogc/collections/photo/map/tiles/WebMercatorQuad/1/0/1"
    headers = site.ask("GET", path, headers={"Accept": accept}).headers
    assert headers["Content-Type"] == expected and "Accept" in headers["Vary"]


def test_a_tile_outside_the_data_is_blank(site):
    assert not rgba(site.get("/ogc/collections/dem/tiles/WebMercatorQuad/3/0/0"))[..., 3].any()


@pytest.mark.parametrize(
    ("path", "status", "word"),
    [
        ("/collections/none", 404, "none"),
        ("/collections/dem/map/tiles/None", 404, "WebMercatorQuad"),
        ("/collections/pacific/map/tiles/Rising", 404, "outside"),
        ("/collections/dem/map/tiles/WebMercatorQuad/1/2/0", 404, "outside"),
        ("/collections/dem/map/tiles/WebMercatorQuad/1/0/0?f=mvt", 400, "png"),
        ("/collections/dem/map/tiles?bidx=5", 400, "bidx"),
        ("?f=html", 400, "json"),
    ],
)
def test_errors(site, path, status, word):
    assert word in site.problem("GET", f"/ogc{path}", status)
