"""A real Chromium that can reach nothing but this host, and servers for it."""

import functools
import http.server
import json
import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from rasterio.transform import from_bounds
from support.features import geojson
from support.programs import lacking, need
from viewing import HEIGHTS, MODULES, PATIENCE, ZONES, Viewer


@pytest.fixture(scope="session")
def modules():
    if not (MODULES / "ol").is_dir():
        lacking("the npm packages are not installed; scripts/node-env does that")
    return MODULES


@pytest.fixture(scope="module")
def browser():
    flags = [
        "--host-resolver-rules=MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--disable-quic",
        "--force-color-profile=srgb",
        # WebGL in software, for MapLibre.
        "--enable-unsafe-swiftshader",
    ]
    program = need("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens pages. None may log an error that its test has not claimed."""
    opened = []

    def visit(url=None, **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        opened.append(Viewer(context.new_page()))
        if url:
            opened[-1].page.goto(url)
        return opened[-1]

    yield visit
    errors = [error for viewer in opened for error in viewer.errors]
    for viewer in opened:
        viewer.page.context.close()
    assert errors == []


@pytest.fixture
def serve(start, modules):
    return lambda *flags: start("--viewer-library", modules / "ol", *flags)


@pytest.fixture
def dem(write):
    """Four flat quarters, from 10 to 11 degrees east and 45 to 46 north."""
    pixels = np.kron(np.float32(HEIGHTS), np.ones((64, 64), "float32"))
    placing = {"crs": "EPSG:4326", "transform": from_bounds(10, 45, 11, 46, 128, 128)}
    return write(pixels, "dem.tif", **placing)


@pytest.fixture
def zones(tmp_path):
    path = tmp_path / "zones.geojson"
    path.write_text(geojson(ZONES, "EPSG:4326", name=["north", "south"], pop=[10, 90]))
    return path


@pytest.fixture
def stocked(serve, dem, zones):
    """A server with both layers."""

    def stocked(*flags):
        server = serve(*flags)
        server.upload(dem, "dem")
        server.upload(zones, "zones")
        return server

    return stocked


class Files(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def host():
    """Serves a folder from an origin of its own."""
    running = []

    def host(folder):
        handler = functools.partial(Files, directory=folder)
        running.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=running[-1].serve_forever).start()
        return f"http://127.0.0.1:{running[-1].server_port}"

    yield host
    for server in running:
        server.shutdown()
        server.server_close()


@pytest.fixture
def without_cdn(host, modules):
    """Points a page at the installed npm packages, whose versions must be those that it names."""
    packages = host(modules)

    def installed(match):
        assert json.loads((modules / match[1] / "package.json").read_text())["version"] == match[2]
        return f"{packages}/{match[1]}"

    return lambda page: re.sub(r"https://cdn.jsdelivr.net/npm/(.+?)@([\d.]+)", installed, page)
