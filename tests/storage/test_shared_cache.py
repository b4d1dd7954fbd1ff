"""Tiles shared through Valkey, and the whole arrangement losing its parts under load."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
import valkey
from support.patience import PATIENCE
from support.scenes import Scene
from support.server import Layer, wait_until
from support.services import Nginx

PROXY = Path(__file__).parents[2] / "deploy/nginx.conf"


@pytest.fixture
def entries(cache):
    with valkey.Valkey("127.0.0.1", cache.port, password=cache.PASSWORD) as client:
        yield client


def is_shared(layer, scene, column=0):
    """For a server that keeps no tiles of its own."""
    reply = layer.get(scene.path(column))
    assert scene.is_in(reply, column)
    return reply.headers["X-Tilery-Cache"] == "hit"


def test_a_tile_drawn_by_one_replica_is_a_hit_on_another(replica, cache, entries):
    flags = ["--shared-cache", cache.url, "--shared-cache-ttl", "5000"]
    one, two, scene = replica(*flags), replica(*flags, "--tile-cache", "0"), Scene()
    assert not is_shared(one.send(scene.content, "a"), scene)
    wait_until(entries.dbsize)
    assert 4000 < entries.ttl(entries.keys()[0]) <= 5000
    # A replica draws the tile itself while the cache is slow, but must store no second entry.
    hits = []
    wait_until(lambda: hits.append(is_shared(Layer(two, "a"), scene)) or hits[-1])
    assert two.metric("tiles_rendered_total") == hits.count(False) and entries.dbsize() == 1
    assert two.metric("cache_requests_total", cache="shared", result="hit") == 1
    assert one.metric("cache_requests_total", cache="shared", result="miss") == 1
    other = Scene(1)
    assert not is_shared(two.send(other.content, "a"), other)


def test_damaged_entries_are_drawn_again_and_mended(start, cache, entries):
    scene = Scene()
    layer = start("--shared-cache", cache.url, "--tile-cache", "0").send(scene.content)
    wait_until(lambda: is_shared(layer, scene))
    (key,) = entries.keys()
    wait_until(lambda: is_shared(layer, scene, 1))
    (neighbour,) = set(entries.keys()) - {key}
    good = entries.get(key)
    flipped = good[:-99] + bytes([good[-99] ^ 1]) + good[-98:]
    for damaged in (b"", good[:-1], flipped, entries.get(neighbour), [good]):
        entries.delete(key)
        entries.rpush(key, *damaged) if isinstance(damaged, list) else entries.set(key, damaged)
        assert not is_shared(layer, scene)
        wait_until(lambda: is_shared(layer, scene))


def test_tiles_are_served_while_the_cache_is_absent_frozen_or_locked(start, cache):
    scene, flags = Scene(), ["--tile-cache", "0", "--log-level", "debug"]
    cache.stop()
    server = start("--shared-cache", cache.url, *flags)
    layer = server.send(scene.content)
    assert not is_shared(layer, scene)
    cache.start()
    wait_until(lambda: is_shared(layer, scene))
    cache.process.send_signal(signal.SIGSTOP)
    assert not any(is_shared(layer, scene) for _ in range(4))
    assert "too slowly" in server.log()
    cache.process.send_signal(signal.SIGCONT)
    wait_until(lambda: is_shared(layer, scene))
    cache.stop()
    cache.start()
    wait_until(lambda: is_shared(layer, scene))
    log = server.log()
    server = start("--shared-cache", cache.url.replace("@", "-wrong@"), *flags)
    assert not is_shared(Layer(server, layer.name), scene)
    assert "without the shared cache" in server.log()
    assert cache.PASSWORD not in log + server.log()


def test_every_answer_is_right_while_a_replica_and_then_the_cache_die(
    replica, cache, running, tmp_path
):
    # Their own caches hold a fraction of the tiles, so the bucket and Valkey stay in use.
    flags = ["--shared-cache", cache.url, "--tile-cache", "512KiB", "--block-cache", "512KiB"]
    doomed, survivor, scene = replica(*flags), replica(*flags), Scene(across=8)
    servers = PROXY.read_text().replace("listen 8080", "listen 127.0.0.1:PORT")
    for number, server in enumerate([doomed, survivor], 1):
        servers = servers.replace(f"tilery-{number}:8080", server.url.removeprefix("http://"))
    address = running(Nginx(tmp_path / "proxy", servers)).url + "/layers/a"
    doomed.send(scene.content, "a")
    stop, right, lost = threading.Event(), [], []

    def load(first):
        with requests.Session() as session:
            session.trust_env = False
            for step in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(first, 5)):
                place = divmod(step % 64, 8)
                try:
                    reply = session.get(address + scene.path(*place), timeout=PATIENCE)
                except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    lost.append(place)
                    continue
                assert reply.status_code == 200, reply.text
                assert scene.is_in(reply, *place)
                right.append((place, reply.headers["ETag"]))

    def go_on():
        goal = len(right) + 200
        wait_until(lambda: len(right) >= goal or any(client.done() for client in clients))

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(load, 11 * number) for number in range(6)]
        try:
            go_on()
            hits = {"cache": "shared", "result": "hit"}
            assert all(
                replica.metric("cache_requests_total", **hits) for replica in (doomed, survivor)
            )
            doomed.stop()
            go_on()
            drawn = survivor.metric("tiles_rendered_total")
            cache.stop()
            go_on()
        finally:
            stop.set()
        for client in clients:
            client.result()
    assert survivor.metric("tiles_rendered_total") > drawn
    assert len(set(right)) == 64, "each tile has one ETag"
    # Only an answer that was being sent when its replica died can break off.
    assert len(lost) <= len(clients)
