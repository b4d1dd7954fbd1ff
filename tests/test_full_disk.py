"""A full disk or quota gives 507 and harms nothing. `pytest -s` prints counts."""

import itertools
import os
import re
import resource
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import requests
from support.features import PLANE
from support.patience import PATIENCE
from support.server import Server, environment, wait_until
from support.writes import (
    BOX,
    Writes,
    await_overviews,
    commands_that_write,
    files,
    shapes,
    shown,
    write_large_mosaic,
    write_raster,
)

OVERVIEW = f"{BOX}/272x8.tif?crs={PLANE}"


@pytest.mark.parametrize("fault", ["full", "full once"])
@pytest.mark.parametrize("name", Writes.NAMES)
def test_a_full_disk_at_any_step_of_a_write_changes_nothing(start, disk, tmp_path, name, fault):
    writes, server = Writes(tmp_path), start(*Writes.FLAGS, env=disk.env)
    writes.reset(server, name)
    old, stored = shown(server), files(server.data)
    records = {path: path.read_bytes() for path in server.data.glob("*/*.json")}
    assert writes.send(server, name).ok
    new, reply, refusals = shown(server), None, 0
    for step in itertools.count():
        if reply is None or reply.ok:
            writes.reset(server, name)
            records = {path: path.read_bytes() for path in records}
        disk.arm(fault, step)
        reply = writes.send(server, name)
        has_struck = disk.disarm()
        if reply.ok:
            assert shown(server) == new, f"step {step}"
        else:
            assert reply.status_code == 507 and "disk is full" in reply.json()["detail"]
            assert shown(server) == old, f"step {step}"
            wait_until(lambda server=server: files(server.data) == stored)
            if any(path.read_bytes() != content for path, content in records.items()):
                # This write first moves the title into the old record, which must change nothing.
                server = start(*Writes.FLAGS, env=disk.env)
                assert name == "replace retitled" and shown(server) == old, f"step {step}"
                writes.reset(server, name)
                records = {path: path.read_bytes() for path in records}
            refusals += 1
        if not has_struck:
            break
    assert reply.ok and shown(start(*Writes.FLAGS)) == new
    assert bool(refusals) == (writes.all[name][0] != "DELETE"), "only deleting needs no room"
    print(f"{name}, {fault}: {step} faults, {refusals} refused")


def test_overviews_that_found_no_room_are_built_once_there_is_some(start, disk, tmp_path):
    (folder := tmp_path / "scenes").mkdir()
    write_raster(folder / "a.tif", 40)
    server = start("--allow", folder, env=disk.env)
    layer = server.define({"type": "Mosaic", "url": str(folder)})
    stored = files(server.data)
    for step in itertools.count():
        disk.arm("full", step)
        reply = server.session.get(server.url + layer.path + OVERVIEW, timeout=PATIENCE)
        if not disk.disarm():
            break
        assert reply.status_code == 507 and files(server.data) == stored
    assert step > 2 and reply.content == server.upload(folder / "a.tif").get(OVERVIEW).content
    print(f"overviews: {step} faults")


@pytest.mark.parametrize("kind", ["folder", "catalog"])
def test_a_large_mosaic_is_served_with_no_room_for_its_index(start, disk, tmp_path, kind):
    """Its stored footprints or items, and the overviews of the whole layer."""
    start = partial(start, "--allow", tmp_path / "scenes")
    definition = write_large_mosaic(tmp_path / "scenes", kind)
    await_overviews(start().define(definition).server)
    due, built = shown(server := start()), files(server.data)
    # A start first syncs the data folder and its parent, which takes no room.
    for step in itertools.count(2):
        server.stop()
        shutil.rmtree(server.data / "derived")
        disk.arm("full", step)
        await_overviews(server := start(env=disk.env))
        if not disk.has_struck():
            break
        assert shown(server) == due, f"step {step}"
        wait_until(lambda server=server: set(files(server.data)) <= set(built))
        disk.disarm()
        server = start()
        assert shown(server) == due, f"step {step}"
        wait_until(lambda server=server: files(server.data) == built)
    assert step > 4
    print(f"large {kind}: {step} faults")


def test_a_file_that_comes_while_the_disk_is_full_keeps_its_id(start, disk, tmp_path):
    (folder := tmp_path / "maps").mkdir()
    server = start(folder, env=disk.env)
    disk.arm("full", 0)
    (folder / "plots.geojson").write_text(shapes(1))
    wait_until(disk.has_struck)
    wait_until(lambda: "plots" in shown(server))
    disk.disarm()
    server.ask("PUT", "/layers/plots/style", json={"opacity": 0.5})
    due = shown(server)["plots"]
    # A raster of the same name would get the id first, if that were free.
    server.stop()
    write_raster(folder / "plots.tif", 40)
    assert shown(start(folder))["plots"] == due


@pytest.mark.parametrize("name", ["export", "rasterize", "overlay"])
def test_a_command_with_no_room_keeps_the_old_file(binary, disk, tmp_path, name):
    command, out = commands_that_write(binary, tmp_path)[name]
    subprocess.run(command, env=environment(), check=True)
    new, refusals = out.read_bytes(), 0
    for step in itertools.count():
        out.write_bytes(b"old")
        disk.arm("full", step)
        done = subprocess.run(command, env=environment(**disk.env), capture_output=True, text=True)
        has_struck = disk.disarm()
        assert out.read_bytes() == (b"old" if done.returncode else new), f"step {step}"
        assert list(out.parent.iterdir()) == [out], f"step {step}"
        if done.returncode:
            assert done.returncode == 1 and re.search("disk is full|no storage space", done.stderr)
            refusals += 1
        if not has_struck:
            break
    assert done.returncode == 0 and refusals > 1
    print(f"{name}: {step} faults, {refusals} refused")


@pytest.fixture
def on_small_disk(binary, tmp_path):
    """A server whose store and log are on a real file system of 1 MiB, and the way into that."""
    (small := tmp_path / "small").mkdir()
    mount = f"mount -t tmpfs -o size=1m tmpfs {shlex.quote(str(small))}"
    unshare = "unshare --user --map-root-user --mount sh -c"
    if subprocess.run(f"{unshare} {shlex.quote(mount)}", shell=True).returncode:
        # Nothing can be installed to allow this, so no TILERY_REQUIRE_* variable covers it.
        pytest.skip("this machine allows no mount in a namespace of our own")
    inside = shlex.quote(f'{mount} && exec "$0" "$@" 2>{shlex.quote(str(small / "log"))}')
    (wrapper := tmp_path / "tilery").write_text(f'#!/bin/sh\nexec {unshare} {inside} {binary} "$@"')
    wrapper.chmod(0o755)
    server = Server(wrapper, small / "data", "--backend", "cpu", "--log-level", "debug")
    yield server, Path(f"/proc/{server.process.pid}/root{small}")
    server.stop()


def test_a_real_disk_fills_and_is_freed(on_small_disk, tmp_path):
    (server, small), writes = on_small_disk, Writes(tmp_path)
    writes.reset(server)
    old, stored = shown(server), files(small / "data")
    assert "disk is full" in server.problem("PUT", "/layers/map", 507, data=bytes(8 << 20))
    wait_until(lambda: files(small / "data") == stored)
    with pytest.raises(OSError, match="No space"):
        (small / "ballast").write_bytes(bytes(1 << 20))
    for name in ("upload", "replace", "change kind", "define", "restyle"):
        assert writes.send(server, name).status_code == 507
        assert shown(server) == old
    # Room comes back a page at a time, so that each file of the write is the one to miss it.
    while (reply := writes.send(server, "replace")).status_code == 507:
        assert shown(server) == old
        wait_until(lambda: files(small / "data") == stored)
        os.truncate(small / "ballast", (small / "ballast").stat().st_size - 4096)
    assert reply.ok and shown(server)["map"][0]["title"] == "New"
    with pytest.raises(OSError, match="No space"):
        (small / "more").write_bytes(bytes(1 << 20))
    assert writes.send(server, "unstyle").ok and writes.send(server, "delete").ok


def test_a_limit_on_the_size_of_files_counts_as_a_full_disk(start):
    server = start()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    server.problem("PUT", "/layers/a", 507, data=bytes(2 << 20))
    server.send(shapes(1), "a")


def padded(kib):
    return shapes(1).encode().ljust(kib << 10)


def used(server):
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())


def test_the_quota_refuses_by_name_and_frees_what_is_deleted(start):
    server = start("--disk-quota", "1MiB")
    server.send(padded(600), "a")
    for _ in range(2):
        # With a stated length, and without.
        for body in (padded(600), iter([padded(600)])):
            assert "--disk-quota" in server.problem("PUT", "/layers/b", 507, data=body)
        # What is stored counts after a start too.
        server = start("--disk-quota", "1MiB")
    server.send(padded(300), "b")
    server.ask("DELETE", "/layers/a", 204)
    wait_until(lambda: used(server) < 400 << 10)
    server.send(padded(600), "c")
    # A store that is over its quota is still served, and can be emptied.
    server = start("--disk-quota", "1KiB")
    assert "1 KiB" in server.problem("PUT", "/layers/c/style", 507, json={"opacity": 0.5})
    assert len(shown(server)) == 2
    server.ask("DELETE", "/layers/c", 204)


def test_uploads_in_progress_count_against_the_quota(start):
    server = start("--disk-quota", "8MiB")

    def upload(number):
        body = padded(3 << 10) if number % 2 else iter([padded(3 << 10)])
        with requests.Session() as session:
            session.trust_env = False
            return session.put(
                f"{server.url}/layers/{number}", data=body, timeout=PATIENCE
            ).status_code

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(upload, range(8)))
    assert set(statuses) == {201, 507} and statuses.count(201) <= 2
    wait_until(lambda: len(files(server.data)) == 1 + 2 * statuses.count(201))


def test_derived_files_count_against_the_quota(start, write):
    noise = np.random.default_rng(0).integers(0, 255, (256, 2048), "uint8")
    # Strips are stored again as tiles, which takes as much room again.
    path = write(noise, "scenes/a.tif", tiled=False)
    server = start("--disk-quota", "800KiB", "--allow", path.parent)
    assert "--disk-quota" in server.problem("PUT", "/layers/a", 507, data=path.read_bytes())
    wait_until(lambda: files(server.data) == ["store.json"])
    server.send(padded(500), "ballast")
    layer = server.define({"type": "Mosaic", "url": str(path.parent)})
    tile = layer.centre_tile()
    assert "--disk-quota" in layer.problem(f"/tiles/{tile.z}/{tile.x}/{tile.y}.png", 507)
    server.ask("DELETE", "/layers/ballast", 204)
    # A build that the refused tile began may still be running, and now has room.
    wait_until(lambda: not any((server.data / "sources").iterdir()))
    assert layer.tile(tile).ok and 512 << 10 < used(server) <= 800 << 10
