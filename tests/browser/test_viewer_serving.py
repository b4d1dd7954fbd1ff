"""The page under prefixes and tokens, its headers, and where its map library comes from."""

import base64
import hashlib
import json
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect
from support.programs import need
from support.server import Server, wait_until
from viewing import BLACK, NORTH_WEST, REPOSITORY, SOUTH_EAST, VIEW, WHITE

GREYS = {NORTH_WEST: BLACK, SOUTH_EAST: WHITE}
PROXY = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  {temporary}
  server {{
    listen 127.0.0.1:{port};
    location /untold/ {{ proxy_pass {server}/; }}
    location /told {{
      rewrite ^/told/?(.*) /$1 break;
      proxy_pass {server};
      proxy_set_header X-Forwarded-Prefix /told;
    }}
  }}
}}
"""


def library_of(server):
    page = server.get("/").text
    return re.search(r'id="library"[^>]*src="([^"]+)"\s+integrity="([^"]+)"', page).groups()


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("application/json", "application/json"),
        ("application/json, text/plain, */*", "application/json"),
        ("text/html;q=0.5, application/*", "application/json"),
        ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "text/html"),
        ("application/json;q=0.5, */*", "text/html"),
        ("application/json;q=0", "text/html"),
        ("*/*", "text/html"),
        (";;", "text/html"),
        (None, "text/html"),
    ],
)
def test_the_root_is_the_page_unless_json_is_preferred(server, accept, kind):
    reply = server.ask("GET", "/", headers={"Accept": accept})
    assert reply.headers["Content-Type"].split(";")[0] == kind
    assert "Accept" in reply.headers["Vary"].split(", ")


def test_every_file_is_embedded_and_revalidates(server):
    files = (REPOSITORY / "server/viewer/src").iterdir()
    served = [file for file in files if file.suffix not in (".html", ".ts")]
    assert served
    for file in served:
        reply = server.get(f"/viewer/{file.name}")
        assert reply.content == file.read_bytes()
        known = {"If-None-Match": reply.headers["ETag"]}
        server.ask("GET", f"/viewer/{file.name}", 304, headers=known)
    server.problem("GET", "/viewer/..%2Flibrary.txt", 404)


def test_the_page_pins_the_npm_packages_own_file(start, modules):
    server = start()
    version = json.loads((modules / "ol/package.json").read_text())["version"]
    digest = hashlib.sha384((modules / "ol/dist/ol.js").read_bytes()).digest()
    address, integrity = library_of(server)
    assert address == f"https://cdn.jsdelivr.net/npm/ol@{version}/dist/ol.js"
    assert integrity == "sha384-" + base64.b64encode(digest).decode()
    policy = server.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert policy.endswith(f"script-src 'self' {address}")


@pytest.mark.parametrize("fate", ["arrives", "is altered", "is unreachable"])
def test_the_library_from_the_cdn(start, visit, modules, dem, fate):
    """The browser's request is answered here, and never leaves it."""
    server = start()
    server.upload(dem, "dem")
    body = (modules / "ol/dist/ol.js").read_bytes() + (b";" if fate == "is altered" else b"")
    reply = {"content_type": "text/javascript", "headers": {"Access-Control-Allow-Origin": "*"}}
    viewer = visit()
    viewer.page.route(
        library_of(server)[0],
        lambda route: (
            route.abort() if fate == "is unreachable" else route.fulfill(body=body, **reply)
        ),
    )
    viewer.page.goto(server.url)
    if fate == "arrives":
        return viewer.sees(GREYS)
    expect(viewer.page.get_by_role("alert")).to_contain_text("could not be loaded")
    expect(viewer.page.get_by_role("alert")).to_contain_text("--viewer-library DIR")
    viewer.tab("Addresses")
    expect(viewer.field("XYZ")).to_have_value(server.url + "/layers/dem/tiles/{z}/{x}/{y}.png")
    viewer.claim_errors("integrity", "ERR_FAILED")


def test_a_fetched_folder_serves_by_flag_and_beside_the_binary(start, binary, modules, tmp_path):
    need("npm")
    folder = tmp_path / "share/tilery/viewer"
    subprocess.run([REPOSITORY / "scripts/viewer-library", folder], check=True)
    (tmp_path / "bin").mkdir()
    installed = Server(shutil.copy(binary, tmp_path / "bin"), tmp_path / "other")
    try:
        for server in (installed, start("--viewer-library", folder)):
            assert library_of(server)[0] == "./viewer/ol.js"
            assert "http" not in server.get("/").headers["Content-Security-Policy"]
            assert server.get("/viewer/ol.js").content == (modules / "ol/dist/ol.js").read_bytes()
    finally:
        installed.stop()
        shutil.rmtree(tmp_path / "bin")


def test_the_script_keeps_no_file_with_another_hash(modules, tmp_path):
    need("npm")
    for name in ("scripts/viewer-library", "server/viewer/library.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        copy = shutil.copy(REPOSITORY / name, tmp_path / name)
    copy.write_text(re.sub("sha384-....", "sha384-AAAA", copy.read_text()))
    command = [tmp_path / "scripts/viewer-library", tmp_path / "out"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 1 and "does not have the hash" in ran.stderr
    assert not (tmp_path / "out").exists()


def test_a_wrong_folder_stops_the_start(start, tmp_path):
    with pytest.raises(AssertionError, match=r"has no ol\.js"):
        start("--viewer-library", tmp_path)
    (tmp_path / "ol.js").write_text("var ol;")
    with pytest.raises(AssertionError, match="is not the pinned OpenLayers"):
        start("--viewer-library", tmp_path)


def test_under_the_prefix_of_a_public_url(stocked, visit):
    server = stocked("--public-url", "https://maps.example/a/b")
    for path in ("/a/b", "/a/b/"):
        viewer = visit(server.url + path)
        viewer.sees(GREYS)
    viewer.tab("Addresses")
    expect(viewer.field("TileJSON")).to_have_value(
        "https://maps.example/a/b/layers/dem/tilejson.json"
    )


def test_behind_nginx(stocked, visit, tmp_path):
    nginx, server = need("nginx"), stocked("--trust-proxy")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    text = PROXY.format(port=port, server=server.url, temporary=temporary)
    (tmp_path / "nginx.conf").write_text(text)
    proxy = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_until((tmp_path / "nginx.pid").exists)
        for path in ("/untold/", "/told", "/told/"):
            root = f"http://127.0.0.1:{port}{path}"
            viewer = visit(root)
            viewer.sees(GREYS)
            viewer.tab("Addresses")
            wanted = root.rstrip("/") + "/layers/dem/tilejson.json"
            expect(viewer.field("TileJSON")).to_have_value(wanted)
            viewer.page.close()
    finally:
        proxy.kill()
        proxy.wait()


def test_a_write_asks_for_the_token(serve, visit, dem):
    server = serve("--token", "the-write-token")
    viewer = visit(server.url)
    expect(viewer.page.get_by_text("Drop a file here")).to_be_visible()
    viewer.upload(dem)
    viewer.enter("Token", "not-the-token")
    expect(viewer.page.get_by_role("dialog")).to_contain_text("That token does not let you")
    viewer.enter("Token", "the-write-token")
    viewer.sees(GREYS)
    viewer.page.reload()
    viewer.button("viridis").click()
    viewer.button("Save style").click()
    expect(viewer.page.get_by_text("The style of dem is saved.")).to_be_visible()
    assert "token" not in viewer.page.url
    viewer.button("Sign out").click()
    expect(viewer.button("Sign in")).to_be_visible()
    assert "the-write-token" not in viewer.page.evaluate("JSON.stringify(sessionStorage)")


def test_a_key_gets_only_the_controls_that_it_may_use(serve, visit, dem, zones, tmp_path):
    settings = tmp_path / "tilery.toml"
    settings.write_text(
        'public_layers = ["zones"]\n'
        '[keys.guest]\ntoken = "the-token-of-a-guest"\nlayers = ["dem"]\nrights = ["tiles"]\n'
    )
    viewer = visit(f"{serve(dem, zones, '--config', settings).url}/#{VIEW}&layers=")
    page = viewer.page
    expect(page.locator("#catalog b")).to_have_text(["zones"])
    viewer.button("Sign in").click()
    viewer.enter("Token", "the-token-of-a-guest")
    page.locator("#catalog").get_by_role("button", name="dem").click()
    viewer.sees(GREYS)
    page.mouse.click(*viewer.position(SOUTH_EAST))
    expect(page.locator("#readout")).to_contain_text("but not its values")
    expect(page.get_by_role("button", name=re.compile("Upload|Save style"))).to_have_count(0)
    viewer.tab("Export")
    expect(page.get_by_role("link")).to_have_text(["PNG"])


def test_a_read_token_is_asked_for_or_taken_from_a_link(serve, visit, dem):
    server = serve(dem, "--token", "the-write-token", "--read-token", "the-read-token")
    asked = visit(f"{server.url}/#{VIEW}&layers=dem")
    asked.enter("Token", "the-read-token")
    asked.sees(GREYS)
    asked.button("viridis").click()
    asked.button("Save style").click()
    asked.enter("Token", "a-wrong-guess")
    expect(asked.page.get_by_role("dialog")).to_contain_text("That token does not let you")
    asked.button("Cancel").click()
    expect(asked.page.locator("#notices")).to_contain_text("token")
    asked.button("Revert").click()
    asked.sees(GREYS)
    asked.claim_errors("status of 401")

    linked = visit(f"{server.url}/?access_token=the-read-token")
    linked.sees(GREYS)
    assert "token" not in linked.page.url
    linked.tab("Export")
    with linked.page.expect_download() as download:
        linked.page.get_by_role("link", name="Original file").click()
    assert download.value.path().read_bytes() == dem.read_bytes()
