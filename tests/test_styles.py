"""Values become the colours that their parameters, or their lack, call for."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.warp
from color_operations import parse_operations
from rasterio.enums import ColorInterp
from support import cases
from support.server import Layer, rgba, values


def stretched(band, low, high):
    return (np.clip((band.astype(float) - low) / (high - low), 0, 1) * 255).astype("uint8")


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_the_default_stretch_is_from_the_2nd_to_the_98th_percentile(served, dtype):
    pixels = cases.with_gap(
        np.random.default_rng(1).gamma(2, 500, (3, cases.HEIGHT, cases.WIDTH)).astype(dtype) + 1, 0
    )
    layer, source = served(pixels, nodata=0)
    found, shown = rgba(layer.native(source, "png")), ~cases.gap()
    np.testing.assert_array_equal(found[..., 3] > 0, shown)
    for channel, band in enumerate(pixels):
        low, high = np.percentile(band[shown], [2, 98], method="inverted_cdf").astype(float)
        np.testing.assert_array_equal(found[..., channel][shown], stretched(band, low, high)[shown])


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (cases.pattern() // 128, {}),
        (cases.pattern() // 128, {"nbits": 1}),
        (cases.gap() * np.float32(1e-9), {}),
        ((cases.pattern() == 250).astype("int32")[::-1] * (np.arange(160) == 20), {}),
    ],
)
def test_dark_and_sparse_rasters_are_visible(served, pixels, options):
    layer, source = served(pixels, **options)
    assert set(np.unique(rgba(layer.native(source, "png"))[..., 0])) == {0, 255}


def test_many_bands_show_those_marked_as_colour_and_alpha_may_be_anywhere(server, tmp_path):
    pixels = cases.bands(6)
    with cases.create(path := tmp_path / "a.tif", pixels) as file:
        file.colorinterp = [
            ColorInterp.gray,
            ColorInterp.alpha,
            ColorInterp.blue,
            ColorInterp.green,
            ColorInterp.red,
            ColorInterp.undefined,
        ]
        file.write(pixels)
    with rasterio.open(path) as source:
        layer = server.upload(path)
        np.testing.assert_array_equal(
            rgba(layer.native(source, "png")), np.dstack(pixels[[4, 3, 2, 1]])
        )
        np.testing.assert_array_equal(
            values(layer.native(source, "tif"))[0], pixels[[0, 2, 3, 4, 5]]
        )
        np.testing.assert_array_equal(
            rgba(layer.native(source, "png", bidx=[6, 1, 1])), np.dstack(pixels[[5, 0, 0, 1]])
        )


@pytest.mark.parametrize("opaque", [255, 65535])
def test_sixteen_bit_alpha_may_end_at_255(served, opaque):
    pixels = cases.bands(4).astype("uint16")
    pixels[3] = np.where(cases.gap(), 0, opaque)
    layer, source = served(pixels, photometric="rgb", alpha="yes")
    np.testing.assert_array_equal(rgba(layer.native(source, "png"))[..., 3], 255 * ~cases.gap())


def test_an_undeclared_extreme_does_not_flatten_the_stretch(served):
    layer, source = served(cases.with_gap(cases.elevation(), np.finfo("float32").min))
    assert len(np.unique(rgba(layer.native(source, "png"))[..., 0])) > 100


def test_min_is_white_is_inverted_and_premultiplied_colour_is_restored(served):
    layer, source = served(cases.pattern(), photometric="miniswhite")
    np.testing.assert_array_equal(rgba(layer.native(source, "png"))[..., 0], 255 - cases.pattern())
    pixels = np.broadcast_to(np.array([51, 0, 102, 102], "uint8")[:, None, None], (4, 20, 20))
    layer, source = served(pixels, photometric="rgb", alpha="premultiplied")
    assert rgba(layer.native(source, "png"))[5, 5].tolist() == [128, 0, 255, 102]


@pytest.mark.parametrize(
    "resampling", ["nearest", "bilinear", "cubic", "lanczos", "average", "mode"]
)
def test_a_palette_gains_no_colour(server, case, resampling):
    layer = server.upload(case(cases.palette_nodata))
    for zoom in (-1, 1):
        colours = np.unique(
            rgba(layer.tile(layer.centre_tile(zoom), resampling=resampling)).reshape(-1, 4), axis=0
        ).tolist()
        assert [colour for colour in colours if colour[3]] == [
            [0, 0, 0, 255],
            [30, 60, 220, 255],
            [220, 30, 30, 255],
        ]


def test_rgb_is_hidden_only_where_every_band_is_nodata(server, case):
    with rasterio.open(path := case(cases.rgb_nodata_in_one_band)) as source:
        layer = server.upload(path)
        np.testing.assert_array_equal(rgba(layer.native(source, "png"))[..., 3] == 0, cases.gap())
        assert rgba(layer.native(source, "png", nodata="nan"))[..., 3].all()


def test_rescale_and_colour_maps(served):
    layer, source = served(pixels := cases.with_gap(cases.elevation(), -9999), nodata=-9999)
    shown = ~cases.gap()

    def colours(**params):
        found = rgba(layer.native(source, "png", **params))
        assert not found[~shown].any()
        return found[shown]

    levels = stretched(pixels, 120, 170)[shown]
    np.testing.assert_array_equal(colours(rescale="120,170")[:, 0], levels)
    ramp = colours(rescale="120,170", colormap_name="viridis")
    assert [ramp[levels == level][0].tolist() for level in (0, 255)] == [
        [68, 1, 84, 255],
        [253, 231, 36, 255],
    ]
    intervals = colours(colormap=json.dumps([[[110, 160], [255, 0, 0]], [[130, 145], "#00ff0080"]]))
    due = np.select(
        [(pixels >= 130) & (pixels < 145), (pixels >= 110) & (pixels < 160)], [128, 255], 0
    )
    np.testing.assert_array_equal(intervals[:, 3], due[shown])
    np.testing.assert_array_equal(
        colours(colormap='{"193.75": [1, 2, 3]}')[:, 2], 3 * (pixels == 193.75)[shown]
    )


def test_expressions_agree_with_numpy(served):
    pixels = cases.bands(3).astype("uint16") * 200
    pixels[1][cases.gap()] = 0
    layer, source = served(pixels, nodata=0)
    found, valid = values(
        layer.native(source, "tif", expression="(b1-b2)/(b1+b2);where(b3>2e4,log(b1),b2**0.3)")
    )
    b1, b2, b3 = pixels.astype(float)
    np.testing.assert_array_equal(valid, ~cases.gap())
    np.testing.assert_allclose(
        found[:, valid],
        np.stack([(b1 - b2) / (b1 + b2), np.where(b3 > 2e4, np.log(b1), b2**0.3)])[:, valid],
        1e-13,
    )
    assert (
        np.ptp(rgba(layer.native(source, "png", expression="(b1-b2)/(b1+b2)"))[..., 0][valid])
        == 255
    )


@pytest.mark.parametrize(
    "formula",
    [
        "gamma RGB 1.8",
        "sigmoidal rg 7 0.4",
        "sigmoidal RGB -4 0.6",
        "saturation 1.6",
        "saturation 0",
    ],
)
def test_colour_formulas_agree_with_rio_color(served, formula):
    layer, source = served(pixels := cases.bands(3), photometric="rgb")
    (operation,) = parse_operations(formula)
    due = (operation(pixels / 255) * 255).astype("uint8")
    # Both truncate, so a rounding error can cost a level.
    assert (
        np.abs(
            rgba(layer.native(source, "png", color_formula=formula))[..., :3].astype(int)
            - np.dstack(due)
        ).max()
        <= 1
    )


@pytest.mark.parametrize("extension", ["png", "webp"])
def test_encoded_heights_decode(served, extension):
    layer, source = served(heights := cases.with_gap(cases.elevation() * 7 - 900, np.nan))
    red, green, blue, alpha = np.moveaxis(
        rgba(layer.native(source, extension, algorithm="terrainrgb")).astype(float), 2, 0
    )
    decoded = (red * 65536 + green * 256 + blue) * 0.1 - 10000
    assert np.abs(decoded - np.nan_to_num(heights)).max() <= 0.0501 and (alpha == 255).all()
    red, green, blue, alpha = np.moveaxis(
        rgba(
            layer.native(
                source, extension, algorithm="terrarium", algorithm_params='{"nodata_height":-5}'
            )
        ).astype(float),
        2,
        0,
    )
    assert (
        np.abs(red * 256 + green + blue / 256 - 32768 - np.nan_to_num(heights, nan=-5)).max()
        < 1 / 256
        and alpha.all()
    )


def test_a_saved_style_fills_in_what_a_request_leaves_out_and_lasts(start, write):
    server = start()
    layer = server.upload(write(cases.bands(3)), "a")
    tile = layer.centre_tile()
    plain = layer.tile(tile).content
    due = [
        layer.tile(tile, bidx=2, rescale=rescale, colormap_name="magma").content
        for rescale in ("0,100", "5,50")
    ]
    style = {"bidx": [2], "rescale": [0, 100], "colormap_name": "magma"}
    server.ask("PUT", "/layers/a/style", json=style)
    assert "band 7" in server.problem("PUT", "/layers/a/style", 400, json={"bidx": 7})
    assert "colour" in server.problem("PUT", "/layers/a/style", 400, json={"colour": 1})
    layer = Layer(server := start(), "a")
    assert [layer.tile(tile).content, layer.tile(tile, rescale="5,50").content] == due
    assert layer.get("/style").json() == style
    assert layer.tile(tile, bidx="1,2,3", rescale="0,255").content == plain
    server.ask("DELETE", "/layers/a/style", 204)
    assert layer.tile(tile).content == plain


def test_a_point_gives_the_pixel_under_it(served):
    pixels = cases.with_gap(cases.bands(2).astype("int64") + 2**60, -1)
    layer, source = served(pixels, nodata=-1)
    for row, col in [(0, 0), (111, 159), (60, 31), (40, 110)]:
        (lon,), (lat,) = rasterio.warp.transform(
            source.crs, "EPSG:4326", *([value] for value in source.xy(row, col))
        )
        due = [None, None] if cases.gap()[row, col] else pixels[:, row, col].tolist()
        assert layer.get(f"/point/{lon},{lat}").json() == {
            "coordinates": [lon, lat],
            "values": due,
            "band_names": ["b1", "b2"],
        }
    assert layer.get("/point/0,0").json()["values"] == [None, None]


def test_a_legend_shows_the_tiles_colours(server, served, case):
    def colours(reply):
        return {tuple(colour) for colour in rgba(reply).reshape(-1, 4) if colour[3]}

    layer, source = served(cases.elevation())
    assert colours(layer.native(source, "png", colormap_name="terrain")) <= colours(
        layer.get("/legend.png", colormap_name="terrain")
    )
    legend = colours(server.upload(case(cases.palette_nodata)).get("/legend.png"))
    assert {(220, 30, 30, 255), (30, 60, 220, 255)} <= legend and (255, 0, 255, 255) not in legend
