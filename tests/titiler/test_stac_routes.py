"""/stac, against TiTiler."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.warp import transform_bounds
from sides import BOX, PLACE, TRIANGLE, UTM, agreement, assert_alike, pixels, tile, waves, write

POINT = "/stac/point/{},{}".format(*PLACE)
RGB = {"assets": ["red", "green", "blue"]}


def stac_tile(zoom, suffix, place=PLACE):
    return tile(zoom, place).replace("/cog", "/stac") + suffix


@pytest.fixture(scope="module")
def items(files, tmp_path_factory):
    """Two items of the same assets, of which only `projected` states their grids."""
    folder, bands = tmp_path_factory.mktemp("stac"), (waves(4) * 9000).astype("uint16")
    coarse = {"transform": UTM["transform"] * rasterio.Affine.scale(2)}
    paths = {
        name: write(folder / f"{name}.tif", bands[[n]], nodata=0)
        for n, name in enumerate(RGB["assets"])
    }
    paths["swir"] = write(folder / "swir.tif", bands[3:, ::2, ::2], nodata=0, **coarse)
    paths |= {"visual": files["rgb"], "wide": files["wide"]}
    assets = {
        key: {"href": str(path), "type": "image/tiff; application=geotiff"}
        for key, path in paths.items()
    }
    assets["red"]["href"] = "./red.tif"
    assets["visual"]["eo:bands"] = [
        {"name": name[0], "common_name": name} for name in RGB["assets"]
    ]
    assets["about"] = {"href": "about.xml", "type": "application/xml"}
    with rasterio.open(paths["red"]) as file:
        bbox = transform_bounds(file.crs, "EPSG:4326", *file.bounds)
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "a", "bbox": bbox, "links": []}
    item |= {"geometry": TRIANGLE["geometry"], "assets": assets}
    item["properties"] = {"datetime": "2021-07-04T10:00:00Z"}
    (folder / "plain.json").write_text(json.dumps(item))
    for key, path in paths.items():
        with rasterio.open(path) as file:
            assets[key] |= {"proj:shape": file.shape, "proj:transform": file.transform[:6]}
    item["properties"]["proj:epsg"] = 32633
    item["stac_extensions"] = ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"]
    (folder / "projected.json").write_text(json.dumps(item))
    return {name: str(folder / f"{name}.json") for name in ("plain", "projected")}


@pytest.fixture
def item(items):
    return items["plain"]


@pytest.mark.parametrize(
    ("suffix", "params"),
    [
        (".png", {"assets": "visual"}),
        (".png", RGB | {"rescale": "0,9000"}),
        (".npy", {"assets": ["swir", "red"]}),
        (".npy", {"assets": ["wide|bidx=4,2", "green"]}),
        (".png", {"assets": "visual|bands=blue,red,green"}),
        (
            ".png",
            {
                "assets": ["red", "blue"],
                "expression": "(b2-b1)/(b2+b1)",
                "rescale": "-1,1",
                "colormap_name": "viridis",
            },
        ),
        (".png", {"assets": "wide|bidx=3,1", "expression": "b1-b2", "rescale": "-9000,9000"}),
        (
            ".png",
            {"assets": ["wide|expression=b1+b2", "red"], "expression": "b1/b2", "rescale": "0,9"},
        ),
    ],
)
def test_tiles_have_the_same_pixels(both, item, suffix, params):
    # GDAL's approximate warp picks a neighbour for a few pixels in a thousand.
    assert agreement(*both.images(stac_tile(14, suffix), item, **params)) > 0.99


@pytest.mark.parametrize(
    "path", ["/stac/preview.npy", f"/stac/bbox/{BOX}/300x200.npy", "/stac/feature.npy"]
)
def test_windows_have_the_same_pixels(both, item, path):
    body = {"body": TRIANGLE} if "feature" in path else {}
    assert agreement(*both.images(path, item, **RGB, **body, dst_crs="EPSG:32633")) > 0.98


@pytest.mark.parametrize("name", ["plain", "projected"])
def test_documents_are_alike(both, items, name):
    item = items[name]
    assert_alike(*both.documents("/stac/assets", item))
    for assets in (":all:", ["red", "visual"]):
        assert_alike(*both.documents("/stac/info", item, assets=assets))
    assert_alike(*both.documents("/stac/info.geojson", item, assets="swir"), rel=1e-7)
    ours, theirs = both.documents(
        "/stac/WebMercatorQuad/tilejson.json", item, **RGB, rescale="0,9000"
    )
    (address,), _ = ours.pop("tiles"), theirs.pop("tiles")
    assert_alike(ours, theirs, rel=1e-7)
    z, x, y = tile(12).split("/")[-3:]
    assert pixels(both.session.get(address.format(z=z, x=x, y=y))).shape[1:] == (512, 512)
    assert "/stac/tiles/" in both.ours("/stac/WMTSCapabilities.xml", item, **RGB).text


@pytest.mark.parametrize(
    "params",
    [
        {"assets": ["red", "swir"]},
        {"assets": ["red", "green"], "asset_as_band": True},
        {"assets": ["red", "green"], "expression": "b1/b2;b1*0.5"},
        {"assets": "visual|bidx=2"},
    ],
)
def test_points_and_statistics_are_alike(both, item, params):
    assert_alike(*both.documents(POINT, item, **params))
    params = params | {
        "assets": [name.replace("swir", "blue") for name in np.atleast_1d(params["assets"])]
    }
    assert_alike(*both.documents("/stac/statistics", item, **params), rel=1e-5)


def test_statistics_of_assets_and_features_are_alike(both, item):
    assert_alike(
        *both.documents("/stac/asset_statistics", item, assets=["swir", "visual|bidx=2"]), rel=1e-5
    )
    asked = {"body": TRIANGLE, "assets": ["red", "blue"], "dst_crs": "EPSG:32633"}
    ours, theirs = (
        it["properties"]["statistics"] for it in both.documents("/stac/statistics", item, **asked)
    )
    assert {key: band.keys() for key, band in ours.items()} == {
        key: band.keys() for key, band in theirs.items()
    }
    assert ours["b2"]["mean"] == pytest.approx(theirs["b2"]["mean"], rel=1e-3)


@pytest.mark.parametrize(
    ("path", "params", "status"),
    [
        (stac_tile(12, ".png"), {}, 422),
        ("/stac/info", {}, 422),
        ("/stac/WebMercatorQuad/tilejson.json", {}, 422),
        (stac_tile(12, ".png"), {"assets": "about"}, 404),
        (stac_tile(12, ".png"), {"assets": "red|bidx=x"}, 422),
        (stac_tile(12, ".png", (20, 40)), RGB, 404),
        (stac_tile(12, ".png"), RGB | {"expression": "import os"}, 400),
    ],
)
def test_refusals_have_the_same_status(both, item, path, params, status):
    ours, theirs = both.replies(path, item, status, **params)
    assert type(ours.json()["detail"]) is type(theirs.json()["detail"])


def test_where_titiler_fails_the_cause_is_named(both, item, files, tmp_path):
    outside = tmp_path / "outside.json"
    outside.write_text(Path(item).read_text().replace("./red.tif", "/usr/red.tif"))
    for url, params, status, words in [
        (item, {"assets": "red|bidx=2"}, 400, "no band 2"),
        (item, {"assets": "red", "expression": "b2"}, 400, "b2"),
        (item, {"assets": "visual", "asset_as_band": True}, 400, "3 bands"),
        (files["rgb"], RGB, 422, "rgb.tif"),
        (outside, RGB, 403, "--allow"),
    ]:
        reply = both.ours(POINT, str(url), **params)
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
