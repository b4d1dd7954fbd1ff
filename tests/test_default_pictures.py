"""A file looks right with no parameters."""

import warnings

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from support import cases
from support.programs import for_corpus
from support.server import rgba, values

GAP = cases.gap()
RGBA = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]


def ramp(low, high, dtype):
    """The pattern, from `low` to `high`."""
    return np.rint(low + (cases.pattern() - 20.0) / 230 * (high - low)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "fill", "low", "high"),
    [
        ("float32", -9999, 200, 560),
        ("float32", 1e20, 200, 560),
        ("float32", 0, -900, -500),
        ("int16", -32768, 200, 560),
        ("int16", -9999, 1, 6),
        ("uint16", 65535, 200, 560),
        ("uint16", 0, 7000, 9000),
    ],
)
def test_an_undeclared_fill_stays_out_of_the_stretch(served, dtype, fill, low, high):
    layer, source = served(cases.with_gap(ramp(low, high, dtype), fill))
    found, declared = (
        rgba(layer.native(source, "png", **query)) for query in [{}, {"nodata": fill}]
    )
    np.testing.assert_array_equal(found[~GAP], declared[~GAP])
    assert np.ptp(found[~GAP][:, 0]) == 255 and found[..., 3].all()


def test_two_fills_stay_out_and_a_class_of_zero_stays_in(served):
    pixels = cases.with_gap(ramp(5000, 5400, "uint16"), 0)
    pixels[:10] = 65535
    layer, source = served(pixels)
    assert len(np.unique(rgba(layer.native(source, "png"))[..., 0])) > 150
    layer, source = served((cases.pattern() % 4).astype("int16"))
    assert len(np.unique(rgba(layer.native(source, "png"))[..., 0])) == 4


@pytest.mark.parametrize(
    "pixels",
    [
        ramp(1, 17, "uint8"),
        ramp(11, 95, "uint8"),
        ramp(200, 212, "uint8"),
        cases.with_gap(ramp(1, 17, "uint8"), 255),
        cases.with_gap(ramp(200, 212, "uint8"), 0),
        np.stack([ramp(2, 30, "uint8")] * 3),
    ],
)
def test_dark_or_similar_bytes_can_be_told_apart(served, pixels):
    layer, source = served(pixels)
    found = rgba(layer.native(source, "png"))[~GAP][:, 0]
    assert np.ptp(found) > 200
    assert pixels.ndim == 3 or len(np.unique(found)) == len(np.unique(pixels[~GAP]))


def test_clouds_do_not_leave_the_ground_black(served):
    pixels = cases.bands(3).astype("uint16") * 5 + 7000
    pixels[:, GAP] += 30_000
    layer, source = served(pixels)
    assert np.median(rgba(layer.native(source, "png"))[~GAP][:, :3]) > 40


@pytest.mark.parametrize("pixels", [cases.pattern(), cases.bands(3), np.full((9, 9), 40, "uint8")])
def test_ordinary_bytes_are_shown_as_they_are(served, pixels):
    layer, source = served(pixels)
    np.testing.assert_array_equal(rgba(layer.native(source, "png"))[..., 0], source.read(1))


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ({"descriptions": ["Blue", "Green", "Red", "NIR"]}, [3, 2, 1]),
        ({"descriptions": ["coastal_blue", "blue", "green", "Red Edge", "red"]}, [5, 3, 2]),
        ({"descriptions": ["B02", "B03", "B04", "B08"]}, [3, 2, 1]),
        ({"descriptions": [f"SR_B{number}" for number in range(1, 8)]}, [4, 3, 2]),
        ({"descriptions": [f"SR_B{number}" for number in [1, 2, 3, 4, 5, 7]]}, [3, 2, 1]),
        ({"descriptions": ["443nm", "490 nm", "560 nm", "0.665 Micrometers"]}, [4, 3, 2]),
        ({"wavelengths": [0.48, 0.56, 0.66, 0.83]}, [3, 2, 1]),
        ({"descriptions": ["B1", "B2", "B3", "B4"]}, [1, 2, 3]),
        ({"descriptions": ["nir", "red", "green"]}, [1, 2, 3]),
    ],
)
def test_descriptions_choose_the_bands(server, tmp_path, said, shown):
    pixels = cases.bands(len(*said.values()))
    with cases.create(path := tmp_path / "a.tif", pixels, photometric="minisblack") as file:
        file.descriptions = said.get("descriptions", file.descriptions)
        for band, length in enumerate(said.get("wavelengths", []), 1):
            file.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=length)
        file.write(pixels)
    with rasterio.open(path) as source:
        found = rgba(server.upload(path).native(source, "png"))
    np.testing.assert_array_equal(found[..., :3], np.dstack(pixels[np.array(shown) - 1]))


def test_infrared_that_is_tagged_as_alpha_is_opaque(server, served):
    pixels = cases.with_gap(cases.bands(4), 0)
    layer, source = served(pixels)
    assert source.colorinterp == tuple(RGBA)
    for each in [layer, server.define({"type": "Mosaic", "layers": [layer.name]})]:
        for query in [{}, {"bidx": "4,1,2"}, {"expression": "b4-b1"}]:
            np.testing.assert_array_equal(
                rgba(each.native(source, "png", **query))[..., 3], 255 * ~GAP
            )
        np.testing.assert_array_equal(
            rgba(each.native(source, "png", alpha="band"))[..., 3], pixels[3]
        )
        assert rgba(each.native(source, "png", alpha="none"))[..., 3].min() == 255
        found, valid = values(each.native(source, "tif", alpha="none"))
        assert valid.all() and (found == pixels).all()
    server.ask("PUT", f"{layer.path}/style", json={"alpha": "none"})
    assert layer.get("/statistics").json()["b4"]["min"] == 0


@pytest.mark.parametrize("alpha", [ramp(0, 255, "uint8"), np.full(GAP.shape, 128, "uint8")])
def test_real_partial_alpha_is_kept(served, alpha):
    layer, source = served(np.stack([*cases.bands(3), alpha]))
    np.testing.assert_array_equal(rgba(layer.native(source, "png"))[..., 3], alpha)


@pytest.mark.parametrize(
    ("dtype", "opaque"), [("f4", 1), ("f8", 255), ("f4", 65535), ("u2", 1), ("u1", 1)]
)
def test_alpha_may_end_at_one(server, tmp_path, dtype, opaque):
    pixels = np.stack([*cases.bands(3), ~GAP * opaque]).astype(dtype)
    with cases.create(path := tmp_path / "a.tif", pixels) as file:
        file.colorinterp = RGBA
        file.write(pixels)
    layer = server.upload(path)
    with rasterio.open(path) as source:
        for each in [layer, server.define({"type": "Mosaic", "layers": [layer.name]})]:
            np.testing.assert_array_equal(rgba(each.native(source, "png"))[..., 3], 255 * ~GAP)


def test_a_pixel_with_no_number_in_one_band_is_transparent(served):
    layer, source = served(np.stack([*cases.bands(3), GAP]).astype("uint16"))
    for missing in ["0/0", "nan", "NaN", "-inf"]:
        expression = f"where(b4==1,{missing},b1);b2;b3"
        found = rgba(layer.native(source, "png", expression=expression))
        np.testing.assert_array_equal(found[..., 3], 255 * ~GAP)
    counts = [
        band["count"] for band in layer.get("/statistics", expression=expression).json().values()
    ]
    assert counts == [(~GAP).sum(), GAP.size, GAP.size]


@for_corpus("raster/*")
def test_no_corpus_file_is_blank_black_or_washed_out(server, path):
    reply = server.session.put(f"{server.url}/layers/corpus", data=path.read_bytes())
    if "Earth" in reply.text and reply.status_code == 422:
        pytest.skip("it is a map of another planet")
    box = ",".join(map(str, reply.json()["bounds"]))
    window = f"/layers/corpus/bbox/{box}/400x400"
    with warnings.catch_warnings(action="ignore"):
        bands, valid = values(server.get(f"{window}.tif"))
    picture = rgba(server.get(f"{window}.png"))
    server.ask("DELETE", "/layers/corpus")
    assert picture[..., 3].sum() >= 0.9 * 255 * valid.sum()
    valid &= picture[..., 3] > 0
    shown = picture[valid].astype(int)
    # A white photograph is rightly white.
    is_white = bands.dtype == "uint8" and len(bands) == 3 and bands[:, valid].min() > 240
    if not is_white and any(len(np.unique(band[valid])) > 1 for band in bands[:3]):
        assert shown[:, 3].max() == 255 and np.ptp(shown[:, :3], axis=0).max() >= 64
    if valid.any() and len(np.unique(bands[0][valid])) > 16:
        # The commonest and the lowest value may be fills. The rest must not share one shade.
        levels, counts = np.unique(bands[0][valid], return_counts=True)
        rest = shown[~np.isin(bands[0][valid], levels[[0, counts.argmax()]]), :3]
        assert np.ptp(np.percentile(rest, [2, 98], axis=0), axis=0).max() >= 48
        assert np.median(rest.max(axis=1)) >= 24
