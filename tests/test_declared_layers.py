"""Layers in the settings file: serving them, `tilery check`, reloading, and the file's schema."""

import json
import re
import signal
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine
from shapely import box
from support import cases, keys
from support.features import PLANE, geojson, window
from support.origin import web_server
from support.patience import PATIENCE
from support.seeding import Seeder, in_folder
from support.server import Layer, environment, rgba, values, wait_until

ROOT = Path(__file__).parent.parent
# Each layer comes before those that it is made of.
EVERY_KIND = """\
tile-cache = "1MiB"
paths = ["served"]

[layers.map]
type = "Stack"
layers = ["dem", { id = "clipped", style = { opacity = 0.5 } }, "found"]

[layers.clipped]
type = "Overlay"
op = "clip"
left = "dem"
right = "rated"

[layers.means]
type = "Summary"
source = "dem"
zones = "zones"
stats = ["mean"]

[layers.rated]
type = "Join"
layer = "zones"
table = "rates"
on = { code = "id" }
left.filter = "code = 1"

[layers.pair]
type = "Bands"
bands.red = { url = "data/sheets/b.tif" }
bands.nir = { layer = "dem" }
bands.blue = { url = "other/c.tif" }

[layers.both]
type = "Mosaic"
layers = ["dem", "sheets"]

[layers.sheets]
type = "Mosaic"
url = "data/sheets"

[layers.linked]
url = "other/linked.json"
title = "From a file"

[layers.rates]
url = "data/rates.csv"
geometry = "none"

[layers.zones]
url = "data/zones.geojson"

[layers.dem]
url = "data/dem.tif"
title = "Höhe"
attribution = "Survey & Co"

[layers.dem.style]
rescale = [0, 100]
colormap_name = "viridis"
nodata = nan
"""
DEM = '[layers.dem]\nurl = "data/dem.tif"\n'


def flat(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    place = {"crs": PLANE, "transform": Affine(1, 0, 0, 0, -1, 64)}
    cases.write(path, np.full((64, 64), level, "float32"), **place)


@pytest.fixture
def site(tmp_path):
    """The path of a settings file, with data beside it."""
    folder = tmp_path / "site"
    names = ["data/dem", "data/sheets/b", "other/c", "served/found"]
    for level, name in enumerate(names, 1):
        flat(folder / f"{name}.tif", 10 * level)
    zones = geojson([box(0, 0, 32, 64), box(32, 0, 64, 64)], code=[1, 2])
    (folder / "data/zones.geojson").write_text(zones)
    (folder / "data/rates.csv").write_text("id,rate\n1,0.5\n2,0.7\n")
    (folder / "other/linked.json").write_text('{"type": "Source", "url": "c.tif"}')
    return folder / "tilery.toml"


@pytest.fixture
def tilery(binary, site, tmp_path):
    def run(*arguments):
        command = [binary, *arguments, "--config", site, "--data-dir", tmp_path / "data"]
        return subprocess.run(
            command, capture_output=True, text=True, env=environment(), timeout=PATIENCE
        )

    return run


def listed(server):
    return {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}


def pixel(server, name):
    return values(window(Layer(server, name), "tif"))[0][:, 0, 0].tolist()


def reload(server, site, text):
    """Returns what the server logs."""
    site.write_text(text)
    before = len(server.log())
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: re.search("settings (are not )?reloaded.*\n", server.log()[before:]))
    return server.log()[before:]


def test_every_kind_of_layer_in_any_order(start, binary, site, tilery, tmp_path):
    site.write_text(EVERY_KIND)
    checked = tilery("check")
    assert checked.returncode == 0 and "layers: 11" in checked.stdout, checked.stderr
    assert not (tmp_path / "data").exists()
    server = start("--config", site)
    layers = listed(server)
    assert not [layer for layer in layers.values() if "error" in layer]
    assert (layers["dem"]["title"], layers["dem"]["attribution"]) == ("Höhe", "Survey & Co")
    assert (layers["map"]["origin"], layers["found"]["origin"]) == ("declared", "in_place")
    assert layers["map"]["members"] == ["dem", "clipped", "found"]
    assert layers["linked"]["title"] == "From a file"
    due = {"pair": [20, 10, 30], "sheets": [20], "both": [10], "linked": [30], "clipped": [10]}
    assert {name: pixel(server, name) for name in due} == due
    for name, field, expected in [("means", "mean", [10, 10]), ("rated", "rate", [0.5])]:
        features = Layer(server, name).get("/features.geojson").json()["features"]
        assert [feature["properties"][field] for feature in features] == expected
    upload = server.upload(site.parent / "data/dem.tif")
    styled = window(upload, "png", rescale="0,100", colormap_name="viridis")
    assert np.array_equal(rgba(window(Layer(server, "dem"), "png")), rgba(styled))
    assert server.get("/layers/dem/source").content == (site.parent / "data/dem.tif").read_bytes()
    for method, path in [("PUT", ""), ("PATCH", ""), ("DELETE", ""), ("PUT", "/style")]:
        assert "settings file" in server.problem(method, f"/layers/dem{path}", 409, json={})

    # The server is using the store, and has recorded the id of the file in place.
    stored = {path: path.stat().st_mtime_ns for path in server.data.rglob("*") if path.is_file()}
    assert tilery("check").returncode == 0
    assert tilery("export", "pair", "--out", tmp_path / "pair.tif").returncode == 0
    with rasterio.open(tmp_path / "pair.tif") as file:
        assert file.read()[:3, 0, 0].tolist() == due["pair"]
    Seeder(binary, server.data)("map", tmp_path / "tiles", "--zoom", 18, "--config", site)
    ((z, x, y), tile), *_ = in_folder(tmp_path / "tiles").items()
    assert tile == server.get(f"/layers/map/tiles/{z}/{x}/{y}.png").content
    assert all(path.stat().st_mtime_ns == time for path, time in stored.items())


def test_a_declaration_allows_nothing_to_anyone_else(start, site, tilery, gdal):
    gdal("gdalbuildvrt", "-q", site.parent / "data/far.vrt", site.parent / "other/c.tif")
    with web_server(site.parent) as origin:
        url = f"{origin.url}/data/dem.tif"
        text = f'{DEM}[layers.web]\nurl = "{url}"\n[layers.far]\nurl = "data/far.vrt"\n'
        site.write_text(text)
        assert "line 6" in (refusal := tilery("check").stderr) and "allow = [" in refusal
        site.write_text(text + 'allow = ["other"]\n')
        server = start("--config", site)
        assert [pixel(server, name) for name in ("web", "far")] == [[10], [30]]
        assert server.get("/layers/web/source").content[:2] == b"II"
        origin.take_paths()
        for named in url, str(site.parent / "data/dem.tif"), str(site.parent / "other/c.tif"):
            server.problem("PUT", "/layers/mine", 403, json={"type": "Source", "url": named})
            server.ask("GET", "/cog/info", 403, params={"url": named})
        assert origin.take_paths() == []
    # A server that is down fails the check, but does not stop the start.
    assert "line 4" in tilery("check").stderr
    assert "error" in listed(start("--config", site))["web"]


MISTAKES = [
    (DEM + 'titel = "x"', 3, 'did you mean "title"'),
    (DEM + "title = 5", 3, "expected a string"),
    (DEM + 'colormap_name = "viridis"', 3, "belongs in the layer's style"),
    (DEM + 'listen = "127.0.0.1:0"', 3, "above the file's first table"),
    (DEM + 'type = "Raster"', 3, "one of Source, Mosaic"),
    (DEM + 'crs = "EPSG:99"', 3, "crs"),
    (DEM + 'style = "viridis"', 3, "must be a table"),
    (DEM + "[layers.dem.style]\nopacity = 1\ncolour = 1", 5, "no such parameter"),
    (DEM + '[layers.dem.style]\nopacity = 1\ncolormap_name = "nope"', 5, "nope"),
    (DEM + "[layers.dem.style]\nbidx = 7", 4, "bidx"),
    (DEM + DEM, 3, "duplicate"),
    (DEM + '[layers.s]\ntype = "Stack"\nlayers = ["dem", "gone"]', 5, "no such layer"),
    (DEM + '[layers.s]\ntype = "Stack"\nlayers = ["s"]', 5, "itself"),
    ('[layers.a]\ntitle = "x"\nurl = "gone.tif"', 3, '"gone.tif" does not exist'),
    ('[layers.a]\nurl = "data/sheets"', 2, "its type must be Mosaic"),
    ('[layers.a]\ntitle = "x"', 1, "has a url"),
    ('[layers.a.b]\nurl = "data/dem.tif"', 1, "needs quotes"),
    ('[layers."a b"]\nurl = "data/dem.tif"', 1, "not a layer id"),
    ('[layer.a]\nurl = "data/dem.tif"', 1, 'did you mean "layers"'),
    ('[[layers]]\nurl = "data/dem.tif"', 1, "[layers.NAME]"),
    ('[layers.a]\nurl = "data\\dem.tif"', 2, "escape"),
    ('[keys.a]\ntoken = "secret"\nlayers = ["*"]\nrights = ["all"]', 4, "tiles, data, write"),
    ('[keys.a]\ntoken_file = "gone"\nlayers = ["*"]', 2, "gone"),
    ('token = "secret"\n[keys.a]\ntoken = "secret"\nlayers = ["*"]', 2, "same token"),
]


def test_a_mistake_is_named_by_its_line_and_changes_nothing(start, site, tilery):
    site.write_text(DEM)
    server = start("--config", site)
    before = listed(server)
    for text, line, cause in MISTAKES:
        logged, checked = reload(server, site, text), tilery("check")
        assert checked.returncode == 1, text
        for message in logged, checked.stderr:
            assert f"tilery.toml, line {line}: " in message and cause in message, text
            assert "secret" not in message
        assert listed(server) == before
    wait_until(lambda: server.metric("settings_reloads_total", outcome="refused") == len(MISTAKES))
    assert "is empty" in reload(server, site, "") and listed(server) == before
    server.stop()
    site.write_text('[layers.a]\nurl = "a.tif"\n[layers.b]\nurl = "b.tif"')
    refused = tilery("serve", "--listen", "127.0.0.1:0")
    assert refused.returncode == 1 and re.findall(r"line (\d)", refused.stderr) == ["2", "4"]


def test_a_reload_changes_layers_and_keys_and_names_what_it_cannot(start, site):
    stack = '[layers.map]\ntype = "Stack"\nlayers = ["dem"]\n'
    site.write_text(f'max_age = 1\n{DEM}{stack}[layers.old]\nurl = "other/c.tif"')
    server = start("--config", site)
    assert pixel(server, "dem") == [10]
    picture, decoded = window(Layer(server, "map"), "png"), server.metric("blocks_decoded_total")
    (site.parent / "token").write_text("for-the-map\n")
    new = '[layers.new]\ntype = "mosaic"\nurl = "data/sheets"\n'
    restyled = DEM + 'title = "Heights"\nstyle = { rescale = [0, 50], colormap_name = "magma" }\n'
    logged = reload(server, site, f"max_age = 2\nthreads = 1\n{restyled}{stack}{new}")
    assert "added=1 changed=1 removed=1" in logged and "restart: max_age, threads" in logged
    assert listed(server).keys() == {"dem", "map", "new"}
    assert listed(server)["dem"]["title"] == "Heights"
    assert window(Layer(server, "map"), "png").content != picture.content
    assert server.metric("blocks_decoded_total") == decoded, "the file must stay open"

    key = '[keys.web]\ntoken_file = "token"\nlayers = ["new"]\n'
    assert "restart" not in reload(server, site, f"max_age = 1\n{DEM}{new}{key}")
    server.problem("GET", "/layers/new", 401)
    server.get("/layers/new", access_token="for-the-map")
    server.problem("GET", "/layers/dem?access_token=for-the-map", 404)
    (site.parent / "token").write_text("another")
    reload(server, site, site.read_text())
    server.problem("GET", "/layers/new?access_token=for-the-map", 401)
    server.get("/layers/new", access_token="another")
    assert "would let anyone in" in reload(server, site, DEM + new)
    server.problem("GET", "/layers/new", 401)


def test_a_declared_layer_takes_its_id_and_loses_nobodys_data(start, site):
    paths = 'paths = ["served"]\n'
    site.write_text(paths)
    server = start("--config", site)
    server.upload(site.parent / "other/c.tif", "dem")
    server.ask("PUT", "/layers/both", json={"type": "Mosaic", "layers": ["dem"]})
    text = paths + DEM + '[layers.found]\nurl = "data/sheets/b.tif"'
    assert "hides the stored layer" in reload(server, site, text)
    due = {"dem": [10], "both": [10], "found": [20], "found-2": [40]}
    for _ in range(2):
        assert {name: pixel(server, name) for name in listed(server)} == due
        server = start("--config", site)
    reload(server, site, paths)
    due = {"dem": [30], "both": [30], "found-2": [40]}
    assert {name: pixel(server, name) for name in listed(server)} == due


def test_check_warns_of_a_style_in_a_served_folder_only_if_it_is_broken(site, tilery):
    (folder := site.parent / "styles").mkdir()
    (folder / "plots.geojson").write_text(geojson([box(0, 0, 9, 9)]))
    (folder / "atlas.json").write_text(json.dumps(keys.map_of("plots")))
    (folder / "broken.json").write_text(json.dumps(keys.map_of("absent")))
    site.write_text('paths = ["styles"]')
    (warning,) = (line for line in tilery("check").stderr.splitlines() if "be served" in line)
    assert "broken" in warning and "absent" in warning


def test_a_declared_mosaic_may_wait_for_its_first_file(start, site, tilery):
    (site.parent / "incoming").mkdir()
    site.write_text('[layers.radar]\ntype = "Mosaic"\nurl = "incoming"\nstyle.rescale = [0, 9]')
    checked = tilery("check")
    assert checked.returncode == 0 and "it is empty" in checked.stderr
    server = start("--config", site)
    assert "it is empty" in listed(server)["radar"]["error"]
    flat(site.parent / "incoming/a.tif", 7)
    wait_until(lambda: "error" not in listed(server)["radar"])
    assert pixel(server, "radar") == [7] and listed(server)["radar"]["style"]


def test_the_published_schema_is_current_and_agrees_with_the_server(binary):
    printed = json.loads(subprocess.check_output([binary, "schema"], env=environment()))
    published = json.loads((ROOT / "docs/tilery.schema.json").read_text())
    assert printed == published, "run: tilery schema > docs/tilery.schema.json"
    jsonschema.Draft202012Validator.check_schema(published)
    validator = jsonschema.Draft202012Validator(published)
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    examples = re.findall(r"^```toml\n(.+?)^```", manual, re.M | re.S)
    assert examples
    for text in EVERY_KIND, *examples:
        validator.validate(tomllib.loads(text))
    by_form = [*MISTAKES[:5], *MISTAKES[6:8], *MISTAKES[15:20], MISTAKES[21]]
    for text in "threads = 'many'", "backend = 'tpu'", *(text for text, *_ in by_form):
        assert not validator.is_valid(tomllib.loads(text)), text


def test_the_addresses_printed_at_the_start_are_public(start, site):
    site.write_text('public_url = "https://example.org/maps/"\n' + DEM)
    server = start("--config", site)
    root, sample = (server.process.stdout.readline().split()[-1] for _ in range(2))
    assert root == "https://example.org/maps/" and sample.startswith(f"{root}layers/dem/tiles/")
    assert rgba(server.get(sample.removeprefix("https://example.org")))[..., 3].any()
