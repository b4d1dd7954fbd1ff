"""A store of many remote layers opens on few threads."""

import shutil
import threading
import time
from pathlib import Path

from support.origin import Answer, Origin, static
from support.scenes import Scene
from support.server import Layer, wait_until

SCENE = Scene(across=1)
# Up to 8 wait on the network, 16 open layers and 32 help with mosaics. Idle ones linger.
MAX_EXTRA_THREADS = 90


def threads(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


def define_many(server, definition, count):
    layer = server.define(definition)
    (record,) = (server.data / "layers").glob(f"{layer.name}.*")
    for number in range(count - 1):
        shutil.copy(record, record.with_stem(f"{layer.name}-{number}"))
    return layer.name


def are_open(server):
    return not any("error" in layer for layer in server.get("/layers").json()["layers"])


def test_500_layers_take_few_threads(start, origin):
    def slow(request):
        time.sleep(0.05)
        return static(request, SCENE.content)

    server = start("--allow", origin.url)
    idle = threads(server)
    name = define_many(server, {"type": "Source", "url": origin.put("/a.tif", slow)}, 500)
    server = start("--allow", origin.url)
    assert threads(server) <= idle + MAX_EXTRA_THREADS
    wait_until(lambda: are_open(server))
    assert len(server.get("/layers").json()["layers"]) == 500
    assert SCENE.shows(Layer(server, f"{name}-498"))


def test_many_mosaics_share_their_threads(start, origin):
    keys = [f"{number:02}.tif" for number in range(32)]
    dated = "<LastModified>2023-01-02T03:04:05Z</LastModified><Size>1</Size>"
    listing = "".join(f"<Contents><Key>{key}</Key>{dated}</Contents>" for key in keys)
    page = Answer(200, f"<ListBucketResult>{listing}</ListBucketResult>".encode())
    seen: list[int] = []
    servers = []

    def slow(request):
        seen.extend(map(threads, servers))
        time.sleep(0.05)
        return static(request, SCENE.content)

    origin.put("/maps", lambda _: page)
    origin.missing = slow
    env = {"AWS_ENDPOINT_URL": origin.url, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    server = start("--allow", "s3://maps", env=env)
    idle = threads(server)
    name = define_many(server, {"type": "Mosaic", "url": "s3://maps"}, 20)
    # The files are held back until the server has started, so that its threads can be counted.
    released = threading.Event()
    origin.missing = lambda request: released.wait() and slow(request)
    try:
        servers.append(start("--allow", "s3://maps", "--remote-timeout", "3600", env=env))
    finally:
        released.set()
    wait_until(lambda: are_open(servers[0]))
    assert max(seen) <= idle + MAX_EXTRA_THREADS
    assert SCENE.shows(Layer(servers[0], f"{name}-18"))


def test_a_request_does_not_wait_behind_the_layers_of_silent_servers(start, running):
    origins, released = [running(Origin()) for _ in range(4)], threading.Event()
    flags = ["--remote-timeout", "3600", *(f"--allow={origin.url}" for origin in origins)]
    server = start(*flags)
    for origin in origins:
        define_many(server, {"type": "Source", "url": origin.put("/a", SCENE.content)}, 40)
        origin.put("/a", lambda request: released.wait() and static(request, SCENE.content))
    server.ask(
        "PUT", "/layers/zzz", json={"type": "Source", "url": origin.put("/z", SCENE.content)}
    )
    try:
        assert SCENE.shows(Layer(start(*flags), "zzz"))
    finally:
        released.set()
