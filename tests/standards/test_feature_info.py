"""WMTS's GetFeatureInfo."""

import morecantile
import pyproj
import pytest
import rasterio
from lxml import etree

WELL = (13.84, 47.98)


def info(site, layer, place, zoom, grid="WebMercatorQuad", right=0, **style):
    """The features at a pixel some way to the right of a place."""
    tiles = morecantile.tms.get(grid)
    pixel = tiles.tile(*place, zoom + 8)
    (column, i), (row, j) = divmod(pixel.x + right, 256), divmod(pixel.y, 256)
    by_path = site.get(
        f"/wmts/1.0.0/{layer}/default/{grid}/{zoom}/{row}/{column}/{j}/{i}.json", **style
    )
    keys = {"service": "WMTS", "request": "GetFeatureInfo", "version": "1.0.0", "layer": layer}
    keys |= {"tilematrixset": grid, "tilematrix": zoom, "tilerow": row, "tilecol": column}
    by_keys = site.get("/wmts", i=i, j=j, infoformat="application/json", **keys, **style)
    assert by_keys.content == by_path.content
    return by_path.json()["features"]


@pytest.mark.parametrize("grid", ["WebMercatorQuad", "WGS1984Quad"])
def test_a_rasters_values_are_gdals(site, grid):
    with rasterio.open(site.folder / "photo.tif") as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs, 4326, always_xy=True)
        place = to_degrees.transform(*file.xy(30, 70))
        (found,) = info(site, "photo", place, 15, grid)
        assert list(found["properties"].values()) == file.read()[:, 30, 70].tolist()
    assert found["geometry"]["coordinates"] == pytest.approx(place, abs=1e-4)
    assert info(site, "photo", (0, 0), 15, grid) == []


def test_a_polygon_must_hold_the_pixel_and_a_point_need_only_be_near(site):
    (found,) = info(site, "plots", (13.85, 47.98), 12, right=-2)
    assert found["properties"] == {"name": "west", "pop": 10, "share": 0.5, "open": True}
    assert info(site, "plots", (13.87, 47.98), 12, right=2) == []
    assert info(site, "plots", WELL, 12, filter="pop > 10") == []
    for zoom in (5, 16):
        assert len(info(site, "well", WELL, zoom, right=3)) == 1
        assert info(site, "well", WELL, zoom, right=12) == []


def test_a_stack_answers_from_the_top(site):
    found = info(site, "photo,plots,well", WELL, 12, right=2)
    assert [feature["layer"] for feature in found] == ["well", "plots", "photo"]


def test_a_regional_grid(site):
    path = "/wmts/1.0.0/world/default/EuropeanETRS89_LAEAQuad/0/0/0/0/0.json"
    assert len(site.get(path).json()["features"]) == 1
    assert site.get(path.replace("world", "plots")).json()["features"] == []


def test_gdal_asks_for_a_location(site, gdal):
    name = f"WMTS:{site.url}/layers/plots/WMTSCapabilities.xml"
    report = gdal("gdallocationinfo", "-xml", "-wgs84", name, 13.86, 47.98)
    assert '"name":"east"' in "".join(etree.fromstring(report).itertext())
