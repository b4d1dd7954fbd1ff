"""Every address is right behind a real nginx, under a path prefix."""

import socket
import subprocess

import pytest
import rasterio
import requests
from documents import DOCUMENT, assert_same_as_xyz, capabilities, find
from owslib.wmts import WebMapTileService
from support import cases
from support.programs import need
from support.server import wait_until

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  server {{ listen 127.0.0.1:{port}; location /maps/ {{ proxy_pass {target}; {headers} }} }}
}}
"""
FORWARDED = """
proxy_set_header X-Forwarded-Host $http_host;
proxy_set_header X-Forwarded-Proto $scheme;
proxy_set_header X-Forwarded-Prefix /maps;
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["public-url", "public-url, prefix kept", "trust-proxy"])
def proxied(request, start, write, tmp_path):
    """The server, and its address through nginx."""
    nginx, trusts = need("nginx"), request.param == "trust-proxy"
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
        public = f"http://127.0.0.1:{port}/maps"
        server = start(*["--trust-proxy"] if trusts else ["--public-url", public])
        server.upload(write(cases.bands(3)), "photo")
    target = server.url + ("" if "kept" in request.param else "/")
    text = CONFIGURATION.format(port=port, target=target, headers=FORWARDED * trusts)
    (tmp_path / "nginx.conf").write_text(text)
    process = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    wait_until(lambda: process.poll() is not None or is_listening(port))
    assert process.poll() is None
    yield server, public
    process.kill()
    process.wait()


def addresses(node):
    """Every link in a JSON document."""
    if isinstance(node, dict):
        yield from [node["href"]] if "href" in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from addresses(child)


def test_every_address_leads_back_through_the_proxy(proxied):
    server, public = proxied
    names = ["z", "x", "y", "tileMatrix", "tileRow", "tileCol", "TileMatrix", "TileRow", "TileCol"]
    blanks = dict.fromkeys([*names, "I", "J"], 0)
    blanks |= {"Style": "default", "TileMatrixSet": "WebMercatorQuad"}
    layer_document = "/layers/photo/WMTSCapabilities.xml?bidx=1"
    waiting = [public + path for path in ("/ogc", DOCUMENT, layer_document)]
    waiting += requests.get(f"{public}/layers/photo/tilejson.json").json()["tiles"]
    seen = set()
    while waiting:
        address = waiting.pop()
        assert address.startswith(f"{public}/")
        if address in seen:
            continue
        seen.add(address)
        keys = "service=WMTS&request=GetCapabilities" if address.endswith(("?", "&")) else ""
        reply = requests.get(address.format(**blanks) + keys)
        assert reply.status_code == 200, address
        if reply.headers["Content-Type"] == "application/xml":
            waiting += find(capabilities(reply), "//@template | //@*[local-name() = 'href']")
        elif reply.headers["Content-Type"] == "application/json" and "openapi" not in address:
            waiting += addresses(reply.json())
    assert len(seen) > 30
    with rasterio.open(f"WMTS:{public}{DOCUMENT},zoom_level=12") as dataset:
        assert_same_as_xyz(dataset, server, "photo", "WebMercatorQuad", 12)


def test_forwarded_headers_count_only_when_trusted(start, write):
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "maps.example"}
    for flags in ([], ["--trust-proxy"]):
        server = start(*flags)
        server.upload(write(cases.pattern()), "own")
        (tiles,) = server.ask("GET", "/layers/own/tilejson.json", headers=headers).json()["tiles"]
        assert tiles.startswith("https://maps.example/layers/" if flags else server.url)


@pytest.mark.parametrize("path", [DOCUMENT, "/layers/own/WMTSCapabilities.xml"])
def test_a_read_token_in_the_query_reaches_every_tile(start, write, path):
    token = "a-token-that-is-long-enough"
    server = start("--read-token", token)
    server.session.headers["Authorization"] = f"Bearer {token}"
    server.upload(write(cases.bands(3)), "own")
    address = f"{server.url}{path}?access_token={token}"
    assert requests.get(server.url + path).status_code == 401
    assert token not in server.get(path).text
    with rasterio.open(f"WMTS:{address},zoom_level=12") as dataset:
        assert_same_as_xyz(dataset, server, "own", "WebMercatorQuad", 12)
    place = {"tilematrixset": "WebMercatorQuad", "tilematrix": "0", "row": 0, "column": 0}
    tile = WebMapTileService(address).gettile(layer="own", **place).read()
    assert tile == server.get("/layers/own/tiles/0/0/0.png").content
