"""Runs `tilery seed`, and reads what it writes."""

import gzip
import io
import re
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import numpy as np
from PIL import Image

from support.patience import PATIENCE
from support.server import MERCATOR, environment

SUMMARY = re.compile(
    r"(?P<stored>\d+) tiles in [\d.]+ s, \d+ tiles/s: (?P<gpu>\d+) made on the GPU, "
    r"(?P<cpu>\d+) on the CPU, (?P<earlier>\d+) earlier; (?P<blank>\d+) blank"
)


class Seeder:
    def __init__(self, binary, data, backend="cpu"):
        self.binary = binary
        self.flags = ["--data-dir", data, "--backend", backend, "--gpu-memory", "1GiB"]

    def command(self, source, out, *flags):
        return [
            str(argument)
            for argument in (self.binary, "seed", source, "--out", out, *self.flags, *flags)
        ]

    def run(self, *arguments, env=None, **options):
        return run(self.command(*arguments), env, **options)

    def __call__(self, *arguments, env=None):
        """The counts in the last line of a run that must succeed."""
        done = self.run(*arguments, env=env)
        assert done.returncode == 0, done.stderr
        counts = SUMMARY.match(done.stdout.splitlines()[-1]).groupdict()
        return SimpleNamespace(log=done.stderr, **{k: int(v) for k, v in counts.items()})

    def refusal(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode in (1, 2), done.stdout + done.stderr
        return done.stderr

    def merge(self, out, *shards, env=None):
        return run([self.binary, "merge", *shards, "--out", out], env)


def run(command, env=None, **options):
    env = environment(**env or {})
    done = subprocess.run(
        command, capture_output=True, text=True, env=env, timeout=PATIENCE, **options
    )
    assert "panicked" not in done.stderr
    return done


def mbtiles(path, tiles, **metadata):
    """Writes tiles, by zoom, column and row from the north, and any metadata."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        database.execute("CREATE TABLE metadata (name, value)")
        database.executemany("INSERT INTO metadata VALUES (?, ?)", metadata.items())
        rows = [(z, x, 2**z - 1 - y, tile) for (z, x, y), tile in tiles.items()]
        database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", rows)
    return path


def in_folder(folder):
    """Each tile's bytes by zoom, column and row."""
    files = folder.glob("[0-9]*/*/*")
    return {(int(f.parts[-3]), int(f.parts[-2]), int(f.stem)): f.read_bytes() for f in files}


def in_mbtiles(path):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT zoom_level, tile_column, tile_row, tile_data FROM tiles")
        return {(z, x, 2**z - 1 - row): unzipped(data) for z, x, row, data in rows}


def unzipped(tile):
    return gzip.decompress(tile) if tile[:2] == b"\x1f\x8b" else tile


def pixels(tile):
    return np.asarray(Image.open(io.BytesIO(tile)).convert("RGBA"))


def is_visible(tile):
    return pixels(tile)[..., 3].any()


def served_around(layer, zooms, suffix=".png", bounds=None, grid=MERCATOR, **params):
    """The server's tiles over a layer's box and one tile beyond."""
    places = set(grid.tiles(*(bounds or layer.get().json()["bounds"]), zooms))
    places |= {beside for place in places for beside in grid.neighbors(place)}
    return {
        (z, x, y): layer.get(f"/tiles/{grid.id}/{z}/{x}/{y}{suffix}", **params).content
        for x, y, z in places
    }


def assert_same_pixels(seeded, served):
    """Exactly the served tiles that show something were seeded."""
    visible = {place for place, tile in served.items() if is_visible(tile)}
    assert visible and set(seeded) == visible
    for place in visible:
        assert np.array_equal(pixels(seeded[place]), pixels(served[place])), place
