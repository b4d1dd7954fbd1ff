"""A parameter works or is refused: none that means something is ignored."""

import json
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest
from support import cases
from support.server import Server, environment

TILE = "/tiles/0/0/0.png"
RING = [[0, 0], [60, 0], [60, 60], [0, 60], [0, 0]]
PLOT = {"type": "Polygon", "coordinates": [RING]}
PLOTS = {"type": "Feature", "properties": {"pop": 5}, "geometry": PLOT}
ROUTES = [
    f"/layers/dem{TILE}",
    f"/layers/dem,plots{TILE}",
    f"/overlay/clip/dem/plots{TILE}",
    "/layers/plots/tiles/0/0/0.mvt",
    "/layers/dem/bbox/0,0,9,9/9x9.tif",
    "/layers/dem/point/15,45",
    "/layers/dem/statistics",
    "/layers/dem/legend.png",
    "/layers/dem/tilejson.json",
    "/layers/dem/WMTSCapabilities.xml",
    "/layers/dem/wmts/default/WebMercatorQuad/0/0/0.png",
    "/layers/plots/features.geojson",
    "/layers/plots/source",
    "/layers/plots",
    "/layers",
    "/zonal/dem/plots",
    "/ogc/collections/dem/map/tiles/WebMercatorQuad/0/0/0",
]


@pytest.fixture(scope="module")
def site(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parameters")
    cases.write(folder / "dem.tif", np.arange(4096, dtype="f4").reshape(1, 64, 64))
    (folder / "plots.geojson").write_text(json.dumps(PLOTS))
    server = Server(binary, folder / "data", "--backend", "cpu", "--allow", folder)
    server.upload(folder / "dem.tif", "dem")
    server.upload(folder / "plots.geojson", "plots")
    server.folder = folder
    yield server
    server.stop()


@pytest.mark.parametrize("route", ROUTES)
def test_other_tools_names_are_refused_with_ours(site, route):
    ours = {"where": "filter", "CQL_FILTER": "filter", "dst-crs": "crs", "date": "datetime"}
    ours |= {"cmap": "colormap_name", "vmin": "rescale", "dem.vmax": "rescale", "band": "bidx"}
    for name, meant in ours.items():
        refusal = site.ask("GET", route, 400, params={name: "1"}).text
        assert name in refusal and meant in refusal, refusal


@pytest.mark.parametrize("route", ROUTES)
def test_cache_busters_are_ignored(site, route):
    busters = {"_": 1, "v": "2.1", "t": 5, "ts": 5, "time": 1798761600000, "rev": "a1", "key": "k"}
    site.get(route, **busters, version="1.0.0", timestamp="2026-01-01", where="")


@pytest.mark.parametrize(
    ("route", "query", "said"),
    [
        (f"/layers/plots{TILE}", "bbox=0,0,1,1", "/features"),
        (f"/layers/dem{TILE}", "crs=EPSG:4326", "grid"),
        (f"/layers/dem{TILE}", "format=jpg", "extension"),
        (f"/layers/dem{TILE}", "stats=mean", "/zonal"),
        (f"/layers/dem{TILE}", "time=2021-07-01", 'use "datetime"'),
        (f"/layers/dem{TILE}", "datetime=2021", "this is one file"),
        (f"/layers/plots{TILE}", "datetime=2021", "mosaics that have dates"),
        (f"/layers/dem{TILE}", "dem.rescale=0,1", "stack"),
        (f"/layers/dem{TILE}", "azimuth=2", "algorithm_params"),
        ("/layers/dem/statistics", "rescale=0,1", "takes max_size"),
        ("/layers/dem/statistics", "dem.bidx=1", "stack"),
        ("/zonal/dem/plots", "limit=1", "/point"),
        ("/zonal/dem/plots", "all_touched=true", "does nothing"),
        ("/layers/plots/features.geojson", "attribute=pop", "does nothing"),
        ("/layers/plots/features.geojson", "BBOX=0,0,1,1", '"bbox"'),
        ("/layers/plots/features.geojson", "limt=1", '"limit"'),
        ("/layers/plots/source", "filter=pop==1", "no parameters"),
    ],
)
def test_our_names_are_refused_where_they_do_nothing(site, route, query, said):
    assert said in site.problem("GET", f"{route}?{query}", 400)


def test_an_upload_takes_no_style(site):
    body = (site.folder / "dem.tif").read_bytes()
    assert "does nothing" in site.problem("PUT", "/layers/new?nodata=0", 400, data=body)
    assert '"crs"' in site.problem("PUT", "/layers/new?srs=EPSG:4326", 400, data=body)
    site.problem("GET", "/layers/new", 404)


def test_what_wmts_clients_add_is_ignored(site):
    tile = "/layers/dem/wmts/default/WebMercatorQuad/0/0/0.png"
    added = {"width": 256, "height": 256, "TIME": "2020", "SRS": "EPSG:3857", "tileSize": 256}
    assert site.get(tile, **added).content == site.get(tile).content
    site.get("/ogc/collections", limit=10, lang="en")


def test_cog_refuses_only_misnamed_rendering_parameters(site):
    url = site.folder / "dem.tif"
    refusal = site.ask("GET", "/cog/preview.png", 400, params={"url": url, "cmap": "viridis"})
    assert "colormap_name" in refusal.json()["detail"]
    site.get("/cog/preview.png", url=url, assets="data", tile_scale=1)


def test_saved_styles_and_commands_give_our_names(site, binary, tmp_path):
    refusal = site.problem("PUT", "/layers/dem/style", 400, json={"cmap": "viridis"})
    assert 'use "colormap_name"' in refusal
    plots, out = site.folder / "plots.geojson", tmp_path / "out"
    for command, query, said in [
        (["seed", plots, "--out", out], "where=pop>1", 'use "filter"'),
        (["overlay", "union", plots, plots, "--out", f"{out}.fgb"], "radius=2", "does nothing"),
    ]:
        command = [binary, *command, "--data-dir", tmp_path / "data", "--query", query]
        run = subprocess.run(command, capture_output=True, text=True, env=environment())
        assert run.returncode and said in run.stderr, run.stderr


@pytest.mark.parametrize("condition", ["pop>1", "pop<1", 'name=="x"', "name=='é'"])
def test_a_bare_character_in_a_query_is_explained(site, condition):
    address = urlsplit(site.url)
    with socket.create_connection((address.hostname, address.port)) as client:
        line = f"GET /layers/plots/features.geojson?filter={condition} HTTP/1.1"
        client.sendall(f"{line}\r\nHost: localhost\r\n\r\n".encode())
        head, body = client.recv(65536).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400") and "%3E" in json.loads(body)["detail"]
