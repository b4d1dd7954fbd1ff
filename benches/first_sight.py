"""Tiles whose blocks the server has never seen, and uploads."""

import http.client
import os
import random
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from report import agreement
from scene import SceneBench
from servers import CORES, HERE, ROUNDS, Load, Server, middle, read_wrk, tilery, titilers, together

ACROSS, DOWN = 6, 5
THREADS = (CORES + 3) // 4
CHECKED_TILES = 60
# A GPU would use up the list of tiles in a longer round. Two cores need several seconds to fill
# their caches, and until then spend up to half their time on fresh pages of memory.
GPU_SECONDS, CPU_SECONDS = 2, 10


@dataclass
class Round:
    """One fresh server's figures."""

    load: Load
    blocks_per_tile: float
    gpu_share: float
    tiles: list[bytes]


def screenfuls(names: list[str]) -> list[list[str]]:
    """Groups of neighbouring tiles of the finest zoom, no two of which share a tile."""
    tiles = {tuple(map(int, name.split("/"))) for name in names}
    zoom = max(tiles)[0]
    corners = sorted((x, y) for z, x, y in tiles if z == zoom and x % ACROSS == y % DOWN == 0)
    screens = [
        [(zoom, x + i, y + j) for j in range(DOWN) for i in range(ACROSS)] for x, y in corners
    ]
    whole = (screen for screen in screens if tiles.issuperset(screen))
    return [[f"{z}/{x}/{y}" for z, x, y in screen] for screen in whole]


class FirstSightBench(SceneBench):
    def run(self, has_gpu: bool) -> None:
        self.seconds = GPU_SECONDS if has_gpu else CPU_SECONDS
        archive = self.write_archive(40 if has_gpu else 20)
        routes = {
            "/layers": "/layers/{file}/tiles/{tile}.png",
            "/cog": f"/cog/tiles/WebMercatorQuad/{{tile}}.png?url={archive}/{{file}}.tif",
        }
        for route, path in routes.items():
            cpu = self.median_round(archive, path, "--backend", "cpu")
            work = f"cpu: first sight, {route}"
            if route == "/cog":
                peer = middle([self.peer_round(path) for _ in range(ROUNDS)])
                times = cpu.load.rate / peer.rate
                self.report.ratio(work, str(cpu.load), f"TiTiler {peer}", times, 25)
            else:
                self.report.row(work, str(cpu.load))
            if has_gpu:
                self.compare(route, self.median_round(archive, path), cpu)
        if has_gpu:
            self.measure_upload()

    def write_archive(self, copies: int) -> Path:
        """Copies stand for different files. Their screenfuls are listed in random order."""
        archive = self.work / "archive"
        archive.mkdir()
        files = [archive / f"s{copy}.tif" for copy in range(copies)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda file: shutil.copyfile(self.scene, file), files))
        screens = screenfuls(self.names)
        visits = [[f"{file.stem} {name}\n" for name in one] for file in files for one in screens]
        random.Random(0).shuffle(visits)
        (self.work / "visits").write_text("".join(line for visit in visits for line in visit))
        return archive

    def median_round(self, archive: Path, path: str, *flags: str) -> Round:
        rounds = [self.one_round(archive, path, *flags) for _ in range(ROUNDS)]
        return sorted(rounds, key=lambda found: found.load.rate)[ROUNDS // 2]

    def visit(
        self, server: Server, visits: Path, path: str, threads: int, connections: int
    ) -> Load:
        """Asks once for each tile of a list, until the time is up."""
        options = [f"-t{threads}", f"-c{connections}", f"-d{self.seconds}s", "--latency"]
        return read_wrk(subprocess.check_output(
            ["wrk", *options, "--timeout", "20s", "-s", HERE / "once.lua",
             f"http://127.0.0.1:{server.port}", "--", visits, str(threads), path],
            text=True,
        ))  # fmt: skip

    def peer_round(self, path: str) -> Load:
        """A fresh TiTiler for each core, each with its own part of the same list."""
        lines = (self.work / "visits").read_text().splitlines(keepends=True)
        share = len(lines) // CORES

        def visit_part(part: int, server: Server) -> Load:
            visits = self.work / f"visits-{part}"
            visits.write_text("".join(lines[part * share : (part + 1) * share]))
            return self.visit(server, visits, path, 1, 1)

        with titilers(self.scene, CORES) as servers, ThreadPoolExecutor(CORES) as pool:
            # A tile of another file takes what Python sets up on first use out of the time.
            for server in servers:
                server.tile(self.names[0])
            return together(list(pool.map(visit_part, range(CORES), servers)))

    def one_round(self, archive: Path, path: str, *flags: str) -> Round:
        binary, visits = self.binaries / "tilery", self.work / "visits"
        with tilery(binary, archive, self.work / "data", "--allow", str(archive), *flags) as server:
            load = self.visit(server, visits, path, THREADS, 30 * THREADS**2)
            blocks = server.metric("blocks_decoded_total")
            per_tile = blocks / server.metric("tiles_rendered_total")
            share = server.metric("blocks_decoded_total", "gpu") / blocks
            # The first that were asked for, which the tile cache may still hold.
            checked = (line.split() for line in visits.read_text().splitlines()[:CHECKED_TILES])
            tiles = [server.get(path.format(file=file, tile=tile)) for file, tile in checked]
        return Round(load, per_tile, share, tiles)

    def compare(self, route: str, auto: Round, cpu: Round) -> None:
        times, row = auto.load.rate / cpu.load.rate, self.report.row
        self.report.ratio(f"auto: first sight, {route}", str(auto.load), "cpu", times, 3.5)
        slowest = [f"{found.load.slowest:.0f} ms" for found in (auto, cpu)]
        row("  p99", slowest[0], slowest[1], "no worse", auto.load.slowest <= cpu.load.slowest)
        row("  decoded on the GPU", f"{auto.gpu_share:.1%}", "", "90%", auto.gpu_share >= 0.9)
        blocks = [f"{found.blocks_per_tile:.2f}" for found in (auto, cpu)]
        is_frugal = auto.blocks_per_tile <= 1.2 * cpu.blocks_per_tile
        row("  blocks for each tile", blocks[0], blocks[1], "1.2 times", is_frugal)
        share = agreement(auto.tiles, cpu.tiles)
        row("  pixels equal to the CPU's", f"{share:.1%}", "", "all", share == 1)

    def measure_upload(self) -> None:
        body, empty = self.scene.read_bytes(), self.work / "empty"
        empty.mkdir()

        def store() -> float:
            started = time.perf_counter()
            with (self.work / "stored").open("xb") as file:
                file.write(body)
                os.fsync(file.fileno())
            seconds = time.perf_counter() - started
            (self.work / "stored").unlink()
            return seconds

        def upload(backend: str, data: Path) -> float:
            with tilery(self.binaries / "tilery", empty, data, "--backend", backend) as server:
                connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
                started = time.perf_counter()
                connection.request("PUT", "/layers/scene", body)
                status = connection.getresponse().status
                seconds = time.perf_counter() - started
                other = "cpu" if backend == "gpu" else "gpu"
                if status != 201 or server.metric("blocks_decoded_total", other):
                    raise RuntimeError(f"the upload gave {status}, or the {other} decoded blocks")
            shutil.rmtree(data)
            return seconds

        storing = statistics.median(store() for _ in range(ROUNDS))
        for backend in ("cpu", "gpu"):
            seconds = statistics.median(upload(backend, self.work / "store") for _ in range(ROUNDS))
            peer = f"{storing * 1000:.0f} ms to write and sync ({seconds / storing:.2f} times)"
            verdict = ("1.3 times", seconds <= 1.3 * storing) if backend == "gpu" else ("", None)
            work = f"{backend}: upload of {len(body) >> 20} MiB"
            self.report.row(work, f"{seconds * 1000:.0f} ms", peer, *verdict)
