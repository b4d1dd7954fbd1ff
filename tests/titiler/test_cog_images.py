"""Images from the /cog routes are TiTiler's, within its approximate warp."""

import json

import morecantile
import numpy as np
import pytest
from rasterio.io import MemoryFile
from sides import BOX, IN_GAP, NAMES, PLACE, TRIANGLE, agreement, pixels, tile

# TiTiler's warp picks a neighbouring pixel now and then.
WARPED = 0.94
RGB = {"bidx": [3, 2, 1], "rescale": "0,9000"}
HEIGHTS = {"rescale": "0,900"}
STYLES = [
    *[(name, {}) for name in ["rgb", "palette", "alpha", "mask", "mercator"]],
    ("degrees", {"rescale": "[-300,300]"}),
    ("wide", RGB),
    ("wide", {"bidx": [3, 2, 1], "rescale": ["0,9000", "1000,5000", "0,4000"]}),
    ("wide", {"bidx": 2}),
    ("wide", {"bidx": [3, 2, 1]}),
    ("wide", {"expression": "(b4-b3)/(b4+b3)", "rescale": "-1,1", "colormap_name": "cfastie"}),
    ("dem", HEIGHTS | {"colormap_name": "terrain"}),
    ("dem", {"colormap": json.dumps([[[0, 300], "#f00"], [[500, 900], [0, 0, 255, 128]]])}),
    ("dem", {"rescale": "5,5"}),
    ("dem", {"rescale": "900,0"}),
    ("palette", {"colormap": '{"2": [255, 0, 0], "4": "#00ff00"}'}),
    ("palette", {"rescale": "0,200"}),
    ("mercator", {"colormap_name": "viridis_r", "nodata": 115}),
]


@pytest.mark.parametrize(("name", "style"), STYLES)
def test_styles(both, name, style):
    assert agreement(*both.images("/cog/preview.png", name, **style)) == 1
    assert agreement(*both.images(f"{tile(13, IN_GAP)}.png", name, **style)) > WARPED


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("extension", ["npy", "tif"])
def test_values(both, name, extension):
    assert agreement(*both.images(f"/cog/preview.{extension}", name)) == 1
    # Without a warp, TiTiler misplaces a tile that passes the file's edge.
    for zoom in [14] if name == "mercator" else [10, 14]:
        assert agreement(*both.images(f"{tile(zoom)}.{extension}", name)) > 0.9


def test_a_tiff_has_its_place_and_its_alpha_band(both):
    profiles = []
    for reply in both.replies(f"{tile(12)}.tiff", "dem"):
        with MemoryFile(reply.content) as memory, memory.open() as file:
            profiles.append((file.crs, file.nodata, file.colorinterp, np.round(file.bounds, 3)))
    np.testing.assert_equal(*profiles)


@pytest.mark.parametrize(
    ("name", "style", "tolerance"),
    [
        ("rgb", {"color_formula": "gamma RGB 1.5, sigmoidal RGB 6 0.5, saturation 1.2"}, 2),
        ("wide", {"bidx": [1, 2, 3], "color_formula": "gamma RGB 1.2"}, 2),
        ("wide", {"bidx": 1, "unscale": "true", "rescale": "0,0.8"}, 1),
        ("degrees", {}, 0),
    ],
)
def test_styles_that_round_otherwise(both, name, style, tolerance):
    ours, theirs = both.images("/cog/preview.png", name, return_mask="no", **style)
    assert np.abs(ours.astype(int) - theirs).max() <= tolerance


@pytest.mark.parametrize("extension", ["png", "pngraw", "tif", "npy"])
def test_without_a_mask(both, extension):
    style = {"rescale": "-900,900", "colormap_name": "viridis", "return_mask": "false"}
    ours, theirs = both.images(f"/cog/preview.{extension}", "dem", **style)
    # TiTiler rounds some of its steps to float32.
    assert (ours == theirs).mean() > 0.9999


def test_four_bands_are_rescaled_in_a_file_of_values(both):
    np.testing.assert_equal(*both.images("/cog/preview.npy", "wide", rescale="0,9000"))


@pytest.mark.parametrize("extension", [".jpg", ".jpeg", ".webp"])
def test_lossy_formats(both, extension):
    ours, theirs = both.images(f"/cog/preview{extension}", "dem", colormap_name="gray_r", **HEIGHTS)
    shown = theirs[-1] > 0 if extension == ".webp" else slice(None)
    assert np.abs(ours.astype(int) - theirs)[:, shown].mean() < 4


@pytest.mark.parametrize(
    ("path", "params", "media_type"),
    [
        (tile(14), {}, "image/jpeg"),
        (tile(10), {}, "image/png"),
        (tile(14), {"format": "webp"}, "image/webp"),
        ("/cog/preview", {}, "image/jpeg"),
    ],
)
def test_the_format_without_an_extension(both, path, params, media_type):
    for _ in ["drawn", "cached"]:
        assert both.replies(path, "rgb", **params)[0].headers["Content-Type"] == media_type


@pytest.mark.parametrize(
    ("path", "params"),
    [
        (f"{tile(13)}.png", {"tilesize": 512}),
        (f"{tile(13)}.png", {"buffer": 0.5}),
        (f"{tile(13)}.png", {"tilesize": 300, "buffer": 4}),
        (f"{tile(14)}.png", {"padding": 2}),
        (f"{tile(12, grid='WorldCRS84Quad')}.png", {}),
        (f"{tile(12, grid='WGS1984Quad')}.png", {}),
        (f"{tile(10, grid='EuropeanETRS89_LAEAQuad')}.png", {}),
        ("/cog/preview.png", {"max_size": 500}),
        ("/cog/preview.png", {"height": 411}),
        ("/cog/preview/700x500.png", {}),
        ("/cog/preview.png", {"dst_crs": "epsg:3857"}),
        ("/cog/preview.png", {"dst_crs": "epsg:4326"}),
        (f"/cog/bbox/{BOX}.png", {}),
        (f"/cog/bbox/{BOX}.png", {"width": 500}),
        (f"/cog/bbox/{BOX}/600x400.png", {}),
        (f"/cog/bbox/{BOX}.png", {"dst_crs": "epsg:3857"}),
        (f"/cog/bbox/{BOX}.png", {"dst_crs": "epsg:32633"}),
        ("/cog/bbox/415350,5305020,421350,5310420.png", {"coord_crs": "epsg:32633"}),
        ("/cog/feature.png", {"body": TRIANGLE}),
        ("/cog/feature/500x400.png", {"body": TRIANGLE, "dst_crs": "epsg:3857"}),
    ],
)
def test_places_and_sizes(both, path, params):
    assert agreement(*both.images(path, "mask", **params)) > 0.9


@pytest.mark.parametrize("kernel", ["bilinear", "cubic", "lanczos", "average", "mode"])
def test_kernels(both, kernel):
    ours, theirs = both.images(f"{tile(15)}.png", "rgb", reproject=kernel, resampling="nearest")
    assert agreement(ours, theirs, tolerance=2) > 0.75
    assert not np.array_equal(ours, pixels(both.ours(f"{tile(15)}.png", "rgb"))) or kernel == "mode"


@pytest.mark.parametrize("name", ["rgb", "degrees", "mercator"])
@pytest.mark.parametrize("zoom", [3, 10, 13])
def test_the_same_tiles_are_outside(both, name, zoom):
    grid, statuses = morecantile.tms.get("WebMercatorQuad"), set()
    west, south, east, north = both.ours("/cog/info.geojson", name).json()["bbox"]
    first, last = grid.tile(west, north, zoom), grid.tile(east, south, zoom)
    for x in {first.x - 1, first.x, last.x, last.x + 1}:
        for y in {first.y - 1, first.y, last.y, last.y + 1}:
            path = f"/cog/tiles/WebMercatorQuad/{zoom}/{x}/{y}.npy"
            ours, theirs = both.ours(path, name, tilesize=8), both.theirs(path, name, tilesize=8)
            assert ours.status_code == theirs.status_code, path
            assert ours.ok or ours.json() == theirs.json()
            statuses.add(ours.status_code)
    assert statuses == {200, 404}


def test_a_box_beside_the_file_is_transparent(both):
    for image in both.images("/cog/bbox/14.5,47,14.6,47.1/32x32.png", "rgb"):
        assert not image[-1].any()


@pytest.mark.parametrize(
    ("name", "algorithm", "settings", "tolerance"),
    [
        ("dem", "terrainrgb", {}, 0),
        ("dem", "terrainrgb", {"interval": 0.5, "baseval": -100, "nodata_height": 0}, 0),
        ("dem", "terrarium", {}, 1),
        ("dem", "contours", {"increment": 50, "thickness": 3, "minz": 0, "maxz": 900}, 0),
        ("degrees", "hillshade", {"buffer": 0}, 1),
        ("dem", "hillshade", {"buffer": 0, "azimuth": 300, "z_exaggeration": 0.05}, 1),
        ("wide", "normalizedIndex", {}, 1e-6),
        *[
            ("wide", algorithm, {}, 1e-6)
            for algorithm in ["min", "max", "median", "mean", "std", "var"]
        ],
        ("mask", "median", {}, 0),
        ("mask", "grayscale", {}, 1),
        ("mask", "bitonal", {}, 0),
    ],
)
def test_algorithms(both, name, algorithm, settings, tolerance):
    style = {"algorithm": algorithm, "algorithm_params": json.dumps(settings)}
    assert agreement(*both.images("/cog/preview.npy", name, **style), tolerance) > 0.995


@pytest.mark.parametrize("algorithm", ["cast", "ceil", "floor"])
def test_rounding(both, algorithm):
    style = {"algorithm": algorithm, "expression": "b1/50;b2/70"}
    assert agreement(*both.images("/cog/preview.npy", "wide", **style)) == 1


def test_a_sum_leaves_out_missing_bands(both):
    replies = both.replies("/cog/preview.npy", "rgb", algorithm="sum", nodata=115)
    ours, theirs = map(pixels, replies)
    np.testing.assert_equal(ours[1] > 0, theirs[1] > 0)
    np.testing.assert_equal(ours[0][ours[1] > 0], theirs[0][theirs[1] > 0])


def test_a_hillshade_tile_with_its_buffer(both):
    path = f"{tile(14, PLACE)}.png"
    assert agreement(*both.images(path, "dem", algorithm="hillshade", buffer=3), 1) > WARPED
