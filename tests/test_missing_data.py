"""Which pixels are data: those that GDAL's mask keeps."""

import numpy as np
import pytest
import rasterio
from support import cases
from support.server import Layer, values

LARGEST = float(np.finfo("float32").max)


@pytest.mark.parametrize(
    ("dtype", "nodata", "samples"),
    [
        ("float64", 1e20, [np.float32(1e20), 1.00001e20]),
        ("float64", -3.40282306e38, [np.float32(-3.40282306e38), -3.3e38]),
        ("float64", -9999, [-9999.004, -9998.996, -9999.006]),
        ("float64", -1.7e308, [-1.79e308, -1e307, -1e300]),
        ("float32", -9999, [-9999.003, -9998.997, -9999.006]),
        ("float32", -3.4e38, [-LARGEST, -1e36, -1e35, LARGEST]),
        ("float32", -LARGEST, [-3.4e38, -1e32, -1e30]),
        ("float32", 0, [0, -0.0, 1e-30]),
        ("int16", -9999.5, [-9999, -10000]),
    ],
)
def test_nodata_is_matched_as_gdal_matches_it(served, dtype, nodata, samples):
    layer, source = served(np.array([[*samples, 5]], dtype), nodata=nodata)
    due = source.read_masks(1) > 0
    assert due.any() and not due.all()
    np.testing.assert_array_equal(values(layer.native(source, "tif"))[1], due)
    assert layer.get("/statistics").json()["b1"]["valid_pixels"] == due.sum()


def keyed(path, key, side=160, **options):
    """Colours of which only a square has the whole key; a stripe has part of it."""
    pixels = np.stack([cases.pattern(side, side) // 4 + 100] * 3)
    pixels[0, : side // 8] = key[0]
    pixels[:, side // 4 : side // 2, side // 4 : side // 2] = np.reshape(key, (3, 1, 1))
    with cases.create(path, pixels, **options) as file:
        file.write(pixels)
        file.update_tags(NODATA_VALUES=" ".join(map(str, key)))
    return path


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("key", [(0, 0, 0), (255, 0, 255)])
def test_nodata_values_mask_the_pixels_that_match_in_every_band(server, tmp_path, key, interleave):
    layer = server.upload(path := keyed(tmp_path / "a.tif", key, interleave=interleave))
    with rasterio.open(path) as source:
        due = source.read_masks(1) > 0
        assert due.mean() == 15 / 16
        for resampling in ("nearest", "bilinear", "mode"):
            found, valid = values(layer.native(source, "tif", bidx=1, resampling=resampling))
            np.testing.assert_array_equal(valid, due)
            np.testing.assert_array_equal(found[0][due], source.read(1)[due])
    assert layer.get("/statistics").json()["b1"]["valid_pixels"] == due.sum()


@pytest.mark.parametrize("resampling", ["nearest", "cubic"])
def test_nodata_values_leave_no_rim_in_overviews(server, tmp_path, resampling):
    layer = server.upload(path := keyed(tmp_path / "a.tif", (255, 0, 255), side=2100))
    with rasterio.open(path) as source:
        window = f"/bbox/{','.join(map(repr, source.bounds))}/200x200.tif"
    found, valid = values(layer.get(window, crs=cases.UTM_33_NORTH, resampling=resampling))
    assert valid.mean() == pytest.approx(15 / 16, abs=0.005)
    assert found[1][valid].min() >= 100 and found[2][valid].max() <= 170


def test_nodata_values_are_read_from_an_aux_xml(start, write):
    path = write(cases.with_gap(cases.bands(3), 0))
    path.with_suffix(".tif.aux.xml").write_text(
        '<PAMDataset><Metadata><MDI key="NODATA_VALUES">0 0 0</MDI></Metadata></PAMDataset>'
    )
    with rasterio.open(path) as source:
        valid = values(Layer(start(path), "raster").native(source, "tif"))[1]
        np.testing.assert_array_equal(valid, source.read_masks(1) > 0)
    np.testing.assert_array_equal(valid, ~cases.gap())


def test_a_mosaic_keeps_the_nodata_that_its_layers_have_saved(server, served):
    top, source = served(cases.with_gap(cases.pattern(), 0))
    below, _ = served(np.full_like(cases.pattern(), 7))
    mosaic = server.define({"type": "Mosaic", "layers": [top.name, below.name]})
    before = mosaic.native(source, "tif")
    server.ask("PUT", f"{top.path}/style", json={"nodata": 0})
    after = mosaic.native(source, "tif")
    assert before.headers["ETag"] != after.headers["ETag"]
    np.testing.assert_array_equal(values(after)[0][0], cases.with_gap(cases.pattern(), 7))
    assert mosaic.get("/statistics").json()["b1"]["min"] == 7
