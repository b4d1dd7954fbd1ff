"""Bands that are chosen by their descriptions."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from support.server import rgba, values

PIXELS = np.random.default_rng(1).integers(1, 255, (5, 20, 20)).astype("uint8")
NAMES = ["B02", "B03", "B04", "B08", "Red edge"]
WINDOW = "/bbox/10,48,12,50/20x20"


@pytest.fixture
def described(write):
    def described(name, order=slice(None), west=10):
        place = {"crs": "EPSG:4326", "transform": Affine(0.1, 0, west, 0, -0.1, 50)}
        with rasterio.open(path := write(PIXELS[order], name, **place), "r+") as file:
            file.descriptions = NAMES[order]
        return path

    return described


def test_names_work_in_bands_and_in_expressions(server, described):
    layer = server.upload(described("a.tif"))
    blue, green, red, infrared, edge = PIXELS.astype(float)
    for params, expected in [
        ({"bands": "B08, red edge,1"}, [infrared, edge, blue]),
        ({"bands": "red,green,blue"}, [red, green, blue]),
        ({"expression": "(B08-B04)/(b08+red)"}, [(infrared - red) / (infrared + red)]),
        ({"expression": "`Red edge` - b4; b3"}, [edge - infrared, red]),
        (
            {"expression": "B02 in (1, 2, 3) or B03 not in (7, 9)"},
            [np.isin(blue, [1, 2, 3]) | ~np.isin(green, [7, 9])],
        ),
    ]:
        assert np.array_equal(values(layer.get(f"{WINDOW}.tif", **params))[0], expected), params
    picture = rgba(layer.get(f"{WINDOW}.png", bands="B08,B04,B03", rescale="0,255"))
    assert np.array_equal(picture[..., :3], np.dstack([infrared, red, green]))
    assert layer.get("/statistics", bands="B08").json()["B08"]["max"] == infrared.max()
    # The layer has a fifth band, but it is not Sentinel-2's B05.
    assert "B02, B03" in layer.problem(f"{WINDOW}.png", 400, expression="B05")
    assert "B02, B03" in layer.problem(f"{WINDOW}.png", 400, bands="swir")
    assert "either" in layer.problem(f"{WINDOW}.png", 400, bands="red", bidx=1)
    server.ask("PUT", f"{layer.path}/style", json={"bands": ["B08", "B04", "B03"]})
    assert np.array_equal(values(layer.get(f"{WINDOW}.tif"))[0], [infrared, red, green])
    assert np.array_equal(values(layer.get(f"{WINDOW}.tif", bidx=1))[0], [blue])


def test_a_mosaics_files_may_order_their_bands_differently(server, described):
    files = [described("a.tif"), described("b.tif", slice(None, None, -1), west=12)]
    layer = server.define(
        {"type": "Mosaic", "layers": [server.upload(file).name for file in files]}
    )
    assert np.array_equal(values(layer.get("/bbox/10,48,14,50/40x20.tif"))[0], np.tile(PIXELS, 2))
