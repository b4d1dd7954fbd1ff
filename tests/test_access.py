"""Tokens, and the guards that stand in for one."""

import subprocess

import pytest
from shapely import box
from support.features import geojson
from support.server import environment
from support.services import Nginx

BODY = geojson([box(0, 0, 64, 64)])
WRITE, READ = "write-s3cret", "read+s3cret/="
WRITES = [
    ("PUT", "/layers/b", BODY),
    ("PUT", "/layers/a/style", "{}"),
    ("DELETE", "/layers/a/style", None),
    ("POST", "/jobs", "{}"),
    ("DELETE", "/layers/a", None),
]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ids(server, **options):
    return [layer["id"] for layer in server.ask("GET", "/layers", **options).json()["layers"]]


def test_writes_need_the_token(start):
    server = start("--token", WRITE, "--log-level", "debug")
    server.ask("PUT", "/layers/a", 201, data=BODY, headers=bearer(WRITE))
    wrong = [{}, bearer(""), bearer(WRITE[:-1]), bearer(WRITE + "x"), {"Authorization": WRITE}]
    for method, path, body in WRITES:
        for headers in wrong:
            reply = server.ask(method, path, 401, data=body, headers=headers)
            assert reply.headers["WWW-Authenticate"] == "Bearer"
        server.ask(method, path, 401, data=body, params={"access_token": WRITE})
    assert ids(server) == ["a"]
    elsewhere = {"Host": "tiles.example.org", "Authorization": f"bearer {WRITE}"}
    server.ask("DELETE", "/layers/a", 204, headers=elsewhere)
    assert "s3cret" not in server.log()


def test_a_large_refused_upload_still_learns_why(start):
    assert "token" in start("--token", WRITE).problem("PUT", "/layers/a", 401, data=bytes(50 << 20))


def test_reads_need_the_read_token_which_addresses_then_carry(start):
    env = {"TILERY_TOKEN": WRITE + "\n", "TILERY_READ_TOKEN": READ}
    server = start("--log-level", "debug", env=env)
    server.ask("PUT", "/layers/a", 401, data=BODY, headers=bearer(READ))
    server.ask("PUT", "/layers/a", 201, data=BODY, headers=bearer(WRITE))
    tile = "/layers/a/tiles/0/0/0.png"
    for path in (tile, "/layers", "/layers/a/source", "/layers/none", "/metrics", "/wmts", "/x"):
        assert "s3cret" not in server.problem("GET", path, 401, params={"token": READ[1:]})
        server.ask("HEAD", path, 401)
    for path in ("/", "/healthz", "/readyz"):
        server.ask("GET", path, 200)
    assert "Authorization" in server.ask("OPTIONS", tile).headers["Access-Control-Allow-Headers"]
    for token in (READ, WRITE):
        reply = server.ask("GET", "/layers/a/tilejson.json", headers=bearer(token))
        assert "s3cret" not in reply.text
    server.ask("GET", f"{tile}?token={READ}", 200)
    described = server.get("/layers/a/tilejson.json", access_token=READ, fill_color="red").json()
    address = described["tiles"][0].format(z=0, x=0, y=0)
    assert address.count("access_token") == 1
    reply = server.ask("GET", address.removeprefix(server.url), 200)
    assert reply.headers["Cache-Control"].startswith("private")
    assert "s3cret" not in server.log()


def test_a_read_token_alone_guards_writes_too(start):
    server = start("--read-token", READ)
    server.ask("PUT", "/layers/a", 401, data=BODY)
    server.ask("PUT", "/layers/a", 201, data=BODY, headers=bearer(READ))


def test_beyond_loopback_with_no_token_it_is_read_only(start):
    start().send(BODY, "a")
    server = start(listen="0.0.0.0:0")
    assert "read-only" in server.log()
    for method, path, body in WRITES:
        assert "--token" in server.problem(method, path, 403, data=body)
    assert ids(server) == ["a"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "evil.example", "Origin": "http://evil.example"},
        {"Host": "127.0.0.1.evil.example"},
        {"Host": "localhost.evil.example:80"},
        {"X-Forwarded-For": "127.0.0.1, 203.0.113.9"},
        {"Forwarded": 'proto=https;For="[2001:db8::1]:4711"'},
        {"Via": "1.1 proxy"},
        {"X-Forwarded-Proto": "https"},
    ],
)
def test_with_no_token_no_other_site_or_machine_can_write(start, headers):
    server = start()
    server.send(BODY, "a")
    for method, path, body in WRITES:
        assert "--token" in server.problem(method, path, 403, data=body, headers=headers)
    assert ids(server) == ["a"]


def test_with_no_token_nobody_writes_through_a_plain_nginx(start, tmp_path):
    server = start("--trust-proxy")
    assert "--token" in server.log()
    passing = f"proxy_pass {server.url}; proxy_http_version 1.0;"
    proxy = Nginx(
        tmp_path / "nginx", f"server {{ listen 127.0.0.1:PORT; location / {{ {passing} }} }}"
    )
    try:
        for claim in ({}, {"X-Forwarded-For": "127.0.0.1"}):
            reply = server.session.put(f"{proxy.url}/layers/a", data=BODY, headers=claim)
            assert reply.status_code == 403 and "--token" in reply.text
        assert server.session.get(f"{proxy.url}/layers").json() == {"layers": []}
    finally:
        proxy.stop()


READS = [
    "/",
    "/healthz",
    "/layers",
    "/layers/a/source",
    "/layers/a/tiles/0/0/0.png",
    "/wmts",
    "/cog/info",
]


def allowed_origin(server, origin):
    reply = server.session.get(f"{server.url}/layers", headers={"Origin": origin})
    assert reply.ok or (reply.status_code == 403 and "--cors-origin" in reply.text)
    allowed = reply.headers.get("Access-Control-Allow-Origin")
    assert allowed != origin or "Origin" in reply.headers["Vary"]
    assert bool(allowed) == reply.ok
    return allowed


@pytest.mark.parametrize("flags", [[], ["--token", WRITE]])
def test_a_private_server_answers_only_loopback_hosts_and_origins(start, flags):
    server = start(*flags)
    server.ask("PUT", "/layers/a", data=BODY, headers=bearer(WRITE))
    for path in READS:
        for method in ("GET", "OPTIONS"):
            for headers, flag in [
                ({"Host": "site.example:8080"}, "--public-url"),
                ({"Origin": "https://site.example"}, "--cors-origin"),
                ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, "--cors-origin"),
            ]:
                assert flag in server.problem(method, path, 403, headers=headers)
    for origin in ("null", "http://localhost.site.example", "http://127.0.0.1.site.example"):
        assert not allowed_origin(server, origin)
    for origin in (
        "http://localhost:3000",
        "https://127.0.0.1",
        "http://[::1]:1",
        "http://app.localhost",
    ):
        assert allowed_origin(server, origin) == origin


@pytest.mark.parametrize(
    "flags", [["--trust-proxy"], ["--public-url", "https://maps.example"], ["--read-token", READ]]
)
def test_a_published_server_answers_any_host_and_page(start, flags):
    server = start(*flags)
    server.session.headers.update(bearer(READ), Host="maps.example")
    assert allowed_origin(server, "https://site.example") == "*"


@pytest.mark.parametrize("flags", [[], ["--trust-proxy"]])
def test_listed_origins_replace_the_default(start, flags):
    server = start(*flags, env={"TILERY_CORS_ORIGIN": "HTTPS://Site.example:443/, null"})
    for origin in ("https://site.example", "null", server.url):
        assert allowed_origin(server, origin) == origin
    for origin in ("http://site.example", "https://site.example:8443", "http://localhost:3000"):
        assert not allowed_origin(server, origin)
    assert allowed_origin(start(*flags, "--cors-origin", "*"), "null") == "*"
    with pytest.raises(AssertionError, match="an origin with no path"):
        start("--cors-origin", "https://site.example/map.html")


def test_with_no_token_its_own_page_can_write(start):
    server = start()
    for host in ("localhost:8080", "LOCALHOST", "[::1]:80", "127.0.0.2:9"):
        same_origin = {"Host": host, "Origin": f"http://{host}", "X-Forwarded-For": "::1"}
        server.ask("PUT", "/layers/a", data=BODY, headers=same_origin)
    assert ids(server) == ["a"]


@pytest.mark.parametrize(
    "line", ['token = "s3cret word"', "read_token = s3cret", 'token = "s3cret']
)
def test_a_badly_written_token_is_not_shown(binary, tmp_path, line):
    (tmp_path / "tilery.toml").write_text(line)
    command = [binary, "doctor", "--config", tmp_path / "tilery.toml"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 1
    assert "line 1" in done.stderr
    assert "s3cret" not in done.stderr
