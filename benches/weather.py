"""A year of global fields as Zarr and NetCDF-4: warm beside TiTiler, and at first sight."""

import itertools
import random
import shutil
import signal
import subprocess
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import rasterio
import xarray as xr
from backends import what_ran
from first_sight import THREADS
from numpy.typing import NDArray
from report import agreement, pixels
from scene import SceneBench
from servers import (
    CONNECTIONS,
    CORES,
    HERE,
    ROUNDS,
    Load,
    Server,
    median_load,
    middle,
    read_wrk,
    tilery,
    titilers,
    write_list,
)
from zarr.codecs import BloscCodec, ZstdCodec

STEPS, HEIGHT, WIDTH = 365, 721, 1440
CHUNKS = (1, 256, 256)
ENCODINGS: dict[str, dict[str, Any]] = {
    "zstd.zarr": {"chunks": CHUNKS, "compressors": [ZstdCodec()]},
    "blosc.zarr": {"chunks": CHUNKS, "compressors": [BloscCodec(cname="lz4", shuffle="shuffle")]},
    "deflate.nc": {"chunksizes": CHUNKS, "zlib": True, "complevel": 4, "shuffle": True},
}
STYLE = {"variable": "t2m", "rescale": "230,320", "colormap_name": "viridis"}
# At this zoom a tile's pixels are about as large as the cube's cells.
ZOOM = 3
TILES = [f"{ZOOM}/{x}/{y}" for y, x in itertools.product(range(1 << ZOOM), repeat=2)]


def temperatures(blue_marble: Path, steps: int) -> NDArray[np.float32]:
    """Latitude, the Earth's real relief in brightness, weather that drifts east, and noise."""
    with warnings.catch_warnings(action="ignore"), rasterio.open(blue_marble) as file:
        ground = file.read(out_shape=(3, HEIGHT, WIDTH)).mean(0)
    base = 250 + 50 * np.cos(np.linspace(-np.pi / 2, np.pi / 2, HEIGHT))[:, None] - ground / 16
    generator, fields = np.random.default_rng(0), np.empty((steps, HEIGHT, WIDTH), "float32")
    weather = np.flipud(ground - ground.mean()) / 12
    for step in range(steps):
        fields[step] = base + np.roll(weather, 7 * step, 1) + generator.normal(0, 0.1, base.shape)
    return fields


def write_cubes(blue_marble: Path, folder: Path, steps: int = STEPS) -> Path:
    """Write the cube in each encoding unless it is there, and return the folder."""
    folder = folder / f"cubes-{steps}"
    if folder.exists():
        return folder
    coordinates = {
        "time": np.datetime64("2021-01-01", "ns") + np.arange(steps) * np.timedelta64(1, "D"),
        "lat": ("lat", np.linspace(90, -90, HEIGHT), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(WIDTH) / 4 - 180, {"units": "degrees_east"}),
    }
    variable = (tuple(coordinates), temperatures(blue_marble, steps), {"units": "K"})
    cube, unfinished = xr.Dataset({"t2m": variable}, coordinates), folder.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        for name, encoding in ENCODINGS.items():
            if name.endswith(".zarr"):
                cube.to_zarr(unfinished / name, encoding={"t2m": encoding})
            else:
                cube.to_netcdf(unfinished / name, encoding={"t2m": encoding})
    return unfinished.rename(folder)


def play(server: Server, visits: Path, path: str) -> Load:
    """Ask once for every tile of a list. A GPU takes less than wrk's shortest run for that."""
    command = ["wrk", f"-t{THREADS}", f"-c{30 * THREADS**2}", "-d3600s", "--latency"]
    command += ["--timeout", "60s", "-s", str(HERE / "once.lua"), f"http://127.0.0.1:{server.port}"]
    command += ["--", str(visits), str(THREADS), path, "stop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        assert wrk.stdout
        marks = (time.perf_counter() for line in wrk.stdout if line in ("started\n", "finished\n"))
        first, *_, last = itertools.islice(marks, 2 * THREADS)
        wrk.send_signal(signal.SIGINT)
        found = read_wrk(wrk.stdout.read())
    return replace(found, rate=len(visits.read_text().splitlines()) / (last - first))


class CubeBench(SceneBench):
    """Its `scene` is the folder of cubes."""

    @contextmanager
    def serve(self, cube: Path, backend: str, *flags: str) -> Iterator[Server]:
        data, options = self.work / "data", ["--backend", backend, "--allow", str(self.scene)]
        shutil.rmtree(data, ignore_errors=True)
        with tilery(self.binaries / "tilery", cube, data, *options, *flags) as server:
            yield server

    def run(self, has_gpu: bool) -> None:
        for cube in (self.scene / name for name in ENCODINGS):
            with xr.open_dataset(cube) as file:
                dates = [str(date)[:10] for date in file.time.values]
            self.measure_warm(cube, dates[len(dates) // 2])
            self.measure_first_sight(cube, dates, has_gpu)

    def measure_warm(self, cube: Path, date: str) -> None:
        query = urlencode(STYLE | {"url": cube, "sel": f"time={date}"})
        # TiTiler's own /zarr opens only Zarr, so the peer has another prefix for NetCDF.
        ours = f"/zarr/tiles/WebMercatorQuad/%s.png?{query}"
        theirs = ours.replace("/zarr", "/netcdf", 1) if cube.suffix == ".nc" else ours
        with titilers(cube, CORES) as started:
            peers = [replace(server, template=theirs) for server in started]
            expected = [peers[at % CORES].tile(name) for at, name in enumerate(self.names)]
            lists = [write_list(self.work / f"{at}", self.names, at) for at in range(CORES)]
            peer = median_load(list(zip(peers, lists, strict=True)), "", 1, self.seconds)
        with self.serve(cube, "cpu", "--tile-cache", "0") as server:
            on_layers = f"{server.template}{urlencode(STYLE | {'datetime': date})}"
            for route, template in ("/layers", on_layers), ("/zarr", ours):
                target = replace(server, template=template)
                tiles = [target.tile(name) for name in self.names]
                found = median_load([(target, lists[0])], "", CONNECTIONS, self.seconds)
                work, times = f"cpu: {cube.name}, warm, {route}", found.rate / peer.rate
                self.report.ratio(work, str(found), f"TiTiler {peer}", times, 40)
                # TiTiler's warp is approximate, and a neighbouring cell has nearly the same colour.
                error = np.abs(pixels(tiles).astype(int) - pixels(expected)).max(-1)
                share = float((error <= 8).mean())
                self.report.row(
                    "  colours near TiTiler's", f"{share:.1%}", "", "97%", share >= 0.97
                )

    def measure_first_sight(self, cube: Path, dates: list[str], has_gpu: bool) -> None:
        """An animation of the whole world, in which no step comes twice."""
        order = random.Random(0).sample(dates, len(dates))
        visits = self.work / "visits"
        visits.write_text("".join(f"{date} {name}\n" for date in order for name in self.names))
        path = f"/layers/{cube.stem}/tiles/{{tile}}.png?{urlencode(STYLE)}&datetime={{file}}"
        rates: dict[str, Load] = {}
        tiles: dict[str, list[bytes]] = {}
        for backend in ["cpu", "auto"] if has_gpu else ["cpu"]:
            rounds = []
            for _ in range(ROUNDS):
                with self.serve(cube, backend) as server, what_ran(self.report, server):
                    rounds.append(play(server, visits, path))
                    paths = (path.format(file=order[0], tile=name) for name in self.names)
                    tiles[backend] = [server.get(path) for path in paths]
            rates[backend] = found = middle(rounds)
            work = f"{backend}: {cube.name}, first sight of each step"
            if backend == "cpu":
                self.report.row(work, str(found))
            else:
                self.report.ratio(work, str(found), "cpu", found.rate / rates["cpu"].rate, 3)
                share = agreement(tiles["auto"], tiles["cpu"])
                self.report.row(
                    "  pixels equal to the CPU's", f"{share:.1%}", "", "all", share == 1
                )
