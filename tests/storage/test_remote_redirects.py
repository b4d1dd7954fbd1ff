"""Redirects, and the headers that must not follow them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import shapely
from support.features import geojson
from support.origin import Answer, Origin, redirect, static
from support.patience import PATIENCE
from support.scenes import ZOOM, Scene
from support.server import Layer, environment, wait_until

SCENE = Scene()
POINT = geojson([shapely.Point(0, 0)]).encode()
SECRET = "hush-hush"


def source(url):
    return {"type": "Source", "url": url}


def guarded(content):
    def answer(request):
        is_known = request.headers["Authorization"] == f"Bearer {SECRET}"
        return static(request, content) if is_known else Answer(401, str(request.headers).encode())

    return answer


@pytest.fixture
def other(running):
    return running(Origin())


@pytest.mark.parametrize("expired", [Answer(403), Answer(404), Answer(200, b"Sign in", {}, True)])
def test_a_target_is_kept_until_it_expires(start, origin, other, expired):
    signature = "first"
    url = origin.put("/a.tif", lambda _: redirect(f"{other.url}/blob?{signature}"))
    other.put(
        "/blob", lambda ask: static(ask, SCENE.content) if ask.query == signature else expired
    )
    layer = Layer(start(url, "--allow", other.url), "a")

    def resolutions():
        """The check for changes, which asks for one byte, is no part of reading."""
        asked = [ask for ask in origin.requests if ask.path == "/a.tif"]
        return sum(ask.headers["Range"] != "bytes=0-0" for ask in asked)

    assert all(SCENE.shows_inside(layer, column) for column in range(4))
    assert resolutions() == 1
    signature = "second"
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(SCENE.shows_inside, [layer] * 8, [0, 1, 2, 3] * 2, [1] * 4 + [2] * 4))
    assert resolutions() <= 2


def test_a_renewed_target_must_be_allowed_too(start, origin, other):
    url = origin.put("/a.tif", lambda _: redirect("/blob"))
    origin.put("/blob", SCENE.content)
    layer = start("--allow", origin.url).define(source(url))
    origin.put("/a.tif", lambda _: redirect(other.put("/blob", SCENE.content)))
    origin.put("/blob", lambda _: Answer(403))
    assert "--allow" in layer.problem(SCENE.inside(), 502)
    assert not other.requests


def test_a_repointed_redirect_is_noticed_while_the_old_target_works(start, origin):
    """The two files have one size and one ETag, as they may have on nginx."""
    scenes = [Scene(seed) for seed in (1, 2)]
    size = max(len(scene.content) for scene in scenes)
    for name, scene in zip(("/old", "/new"), scenes, strict=True):
        content = scene.content.ljust(size, b"\0")
        origin.put(name, lambda ask, content=content: static(ask, content, ETag='"same"'))
    url = origin.put("/latest.tif", lambda _: redirect("/old"))
    layer = Layer(
        start(url, "--allow", origin.url, "--tile-cache", "0", "--block-cache", "0"), "latest"
    )
    assert scenes[0].shows(layer)
    origin.put("/latest.tif", lambda _: redirect("/new"))
    wait_until(lambda: scenes[1].shows(layer))


def test_a_header_goes_only_below_its_prefix(start, origin, other):
    rules = [
        f"{origin.url.upper()}/x/../data/ X-Key: {SECRET}",
        f"{origin.url}/data/deep X-Key: deeper",
        f"{origin.url} X-Site: yes",
    ]
    server = start(
        "--allow", origin.url, "--allow", other.url, *(f"--http-header={r}" for r in rules)
    )
    origin.put("/data/within", lambda _: redirect("/data/a"))
    origin.put("/data/aside", lambda _: redirect("/database/a"))
    origin.put("/data/away", lambda _: redirect(other.put("/data/a", POINT)))
    origin.put("/data/round", lambda _: redirect(f"{other.url}/back"))
    other.put("/back", lambda _: redirect(f"{origin.url}/data/a"))
    for path in ("/data/a", "/data/deep/a", "/database/a", "/a"):
        origin.put(path, POINT)
    for url, keys in [
        (f"{origin.url}/data/a", [SECRET]),
        (f"{origin.url}/data/deep/a", ["deeper"]),
        (f"{origin.url}/database/a", [None]),
        (f"{origin.url}/data/../a", [None]),
        (f"{origin.url}/data%2Fa", [None]),
        (f"{origin.url}/data/within", [SECRET, SECRET]),
        (f"{origin.url}/data/aside", [SECRET, None]),
        (f"{origin.url}/data/away", [SECRET]),
        (f"{origin.url}/data/round", [SECRET, None]),
        (f"{other.url}/back", [SECRET]),
    ]:
        origin.requests.clear()
        server.define(source(url))
        assert [request.headers["X-Key"] for request in origin.requests] == keys, url
        assert origin.requests[0].headers["X-Site"] == "yes"
    assert len(other.requests) == 3
    assert not any(ask.headers["X-Key"] or ask.headers["X-Site"] for ask in other.requests)


def test_credentials_do_not_follow_a_raster_to_its_kept_target(start, origin, other):
    url = origin.put("/a.tif", lambda _: redirect(other.put("/blob", SCENE.content)))
    flags = ["--allow", other.url, "--http-header", f"{origin.url} Cookie: id={SECRET}"]
    assert SCENE.shows(Layer(start(url.replace("://", "://user:word@"), *flags), "a"), 2, 2)
    assert all(ask.headers["Authorization"] and ask.headers["Cookie"] for ask in origin.requests)
    assert len(other.requests) > 1
    assert not any(ask.headers["Authorization"] or ask.headers["Cookie"] for ask in other.requests)


@pytest.mark.parametrize("given", ["file", "commas", "lines"])
def test_headers_come_from_the_file_and_the_environment(start, origin, other, tmp_path, given):
    accept = "image/tiff, */*;q=0.1,https://x.test/y"
    rules = [f"{origin.url} Accept: {accept}", f"{other.url} Authorization: Bearer {SECRET}"]
    (tmp_path / "tilery.toml").write_text(f"http_header = {rules}")
    env = {
        "file": {"TILERY_CONFIG": str(tmp_path / "tilery.toml")},
        "commas": {"TILERY_HTTP_HEADER": ",".join(rules)},
        "lines": {"TILERY_HTTP_HEADER": "\r\n".join(rules) + "\r\n"},
    }[given]
    start(origin.put("/a", POINT), other.put("/b", guarded(POINT)), env=env)
    assert [(ask.headers["Accept"], ask.headers["Authorization"]) for ask in origin.requests] == [
        (accept, None)
    ]


def test_a_header_reaches_the_endpoint_of_a_bucket(start, origin):
    origin.put("/maps/a.tif", guarded(SCENE.content))
    env = {"AWS_ENDPOINT_URL": origin.url, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    rule = f"{origin.url}/maps Authorization: Bearer {SECRET}"
    assert SCENE.shows(Layer(start("s3://maps/a.tif", "--http-header", rule, env=env), "a"))


def test_commands_send_headers(binary, origin, tmp_path):
    raster, vector = origin.put("/a.tif", guarded(SCENE.content)), origin.put("/b", guarded(POINT))
    rule = ["--http-header", f"{origin.url} Authorization: Bearer {SECRET}"]
    for command in (
        ["seed", raster, "--zoom", f"{ZOOM}-{ZOOM}", "--out", tmp_path / "tiles"],
        ["seed", vector, "--zoom", "0-0", "--out", tmp_path / "b.pmtiles"],
    ):
        command = [binary, *command, "--backend", "cpu", "--data-dir", tmp_path / "none"]
        assert (
            "401"
            in subprocess.run(command, capture_output=True, text=True, env=environment()).stderr
        )
        subprocess.run(command + rule, check=True, env=environment())
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in files)


def test_a_header_is_never_shown_or_stored(start, origin):
    rule = f"{origin.url} Authorization: Bearer {SECRET}"
    server = start("--allow", origin.url, "--http-header", rule, "--log-level", "debug")
    layer = server.define(source(origin.put("/a.tif", guarded(SCENE.content))))
    assert SCENE.shows(layer)
    echo = origin.put("/b", lambda ask: Answer(403, ask.headers["Authorization"].encode()))
    shown = [server.problem("PUT", "/layers/b", 502, json=source(echo)), server.log()]
    shown += [server.get(path).text for path in ("/layers", layer.path, "/metrics")]
    shown += [path.read_text("latin-1") for path in server.data.rglob("*") if path.is_file()]
    assert SECRET not in "".join(shown)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (f"Authorization: Bearer {SECRET}", "its prefix is no"),
        (SECRET, "lacks a prefix"),
        (f"s3://maps X-Key: {SECRET}", "endpoint"),
        (f"http://127.0.0.1/?{SECRET} X-Key: 1", "query"),
        (f"http://127.0.0.1 X-Key {SECRET}", "no colon"),
        (f"http://127.0.0.1 Bearer {SECRET}: 1", "its name"),
        (f"http://127.0.0.1 Range: {SECRET}", "sets that header itself"),
        (f"http://127.0.0.1 X-Key: 1\r\nX-More: {SECRET}", "control character"),
        (f"http://127.0.0.1 X-Key: 1 http://127.0.0.2 X-Key: {SECRET}", "second prefix"),
        ("http://127.0.0.1 X-Key: ", "empty"),
    ],
)
def test_a_malformed_header_is_named_without_its_text(binary, tmp_path, rule, cause):
    command = [
        binary,
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--backend",
        "cpu",
        "--data-dir",
        tmp_path,
    ]
    flags = ["--http-header", "http://127.0.0.1 X-Fine: 1", "--http-header", rule]
    ended = subprocess.run(
        command + flags, capture_output=True, text=True, env=environment(), timeout=PATIENCE
    )
    assert "--http-header number 2" in ended.stderr
    assert cause in ended.stderr
    assert SECRET not in ended.stdout + ended.stderr
