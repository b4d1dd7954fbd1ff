"""Keys with layers and rights. test_keys_routes.py walks the routes; these are the other cases."""

import json
import signal

import pytest
from support import keys, maps
from support.keys import ADMIN, TILE, ask_as, bearer, token_of
from support.server import ended_job, wait_until

SETTINGS = keys.settings(
    public=["open"],
    viewer=(["dem", "zones", "team-*"], ["tiles"]),
    analyst=(["dem", "zone?"], ["data"]),
    team=(["team-*"], ["data", "write"]),
    uploader=(["drop-*"], ["write"]),
    owner=(["*"], ["data", "write"]),
)
PNG = f"/tiles/{TILE.z}/{TILE.x}/{TILE.y}.png"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def guarded(binary, folder):
    declared = '[layers.team-declared]\ntype = "Stack"\nlayers = ["secret"]\n'
    secret = f'[layers.secret]\nurl = "{keys.write_dem(folder / "secret.tif", 7000)}"\n'
    flags = ["--max-age", "60", "--log-level", "debug"]
    server = keys.start_with_keys(binary, folder, SETTINGS + declared + secret, *flags)
    for name in ("dem", "open", "team-dem"):
        server.upload(keys.write_dem(folder / "dem.tif"), name)
    for name in ("zones", "team-zones", "secret-zones"):
        server.send(keys.zones(name), name)
    yield server
    server.stop()


def status(server, key, method, path, **options):
    return ask_as(server, key, method, path, **options).status_code


def ids(server, key):
    return {layer["id"] for layer in ask_as(server, key, "GET", "/layers").json()["layers"]}


def test_a_key_lists_its_layers_and_the_public_ones(guarded):
    assert ids(guarded, None) == ids(guarded, "uploader") == {"open"}
    assert ids(guarded, "analyst") == {"dem", "zones", "open"}
    assert ids(guarded, "owner") == ids(guarded, "admin") >= {"secret", "team-declared"}
    assert "team-declared" not in ids(guarded, "team")
    assert 'may not read: team-declared key="team"' in guarded.log()
    for path in ("/layers/dem", "/layers/nothing", "/layers/open,dem", "/metrics"):
        reply = ask_as(guarded, None, "GET", path)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_the_index_says_what_a_token_may_do(guarded):
    def told(key):
        index = ask_as(guarded, key, "GET", "/", headers={"Accept": "application/json"}).json()
        assert (index["writes"], index["keys"]) == ("token", True)
        return index["key"], index["rights"]

    assert told(None) == (None, ["tiles", "data"])
    assert told("unknown") == (None, [])
    assert told("admin") == (None, ["tiles", "data", "write"])
    assert told("team") == ("team", ["tiles", "data", "write"])


def test_a_key_for_tiles_has_data_only_of_public_layers(guarded):
    def links(key, name):
        return {link["rel"] for link in ask_as(guarded, key, "GET", name).json()["links"]}

    data = {"statistics", "source", "features", "vector-tiles"}
    assert links("analyst", "/layers/zones") >= data
    assert not links("viewer", "/layers/zones") & data
    assert status(guarded, "viewer", "GET", "/layers/open/statistics") == 200
    assert status(guarded, "viewer", "GET", "/layers/open,dem/statistics") == 403
    assert status(guarded, "viewer", "GET", "/zonal/open/zones") == 403
    clipped = "/overlay/clip/open/zones" + PNG
    assert status(guarded, "viewer", "GET", clipped) == 200
    assert status(guarded, "viewer", "GET", clipped.replace(".png", ".tif")) == 403
    assert status(guarded, "analyst", "GET", clipped.replace(".png", ".tif")) == 200


def test_a_saved_style_or_an_etag_gives_no_values(guarded):
    layer = guarded.upload(guarded.data.parent / "dem.tif", "team-heights")
    guarded.ask("PUT", f"{layer.path}/style", json={"algorithm": "terrarium"})
    tag = {"If-None-Match": layer.get(PNG).headers["ETag"]}
    sources = {"s": {"type": "raster", "url": "tilery://team-heights"}}
    drawn = [{"id": "a", "type": "raster", "source": "s"}]
    guarded.ask("PUT", "/layers/team-map", json={"version": 8, "sources": sources, "layers": drawn})
    for path in (layer.path, "/layers/team-heights,zones", "/layers/team-map"):
        assert status(guarded, "viewer", "GET", path + PNG, headers=tag) == 403
    assert status(guarded, "viewer", "GET", f"{layer.path}{PNG}?algorithm=hillshade") == 200


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 200),
        ({"query": "algorithm=terrainrgb"}, 403),
        ({"layer": "zones", "format": "mvt"}, 403),
    ],
)
def test_an_archive_gives_a_key_for_tiles_only_pictures(guarded, options, expected):
    job = guarded.ask("POST", "/jobs", json={"layer": "dem", "zoom": TILE.z} | options).json()["id"]
    ended_job(guarded, job)
    guarded.send(guarded.get(f"/jobs/{job}/archive").content, "team-archive")
    tile = "/layers/team-archive" + PNG.replace("png", options.get("format", "png"))
    assert [status(guarded, key, "GET", tile) for key in ("team", "viewer")] == [200, expected]


def test_a_joins_description_lists_no_values_to_a_key_for_tiles(guarded):
    guarded.send("name,rate\nzones south,1\nnowhere,2\n", "team-rates", geometry="none")
    join = {"type": "Join", "layer": "zones", "table": "team-rates", "on": {"name": "name"}}
    assert "nowhere" in guarded.ask("PUT", "/layers/team-join", json=join).text
    reply = ask_as(guarded, "viewer", "GET", "/layers/team-join")
    assert reply.ok and "nowhere" not in reply.text and "zones north" not in reply.text


def test_a_token_in_the_query_reads_and_is_passed_on_but_never_logged(guarded):
    query = {"access_token": token_of("team")}
    reply = ask_as(guarded, None, "GET", "/layers/team-dem/tilejson.json", params=query)
    assert reply.json()["tiles"][0].endswith(f"?access_token={token_of('team')}")
    assert status(guarded, None, "DELETE", "/layers/team-dem", params=query) == 401
    assert status(guarded, None, "GET", "/layers/dem", params={"access_token": ADMIN}) == 401
    assert "t0ken" not in guarded.log() + guarded.get("/metrics").text


def test_shared_caches_keep_only_what_took_no_token(guarded):
    def caching(key, path):
        reply = ask_as(guarded, key, "GET", path)
        assert reply.ok and "Authorization" in reply.headers["Vary"]
        return reply.headers.get("Cache-Control")

    assert caching(None, "/layers/open" + PNG) == "public, max-age=60"
    for path in (PNG, "/legend.png"):
        assert caching("analyst", "/layers/dem" + path) == "private, max-age=60"
    for path in ("/layers", "/layers/dem/source", "/wmts/1.0.0/WMTSCapabilities.xml"):
        assert caching("analyst", path).startswith("private")


def test_a_key_writes_only_its_own_ids(guarded):
    body = keys.zones("new")
    assert status(guarded, "team", "PUT", "/layers/team-new", data=body) == 201
    assert status(guarded, "team", "PUT", "/layers/team-new/style", json={"opacity": 0.5}) == 200
    for method, path in [
        ("PUT", "/layers/other"),
        ("PUT", "/layers/open"),
        ("DELETE", "/layers/open"),
    ]:
        assert status(guarded, "team", method, path, data=body) == 403
    assert status(guarded, "viewer", "DELETE", "/layers/team-new") == 403
    assert status(guarded, "team", "DELETE", "/layers/team-new") == 204
    assert status(guarded, "uploader", "PUT", "/layers/drop-1", data=body) == 201
    assert status(guarded, "uploader", "GET", "/layers/drop-1") == 404
    assert status(guarded, "uploader", "DELETE", "/layers/drop-1") == 204


DEFINITIONS = [
    {"type": "Stack", "layers": ["team-dem", "OTHER"]},
    {"type": "Mosaic", "layers": ["OTHER"]},
    {"type": "Bands", "bands": {"a": {"layer": "team-dem"}, "b": {"layer": "OTHER"}}},
    {"type": "Overlay", "op": "clip", "left": "team-dem", "right": "OTHER-zones"},
    {"type": "Join", "layer": "team-zones", "table": "OTHER-zones", "on": {"pop": "pop"}},
    {"type": "Summary", "source": "OTHER", "zones": "team-zones"},
    keys.map_of("OTHER-zones"),
]


@pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda it: it.get("type", "map"))
def test_a_definition_shows_no_more_than_its_members(guarded, definition):
    def put(key, member):
        body = json.dumps(definition).replace("OTHER", member)
        reply = ask_as(guarded, key, "PUT", "/layers/team-made", data=body)
        return reply.status_code, reply.text.replace(member, "OTHER")

    assert put("team", "secret") == put("team", "absent")
    assert put("team", "secret")[0] == 422
    assert put("owner", "secret")[0] == 201
    guarded.ask("PUT", "/layers/team-outer", json={"type": "Stack", "layers": ["team-dem"]})
    if definition.get("type") != "Stack":
        guarded.ask("PUT", "/layers/team-outer", json={"type": "Stack", "layers": ["team-made"]})
        assert "team-outer" not in ids(guarded, "team")
    assert "team-made" not in ids(guarded, "team")
    assert status(guarded, "team", "GET", "/layers/team-made" + PNG) == 404
    assert status(guarded, "team", "DELETE", "/layers/team-made") == 404
    assert status(guarded, "team", "PUT", "/layers/team-made", data=keys.zones("new")) == 409
    for name in ("team-outer", "team-made"):
        guarded.ask("DELETE", f"/layers/{name}")


def test_only_a_key_to_every_layer_names_files(guarded, folder):
    file = str(folder / "secret.tif")
    vrt = f"""<VRTDataset rasterXSize="32" rasterYSize="32"><SRS>EPSG:4326</SRS>
        <GeoTransform>10, 0.03125, 0, 46, 0, -0.03125</GeoTransform>
        <VRTRasterBand dataType="Float32" band="1"><SimpleSource>
        <SourceFilename>{file}</SourceFilename><SourceBand>1</SourceBand>
        </SimpleSource></VRTRasterBand></VRTDataset>"""
    definitions = [
        {"type": "Source", "url": file},
        {"type": "Mosaic", "url": str(folder)},
        {"type": "Bands", "bands": {"a": {"layer": "team-dem"}, "b": {"url": file}}},
    ]
    icons = {"id": "a", "type": "symbol", "source": "s", "layout": {"icon-image": "red"}}
    sprite = maps.write_sprite(folder)
    definitions.append(keys.map_of("team-zones", icons, sprite=sprite))
    for body in [vrt, *map(json.dumps, definitions)]:
        reply = ask_as(guarded, "team", "PUT", "/layers/team-file", data=body)
        assert reply.status_code == 403 and "every layer" in reply.json()["detail"]
        assert status(guarded, "owner", "PUT", "/layers/team-file", data=body) == 201
        guarded.ask("DELETE", "/layers/team-file")
    # A sprite that nothing draws is not read.
    unused = keys.map_of("team-zones", sprite=sprite)
    assert status(guarded, "team", "PUT", "/layers/team-file", json=unused) == 201
    assert status(guarded, "team", "GET", "/layers/team-file/sprites/default.json") == 404


def test_a_conflict_names_no_hidden_layer(guarded):
    guarded.send(keys.zones("used"), "team-used")
    clip = {"type": "Overlay", "op": "clip", "left": "secret", "right": "team-used"}
    guarded.ask("PUT", "/layers/secret-clip", json=clip)
    raster = (guarded.data.parent / "dem.tif").read_bytes()
    for method, body in [("DELETE", None), ("PUT", raster)]:
        reply = ask_as(guarded, "team", method, "/layers/team-used", data=body)
        assert reply.status_code == 409 and "secret" not in reply.text
        assert "secret-clip" in guarded.problem(method, "/layers/team-used", 409, data=body)


def test_a_jobs_archive_stays_hidden_when_its_layer_is_defined_anew(guarded):
    def run(key, **request):
        job = ask_as(guarded, key, "POST", "/jobs", json={"zoom": 5} | request).json()["id"]
        ended_job(guarded, job)
        assert ask_as(guarded, key, "GET", f"/jobs/{job}?wait=60").json()["state"] == "done"
        return job

    guarded.ask("PUT", "/layers/team-job", json={"type": "Stack", "layers": ["secret"]})
    hidden = run("admin", layer="team-job")
    guarded.ask("PUT", "/layers/team-job", json={"type": "Stack", "layers": ["team-dem"]})
    own = run("team", layer="team-job")
    assert [job["id"] for job in ask_as(guarded, "team", "GET", "/jobs").json()["jobs"]] == [own]
    assert status(guarded, "team", "GET", f"/jobs/{hidden}/archive") == 404
    assert status(guarded, "team", "GET", f"/jobs/{own}/archive") == 200
    covered = {"layer": "team-dem", "zoom": 5, "coverage": "secret-zones"}
    assert status(guarded, "team", "POST", "/jobs", json=covered) == 404
    assert status(guarded, "team", "POST", "/jobs", json={"layer": "open", "zoom": 5}) == 403


def test_requests_are_counted_by_key(guarded):
    def counted(key):
        return guarded.metric("key_requests_total", key=key, route="preview", status="200")

    for key in ("analyst", "analyst", None):
        assert status(guarded, key, "GET", "/layers/open/preview.png") == 200
    assert (counted("analyst"), counted("(none)"), counted("viewer")) == (2, 1, 0)
    assert [status(guarded, key, "GET", "/metrics") for key in ("analyst", "owner")] == [403, 200]


def test_with_keys_nobody_writes_for_being_local_and_the_read_token_reads_all(start, tmp_path):
    (tmp_path / "keys.toml").write_text(keys.settings(viewer=(["a"], ["tiles"])))
    dem = keys.write_dem(tmp_path / "dem.tif")
    server = start(dem, "--config", tmp_path / "keys.toml", "--read-token", token_of("reader"))
    assert "no key with the right" in server.log()
    for key in (None, "viewer", "reader"):
        assert status(server, key, "PUT", "/layers/a", data=keys.zones("a")) == 403
    assert status(server, None, "GET", "/layers") == 401
    server.ask("GET", "/layers/dem/statistics", headers=bearer(token_of("reader")))


def test_public_layers_alone_hide_the_rest(start, tmp_path):
    files = [keys.write_dem(tmp_path / f"{name}.tif") for name in ("open", "secret")]
    assert ids(start(*files, "--public-layers", "open"), None) == {"open"}


def test_a_reload_replaces_the_keys_on_every_connection(binary, tmp_path):
    dem = keys.write_dem(tmp_path / "dem.tif")
    server = keys.start_with_keys(binary, tmp_path, keys.settings(old=(["dem"], ["data"])), dem)
    try:
        assert status(server, "old", "GET", "/layers/dem" + PNG) == 200
        (tmp_path / "tilery.toml").write_text(keys.settings(new=(["dem"], ["tiles"])))
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: status(server, "new", "GET", "/layers/dem" + PNG) == 200)
        # New connections go to each worker in turn.
        for _ in range(32):
            anew = {"Connection": "close"}
            assert status(server, "old", "GET", "/layers/dem" + PNG, headers=anew) == 401
    finally:
        server.stop()
