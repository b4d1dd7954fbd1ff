"""Formats, headers, the tile cache, errors and metrics."""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import morecantile
import numpy as np
import pytest
import rasterio
import requests
from PIL import Image
from rio_cogeo import cog_validate
from support import cases
from support.patience import PATIENCE
from support.server import MERCATOR, Layer, rgba, values, wait_until

METRICS = """http_requests_total http_request_duration_seconds_count cache_requests_total
cache_bytes tiles_rendered_total blocks_decoded_total stage_duration_seconds_count queue_depth
gpu_batches_total gpu_batch_size_count gpu_transfers_total gpu_transfer_bytes_total gpu_syncs_total
gpu_fallbacks_total gpu_memory_bytes"""


@pytest.mark.parametrize(("scale", "side"), [("", 256), ("@2x", 512)])
def test_a_tif_is_a_valid_cog_with_the_pngs_pixels(served, tmp_path, scale, side):
    layer, _ = served(cases.with_gap(cases.bands(3), 0), nodata=0, photometric="rgb")
    tile, path = layer.centre_tile(), tmp_path / "tile.tif"
    path.write_bytes(layer.tile(tile, f"{scale}.tif").content)
    assert cog_validate(path, strict=True) == (True, [], [])
    with rasterio.open(path) as file:
        assert (file.crs.to_epsg(), file.block_shapes[0], file.compression.name) == (
            3857,
            (side, side),
            "deflate",
        )
        assert file.mask_flag_enums[0] == [rasterio.enums.MaskFlags.per_dataset]
        assert np.allclose(file.bounds, MERCATOR.xy_bounds(tile), rtol=0, atol=1e-6)
        due = np.dstack([*file.read(), file.dataset_mask()])
    assert 0 < due[..., 3].mean() < 255
    np.testing.assert_array_equal(rgba(layer.tile(tile, f"{scale}.png")), due)


def test_a_large_window_is_a_valid_cog(served, tmp_path):
    layer, source = served(cases.pattern(1000, 700))
    (tmp_path / "w.tif").write_bytes((reply := layer.native(source, "tif")).content)
    assert cog_validate(tmp_path / "w.tif")[:2] == (True, [])
    np.testing.assert_array_equal(values(reply)[0], source.read())


@pytest.mark.parametrize(("extension", "kind"), [("jpg", "JPEG"), ("webp", "WEBP")])
@pytest.mark.parametrize("count", [1, 3])
def test_lossy_formats_resemble_the_png(served, extension, kind, count):
    rows, cols = np.indices((cases.HEIGHT, cases.WIDTH))
    layer, source = served(
        cases.with_gap(np.stack([20 + cols, 20 + rows, 200 - rows][:count]).astype("uint8"), 0),
        nodata=0,
    )
    reply, due = layer.native(source, extension), rgba(layer.native(source, "png"))
    assert (Image.open(io.BytesIO(reply.content)).format, reply.headers["Content-Type"]) == (
        kind,
        f"image/{kind.lower()}",
    )
    assert np.abs(rgba(reply).astype(int) - due)[~cases.gap()].mean() < 3
    np.testing.assert_array_equal(rgba(reply)[..., 3], due[..., 3] if extension == "webp" else 255)


def test_a_tile_outside_the_data_is_blank(served):
    layer, _ = served(cases.elevation())
    assert rgba(layer.get("/tiles/9/0/0@2x.png")).shape == (512, 512, 4)
    assert (
        not rgba(layer.get("/tiles/9/0/0.png")).any()
        and not values(layer.get("/tiles/9/0/0.tif"))[1].any()
    )


def test_headers(server, served, backend):
    layer, _ = served(cases.pattern(phase=5))
    tile = layer.centre_tile()
    first, path = (
        layer.tile(tile, rescale="1,200"),
        f"{layer.path}/tiles/{tile.z}/{tile.x}/{tile.y}.png",
    )
    assert (first.headers["X-Tilery-Cache"], first.headers["X-Tilery-Backend"]) == ("miss", backend)
    assert "dur=" in first.headers["Server-Timing"]
    assert first.headers["Cache-Control"] and first.headers["ETag"].startswith('W/"')
    # The same request, spelled otherwise.
    path += "?_=17&resampling=NEAREST&rescale=[1.0,2e2]&bidx=1"
    head = server.ask("HEAD", path)
    assert (head.content, head.headers["X-Tilery-Cache"], int(head.headers["Content-Length"])) == (
        b"",
        "hit",
        len(first.content),
    )
    known = server.ask(
        "GET", path, 304, headers={"If-None-Match": f'"other", {first.headers["ETag"]}'}
    )
    assert (known.content, known.headers["ETag"]) == (b"", first.headers["ETag"])
    assert layer.tile(tile, rescale="1,201").headers["ETag"] != first.headers["ETag"]
    assert (
        server.ask("OPTIONS", path, 204).headers["Access-Control-Allow-Methods"]
        == "GET, HEAD, OPTIONS"
    )


def test_a_replaced_layer_never_serves_an_old_tile(start, backend, write):
    server, tags = start(backend=backend), []
    for level in (100, 200, 100):
        layer = server.upload(write(np.full((112, 160), level, "uint8")), "a")
        reply = layer.tile(layer.centre_tile())
        assert rgba(reply)[..., 0].max() == level
        tags.append(reply.headers["ETag"])
    assert tags[0] == tags[2] != tags[1]


def fetch_all(server, paths):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(lambda path: requests.get(server.url + path, timeout=PATIENCE), paths))


def test_equal_concurrent_requests_cost_one_render(start, backend, write):
    server = start(backend=backend)
    layer = server.upload(write(cases.pattern(1000, 1000)))
    replies = fetch_all(
        server, [f"{layer.path}/bbox/13.8,47.7,14.3,48/900x900.png?resampling=lanczos"] * 32
    )
    assert (
        len({reply.content for reply in replies}) == 1
        and server.metric("tiles_rendered_total") == 1
    )
    assert [
        server.metric("cache_requests_total", cache="tile", result=result)
        for result in ("hit", "miss")
    ] == [31, 1]


def test_the_caches_keep_to_their_budgets(start, write):
    server = start("--tile-cache", "300kB", "--block-cache", "400kB")
    layer = server.upload(
        write(np.random.default_rng(0).integers(0, 255, (3, 1000, 1000), "uint8"))
    )
    centre = layer.centre_tile(1)
    for x in range(-5, 5):
        layer.tile(morecantile.Tile(centre.x + x, centre.y, centre.z))
    assert 0 < server.metric("cache_bytes", cache="tile") <= 300_000
    assert 0 < server.metric("cache_bytes", cache="block") <= 400_000


@pytest.mark.parametrize("mode", ["gpu", "auto"])
def test_concurrent_tiles_share_batches_and_equal_the_cpus(start, gpu, write, mode):
    # Larger than the smallest device cache, so that blocks are evicted while batches run.
    path = write(
        np.stack([cases.pattern(3600, 3600, phase) for phase in (0, 50, 99)]),
        blockxsize=256,
        blockysize=256,
    )
    tiles = list(MERCATOR.tiles(13.85, 47.1, 15.2, 47.95, 12))
    paths = [f"/layers/a/tiles/{tile.z}/{tile.x}/{tile.y}.png" for tile in tiles]
    server = start()
    server.upload(path, "a")
    due = fetch_all(server, paths)
    server = start("--gpu-memory", "48MiB", "--tile-cache", "0", "--threads", "2", backend=mode)
    for found, expected in zip(fetch_all(server, paths), due, strict=True):
        np.testing.assert_array_equal(rgba(found), rgba(expected))
    assert (
        server.metric("gpu_fallbacks_total") == 0 and server.metric("gpu_memory_bytes") <= 48 << 20
    )
    on_gpu = server.metric("tiles_rendered_total", backend="gpu")
    if mode == "gpu":
        assert server.metric("gpu_batches_total", kind="render") < on_gpu == len(paths)


def test_a_full_device_cache_takes_in_what_is_asked_for_often(start, gpu, write):
    pixels = np.stack([cases.pattern(3600, 3600, phase) for phase in (0, 50, 99)])
    # A tile does not wait for nvCOMP, which decodes Zstd.
    path = write(pixels, compress="zstd", blockxsize=256, blockysize=256)
    flags = ["--gpu-memory", "48MiB", "--tile-cache", "0", "--log-level", "debug"]
    server = start(*flags, backend="auto")
    layer = server.upload(path)
    wait_until(lambda: "loaded on the device" in server.log())
    misses = partial(server.metric, "cache_requests_total", cache="gpu_block", result="miss")
    loads = partial(server.metric, "gpu_batches_total", kind="decode")
    # Only overviews fit, and these tiles share no block.
    middle, steps, before = MERCATOR.tile(14.55, 47.5, 13), (-9, -3, 3, 9), loads()
    tiles = [morecantile.Tile(middle.x + x, middle.y + y, 13) for x in steps for y in steps]
    assert {layer.tile(tile).headers["X-Tilery-Backend"] for tile in tiles} == {"cpu"}
    assert loads() - before <= 2

    def last_is_held():
        before = misses()
        layer.tile(tiles[-1])
        return misses() == before

    assert not last_is_held()
    wait_until(last_is_held)


@pytest.mark.parametrize(("room", "decoded"), [("64MiB", True), ("1KiB", False)])
def test_auto_readies_the_cpu_for_blocks_that_only_the_device_holds(
    start, gpu, write, room, decoded
):
    flags = ["--tile-cache", "0", "--block-cache", room]
    server = start(write(cases.bands(3), compress="deflate"), *flags, backend="auto")
    layer = Layer(server, "raster")
    # With a range given, the CPU reads no statistics.
    tile = partial(layer.tile, layer.centre_tile(), rescale="0,255")
    first = tile()
    assert first.headers["X-Tilery-Backend"] == "gpu"
    if decoded:
        wait_until(lambda: tile().headers["X-Tilery-Backend"] == "cpu")
    else:
        assert {tile().headers["X-Tilery-Backend"] for _ in range(5)} == {"gpu"}
    assert (server.metric("blocks_decoded_total", backend="cpu") > 0) == decoded
    np.testing.assert_array_equal(rgba(tile()), rgba(first))


def test_an_image_too_large_for_a_batch_falls_back_and_says_so(start, gpu, write):
    server = start("--gpu-memory", "48MiB", backend="gpu")
    reply = server.upload(write(cases.bands(3))).get("/bbox/13.8,47.9,13.9,48/2000x2000.png")
    assert reply.headers["X-Tilery-Backend"] == "cpu" and rgba(reply)[..., 3].any()
    assert (
        server.metric("gpu_fallbacks_total", reason="too_large") == 1
        and "too_large" in server.log()
    )


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/tiles/3/8/0.png", 404, "8 columns"),
        ("/tiles/99/0/0.png", 404, "zooms"),
        ("/tiles/1/-1/0.png", 404, "outside"),
        ("/tiles/1/99999999999999999999999/0.png", 404, "outside"),
        ("/tiles/a/0/0.png", 400, "whole number"),
        ("/tiles/0/0/0.gif", 400, ".webp"),
        ("/tiles/0/0/0@9x.png", 400, "@2x"),
        ("/nothing", 404, "route"),
        ("/tiles/0/0/0.png?bidx=4", 400, "has 3"),
        ("/tiles/0/0/0.png?bidx=0", 400, "first is 1"),
        ("/tiles/0/0/0.png?bidx=1,2", 400, "1 or 3"),
        ("/tiles/0/0/0.png?rescale=1", 400, "two numbers"),
        ("/tiles/0/0/0.png?rescale=nan,1", 400, "two numbers"),
        ("/tiles/0/0/0.png?resampling=gauss", 400, "lanczos"),
        ("/tiles/0/0/0.png?resamplng=cubic", 400, 'mean "resampling"'),
        ("/tiles/0/0/0.png?nodata=x", 400, "nodata"),
        ("/tiles/0/0/0.png?colormap_name=viridis", 400, "one band"),
        ("/tiles/0/0/0.png?bidx=1&colormap_name=x", 400, "viridis"),
        ('/tiles/0/0/0.png?bidx=1&colormap={"1":[300,0,0]}', 400, "300"),
        ("/tiles/0/0/0.png?expression=b9", 400, "band 9"),
        ("/tiles/0/0/0.png?expression=b1+b2", 400, "%2B"),
        ("/tiles/0/0/0.png?color_formula=gamma+R", 400, "gamma BANDS"),
        ('/tiles/0/0/0.png?algorithm=slope&algorithm_params={"azimuth":1}', 400, "z_exaggeration"),
        ("/tiles/0/0/0.jpg?algorithm=terrarium", 400, "corrupt"),
        ("/bbox/0,5,1,4/9x9.png", 400, "south below north"),
        ("/bbox/0,0,1,1/0x9.png", 400, "at least 1"),
        ("/bbox/0,0,1,1/9000x9.png", 413, "4096"),
        ("/bbox/0,0,1,1/9x9.png?crs=EPSG:1", 400, "crs"),
        ("/point/10,95", 400, "longitude,latitude"),
        ("/statistics?histogram_bins=0", 400, "histogram_bins"),
    ],
)
def test_errors_name_the_cause(served, path, status, cause):
    assert cause in served(cases.bands(3))[0].problem(path, status)


def test_service_routes(start):
    server = start()
    assert [server.metric(name) for name in METRICS.split()[2:]] == [0] * 13
    assert server.metric(METRICS.split()[0], route="metrics", status=200) == 13
    assert server.metric(METRICS.split()[1], route="metrics") == 14
    assert server.get("/healthz").ok and server.get("/readyz").ok
    assert "GET" in server.problem("POST", "/layers", 405)
