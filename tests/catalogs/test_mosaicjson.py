"""MosaicJSON that cogeo-mosaic writes, as a layer."""

import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from cogeo_mosaic.backends import MosaicBackend
from cogeo_mosaic.mosaic import MosaicJSON
from support.programs import need_corpus
from support.server import MERCATOR, Layer, values
from support.stac import save

ZOOM = 10
TILE = MERCATOR.tile(13.7, 47.8, ZOOM)


@pytest.fixture
def files(write):
    """Three files on the pixels of `TILE`, which overlap like shingles."""
    bounds = MERCATOR.xy_bounds(TILE)
    size = (bounds.right - bounds.left) / 256

    def shingle(number):
        grid = Affine(size, 0, bounds.left + 70 * number * size, 0, -size, bounds.top)
        pixels = np.full((1, 256, 100), number + 1, "uint8")
        return str(write(pixels, f"site/{number}.tif", crs="EPSG:3857", transform=grid))

    return [shingle(number) for number in range(3)]


def document(tiles, **more):
    return {"mosaicjson": "0.0.3", "minzoom": ZOOM, "maxzoom": ZOOM, "tiles": tiles, **more}


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 1, 0)])
def test_files_lie_in_the_documents_order(server, files, tmp_path, order):
    mosaic = MosaicJSON.from_urls([files[number] for number in order], minzoom=ZOOM, maxzoom=ZOOM)
    with MosaicBackend(str(tmp_path / "mosaic.json.gz"), mosaic_def=mosaic) as backend:
        backend.write()
        expected, _ = backend.tile(*TILE)
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "mosaic.json.gz")})
    assert layer.get().json()["bounds"] == pytest.approx(mosaic.bounds)
    pixels, has_data = values(layer.tile(TILE, ".tif"))
    assert np.array_equal(has_data, expected.mask > 0)
    assert np.array_equal(pixels[:, has_data], expected.data[:, has_data])


def test_it_is_served_in_place_and_uploaded(start, files, tmp_path):
    listed = {MERCATOR.quadkey(TILE): ["1.tif", "0.tif"]}
    server = start(
        save(tmp_path / "site/here.json", document(listed)), "--allow", tmp_path / "site"
    )
    uploaded = server.define(document(listed, asset_prefix=f"{tmp_path}/site/"))
    for layer in [Layer(server, "here"), uploaded]:
        assert values(layer.tile(TILE, ".tif"))[0][0, 0, [0, 80, 160]].tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    ("mosaic", "status", "words"),
    [
        (document({"012": ["/a.tif"]}), 422, "zoom level 10"),
        (document({"0" * ZOOM: ["a.tif"]}), 422, "relative path"),
        (document({"0" * ZOOM: ["/etc/a.tif"]}), 403, "--allow"),
        (document({}), 422, "no items"),
        (document({}, tilematrixset={"id": "WorldCRS84Quad"}), 422, "WorldCRS84Quad"),
    ],
)
def test_refusals_name_their_cause(server, mosaic, status, words):
    assert words in server.problem("PUT", "/layers/no", status, json=mosaic)


@pytest.mark.parametrize("name", ["mosaic.json", "mosaic.json.gz"])
def test_the_corpus(server, tmp_path, name):
    folder = shutil.copytree(need_corpus("mosaicjson/*")[0], tmp_path / "corpus")
    layer = server.define({"type": "Mosaic", "url": str(folder / name)})
    with rasterio.open(folder / "cog1.tif") as file:
        pixels, has_data = values(layer.native(file, "tif", resampling="nearest"))
        on_top = file.dataset_mask() > 0
        assert np.array_equal(pixels[:, on_top], file.read()[:, on_top])
        assert has_data[~on_top].any()
