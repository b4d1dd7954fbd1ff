"""What reading a JPEG 2000 file on an HTTP server costs."""

import pytest
import rasterio
from support.jp2 import (
    LOSSLESS,
    SENTINEL,
    assert_level_is_gdals,
    assert_levels_are_gdals,
    landscape,
    tiles,
    write_jp2,
)
from support.server import Layer, values

HEAD = 64 << 10
SIDE, TILE = 3072, 512
TILES = (SIDE // TILE) ** 2


@pytest.fixture(scope="module")
def band():
    return landscape("uint16", shape=(SIDE, SIDE), bits=15)


def served(start, web, path, backend="cpu"):
    url = web.put("scene.jp2", path.read_bytes())
    layer = Layer(start(url, "--tile-cache", "0", backend=backend), "scene")
    layer.get()
    return layer


def window(layer, left, top, side):
    west, north = 500_000 + 10 * left, 5_000_000 - 10 * top
    bounds = f"{west},{north - 10 * side},{west + 10 * side},{north}"
    return values(layer.get(f"/bbox/{bounds}/{side}x{side}.tif", crs="EPSG:32633"))[0]


@pytest.mark.parametrize("plt", ["yes", "no"])
@pytest.mark.parametrize("tlm", ["yes", "no"])
def test_a_level_reads_only_the_start_of_each_tile(start, web, tmp_path, band, backend, tlm, plt):
    path = write_jp2(tmp_path / "band.jp2", band, tlm=tlm, plt=plt, **SENTINEL | tiles(TILE))
    size, layer = path.stat().st_size, served(start, web, path, backend)
    # Looking for side files costs requests too, but no bytes of the file.
    assert [read for read in web.reads() if read > 1024] == [HEAD]

    with rasterio.open(path, overview_level=3) as coarsest:
        assert_level_is_gdals(layer, coarsest)
    reads = web.reads()
    # Without TLM, the tiles are found by searching for their markers from several points at once.
    assert len(reads) <= TILES + (0 if tlm == "yes" else 30)
    assert sum(reads) < size / (50 if tlm == "yes" else 4)

    with rasterio.open(path, overview_level=1) as quarter:
        assert_level_is_gdals(layer, quarter)
    reads = web.reads()
    assert len(reads) <= TILES + 4 and sum(reads) < size / 8

    assert (window(layer, 2100, 2100, 200) == band[:, 2100:2300, 2100:2300]).all()
    (read,) = web.reads()
    assert read < 1.5 * size / TILES
    # Tiles that follow each other in the file come in one request.
    assert (window(layer, 2000, 1000, 200) == band[:, 1000:1200, 2000:2200]).all()
    assert len(web.reads()) == 2
    window(layer, 2100, 2100, 200)
    assert web.reads() == []


@pytest.mark.parametrize("plt", ["yes", "no"])
def test_a_window_of_one_large_tile_reads_only_its_code_blocks(start, web, tmp_path, band, plt):
    path = write_jp2(tmp_path / "band.jp2", band, plt=plt, **SENTINEL | tiles(SIDE))
    size, layer = path.stat().st_size, served(start, web, path)
    web.reads()
    assert (window(layer, 2500, 2500, 200) == band[:, 2500:2700, 2500:2700]).all()
    reads = web.reads()
    # The window's block is a ninth of the image. Without PLT, every packet's header is read once.
    assert len(reads) < 90 and sum(reads) < size / (3 if plt == "yes" else 1.5)
    assert (window(layer, 2500, 100, 200) == band[:, 100:300, 2500:2700]).all()
    assert sum(web.reads()) < size / 3


def test_boxes_after_the_codestream_cost_one_more_request(start, web, tmp_path):
    options = LOSSLESS | {"geoboxes_after_jp2c": "yes", "resolutions": 1}
    path = write_jp2(tmp_path / "band.jp2", landscape(shape=(1100, 1300)), **options)
    layer = served(start, web, path)
    assert len([read for read in web.reads() if read > 1024]) == 2
    assert_levels_are_gdals(layer, path)
    # This one needs built overviews.
    assert layer.tile(layer.centre_tile(-3)).ok


def test_a_damaged_remote_file_is_a_422(start, web, tmp_path):
    path = write_jp2(tmp_path / "band.jp2", landscape(), **LOSSLESS | tiles(128))
    content = path.read_bytes()
    at = content.rindex(b"\xff\x90")
    path.write_bytes(content[:at] + bytes(4) + content[at + 4 :])
    layer, whole = served(start, web, path), "/bbox/500000,4996670,504210,5000000/421x333.tif"
    assert "no tile-part starts" in layer.problem(whole, 422, crs="EPSG:32633")
    assert window(layer, 10, 10, 50).shape == (1, 50, 50)
