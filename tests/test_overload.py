"""More work than the server takes, and clients that stall or leave."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
import shapely
from support.features import geojson
from support.patience import PATIENCE
from support.server import wait_until

# Drawing many wide circles into a large window keeps a thread busy.
HEAVY = "/layers/dots/bbox/0,0,64,64/1024x1024.png?crs=EPSG:3857&radius=128&fill_color=ff000002"


def with_dots(server, count=4000):
    server.send(
        geojson(shapely.points(np.random.default_rng(1).uniform(0, 64, (count, 2)))), "dots"
    )
    return server


def connect(server, head, receive_buffer=None):
    client = socket.socket()
    if receive_buffer:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.settimeout(PATIENCE)
    client.connect(("127.0.0.1", urlsplit(server.url).port))
    client.sendall(head.encode())
    return client


def request(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""])


def test_overload_is_shed_while_hits_and_health_are_answered(start):
    server = with_dots(start("--max-queue", "40", "--threads", "1"))
    known, unknown = "/layers/dots/tiles/0/0/0.png", "/layers/dots/tiles/1/0/0.png"
    server.get(known)
    waiting = [
        connect(server, request("GET", f"{HEAVY}&opacity=0.{tenths}")) for tenths in (7, 8, 9)
    ]
    wait_until(lambda: server.metric("queue_depth") == 3)
    refused = server.ask("GET", unknown, 503)
    assert refused.headers["Retry-After"] == "1"
    assert "--max-queue" in refused.json()["detail"]
    assert server.get(known).headers["X-Tilery-Cache"] == "hit"
    server.get("/healthz")
    for client in waiting:
        client.close()
    wait_until(lambda: server.metric("queue_depth") == 0)
    server.ask("GET", unknown, 200)
    # Only the first heavy image had begun. The other two were dropped with their clients.
    assert server.metric("stage_duration_seconds_count", stage="rasterize") <= 3


def test_every_answer_under_overload_is_right_or_a_503(start):
    server = with_dots(start("--max-queue", "2", "--tile-cache", "0", "--threads", "1"), 300)
    address = server.url + HEAVY.replace("1024x1024", "256x256")
    due = requests.get(address).content
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda _: requests.get(address), range(64)))
    assert {reply.status_code for reply in replies} == {200, 503}
    assert all(reply.content == due for reply in replies if reply.ok)


def test_an_upload_over_the_limit_is_refused_before_it_is_sent(start):
    server = start("--max-upload", "1KiB")
    with connect(server, request("PUT", "/layers/a", f"Content-Length: {1 << 40}")) as client:
        assert b" 413 " in client.recv(4096)
    chunks = (b" " * 600 for _ in range(4))
    assert "--max-upload" in server.problem("PUT", "/layers/a", 413, data=chunks)
    assert not list((server.data / "sources").iterdir())


def test_a_stalled_upload_ends_and_gives_up_its_place(start):
    stalled = request("PUT", "/layers/a", "Content-Length: 100") + "{"
    # The place is seen to be taken on a server that never gives up, so that this is no race.
    server = start("--client-timeout", "3600", "--max-long-requests", "1")
    with connect(server, stalled):
        wait_until(lambda: list((server.data / "sources").iterdir()))
        assert "--max-long-requests" in server.problem("PUT", "/layers/b", 503, data="{}")
    server = start("--client-timeout", "2", "--max-long-requests", "1")
    with connect(server, stalled) as client:
        answer = client.recv(4096)
    assert b" 408 " in answer
    assert b"--client-timeout" in answer
    assert not list((server.data / "sources").iterdir())
    with_dots(server, 1)


@pytest.mark.parametrize("before", ["", request("GET", "/healthz")])
def test_headers_that_never_end_close_the_connection(start, before):
    with connect(start("--client-timeout", "1"), before) as client:
        assert not before or b" 200 " in client.recv(4096)
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: local")
        assert b" 408 " in client.recv(4096)


def test_a_client_that_reads_nothing_gives_up_its_place(start):
    server = with_dots(start("--client-timeout", "3600", "--max-long-requests", "1"), 100_000)
    path = "/layers/dots/features.geojson"

    def status():
        return requests.get(f"{server.url}{path}?limit=1").status_code

    with connect(server, request("GET", path), receive_buffer=4096) as client:
        assert b" 200 " in client.recv(100)
        assert status() == 503
    server = start("--client-timeout", "2", "--max-long-requests", "1")
    with connect(server, request("GET", path), receive_buffer=4096) as client:
        assert b" 200 " in client.recv(100)
        wait_until(lambda: status() == 200)


def low_priority_switches(server):
    """How often the threads of low priority have gone to sleep, once they all are asleep."""

    def threads():
        for task in Path(f"/proc/{server.process.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                lines = (task / "status").read_text().splitlines()
                status = dict(line.split(":", 1) for line in lines)
                if status["Name"].strip() in ("background", "analysis"):
                    yield status["State"].split()[0], int(status["voluntary_ctxt_switches"])

    wait_until(lambda: [state for state, _ in threads()] == ["S", "S"])
    return sum(switches for _, switches in threads())


def test_no_tile_or_page_waits_for_a_thread_of_low_priority(start):
    """Such a thread gets a tenth of its share of a machine that other programs keep busy."""
    server = start("--threads", "1", "--max-in-memory-file", "1KiB")
    before = low_priority_switches(server)
    points = shapely.points(np.random.default_rng(1).uniform(0, 64, (99, 2)))
    server.send(geojson(points, n=range(99)), "on-disk")
    server.send(geojson([shapely.box(0, 0, 32, 32)]), "zones")
    summary = server.define({"type": "Summary", "source": "on-disk", "zones": "zones"})
    for path in [
        "/layers/on-disk/tiles/0/0/0.png?attribute=n",
        "/layers/on-disk/legend.json?attribute=n",
        "/layers/zones/tiles/0/0/0.mvt",
        "/overlay/intersection/on-disk/zones/tiles/2/0/0.mvt",
        f"{summary.path}/tiles/0/0/0.png?attribute=count",
        "/ogc/collections/on-disk/items",
    ]:
        server.get(path)
        assert low_priority_switches(server) == before, path
    server.get("/zonal/on-disk/zones")
    wait_until(lambda: low_priority_switches(server) > before)
