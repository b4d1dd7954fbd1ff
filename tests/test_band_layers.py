"""`Bands` layers, against NumPy and against the layers that their bands come from."""

import numpy as np
import pytest
from affine import Affine
from pyproj import Transformer
from support.acquisitions import CRS, NORTH, SIDE, WEST, WINDOW, Acquisition, grid, ndvi
from support.server import Layer, rgba, values, wait_until

RANDOM = np.random.default_rng(5)
RED, NIR = RANDOM.integers(1, 4000, (2, 1, SIDE, SIDE)).astype("uint16")
COARSE = RANDOM.random((2, SIDE // 2, SIDE // 2)).astype("float32")


def bands(**listed):
    return {"type": "Bands", "bands": listed}


def url(path, **style):
    return {"url": str(path), "style": style}


def read(layer, **params):
    found, valid = values(layer.get(f"{WINDOW}.tif", crs=CRS, **params))
    return np.where(valid, found, np.nan)


@pytest.fixture
def files(write):
    named = [("red", RED, 10), ("nir", NIR, 10), ("coarse", COARSE, 20)]
    return {name: write(pixels, f"{name}.tif", **grid(metres)) for name, pixels, metres in named}


def test_bands_come_from_files_and_layers_in_the_order_listed(server, files):
    nir = server.upload(files["nir"])
    layer = server.define(
        bands(red=url(files["red"]), nir={"layer": nir.name}, a=url(files["coarse"], bidx=2))
    )
    assert [band["name"] for band in layer.get().json()["bands"]] == ["red", "nir", "a"]
    coarse = COARSE[1:].repeat(2, 1).repeat(2, 2)
    assert np.array_equal(read(layer), np.concatenate([RED, NIR, coarse]))
    due = ndvi(RED.astype(float), NIR) * coarse
    assert np.array_equal(read(layer, expression="(nir-red)/(nir+red)*a"), due)
    masked = np.where(coarse > 0.5, np.nan, RED)
    assert np.array_equal(read(layer, bands="red", mask="a > 0.5"), masked, equal_nan=True)
    # A band is measured on its own pixels.
    assert layer.get("/statistics", bands="a").json()["a"]["count"] == COARSE[1].size
    assert layer.get("/statistics", bands="nir").json()["nir"]["sum"] == NIR.sum()
    assert "Bands layer" in server.problem("DELETE", nir.path, 409)


def test_a_band_in_another_crs_is_warped_as_its_own_layer_is(server, files, write):
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(WEST + 200, NORTH)
    other = write(
        NIR, "degrees.tif", crs="EPSG:4326", transform=Affine(2e-4, 0, lon, 0, -2e-4, lat)
    )
    layer = server.define(bands(red=url(files["red"]), nir=url(other)))
    for kernel in "nearest", "bilinear":
        due = read(server.upload(other), resampling=kernel)
        assert 0.2 < np.isnan(due).mean() < 0.8
        assert np.array_equal(read(layer, resampling=kernel), [RED[0], due[0]], equal_nan=True)
    # A picture that lacked a band would have a false colour.
    picture = rgba(layer.get(f"{WINDOW}.png", crs=CRS, bands="red,nir,red"))
    assert np.array_equal(picture[..., 3] == 0, np.isnan(due[0]))


def test_one_expression_spans_dates(server, tmp_path):
    before, after = Acquisition("20200704"), Acquisition("20230704")
    for scene in before, after:
        scene.write(tmp_path)
    scenes = server.define({"type": "Mosaic", "url": str(tmp_path)})

    def of_year(year):
        return {"layer": scenes.name, "style": {"datetime": year, "expression": "nir/red"}}

    layer = server.define(bands(before=of_year("2020"), after=of_year("2023")))
    first, last = (np.divide(*scene.reflectance("B08", "B04")) for scene in (before, after))
    found = read(layer, expression="after-before")[0]
    np.testing.assert_allclose(found, last - first, atol=1e-5, equal_nan=True)
    missing = server.problem("PUT", "/layers/none", 422, json=bands(a=of_year("2021")))
    assert 'the band "a"' in missing and "the nearest is of 2020-07-04" in missing


def test_a_products_band_has_its_nodata_and_its_scale(server, tmp_path):
    scene = Acquisition("20230704")
    scene.write(tmp_path)
    layer = server.define(bands(red=url(scene.path(tmp_path, "B04"))))
    due = scene.reflectance("B04")
    np.testing.assert_allclose(read(layer, unscale="true"), due, atol=1e-6, equal_nan=True)


def test_a_mosaic_of_bands_layers_merges_them(server, files):
    pairs = [("red", "nir"), ("nir", "red")]
    layers = [server.define(bands(a=url(files[a]), b=url(files[b]))).name for a, b in pairs]
    mosaic = server.define({"type": "Mosaic", "layers": layers})
    assert np.array_equal(read(mosaic, bands="b", pixel_selection="highest"), np.maximum(RED, NIR))
    other = server.define(bands(c=url(files["red"]), d=url(files["nir"]))).name
    definition = {"type": "Mosaic", "layers": [*layers, other]}
    assert "c, d where" in server.problem("PUT", "/layers/none", 422, json=definition)


def test_the_layer_follows_its_files_and_survives_a_restart(start, files, write, tmp_path):
    server = start("--allow", tmp_path)
    member = server.upload(files["nir"])
    layer = server.define(bands(z=url(files["red"]), a={"layer": member.name}))
    server.upload(files["red"], member.name)
    write(NIR, "red.tif", **grid(10))

    def is_swapped():
        reply = server.session.get(f"{server.url}{layer.path}{WINDOW}.tif?crs={CRS}")
        return reply.ok and np.array_equal(values(reply)[0], [NIR[0], RED[0]])

    wait_until(is_swapped)
    assert np.array_equal(read(Layer(start("--allow", tmp_path), layer.name)), [NIR[0], RED[0]])


def test_bad_definitions_say_what_is_wrong(server, files):
    for definition, status, message in [
        (bands(), 422, "from 1 to"),
        (bands(a={}), 422, '"url" or "layer"'),
        (bands(a="red.tif"), 422, '{"url":FILE}'),
        (bands(a={"path": "red.tif"}), 422, "unknown field `path`"),
        (bands(a=url(files["coarse"])), 422, "it has 2 bands"),
        (bands(a=url(files["red"], datetime="2020")), 422, "one file"),
        (bands(a={"layer": "absent"}), 422, "no such layer"),
        (bands(**{"a,b": url(files["red"])}), 422, "comma"),
        (bands(a=url(__file__)), 403, "--allow"),
    ]:
        assert message in server.problem("PUT", "/layers/none", status, json=definition)
    layer = server.define(bands(a=url(files["red"])))
    assert "one scene" in layer.problem(f"{WINDOW}.png", 400, crs=CRS, datetime="2020")
