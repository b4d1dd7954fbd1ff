"""Which blocks the GPU decodes, and what the CPU must do first."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import requests
from PIL import Image
from support import cases
from support.origin import Origin
from support.patience import PATIENCE
from support.seeding import Seeder
from support.server import Layer, rgba, values, wait_until

pytestmark = pytest.mark.usefixtures("gpu")

SAFE_CODECS = ["none", "deflate", "lzw"]
SETTINGS = ["--gpu-memory", "2GiB", "--tile-cache", "0"]
PIXELS = np.random.default_rng(1).integers(1, 40, (3, 256, 256), "uint8")
BLOCKS = 16
# With a range given, no statistics are read.
STYLE = {"rescale": "0,255"}


@pytest.fixture
def scene(write):
    """Writes a file of `BLOCKS` blocks, too small to need overviews."""
    return lambda compress: write(PIXELS, compress=compress, blockxsize=64, blockysize=64)


def decoded(server):
    """Blocks decoded by the CPU and by the GPU."""
    return [server.metric("blocks_decoded_total", backend=name) for name in ("cpu", "gpu")]


def assert_whole(layer, path):
    with rasterio.open(path) as source:
        np.testing.assert_array_equal(values(layer.native(source, "tif"))[0], source.read())


def damage_first_block(path):
    with rasterio.open(path) as source:
        offset = int(source.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1))
    with path.open("r+b") as file:
        file.seek(offset + 100)
        file.write(b"\xff" * 64)


@pytest.mark.parametrize("mode", ["gpu", "auto"])
@pytest.mark.parametrize("compress", SAFE_CODECS)
def test_unseen_blocks_are_decoded_in_the_images_own_batch(start, scene, compress, mode):
    server = start(path := scene(compress), *SETTINGS, backend=mode)
    assert_whole(Layer(server, "raster"), path)
    assert decoded(server) == [0, BLOCKS]
    assert server.metric("gpu_transfers_total", direction="h2d") == 1


def test_requests_that_miss_the_same_blocks_decode_them_once(start, scene):
    server = start(path := scene("deflate"), *SETTINGS, backend="gpu")
    with rasterio.open(path) as source:
        box = ",".join(map(repr, source.bounds))
    url, query = f"{server.url}/layers/raster/bbox/{box}", {"crs": cases.UTM_33_NORTH} | STYLE

    def ask(width):
        return requests.get(f"{url}/{width}x256.png", query, timeout=PATIENCE).status_code

    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(ask, range(256, 288))) == {200}
    assert decoded(server) == [0, BLOCKS]


@pytest.mark.parametrize("compress", SAFE_CODECS)
def test_an_upload_is_verified_on_the_gpu(start, scene, compress):
    server = start(*SETTINGS, backend="auto")
    server.upload(scene(compress))
    assert decoded(server) == [0, BLOCKS]


@pytest.mark.parametrize("compress", SAFE_CODECS)
def test_statistics_are_decoded_on_the_gpu(start, scene, compress):
    server = start(scene(compress), *SETTINGS, backend="auto")
    found = Layer(server, "raster").get("/statistics").json()
    assert [band["sum"] for band in found.values()] == PIXELS.sum((1, 2)).tolist()
    assert decoded(server) == [0, BLOCKS]


def built_overviews(server, layer):
    """The derived file that a zoomed-out tile reads. It is deleted, to be built again."""
    layer.tile(layer.centre_tile(-4), **STYLE)
    (path,) = server.data.glob("derived/*.sample.tif")
    content = path.read_bytes()
    path.unlink()
    return content


@pytest.mark.parametrize(
    ("dtype", "options", "blocks"),
    [
        ("uint8", {"compress": "none", "blockxsize": 256, "blockysize": 256}, 5 * 6),
        ("int16", {"compress": "lzw", "predictor": 2, "tiled": False, "blockysize": 4}, 275),
        ("float32", {"predictor": 3, "blockxsize": 512, "blockysize": 512}, 3 * 3),
    ],
)
@pytest.mark.parametrize("is_remote", [False, True])
def test_overviews_are_built_from_blocks_that_the_gpu_decodes(
    start, write, is_remote, dtype, options, blocks
):
    path = write(np.random.default_rng(4).uniform(0, 99, (1100, 1300)).astype(dtype), **options)
    origin, files = Origin(), []
    source = origin.put("/raster.tif", path.read_bytes()) if is_remote else path
    for mode in ("cpu", "gpu"):
        # The smallest budget, so that the blocks take several batches.
        server = start(source, "--gpu-memory", "48MiB", backend=mode)
        files.append(built_overviews(server, Layer(server, "raster")))
    origin.stop()
    codec = options.get("compress", "deflate")
    assert server.metric("blocks_decoded_total", backend="gpu", codec=codec) == blocks
    assert files[0] == files[1]


def test_a_damaged_block_fails_building_overviews_with_the_cpus_error(start, write):
    pixels = np.random.default_rng(5).integers(0, 99, (1100, 1300), "uint8")
    damage_first_block(path := write(pixels))
    errors = []
    for mode in ("cpu", "gpu"):
        layer = Layer(start(path, *SETTINGS, backend=mode), "raster")
        x, y, z = layer.centre_tile(-4)
        errors.append(layer.problem(f"/tiles/{z}/{x}/{y}.png", 422, **STYLE))
    assert errors[0] == errors[1] and "is corrupt" in errors[0]


@pytest.mark.parametrize("compress", ["deflate", "lzw"])
def test_a_damaged_block_gets_the_cpus_error(start, scene, compress):
    damage_first_block(path := scene(compress))
    with rasterio.open(path) as source:
        windows = [source.window_bounds(((top, top + 32), (8, 40))) for top in (8, 200)]
    damaged, sound = (f"/bbox/{','.join(map(repr, box))}/32x32.tif" for box in windows)
    errors = []
    for mode in ("cpu", "gpu", "auto"):
        server = start(path, *SETTINGS, backend=mode)
        layer = Layer(server, "raster")
        errors.append([layer.problem(damaged, 422, crs=cases.UTM_33_NORTH) for _ in range(2)])
        errors[-1].append(server.problem("PUT", "/layers/new", 422, data=path.read_bytes()))
        found = values(layer.get(sound, crs=cases.UTM_33_NORTH))[0]
        np.testing.assert_array_equal(found, PIXELS[:, 200:232, 8:40])
        assert server.metric("gpu_fallbacks_total") == (mode != "cpu")
    assert errors[0] == errors[1] == errors[2] and "is corrupt" in errors[0][0]


def test_blocks_that_exceed_a_batch_are_loaded_first(start, write):
    pixels = np.random.default_rng(2).random((50, 256, 256), "float32")
    path = write(pixels, compress="none", blockxsize=128, blockysize=128)
    # That leaves a batch 8 MiB to send, and the blocks have 12.5.
    server = start(path, "--gpu-memory", "256MiB", backend="gpu")
    with rasterio.open(path) as source:
        found = values(Layer(server, "raster").native(source, "tif", bidx=50))[0]
    np.testing.assert_array_equal(found[0], pixels[-1])
    assert decoded(server) == [0, 4] and server.metric("gpu_fallbacks_total") == 0
    assert server.metric("gpu_batches_total", kind="decode") > 0


def test_a_scan_does_not_evict_the_gpus_popular_blocks(start, write):
    # Over twice as large as the smallest cache.
    pixels = np.stack([cases.pattern(3600, 3600, phase) for phase in (0, 50, 99)])
    path = write(pixels, compress="none", blockxsize=256, blockysize=256)
    # Building overviews would be another scan.
    with rasterio.open(path, "r+") as file:
        file.build_overviews([4, 16])
    server = start(path, "--gpu-memory", "48MiB", "--tile-cache", "0", backend="gpu")
    layer = Layer(server, "raster")
    with rasterio.open(path) as source:
        middles = [(start, start + 16) for start in range(120, 3600, 256)]
        popular, *scan = (source.window_bounds((y, x)) for y in middles for x in middles)

    def decoded_for(boxes):
        before = server.metric("blocks_decoded_total", codec="none")
        for box in boxes:
            layer.get(f"/bbox/{','.join(map(repr, box))}/16x16.tif", crs=cases.UTM_33_NORTH)
        return server.metric("blocks_decoded_total", codec="none") - before

    assert decoded_for([popular] * 2) == 1
    # Only a use that comes a second later counts as another visit.
    time.sleep(1.1)
    assert decoded_for([popular]) == 0
    assert decoded_for(scan) == len(scan)
    assert [decoded_for([popular]), decoded_for(scan[:1])] == [0, 1]


def test_seeding_on_the_gpu_decodes_no_block_twice(binary, scene, tmp_path):
    seed = Seeder(binary, tmp_path / "data", "gpu")
    flags = ["--zoom", 13, "--query", "rescale=0,255", "--log-level", "debug"]
    counts = seed(scene("deflate"), tmp_path / "tiles.pmtiles", *flags)
    assert counts.gpu > 0 and f"cpu_blocks=0.0 gpu_blocks={BLOCKS}.0" in counts.log


def test_seeding_builds_overviews_from_blocks_that_the_gpu_decodes(binary, write, tmp_path):
    path = write(np.random.default_rng(4).integers(1, 99, (1100, 1300), "uint8"))
    flags = ["--zoom", 9, "--query", "rescale=0,255", "--log-level", "debug"]
    for mode in ("cpu", "gpu"):
        counts = Seeder(binary, tmp_path / "data", mode)(path, tmp_path / mode, *flags)
    with rasterio.open(path) as file:
        blocks = len(list(file.block_windows()))
    assert float(re.search(r"gpu_blocks=(\S+)", counts.log)[1]) > blocks
    assert "cpu_blocks=0.0" in counts.log
    on_cpu, on_gpu = (sorted((tmp_path / mode).rglob("*.png")) for mode in ("cpu", "gpu"))
    assert on_cpu
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        assert np.array_equal(*(Image.open(tile).convert("RGBA") for tile in (expected, found)))


@pytest.mark.parametrize(
    ("compress", "flags"), [("zstd", []), ("deflate", ["--gpu-inflate", "nvcomp"])]
)
def test_nvcomp_decodes_only_verified_or_trusted_files(start, scene, compress, flags):
    path = scene(compress)
    server = start(path, *SETTINGS, *flags, "--trust-sources", backend="gpu")
    wait_until(lambda: decoded(server) == [0, BLOCKS])
    assert_whole(Layer(server, "raster"), path)
    server = start(path, *SETTINGS, *flags, backend="gpu")
    wait_until(lambda: list(server.data.glob("derived/*.verified")))
    assert decoded(server) == [BLOCKS, 0]
    server = start(path, *SETTINGS, *flags, backend="gpu")
    wait_until(lambda: decoded(server) == [0, BLOCKS])
    assert_whole(Layer(server, "raster"), path)


@pytest.mark.parametrize("inflate", ["auto", "nvcomp", "own"])
def test_each_gpu_inflater_gives_the_cpus_tiles(start, scene, inflate):
    tiles = []
    for mode in ("cpu", "gpu"):
        layer = start(*SETTINGS, "--gpu-inflate", inflate, backend=mode).upload(scene("deflate"))
        tiles.append(rgba(layer.tile(layer.centre_tile())))
    np.testing.assert_array_equal(*tiles)
    assert layer.server.metric("gpu_fallbacks_total") == 0
