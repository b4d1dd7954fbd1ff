"""Pre-rendering the scene, whole commands, beside `gdal raster tile`."""

import gzip
import itertools
import os
import random
import re
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backends import gpu_busy
from report import agreement
from scene import SceneBench
from servers import ROUNDS, tilery

CHECKED_TILES = 100
MEMORY = Path("/dev/shm")
ROOM_NEEDED = 6 << 30
# GDAL's warp is approximate, and picks a neighbouring pixel for a few percent.
MIN_AGREEMENT = 0.9
GPU_RUNS = [("gpu",), ("auto",), ("cpu",)]


def varints(packed: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in gzip.decompress(packed):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0


def tile_id(name: str) -> int:
    z, x, y = map(int, name.split("/"))
    index = 0
    for bit in reversed(range(z)):
        right, low = x >> bit & 1, y >> bit & 1
        index = index * 4 + (3 * right ^ low)
        if not low:
            x, y = (~y, ~x) if right else (y, x)
    return ((1 << 2 * z) - 1) // 3 + index


def read_tiles(out: Path, names: list[str]) -> tuple[int, list[bytes]]:
    """How many tiles a folder or a PMTiles file has, and those with these names."""
    if out.is_dir():
        return len(list(out.glob("*/*/*.png"))), [(out / f"{n}.png").read_bytes() for n in names]
    with out.open("rb") as file:

        def read(offset: int, size: int) -> bytes:
            return os.pread(file.fileno(), size, offset)

        root, root_size, _, _, leaves, _, data = struct.unpack("<7Q", read(8, 56))
        places: dict[int, tuple[int, int]] = {}
        directories = [(root, root_size)]
        while directories:
            count, *numbers = varints(read(*directories.pop()))
            steps, runs, sizes, offsets = (numbers[at * count :][:count] for at in range(4))
            end = 0
            for first, run, size, offset in zip(
                itertools.accumulate(steps), runs, sizes, offsets, strict=True
            ):
                start = offset - 1 if offset else end
                end = start + size
                places |= dict.fromkeys(range(first, first + run), (data + start, size))
                if not run:
                    directories.append((leaves + start, size))
        return len(places), [read(*places[tile_id(name)]) for name in names]


def timed_run(command: list[str | Path], out: Path, env: dict[str, str]) -> tuple[float, str]:
    """The seconds that a command takes to make `out` anew, and what it prints."""
    shutil.rmtree(out, ignore_errors=True)
    out.unlink(missing_ok=True)
    started = time.perf_counter()
    said = subprocess.check_output(command, text=True, env=env)
    return time.perf_counter() - started, said


class SeedBench(SceneBench):
    def run(self, has_gpu: bool) -> None:
        with self.storage(ROOM_NEEDED) as folder:
            if has_gpu:
                self.measure_gpu(folder / "scene.pmtiles")
            else:
                self.measure_cpu(folder)

    @contextmanager
    def storage(self, room: int) -> Iterator[Path]:
        """A folder for the output: in memory if there is room, so that no disk bounds the rate."""
        in_memory = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > room
        self.report.row("seed: storage", "memory" if in_memory else "disk: /dev/shm is small")
        with tempfile.TemporaryDirectory(dir=MEMORY if in_memory else self.work) as folder:
            yield Path(folder)

    def measure_cpu(self, folder: Path) -> None:
        names = [name for name in self.names if name.startswith("14/")][:CHECKED_TILES]
        served, peer = self.served(names), self.measure_gdal(folder / "gdal", names)
        for kind in ["folder", "pmtiles", "mbtiles"]:
            out = folder / ("tiles" if kind == "folder" else f"scene.{kind}")
            seconds, count, _ = self.seed(out, "8-14", "cpu")
            ours = f"{seconds:.2f} s, {count:,} tiles, {count / seconds:,.0f}/s"
            against = f"{peer[0]:.1f} s, {peer[1]:,} tiles ({peer[0] / seconds:.1f} times)"
            met = peer[0] >= 18 * seconds and abs(count - peer[1]) <= count / 100
            self.report.row(f"cpu: seed zooms 8-14 to {kind}", ours, against, "18 times", met)
            if kind == "mbtiles":
                archive, out = out, folder / "unpacked"
                subprocess.check_output([self.binaries / "tilery", "merge", archive, "--out", out])
            self.check(out, count, names, served)
        share = agreement(served, peer[2])
        verdict = (f"{MIN_AGREEMENT:.0%}", share >= MIN_AGREEMENT)
        self.report.row("cpu: seeded pixels equal to GDAL's", f"{share:.1%}", "", *verdict)

    def measure_gdal(self, out: Path, names: list[str]) -> tuple[float, int, list[bytes]]:
        if "TILERY_GDAL" not in os.environ:
            raise SystemExit("TILERY_GDAL must name the folder of GDAL 3.13's programs")
        programs = Path(os.environ["TILERY_GDAL"])
        # rasterio points these at its own copies.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("PROJ_", "GDAL_"))}
        env["PROJ_DATA"] = str(programs.parent / "share/proj")
        options = (
            "--min-zoom 8 --max-zoom 14 -r nearest --skip-blank --webviewer none -j ALL_CPUS -q"
        )
        command: list[str | Path] = [programs / "gdal", "raster", "tile", *options.split()]
        times = [timed_run([*command, self.scene, out], out, env)[0] for _ in range(ROUNDS)]
        return statistics.median(times), *read_tiles(out, names)

    def measure_gpu(self, out: Path) -> None:
        shuffle, names = random.Random(0), self.names[: CHECKED_TILES // 2]
        for _, x, y in (name.split("/") for name in self.names if name.startswith("14/")):
            names.append(f"15/{2 * int(x) + shuffle.randrange(2)}/{2 * int(y)}")
        names = names[:CHECKED_TILES]
        served = self.served(names)
        # The kernels are compiled once for a machine.
        subprocess.check_output([self.binaries / "tilery", "doctor", "--backend", "gpu"])
        for flags in GPU_RUNS:
            with gpu_busy() as shares:
                seconds, count, on_gpu = self.seed(out, "8-15", *flags)
            rate, size = count / seconds, out.stat().st_size / 1e9
            ours = (
                f"{rate:,.0f}/s: {count:,} tiles, {size:.1f} GB, {seconds:.2f} s, {on_gpu:.0%} GPU"
            )
            verdict = ("40,000/s", rate >= 40_000) if flags[0] != "cpu" else ("", None)
            self.report.row(f"{' '.join(flags)}: seed zooms 8-15", ours, "", *verdict)
            if working := [share for share in shares if share > 0]:
                busy = statistics.median(working)
                self.report.row("  GPU busy, once started", f"{busy:.0%}", "", "70%", busy > 0.7)
            self.check(out, count, names, served)
        self.measure_busy(out)

    def measure_busy(self, out: Path) -> None:
        """One zoom further, since the driver's samples are too coarse for a run of a second."""
        work = "gpu: seed zooms 8-16, GPU busy once started"
        if shutil.disk_usage(out.parent).free < 4 * ROOM_NEEDED:
            self.report.row(work, "not measured: too little room")
            return
        with gpu_busy() as shares:
            seconds, count, _ = self.seed(out, "8-16", "gpu")
        busy = statistics.median([share for share in shares if share > 0] or [0])
        ours = f"{busy:.0%}, at {count / seconds:,.0f}/s and {out.stat().st_size / 1e9:.1f} GB"
        self.report.row(work, ours, "", "70%", busy > 0.7)

    def seed(
        self, out: Path, zooms: str, *backend: str, runs: int = ROUNDS
    ) -> tuple[float, int, float]:
        """Of the median run: its seconds, the tiles stored, and the GPU's share of those made."""
        command: list[str | Path] = [self.binaries / "tilery", "seed", self.scene, "--out", out]
        command += ["--zoom", zooms, "--data-dir", self.work / "data", "--backend", *backend]
        env = {"TILERY_LOG_LEVEL": "warn", **os.environ}
        env.pop("TILERY_GDAL", None)
        seconds, said = sorted(timed_run(command, out, env) for _ in range(runs))[runs // 2]
        found = re.match(r"(\d+) tiles .* (\d+) made on the GPU, (\d+) on the CPU, 0 earlier", said)
        if not found:
            raise RuntimeError(f"tilery seed said: {said}")
        count, on_gpu, on_cpu = map(int, found.groups())
        return seconds, count, on_gpu / (on_gpu + on_cpu)

    def served(self, names: list[str]) -> list[bytes]:
        binary, data = self.binaries / "tilery", self.work / "data"
        with tilery(binary, self.scene, data, "--backend", "cpu") as server:
            return [server.tile(name) for name in names]

    def check(self, out: Path, count: int, names: list[str], served: list[bytes]) -> None:
        found, tiles = read_tiles(out, names)
        share = agreement(tiles, served)
        ours, met = f"{found:,} found, {share:.1%} equal", found == count and share == 1
        self.report.row("  its tiles, and their pixels against served ones", ours, "", "all", met)
