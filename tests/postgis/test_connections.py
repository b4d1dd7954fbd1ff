"""Access, secrets, TLS, the pool, time-outs, cancelling, and a database that dies."""

import collections
import json
import select
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from shapely import box
from support.patience import PATIENCE
from support.postgres import PASSWORD, postgres
from support.server import Layer, environment, rgba, wait_until

TILE = "/tiles/4/8/7.png"
RUNNING = (
    "SELECT count(*) FROM pg_stat_activity WHERE usename = 'maps' AND wait_event_type = 'Lock'"
)


def source(url, table="plots"):
    return {"type": "Source", "url": url, "table": table}


@pytest.fixture(scope="module")
def own():
    """A database that these tests may stop, with a certificate for `localhost`."""
    with postgres() as database:
        database.with_postgis().load("plots", [box(0, 0, 9, 9)])
        for name in ["data/server", "other"]:
            command = [database.programs / "openssl", "req", "-x509", "-nodes", "-newkey", "ec"]
            command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=localhost"]
            command += ["-addext", "subjectAltName=DNS:localhost"]
            command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
            options = {"check": True, "capture_output": True, **database.user}
            subprocess.run(command, cwd=database.folder, **options)
        yield database


@pytest.fixture
def locked(own):
    """Runs statements in one session. By default that takes a lock for which all readers wait."""
    command = [own.programs / "psql", "-XAqt", own.url("postgres@")]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1) as session:

        def lock(statement="BEGIN; LOCK plots;"):
            session.stdin.write(f"{statement} SELECT 1;\n")
            assert session.stdout.readline() == "1\n"

        yield lock


def test_only_allowed_databases_are_reached(own, start):
    with socket.create_server(("127.0.0.1", 0)) as other:
        elsewhere = other.getsockname()[1]
        assert "--allow" in start().problem("PUT", "/layers/x", 403, json=source(own.url()))
        server = start("--allow", own.url())
        for url in [
            own.url().replace(str(own.port), str(elsewhere)),
            f"{own.url()}?port={elsewhere}",
            own.url(database="template1"),
            own.url("postgres@"),
            f"{own.url()}?options=-c%20role%3Dpostgres",
        ]:
            assert "--allow" in server.problem("PUT", "/layers/x", 403, json=source(url))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    server.ask("GET", "/cog/info", 403, params={"url": own.url()})
    assert rgba(server.define(source(own.url(""))).get(TILE)).any()
    assert not any(PASSWORD in path.read_text() for path in server.data.glob("layers/*"))
    socket_url = f"postgresql://maps@/postgres?host={own.folder}&port={own.port}"
    assert rgba(Layer(start(socket_url), "plots").get(TILE)).any()


def test_passwords_stay_secret(own, start, binary, tmp_path):
    server = start("--allow", own.url(""), "--log-level", "debug")
    layer, wrong = server.define(source(own.url())), own.url(f"maps:{PASSWORD}!@")
    paths = ["", TILE, "/tilejson.json", "/WMTSCapabilities.xml", "/features.fgb"]
    replies = [layer.get(path) for path in paths]
    replies += [server.get(path) for path in ["/layers", "/metrics", "/ogc/collections"]]
    replies.append(server.ask("GET", f"{layer.path}/source", 404))
    for status, definition in [
        (422, source(wrong)),
        (422, source(own.url(), "absent")),
        (422, source(own.url(f"maps:x/{PASSWORD}@"))),
        (422, source(f"{own.url()}?pasword={PASSWORD}")),
        (403, source(own.url(database=f"other?password={PASSWORD}"))),
        (403, {"type": "Mosaic", "url": own.url()}),
        (422, source(f"PG:dbname=postgres password={PASSWORD}")),
        (422, source(f"dbname='postgres' user='maps' password='{PASSWORD}'")),
    ]:
        replies.append(server.ask("PUT", "/layers/x", status, json=definition))
    assert "password authentication failed" in replies[-8].text
    assert "postgresql://USER@" in replies[-1].text
    (stored,) = server.data.glob("layers/*")
    assert stored.stat().st_mode & 0o077 == 0
    command = [binary, "serve", wrong, "--data-dir", tmp_path / "x", "--listen", "127.0.0.1:0"]
    failed = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert failed.returncode == 1 and "password authentication failed" in failed.stderr
    seen = [server.log(), failed.stderr, *(f"{it.headers} {it.content}" for it in replies)]
    assert not any(PASSWORD in text for text in seen)
    # An ETag that depended on the password would let a reader test guesses.
    own.sql("ALTER USER maps PASSWORD 'changed'")
    server.ask("PUT", layer.path, json=source(own.url("maps:changed@")))
    assert layer.get(TILE).headers["ETag"] == replies[1].headers["ETag"]
    own.sql(f"ALTER USER maps PASSWORD '{PASSWORD}'")


def test_tls_is_used_and_verified_as_sslmode_says(own, start):
    def attempt(query, host="localhost"):
        server = start("--allow", f"{own.url(host=host)}?{query}")
        reply = server.session.put(f"{server.url}/layers/x", json=source(own.url("", host)))
        server.session.delete(f"{server.url}/layers/x")
        return reply.json().get("detail")

    def statement_was_encrypted(query, host="localhost"):
        server = start(f"{own.url(host=host)}?table=tls&{query}")
        reply = Layer(server, "tls").get("/features.geojson")
        return reply.json()["features"][0]["properties"]["ssl"]

    own.sql(
        "CREATE VIEW tls AS SELECT ssl, geom FROM plots, pg_stat_ssl WHERE pid = pg_backend_pid()"
    )
    assert not statement_was_encrypted("")
    assert "does not support TLS" in attempt("sslmode=require")
    own.stop()
    rules = own.folder / "data/pg_hba.conf"
    rules.write_text(f"hostssl all localhost all cert\n{rules.read_text()}")
    own.start("ssl=on", f"ssl_ca_file={own.folder}/other.crt")
    ours, other = (f"sslrootcert={own.folder}/{name}.crt" for name in ["data/server", "other"])
    for query in ["", "sslmode=require&channel_binding=require", f"sslmode=verify-full&{ours}"]:
        assert statement_was_encrypted(query), query
    assert statement_was_encrypted(f"sslmode=verify-ca&{ours}", "127.0.0.1")
    assert not statement_was_encrypted("sslmode=disable")
    own.sql("CREATE USER localhost IN ROLE maps")
    holder = f"user=localhost&sslcert={own.folder}/other.crt&sslkey={own.folder}/other.key"
    assert statement_was_encrypted(holder)
    assert "not valid for name" in attempt(f"sslmode=verify-full&{ours}", "127.0.0.1")
    for query in ["sslmode=verify-full", f"sslmode=verify-ca&{other}", f"sslmode=require&{other}"]:
        assert "certificate" in attempt(query), query


def test_a_slow_query_is_cancelled_at_its_time_limit(own, start, locked):
    name = start("--allow", own.url()).define(source(own.url())).name
    layer = Layer(start("--allow", own.url(), "--database-timeout", "1"), name)
    # On a busy machine, opening the layer may pass that limit too.
    wait_until(lambda: layer.server.session.get(layer.server.url + layer.path).ok)
    locked()
    for path in [TILE, "/features.geojson"]:
        assert "--database-timeout" in layer.problem(path, 502)
    wait_until(lambda: own.sql(RUNNING) == ["0"])
    locked("COMMIT;")
    wait_until(lambda: layer.server.session.get(layer.server.url + layer.path + TILE).ok)


def test_connections_are_pooled_and_a_client_that_leaves_cancels_its_query(own, start, locked):
    flags = ["--max-database-connections", "3", "--database-timeout", "3600"]
    layer = start("--allow", own.url(), *flags).define(source(own.url()))
    host, port = layer.server.url.removeprefix("http://").split(":")
    reading = f"{RUNNING} AND query LIKE '%ST_AsBinary%'"
    locked()
    clients = [socket.create_connection((host, int(port))) for _ in range(12)]
    for x, client in enumerate(clients):
        client.sendall(f"GET {layer.path}/tiles/9/{256 + x}/250.png HTTP/1.1\r\n".encode())
        client.sendall(b"Host: localhost\r\n\r\n")
    counts = []
    wait_until(lambda: counts.extend(own.sql(reading)) or counts.count("3") > 5)
    assert max(map(int, counts)) == 3
    for client in clients:
        client.close()
    wait_until(lambda: own.sql(reading) == ["0"])
    locked("COMMIT;")
    sessions = "SELECT pid FROM pg_stat_activity WHERE usename = 'maps'"
    seen = set()
    for x in range(12):
        assert rgba(layer.get(f"/tiles/9/{256 + x}/250.png")).any()
        seen.update(own.sql(sessions))
    # Two more may check for changes.
    assert len(seen) <= 5


def test_connections_that_a_firewall_has_forgotten_fail_no_request(own, start):
    forgettings = []

    class Firewall(socketserver.BaseRequestHandler):
        def handle(self):
            born = len(forgettings)
            with socket.create_connection(("127.0.0.1", own.port)) as far:
                ends = {self.request: far, far: self.request}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
                    if len(forgettings) > born:
                        return
                    ends[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Firewall) as firewall:
        firewall.daemon_threads = True
        threading.Thread(target=firewall.serve_forever, args=(0.01,)).start()
        try:
            url = own.url().replace(f":{own.port}", f":{firewall.server_address[1]}")
            layer = start("--allow", url, "--tile-cache", "0").define(source(url))
            for _ in range(3):
                forgettings.append(True)
                assert rgba(layer.get(TILE)).any()
        finally:
            firewall.shutdown()


def test_a_database_that_is_killed_under_load_gives_clear_errors_and_then_recovers(own, start):
    server = start("--allow", own.url(), "--tile-cache", "0")
    layer = server.define(source(own.url()))
    summary = server.define({"type": "Summary", "source": layer.name, "zones": layer.name})
    paths = [layer.path + TILE, f"{layer.path}/point/1,1", f"{summary.path}/features.geojson"]
    due = [server.get(path).content for path in paths]
    statuses, is_over = collections.Counter(), threading.Event()

    def ask(which):
        while not is_over.wait(0.01):
            reply = requests.get(server.url + paths[which], timeout=PATIENCE)
            assert reply.status_code in (200, 502), reply.text
            if reply.ok:
                assert reply.content == due[which]
            else:
                assert f"the database postgresql://127.0.0.1:{own.port}/postgres" in reply.text
            statuses[which, reply.status_code] += 1

    def await_more(status):
        before = statuses.copy()
        wait_until(
            lambda: (
                any(client.done() for client in clients)
                or all((statuses - before)[which, status] > 5 for which in range(3))
            )
        )

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(ask, which % 3) for which in range(6)]
        try:
            await_more(200)
            own.kill()
            await_more(502)
            server.get("/healthz")
            own.start()
            await_more(200)
        finally:
            is_over.set()
    [client.result() for client in clients]
    assert PASSWORD not in server.log()


def test_a_stored_layer_outlives_a_start_without_its_database(own, start, tmp_path):
    start()
    record = {"type": "Source", "url": own.url(""), "table": "public.plots"}
    (tmp_path / "data/layers/plots.json").write_text(json.dumps(record))
    own.stop()
    layer = Layer(start("--allow", own.url()), "plots")
    assert "is unavailable" in layer.problem(TILE, 502)
    own.start()
    wait_until(lambda: layer.server.session.get(layer.server.url + layer.path + TILE).ok)
    assert "--allow" in Layer(start(), "plots").problem(TILE, 422)
