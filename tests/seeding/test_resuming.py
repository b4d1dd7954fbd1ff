"""Kills, refusals, shards and merging."""

import itertools
import os
import random
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from archives import OUTPUTS, bounds_of, reader, tiles_in
from support.server import environment, wait_until

ZOOMS = ("--zoom", "10-15")


@pytest.fixture
def repeating(aligned):
    """Half of its tiles are copies, so that batches point at each other's bytes."""
    noise = np.random.default_rng(5).integers(0, 256, (1, 512, 512), dtype="uint8")
    return aligned(np.tile(noise, (1, 1, 2)))


@contextmanager
def running(command, **env):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment(**env), **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", OUTPUTS)
def test_kills_at_random_moments(seed, repeating, tmp_path, name):
    flags, out = ["--zoom", "10-16", "--threads", 3], tmp_path / name
    started = time.monotonic()
    seed(repeating, tmp_path / "whole.pmtiles", *flags)
    seconds, due = time.monotonic() - started, tiles_in(tmp_path / "whole.pmtiles")
    moments, kills = random.Random(name), 0
    for share in [0.01, 0.03, *(moments.uniform(0.05, 0.4) for _ in range(5))]:
        with running(seed.command(repeating, out, *flags)) as process:
            time.sleep(share * seconds)
        kills += process.returncode == -signal.SIGKILL
        if out.is_dir():
            assert all(file.read_bytes().endswith(b"IEND\xaeB`\x82") for file in out.rglob("*.png"))
    seed(repeating, out, *flags)
    assert kills >= 2 and tiles_in(out) == due
    assert {file.name for file in tmp_path.iterdir()} == {repeating.name, "whole.pmtiles", name}
    again = seed(repeating, out, *flags)
    assert (again.cpu, again.stored) == (0, len(due))


@pytest.mark.parametrize("name", OUTPUTS[1:])
def test_a_file_that_cannot_grow_fails_and_resumes(seed, scene, tmp_path, name):
    out = tmp_path / name
    seed(scene, tmp_path / "whole", *ZOOMS)
    due = tiles_in(tmp_path / "whole")
    room = sum(map(len, set(due.values()))) * 3 // 4

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    cause = "disk I/O error" if name.endswith("mbtiles") else "File too large"
    assert cause in seed.refusal(scene, out, *ZOOMS, preexec_fn=limit)
    assert not out.exists()
    assert "differ in: number of tiles, zoom" in seed.refusal(scene, out, "--zoom", 10)
    seed(scene, out, *ZOOMS)
    assert tiles_in(out) == due


def test_a_kill_at_any_step_of_finishing_loses_no_tile(seed, aligned, disk, tmp_path):
    # It lies on a seam of the curve, so that the zooms take turns.
    source = aligned(np.random.default_rng(5).integers(0, 256, (8, 512), dtype="uint8"), x=2047)
    out, flags = tmp_path / "out/tiles.pmtiles", ["--zoom", "11-12", "--threads", 1]
    seed(source, out, *flags)
    due, resumed = tiles_in(out), 0
    for step in itertools.count():
        out.unlink()
        disk.arm("kill", step)
        seed.run(source, out, *flags, env=disk.env)
        if not disk.disarm():
            break
        was_reordering = any(out.parent.glob("*/*.reordered"))
        counts = seed(source, out, *flags)
        assert tiles_in(out) == due and list(out.parent.iterdir()) == [out]
        assert counts.cpu == 0 or not was_reordering
        resumed += was_reordering
    assert resumed


def test_a_full_disk(seed, scene, tmp_path):
    out = tmp_path / "tiles"
    seed(scene, out, "--zoom", 12)
    due = tiles_in(out)
    tile = next(out.glob("12/*/*.png"))
    tile.unlink()
    # The name under which the tile is written before it gets its own.
    full = tile.with_name(f".{tile.stem}.part")
    full.symlink_to("/dev/full")
    assert "the disk is full" in seed.refusal(scene, out, "--zoom", 12)
    full.unlink()
    seed(scene, out, "--zoom", 12)
    assert tiles_in(out) == due


def test_a_folder_is_mended(seed, scene, tmp_path):
    out = tmp_path / "tiles"
    seed(scene, out, *ZOOMS)
    due, files = tiles_in(out), sorted(out.glob("15/*/*.png"))
    files[0].unlink()
    files[-1].write_bytes(b"")
    counts = seed(scene, out, *ZOOMS)
    assert 2 <= counts.cpu <= 128 < counts.earlier and tiles_in(out) == due


@pytest.mark.parametrize("name", OUTPUTS)
def test_other_parameters_are_refused(seed, scene, tmp_path, name):
    out = tmp_path / name
    seed(scene, out, "--zoom", 11, "--query", "bidx=1&rescale=0,200")
    due = tiles_in(out)
    assert seed(scene, out, "--zoom", "11-11", "--query", "rescale=0,200&bidx=1").cpu == 0
    for flags, what in [
        ("--zoom 11 --query bidx=2&rescale=0,200", "style"),
        ("--zoom 11 --query bidx=1&rescale=0,200 --format webp", "format"),
        ("--zoom 11 --query bidx=1&rescale=0,200 --scale 2", "scale"),
        ("--zoom 11 --query bidx=1&rescale=0,200 --bbox 0,0,50,60", "area"),
        ("--zoom 11 --query bidx=1&rescale=0,200 --shard 0/2", "number of shards"),
    ]:
        assert what in seed.refusal(scene, out, *flags.split()).split("differ in")[1]
    os.utime(scene, (1, 1))
    assert "in: source," in seed.refusal(
        scene, out, "--zoom", 11, "--query", "bidx=1&rescale=0,200"
    )
    assert tiles_in(out) == due


@pytest.mark.parametrize("name", ["tiles/11/mine.txt", "tiles.mbtiles", "tiles.pmtiles"])
def test_foreign_files_are_left_alone(seed, scene, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    (tmp_path / name).write_text("mine")
    before = set(tmp_path.rglob("*"))
    assert "will not overwrite" in seed.refusal(scene, tmp_path / name.split("/")[0], "--zoom", 11)
    assert set(tmp_path.rglob("*")) == before and (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("name", OUTPUTS)
def test_two_runs_cannot_share_an_output(seed, scene, tmp_path, name):
    with running(seed.command(scene, tmp_path / name, "--zoom", 21)) as first:
        wait_until(lambda: list(tmp_path.glob("**/run.json")))
        first.send_signal(signal.SIGSTOP)
        assert "another run" in seed.refusal(scene, tmp_path / name, "--zoom", 21)
        first.send_signal(signal.SIGCONT)
        first.terminate()
        assert first.wait() == 128 + signal.SIGTERM


def test_shards(seed, scene, tmp_path):
    seed(scene, tmp_path / "whole", *ZOOMS)
    due, parts = tiles_in(tmp_path / "whole"), []
    for index, kind in enumerate(["pmtiles", "mbtiles", "pmtiles"]):
        parts.append(tmp_path / f"{index}.{kind}")
        seed(scene, parts[-1], *ZOOMS, "--shard", f"{index}/3")
    sizes = [len(tiles_in(part)) for part in parts]
    assert sum(sizes) == len(due) and min(sizes) > len(due) / 4
    for name in OUTPUTS:
        assert seed.merge(tmp_path / name, *reversed(parts)).returncode == 0
        assert tiles_in(tmp_path / name) == due
    seed(scene, tmp_path / "whole.pmtiles", *ZOOMS)
    merged, whole = (reader(tmp_path / f"{name}.pmtiles").header() for name in ("tiles", "whole"))
    assert np.array_equal(bounds_of(merged), bounds_of(whole))

    commands = [
        seed.command(scene, tmp_path / "shared", *ZOOMS, "--shard", f"{i}/3") for i in range(3)
    ]
    processes = [subprocess.Popen(command, env=environment()) for command in commands]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert tiles_in(tmp_path / "shared") == due


def test_merging_needs_every_shard_of_one_run(seed, scene, tmp_path):
    def shard(name, part, zoom="8-10"):
        seed(scene, tmp_path / name, "--zoom", zoom, "--shard", part)
        return tmp_path / name

    def refusal(*shards):
        done = seed.merge(tmp_path / "all.pmtiles", *shards)
        assert done.returncode == 1 and not list(tmp_path.glob("all*"))
        return done.stderr

    first, second = shard("a.pmtiles", "0/2"), shard("b.mbtiles", "1/2")
    assert "missing: 1/2" in refusal(first)
    assert "both shard 0/2" in refusal(first, second, first)
    assert "zoom" in refusal(first, shard("c.pmtiles", "1/2", "8-11"))
    assert "no such archive" in refusal(first, tmp_path / "d.pmtiles")
    assert "shard (0/2)" in seed.refusal(scene, first, "--zoom", "8-10", "--shard", "1/2")
    with closing(sqlite3.connect(second)) as database, database:
        database.execute("DELETE FROM map WHERE zoom_level = 10")
    assert "of its" in refusal(first, second)
    assert "damaged" in seed.refusal(scene, second, "--zoom", "8-10", "--shard", "1/2")


def test_more_shards_than_tiles(seed, scene, tmp_path):
    parts = [tmp_path / f"{index}.pmtiles" for index in range(3)]
    for index, part in enumerate(parts):
        seed(scene, part, "--zoom", 0, "--bbox", "13,47,14,48", "--shard", f"{index}/3")
        seed(scene, part.with_suffix(".mbtiles"), "--zoom", 5, "--shard", f"{index}/3")
    assert seed.merge(tmp_path / "low.pmtiles", *parts).returncode == 0
    others = [part.with_suffix(".mbtiles") for part in parts]
    assert seed.merge(tmp_path / "all.pmtiles", *others).returncode == 0
    assert len(tiles_in(tmp_path / "all.pmtiles")) == 1


def test_a_prefix_in_object_storage(seed, scene, tmp_path, bucket):
    env, flags = bucket.env | {"TMPDIR": str(tmp_path)}, ["--zoom", "10-13"]
    seed(scene, tmp_path / "whole", *flags)
    due = {f"{z}/{x}/{y}.png": tile for (z, x, y), tile in tiles_in(tmp_path / "whole").items()}
    source = bucket.s3.prefix().put("scene.tif", scene.read_bytes())
    with running(seed.command(source, bucket.url, *flags, "--shard", "0/2"), **env):
        wait_until(lambda: len(bucket.keys()) > 1)
    for shard in ["0/2", "1/2"]:
        seed(source, bucket.url, *flags, "--shard", shard, env=env)
    assert seed(source, bucket.url, *flags, "--shard", "0/2", env=env).cpu == 0
    bucket.delete(max(due))
    made = [
        seed(source, bucket.url, *flags, "--shard", shard, env=env).cpu for shard in ["0/2", "1/2"]
    ]
    assert sum(map(bool, made)) == 1
    assert {key: bucket.get(key) for key in bucket.keys("") if key[0] != "."} == due
    assert "number of shards" in seed.refusal(source, bucket.url, "--zoom", 9, env=env)
    foreign = bucket.s3.prefix()
    foreign.put("10/1/1.png", b"mine")
    assert "will not overwrite" in seed.refusal(source, foreign.url, *flags, env=env)


def test_archives_in_object_storage(seed, scene, tmp_path, bucket):
    env, flags = bucket.env | {"TMPDIR": str(tmp_path)}, ["--zoom", "10-13"]
    seed(scene, tmp_path / "whole", *flags)
    parts = [f"{bucket.url}/a.pmtiles", f"{bucket.url}/b.mbtiles"]
    for index, part in enumerate(parts):
        made = seed(scene, part, *flags, "--shard", f"{index}/2", env=env)
        again = seed(scene, part, *flags, "--shard", f"{index}/2", env=env)
        assert (again.cpu, again.stored) == (0, made.stored)
    merged = seed.merge(f"{bucket.url}/all.pmtiles", *parts, env=env)
    assert merged.returncode == 0, merged.stderr
    (tmp_path / "all.pmtiles").write_bytes(bucket.get("all.pmtiles"))
    assert tiles_in(tmp_path / "all.pmtiles") == tiles_in(tmp_path / "whole")
    assert not list(tmp_path.glob("tilery-seed-*/*"))
    assert "differ in" in seed.refusal(scene, parts[0], "--zoom", 9, env=env)
    foreign = bucket.put("mine.pmtiles", b"mine")
    assert "will not overwrite" in seed.refusal(scene, foreign, *flags, env=env)
