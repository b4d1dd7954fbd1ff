"""Files on HTTP servers, served in place."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import geopandas
import numpy as np
import pytest
import rasterio
import requests
import shapely
from PIL import Image
from support import cases
from support.features import geojson, window
from support.patience import PATIENCE
from support.programs import need
from support.scenes import AS_STORED, NORTH, WEST, ZOOM, Scene
from support.server import MERCATOR, Layer, environment, rgba, values, wait_until
from support.services import Nginx

HEAD = 64 << 10
BLOCK = 256 * 256


def source(url):
    return {"type": "Source", "url": url}


def refusal(server, url, status):
    return server.problem("PUT", "/layers/refused", status, json=source(url))


def box(columns, rows):
    """The path of an image of whole blocks, from the scene's first."""
    first = MERCATOR.xy_bounds(WEST, NORTH, ZOOM)
    last = MERCATOR.xy_bounds(WEST + columns - 1, NORTH + rows - 1, ZOOM)
    bounds = f"{first.left},{last.bottom},{last.right},{first.top}"
    return f"/bbox/{bounds}/{256 * columns}x{256 * rows}.png?crs=EPSG:3857&{AS_STORED}"


def test_a_cold_tile_costs_one_range_request_for_each_row_of_blocks(start, web, backend):
    scene = Scene(across=8)
    server = start(web.put("scene.tif", scene.content), "--tile-cache", "0", backend=backend)
    layer = Layer(server, "scene")
    layer.get()
    assert web.reads() == [HEAD]

    def blocks_read():
        return [round(read / BLOCK) for read in web.reads()]

    assert scene.shows_inside(layer, 0, 7)
    assert blocks_read() == [1]
    # A tile that fills a block has a mesh that reaches into those to its right and below.
    assert scene.shows(layer, 5, 5)
    assert blocks_read() == [2, 2]
    assert scene.shows(layer, 5, 5)
    assert blocks_read() == []
    # The default style looks once at the coarsest overview.
    assert scene.is_in(layer.get(scene.path(5, 5, query="")), 5, 5)
    assert blocks_read() == [1]
    assert server.metric("tiles_rendered_total", backend=backend) == 4
    assert server.metric("gpu_fallbacks_total") == 0
    # Only the overview that the style looks at is decoded on the CPU, if there is a GPU.
    assert server.metric("blocks_decoded_total", backend=backend) >= 5


def test_tiles_that_share_a_block_fetch_it_once(start, web):
    scene = Scene()
    layer = Layer(start(web.put("scene.tif", scene.content), "--tile-cache", "0"), "scene")
    web.reads()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(scene.shows_inside, [layer] * 8))
    assert len(web.reads()) == 1


def test_a_huge_header_takes_a_second_read_and_no_pixels(start, web, tmp_path, backend):
    path, side = tmp_path / "huge.tif", 256 * 200
    profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "tiled": True}
    place = {"crs": cases.UTM_33_NORTH, "transform": cases.UTM_GRID}
    with rasterio.open(path, "w", "GTiff", sparse_ok=True, **profile, **place) as file:
        file.write(Scene(across=8).pixels, 1, window=((0, 2048), (0, 2048)))
    server = start(web.put("huge.tif", path.read_bytes()), backend=backend)
    Layer(server, "huge").get()
    assert web.reads() == [HEAD, 8 * HEAD]


def test_awkward_files_give_the_pixels_that_local_ones_do(start, web, case, backend):
    server = start("--allow", web.url, backend=backend)
    for function in cases.CASES:
        path = case(function)
        local = server.upload(path)
        remote = server.define(source(web.put(path.name, path.read_bytes())))
        tile = local.centre_tile(-1) if local.get().json()["maxzoom"] else local.centre_tile()
        assert np.array_equal(rgba(remote.tile(tile)), rgba(local.tile(tile))), path.name


def test_a_file_in_strips_is_downloaded_once_when_first_drawn(start, web):
    scene = Scene(across=8, driver="GTiff")
    url = web.put("strips.tif", scene.content)
    layer = Layer(start(url, "--max-download", "1MiB"), "strips")
    assert "--max-download" in layer.problem(scene.path(), 413)
    layer = Layer(start(url), "strips")
    assert sum(web.reads()) == 2 * HEAD
    assert scene.shows(layer, 1, 1)
    assert len(web.reads()) == 1
    assert scene.shows(layer, 7, 7)
    assert scene.shows(Layer(start(url), "strips"), 3, 3)
    assert web.reads() == [HEAD]


def test_what_is_no_raster_is_named(start, web):
    server = start("--allow", web.url)
    assert "404" in refusal(server, f"{web.url}/absent.tif", 502)
    assert "not a TIFF" in refusal(server, web.put("page.tif", b"<html>"), 422)
    assert "empty" in refusal(server, web.put("empty.tif", b""), 422)
    assert "cut short" in refusal(server, web.put("cut.tif", Scene().content[:200_000]), 422)


def test_requests_and_redirects_stay_inside_allow(start, web):
    scene = Scene()
    for folder in ("open", "opened", "closed"):
        web.put(f"{folder}/a.tif", scene.content)
    server = start("--allow", f"{web.url}/open")
    ways_out = ["closed", "opened", "open/../closed", "open/%2e%2e/closed", "open/..%2Fclosed"]
    for folder in ways_out:
        refusal(server, f"{web.url}/{folder}/a.tif", 403)
    refusal(server, f"{web.url.replace('http', 'https')}/open/a.tif", 403)
    assert web.reads() == []
    assert "redirects" in refusal(server, f"{web.url}/open/escape/a.tif", 403)
    assert len(web.reads()) == 1
    assert "too many" in refusal(server, f"{web.url}/open/loop", 502)
    layer = server.define(source(f"{web.url}/open/moved/a.tif"))
    assert scene.shows(layer)
    assert "--allow" in Layer(start(), layer.name).problem("", 422)


def test_https_needs_a_trusted_certificate(start, running, tmp_path):
    scene, key, certificate = Scene(), tmp_path / "key.pem", tmp_path / "certificate.pem"
    (tmp_path / "a.tif").write_bytes(scene.content)
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
    command = [need("openssl"), *f"{request} {extensions}".split(), "-keyout", key]
    subprocess.run([*command, "-out", certificate], check=True, capture_output=True)
    tls = f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    servers = f"server {{ listen 127.0.0.1:PORT ssl; {tls} root {tmp_path}; }}"
    url = running(Nginx(tmp_path / "tls", servers)).url.replace("http", "https") + "/a.tif"
    assert "certificate" in refusal(start("--allow", url), url, 502)
    assert scene.shows(Layer(start(url, env={"SSL_CERT_FILE": str(certificate)}), "a"))


@pytest.mark.parametrize("honours_if_match", [True, False])
def test_a_replaced_file_is_never_mixed_with_its_old_blocks(start, web, unruly, honours_if_match):
    # nginx's ETags are made of the size and the second, so its two files differ in size.
    old, new = Scene(1), Scene(2, across=5 if honours_if_match else 4)
    unruly.content = old.content
    url = web.put("a.tif", old.content) if honours_if_match else f"{unruly.url}/a.tif"
    server = start("--allow", url)
    layer = server.define(source(url))
    mosaic = server.define({"type": "Mosaic", "layers": [layer.name]})
    first = layer.get(old.path())
    assert old.is_in(first)
    unruly.content = new.content
    web.put("a.tif", new.content)
    assert np.array_equal(rgba(mosaic.get(box(4, 1)))[..., 0], new.pixels[:256, :1024])
    again = layer.get(old.path())
    assert new.is_in(again)
    assert again.headers["ETag"] != first.headers["ETag"]
    assert (" 412 " in web.log.read_text()) == honours_if_match


def test_a_change_is_noticed_while_tiles_come_from_the_cache(start, web):
    old, new = Scene(1), Scene(2, across=2)
    shapes = [geojson([shapely.Point(0, 0)] * count).encode() for count in (1, 2)]
    server = start(web.put("a.tif", old.content), web.put("b.geojson", shapes[0]))
    assert old.shows(Layer(server, "a"))
    web.put("a.tif", new.content)
    web.put("b.geojson", shapes[1])
    wait_until(lambda: new.shows(Layer(server, "a")))
    wait_until(lambda: server.get("/layers/b").json()["feature_count"] == 2)


def test_passing_failures_are_retried_and_lasting_ones_are_a_502(start, unruly):
    scene = Scene()
    unruly.content, unruly.faults = scene.content, [503, "cut"]
    layer = Layer(start(f"{unruly.url}/a.tif", "--remote-timeout", str(PATIENCE)), "a")
    unruly.faults = [500, 429, "cut"]
    assert scene.shows_inside(layer)
    assert len(unruly.asked) == 3 + 4
    # With this limit a busy machine adds retries of its own, so no more are counted.
    layer = Layer(start(f"{unruly.url}/a.tif", "--remote-timeout", "1"), "a")
    assert scene.shows_inside(layer)
    unruly.faults = ["stall"]
    assert scene.shows_inside(layer, 1)
    unruly.faults = [503] * 100
    assert "503" in layer.problem(scene.inside(2), 502)
    unruly.faults = ["stall"] * 100
    assert "timed out" in layer.problem(scene.inside(2), 502)
    assert scene.shows_inside(layer)
    unruly.faults = []
    assert scene.shows_inside(layer, 2)


def test_a_stalled_server_holds_up_no_other_layer(start, unruly, web, backend):
    scene = Scene()
    unruly.content = scene.content
    urls = [f"{unruly.url}/slow.tif", web.put("quick.tif", scene.content)]
    flags = ["--threads", "1", "--max-queue", "8", "--remote-timeout", "3600"]
    server = start(*urls, *flags, backend=backend)
    unruly.faults = ["stall"] * 8
    places = [(column, row) for column in range(4) for row in range(2)]
    with ThreadPoolExecutor(8) as pool:
        waiting = [
            pool.submit(scene.shows_inside, Layer(server, "slow"), *place) for place in places
        ]
        try:
            wait_until(lambda: not unruly.faults)
            assert scene.shows(Layer(server, "quick"))
            assert scene.shows(server.send(scene.content))
            assert not any(tile.done() for tile in waiting)
        finally:
            unruly.released.set()
        assert all(tile.result() for tile in waiting)


def test_a_layer_whose_server_is_down_at_the_start_mends_itself(start, unruly):
    scene = Scene()
    unruly.content = scene.content
    name = start("--allow", unruly.url).define(source(f"{unruly.url}/a.tif")).name
    unruly.faults = [403] * 100
    layer = Layer(start("--allow", unruly.url), name)
    assert "403" in layer.problem(scene.path(), 502)
    unruly.faults = []
    address = layer.server.url + layer.path
    wait_until(lambda: layer.server.session.get(address).status_code == requests.codes.ok)
    assert scene.shows(layer)


@pytest.mark.parametrize("name", ["a.shp", "a.fgb", "a.gpkg", "whole/a.geojson"])
def test_vector_files_are_downloaded(start, web, tmp_path, name):
    frame = geopandas.GeoDataFrame({"v": [7]}, geometry=[shapely.box(0, 0, 32, 64)], crs=3857)
    (tmp_path / "www/whole").mkdir(parents=True)
    frame.to_file(tmp_path / "www" / name)
    tags = set()
    for _ in range(2):
        server = start(f"{web.url}/{name}")
        reply = window(Layer(server, "a"), "tif", attribute="v")
        burned, mask = values(reply)
        assert (burned[0][mask] == 7).sum() == 32 * 64
        tags.add(reply.headers["ETag"])
    assert len(tags) == 1
    assert not list((server.data / "derived").iterdir())
    server = start("--allow", web.url, "--max-download", "10")
    assert "--max-download" in refusal(server, f"{web.url}/{name}", 413)


def test_wmts_follows_a_replaced_file(start, web):
    old, new = Scene(1), Scene(2, across=2)
    server = start(web.put("a.tif", old.content))

    def tile(column):
        z, x, y = old.path(column, query="").removesuffix(".png?").split("/")[-3:]
        return server.get(f"/wmts/1.0.0/a/default/WebMercatorQuad/{z}/{y}/{x}.png?{AS_STORED}")

    assert old.is_in(tile(0))
    web.put("a.tif", new.content)
    assert new.is_in(tile(1), 1)


def test_cog_routes_read_allowed_urls_and_follow_their_changes(start, web):
    old, new = Scene(1), Scene(2, across=5)
    server, url = start("--allow", f"{web.url}/open"), web.put("open/a.tif", old.content)

    def tile(column):
        return server.get(
            "/cog" + old.path(column).replace("tiles", "tiles/WebMercatorQuad"), url=url
        )

    assert old.is_in(tile(0))
    assert len(web.reads()) == 1 + 2
    web.put("open/a.tif", new.content)
    assert new.is_in(tile(3), 3)
    assert new.is_in(tile(0))
    server.ask("GET", "/cog/info", 403, params={"url": web.put("closed/a.tif", old.content)})


def test_seeding_fetches_each_batch_in_merged_reads(binary, web, tmp_path, backend):
    scene = Scene(across=8)
    command = [binary, "seed", web.put("a.tif", scene.content), "--out", tmp_path / "tiles"]
    flags = ["--zoom", f"{ZOOM}-{ZOOM}", "--query", AS_STORED, "--backend", backend]
    subprocess.run(
        [*command, *flags, "--data-dir", tmp_path / "none"], check=True, env=environment()
    )
    made = np.asarray(Image.open(tmp_path / f"tiles/{ZOOM}/{WEST + 7}/{NORTH}.png").convert("L"))
    assert np.array_equal(made, scene.pixels[:256, -256:])
    reads = web.reads()
    assert len(reads) <= 1 + 64 / 4
    assert sum(reads) < 1.1 * len(scene.content)


def test_commands_read_urls(binary, web, tmp_path):
    left = web.put("left.geojson", geojson([shapely.box(0, 0, 4, 4)]).encode())
    right = web.put("open/right.geojson", geojson([shapely.box(2, 2, 6, 6)]).encode())

    def overlay(right):
        command = [binary, "overlay", "intersection", left, right, "--out", tmp_path / "out.fgb"]
        flags = ["--backend", "cpu", "--data-dir", tmp_path / "none"]
        return subprocess.run(command + flags, capture_output=True, text=True, env=environment())

    assert overlay(right.replace("open", "open/moved")).returncode == 0
    assert geopandas.read_file(tmp_path / "out.fgb").area.sum() == pytest.approx(4)
    failure = overlay(f"{web.url}/absent.fgb?signature=hush").stderr
    assert "404" in failure
    assert "hush" not in failure
