"""A server that is killed, stopped or started twice loses nothing. `pytest -s` prints counts."""

import contextlib
import http.client
import itertools
import json
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from functools import partial

import pytest
import requests
from support.patience import PATIENCE
from support.server import Layer, environment, wait_until
from support.writes import (
    Writes,
    await_overviews,
    commands_that_write,
    files,
    shapes,
    shown,
    write_large_mosaic,
    write_raster,
)


@pytest.mark.parametrize("name", Writes.NAMES)
def test_a_kill_at_any_step_of_a_write_leaves_the_old_or_the_new(start, disk, tmp_path, name):
    writes, start = Writes(tmp_path), partial(start, *Writes.FLAGS)
    writes.reset(start(), name)
    old = (shown(server := start()), files(server.data))
    assert writes.send(server, name).ok
    new = (shown(server := start()), files(server.data))
    assert old[0] != new[0]
    server, found, outcomes = start(env=disk.env), new, []
    for step in itertools.count():
        if found == new:
            writes.reset(server, name)
            wait_until(lambda server=server: files(server.data) == old[1])
        disk.arm("kill", step)
        try:
            is_answered = writes.send(server, name).ok
            # What was replaced is removed in the background.
            wait_until(lambda server=server: disk.has_struck() or files(server.data) == new[1])
        except requests.ConnectionError:
            is_answered = False
        if not disk.disarm():
            break
        assert server.process.wait(PATIENCE) == -signal.SIGKILL
        found = (shown(server := start(env=disk.env)), files(server.data))
        assert found == new if is_answered else found in (old, new), f"step {step}"
        outcomes.append(found == new)
    assert set(outcomes) == {False, True}
    print(f"{name}: {len(outcomes)} kills, {sum(outcomes)} of which left the new state")


def test_a_kill_at_any_step_of_building_overviews_leaves_nothing_half_built(start, disk, tmp_path):
    folder = tmp_path / "scenes"
    folder.mkdir()
    write_raster(folder / "a.tif", 40, tiled=False)
    # A mosaic's overviews are built when a tile first needs them.
    start("--allow", folder).define({"type": "Mosaic", "url": str(folder)})
    unbuilt = files(tmp_path / "data")
    due, built = shown(start("--allow", folder)), files(tmp_path / "data")
    for step in itertools.count():
        shutil.rmtree(tmp_path / "data/derived")
        server = start("--allow", folder, env=disk.env)
        disk.arm("kill", step)
        with contextlib.suppress(requests.ConnectionError):
            shown(server)
        if not disk.disarm():
            break
        server = start("--allow", folder)
        assert files(server.data) in (unbuilt, built)
        assert shown(server) == due and files(server.data) == built
    assert step > 2 and built != unbuilt
    print(f"overviews: {step} kills")


@pytest.mark.parametrize("kind", ["folder", "catalog"])
def test_a_kill_at_any_step_of_indexing_a_large_mosaic_loses_nothing(start, disk, tmp_path, kind):
    """Its stored footprints or items, and the overviews of the whole layer."""
    start = partial(start, "--allow", tmp_path / "scenes")
    definition = write_large_mosaic(tmp_path / "scenes", kind)
    await_overviews(start().define(definition).server)
    due, built = shown(server := start()), files(server.data)
    for ending in ({"folder": ".footprints.json", "catalog": ".items"}[kind], ".tif", ".done"):
        assert any(name.endswith(ending) for name in built)
    for step in itertools.count():
        server.stop()
        shutil.rmtree(server.data / "derived")
        disk.arm("kill", step)
        try:
            await_overviews(start(env=disk.env))
        except AssertionError:
            assert disk.has_struck()
        if not disk.disarm():
            break
        server = start()
        assert shown(server) == due, f"step {step}"
        wait_until(lambda server=server: files(server.data) == built)
    assert step > 6
    print(f"large {kind}: {step} kills")


@pytest.mark.parametrize("name", ["export", "rasterize", "overlay"])
def test_a_killed_command_leaves_the_old_file_or_the_new(binary, disk, tmp_path, name):
    command, out = commands_that_write(binary, tmp_path)[name]
    subprocess.run(command, env=environment(), check=True)
    new, outcomes = out.read_bytes(), []
    for step in itertools.count():
        out.write_bytes(b"old")
        disk.arm("kill", step)
        status = subprocess.run(command, env=environment(**disk.env)).returncode
        if not disk.disarm():
            break
        assert status == -signal.SIGKILL and out.read_bytes() in (b"old", new), f"step {step}"
        outcomes.append(out.read_bytes() == new)
    assert (status, out.read_bytes()) == (0, new) and outcomes.count(False) > 1
    print(f"{name}: {step} kills")


def test_kills_at_random_moments_lose_no_write_that_was_answered(start, tmp_path):
    chance, server = random.Random(1), start()
    bodies = [write_raster(tmp_path / "a.tif", value).read_bytes() for value in (10, 20, 30)]
    bodies += [shapes(level).encode() for level in (1, 2)]
    looks = [shown(server.send(body, "map").server)["map"][1] for body in bodies]
    server.ask("DELETE", "/layers/map", 204)
    # Each layer's body and style; the second of the two is what a write under way would give.
    answered = coming = {}

    def write_once():
        nonlocal answered, coming
        name, roll = chance.choice("abc"), chance.random()
        body, style = answered.get(name, (None, {}))
        if body is None or roll < 0.6:
            coming = answered | {name: (body := chance.randrange(len(bodies)), style)}
            server.send(bodies[body], name)
        elif roll < 0.8:
            coming = answered | {name: (body, style := {"opacity": round(roll, 3)})}
            server.ask("PUT", f"/layers/{name}/style", json=style)
        else:
            coming = {other: state for other, state in answered.items() if other != name}
            server.ask("DELETE", f"/layers/{name}")
        answered = coming

    for delay in [chance.uniform(0, 0.15) for _ in range(25)]:
        threading.Timer(delay, server.process.kill).start()
        with contextlib.suppress(requests.RequestException):
            while True:
                write_once()
        seen = shown(server := start()).items()
        found = {name: (looks.index(look), described["style"]) for name, (described, look) in seen}
        assert found in (answered, coming)
        answered = found
        # A raster has a record, a source, overviews and verdicts, and a vector layer the first two.
        due = sum((4 if body < 3 else 2) + bool(style) for body, style in found.values())
        assert len(files(server.data)) == 1 + due, files(server.data)


def test_what_a_kill_leaves_of_a_new_store_or_of_the_demo_is_removed(start, disk):
    disk.arm("kill", 1)
    with pytest.raises(AssertionError):
        start(env=disk.env)
    assert disk.disarm()
    server = start()
    assert files(server.data) == ["store.json"]
    (server.data / "demo").mkdir()
    for name in ("demo/.tmpAb12Cd", ".tmp-of-the-users"):
        (server.data / name).touch()
    assert files(start().data) == [".tmp-of-the-users", "store.json"]


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "overwritten": lambda path: path.write_bytes(random.Random(0).randbytes(path.stat().st_size)),
    "deleted": lambda path: path.unlink(),
    "made a folder": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_of_a_layer_stops_no_other(start, tmp_path, damage):
    server, body = start(), write_raster(tmp_path / "a.tif", 40).read_bytes()
    server.send(body, "sound")
    sound = set(server.data.glob("*/*"))
    for name, content in [("raster", body), ("vector", shapes(1))]:
        server.send(content, name)
        server.ask("PUT", f"/layers/{name}/style", json={"opacity": 0.5})
    server.ask("PUT", "/layers/stack", json={"type": "Stack", "layers": ["raster", "vector"]})
    tile = "/tiles/16/32768/32767.png"
    due = server.get(f"/layers/sound{tile}").content
    paths = sorted(set(server.data.glob("*/*")) - sound)
    for path in paths:
        server.stop()
        whole = path.read_bytes()
        DAMAGE[damage](path)
        # A start sets aside a source that no record names.
        kept = {file: file.read_bytes() for file in paths if file != path} | {path: whole}
        server = start()
        assert server.get(f"/layers/sound{tile}").content == due
        for name in ("raster", "vector", "stack"):
            reply = server.session.get(f"{server.url}/layers/{name}{tile}", timeout=PATIENCE)
            # A folder in the way of a file that must be built is the machine's fault.
            is_told = reply.status_code in (200, 404, 422) or "Is a directory" in reply.text
            assert is_told, (path.name, reply.text)
        assert str(tmp_path) not in server.get("/layers").text
        server.stop()
        for folder in (path, server.data / "set-aside"):
            shutil.rmtree(folder, ignore_errors=True)
        for file, content in kept.items():
            file.write_bytes(content)
    assert len(paths) == 9


def test_an_upload_that_was_altered_on_disk_is_not_served_as_whole(start):
    server = start()
    server.send("lon,lat\n1,2\n3,4\n", "points")
    (source,) = (server.data / "sources").iterdir()
    source.write_text("lon,lat\n1,2\n")
    assert "damaged" in start().problem("GET", "/layers/points", 422)


def connect(server):
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=PATIENCE)


def half_sent(server, path, body):
    upload, before = connect(server), len(files(server.data))
    upload.putrequest("PUT", path)
    upload.putheader("Content-Length", len(body))
    upload.endheaders(body[: len(body) // 2])
    wait_until(lambda: len(files(server.data)) > before)
    return upload


def test_of_servers_that_start_at_once_on_one_folder_one_serves(binary, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to("data")
    command = [binary, "serve", "--backend", "cpu", "--listen", "127.0.0.1:0", "--data-dir"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    rivals = [
        subprocess.Popen([*command, tmp_path / name], env=environment(), **pipes)
        for name in ("data", "link") * 3
    ]
    lines = [rival.stdout.readline() for rival in rivals]
    for rival in rivals:
        rival.kill()
    assert sum(line.startswith("Listening") for line in lines) == 1
    assert sum("another Tilery" in rival.communicate()[1] for rival in rivals) == 5


def test_other_processes_leave_an_upload_in_progress_alone(start, binary, tmp_path):
    server, body = start(), shapes(2).encode()
    server.send(shapes(1), "old")
    upload = half_sent(server, "/layers/new", body)
    for arguments, status in [
        (["serve", "--listen", "127.0.0.1:0"], 1),
        (["overlay", "union", "old", "old", "--out", tmp_path / "out.fgb"], 0),
    ]:
        command = [binary, *arguments, "--backend", "cpu", "--data-dir", server.data]
        assert subprocess.run(command, env=environment(), timeout=PATIENCE).returncode == status
    upload.send(body[len(body) // 2 :])
    assert upload.getresponse().status == 201
    assert server.get("/layers/new/source").content == body


def is_refusing(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(server.url.rsplit(":", 1)[1]))) != 0


def test_sigterm_lets_requests_finish_and_waits_for_no_idle_client(start, backend, tmp_path):
    # Were idle connections waited for, this would outlast the test's patience.
    server = start("--drain-timeout", "3600", "--client-timeout", "3600", backend=backend)
    body = write_raster(tmp_path / "a.tif", 40).read_bytes()
    # Larger than the sockets' buffers.
    large = shapes(1).encode().ljust(16 << 20)
    server.send(large, "large")
    idle, silent, download = (connect(server) for _ in range(3))
    idle.request("GET", "/healthz")
    idle.getresponse().read()
    silent.connect()
    download.request("GET", "/layers/large/source")
    download, upload = download.getresponse(), half_sent(server, "/layers/new", body)
    server.process.terminate()
    wait_until(lambda: is_refusing(server))
    time.sleep(1.2)
    upload.send(body[len(body) // 2 :])
    answer = upload.getresponse()
    assert (answer.status, json.load(answer)["id"]) == (201, "new")
    assert download.read() == large
    assert server.process.wait(PATIENCE) == 0
    assert Layer(start(), "new").get("/source").content == body


def test_sigterm_gives_up_on_a_stalled_upload_at_the_limit(start):
    server = start("--drain-timeout", "1", "--client-timeout", "3600")
    with contextlib.closing(half_sent(server, "/layers/new", shapes(1).encode())):
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    assert files(start().data) == ["store.json"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_right_after_the_start_ends_it_well(start, number):
    for _ in range(5):
        process = start().process
        process.send_signal(number)
        assert process.wait(PATIENCE) == 0
