"""/mosaicjson, against TiTiler."""

import dataclasses
import json

import numpy as np
import pytest
from cogeo_mosaic.mosaic import MosaicJSON
from rasterio import Affine
from sides import BOX, PLACE, UTM, agreement, assert_alike, gap, pixels, tile, waves, write
from support.origin import web_server

BETWEEN = (14.0, 47.95)


def mosaic_tile(zoom, suffix, place=BETWEEN, grid="WebMercatorQuad"):
    return tile(zoom, place, grid).replace("/cog", "/mosaicjson") + suffix


@pytest.fixture(scope="module")
def mosaic(tmp_path_factory):
    """Three overlapping files with holes. One quadkey lists them the other way round."""
    folder, bands = tmp_path_factory.mktemp("mosaic"), (waves(5) * 9000 * ~gap()).astype("uint16")
    shifts = [UTM["transform"] * Affine.translation(90 * n, 40 * n) for n in range(3)]
    files = [
        str(write(folder / f"{n}.tif", bands[n : n + 3], nodata=0, transform=shifts[n]))
        for n in range(3)
    ]
    document = MosaicJSON.from_urls(files, minzoom=11, maxzoom=13).model_dump(exclude_none=True)
    document["tiles"][sorted(document["tiles"])[1]].reverse()
    (folder / "mosaic.json").write_text(json.dumps(document | {"name": "shingles"}))
    return str(folder / "mosaic.json")


@pytest.mark.parametrize(
    "selection",
    ["first", "highest", "lowest", "mean", "median", "stdev"],
)
def test_tiles_have_the_same_pixels(both, mosaic, selection):
    images = both.images(
        mosaic_tile(14, ".png"), mosaic, pixel_selection=selection, rescale="0,9000"
    )
    # GDAL's approximate warp picks a neighbour for a few pixels in a thousand, in each file.
    assert agreement(*images, tolerance=selection in ("mean", "median", "stdev")) > 0.98


@pytest.mark.parametrize(
    ("path", "params"),
    [
        (mosaic_tile(14, ".npy", PLACE), {"bidx": [3, 1]}),
        (mosaic_tile(14, ".npy"), {"pixel_selection": "count"}),
        (mosaic_tile(14, ".npy"), {"pixel_selection": "lastbandlow"}),
        (mosaic_tile(14, ".npy"), {"pixel_selection": "lastbandhigh", "expression": "b3;b1/b2"}),
        (
            mosaic_tile(14, ".png"),
            {"pixel_selection": "highest", "expression": "b1/b2", "rescale": "0,3"},
        ),
        (mosaic_tile(13, ".npy", grid="WorldCRS84Quad"), {}),
    ],
)
def test_bands_and_expressions_apply_to_each_file(both, mosaic, path, params):
    ours, theirs = (pixels(reply).astype(float) for reply in both.replies(path, mosaic, **params))
    ours[-1], theirs[-1] = ours[-1] > 0, theirs[-1] > 0
    assert agreement(ours, theirs) > 0.98


def test_each_quadkey_keeps_its_own_order(both, mosaic):
    for place in [(13.88, 47.95), BETWEEN, (14.1, 47.95), (14.0, 47.87), (14.1, 47.87)]:
        assert agreement(*both.images(mosaic_tile(14, ".npy", place), mosaic)) > 0.98


def test_documents_are_alike(both, mosaic):
    areas = [mosaic_tile(zoom, "") for zoom in (5, 10, 11, 15)]
    areas += [f"/mosaicjson/bbox/{BOX}", "/mosaicjson/point/14,47.95", "/mosaicjson/point/1,2"]
    for path in [
        "/mosaicjson/",
        "/mosaicjson/info",
        "/mosaicjson/info.geojson",
        *(f"{it}/assets" for it in areas),
    ]:
        assert_alike(*both.documents(path, mosaic), path=path)
    for point in ["14,47.95", "13.84,47.98", "13.72,47.98"]:
        assert_alike(*both.documents(f"/mosaicjson/point/{point}", mosaic, bidx=2), path=point)
    for grid in ("WebMercatorQuad", "WorldCRS84Quad"):
        ours, theirs = both.documents(
            f"/mosaicjson/{grid}/tilejson.json", mosaic, pixel_selection="mean"
        )
        assert (
            ours.pop("tiles")[0].removeprefix(both.our_url).split("?")[0]
            == (theirs.pop("tiles")[0].removeprefix(both.their_url).split("?")[0])
        )
        assert_alike(ours, theirs)
    assert "/mosaicjson/tiles/" in both.ours("/mosaicjson/WMTSCapabilities.xml", mosaic).text


@pytest.mark.parametrize(
    ("path", "params", "status"),
    [
        (mosaic_tile(12, ".png", (20, 40)), {}, 204),
        (mosaic_tile(16, ".png", (13.72, 47.98)), {}, 204),
        ("/mosaicjson/point/1,2", {}, 204),
        (mosaic_tile(12, ".png"), {"pixel_selection": "best"}, 422),
        ("/mosaicjson/preview.png", {}, 404),
    ],
)
def test_other_answers_have_the_same_status(both, mosaic, path, params, status):
    replies = both.ours(path, mosaic, **params), both.theirs(path, mosaic, **params)
    assert [reply.status_code for reply in replies] == [status, status]


def test_a_missing_document_is_a_404(both, start, tmp_path):
    with web_server(tmp_path) as origin:
        pair = dataclasses.replace(both, our_url=start("--allow", origin.url).url)
        pair.replies("/mosaicjson/info", f"{origin.url}/none.json", 404)


def test_the_default_stretch_is_one_for_all_tiles(both, mosaic):
    """A lone file's tile and one of three files show a value in the same grey."""
    greys = []
    for place in [(13.83, 47.99), BETWEEN]:
        stored, shown = (
            pixels(both.ours(mosaic_tile(13, end, place), mosaic, bidx=1))[0]
            for end in (".npy", ".webp")
        )
        middle = (stored > 3000) & (stored < 6000)
        greys.append(np.polyval(np.polyfit(stored[middle], shown[middle], 1), 4500))
    assert greys[0] == pytest.approx(greys[1], abs=3)
