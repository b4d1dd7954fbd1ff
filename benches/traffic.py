"""The scene under cache hits, too small a cache, bursts, and any number of clients."""

import itertools
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import rasterio
from backends import what_ran
from report import agreement
from scene import SceneBench
from servers import (
    CONNECTIONS,
    ROUNDS,
    Server,
    load,
    median_load,
    middle,
    start,
    tilery,
    write_list,
)

CHECKED_TILES = 20
CLIENTS = (1, 4, 16, 32, 64, 256, 512)
BURST = (6, 5)
BURSTS = 21
# Of all device memory, about this share is the block cache.
BLOCK_SHARE = 0.3125


class TrafficBench(SceneBench):
    def run(self, has_gpu: bool) -> None:
        due = self.measure_hits()
        for backend in ["cpu", "auto"] if has_gpu else ["cpu"]:
            self.measure_bursts(backend)
            self.measure_small_cache(backend, due)

    @contextmanager
    def fresh(self, backend: str, *flags: str) -> Iterator[list[tuple[Server, Path]]]:
        """A server that has never seen the scene, with the list of its tiles."""
        shutil.rmtree(self.work / "data", ignore_errors=True)
        binary, listed = self.binaries / "tilery", write_list(self.work / "0.tiles", self.names)
        with tilery(binary, self.scene, self.work / "data", "--backend", backend, *flags) as server:
            yield [(server, listed)]

    def measure_hits(self) -> list[bytes]:
        """Returns the tiles that are checked. Both servers send one tile again and again."""
        listed, body = write_list(self.work / "one.tiles", self.names[:1]), self.work / "tile.png"
        with self.fresh("cpu") as [(server, _)]:
            tiles = [server.tile(name) for name in self.names[:CHECKED_TILES]]
            body.write_bytes(tiles[0])
            command = [str(self.binaries / "bare-bench"), "127.0.0.1:{port}", str(body)]
            with start(command, "/%s", {}) as bare:
                bare.wait_for("/")
                # They take turns, since the machine drifts by more than they differ.
                turns = [server, bare] * ROUNDS
                loads = [load([(turn, listed)], "", CONNECTIONS, self.seconds) for turn in turns]
                ours, theirs = middle(loads[::2]), middle(loads[1::2])
            if server.metric("tiles_rendered_total") != CHECKED_TILES:
                raise RuntimeError("some requests missed the cache")
        self.report.ratio(
            "cache hits, beside bare actix-web",
            str(ours),
            str(theirs),
            ours.rate / theirs.rate,
            0.8,
        )
        return tiles

    def measure_bursts(self, backend: str) -> None:
        """A screenful of neighbours at once, each time elsewhere, until the last has come."""
        corners = [name.split("/") for name in self.names if name.startswith("14/")][:BURSTS]
        across, down = BURST
        with (
            self.fresh(backend, "--tile-cache", "0") as [(server, _)],
            ThreadPoolExecutor(across * down) as pool,
        ):
            for state in ("cold", "warm"):
                times = []
                for z, x, y in corners:
                    names = [
                        f"{z}/{int(x) + at % across}/{int(y) + at // across}"
                        for at in range(across * down)
                    ]
                    started = time.perf_counter()
                    list(pool.map(server.tile, names))
                    times.append((time.perf_counter() - started) * 1000)
                figure = f"p50 {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms"
                self.report.row(f"{backend}: burst of {across * down} tiles, {state}", figure)

    def measure_small_cache(self, backend: str, due: list[bytes]) -> None:
        """Random tiles, with block caches of a quarter of the scene's pixels."""
        with rasterio.open(self.scene) as file:
            quarter = file.width * file.height * file.count // 4
        flags = ["--tile-cache", "0", "--block-cache", str(quarter)]
        with self.fresh(
            backend, *flags, "--gpu-memory", str(int(quarter / BLOCK_SHARE))
        ) as targets:
            server, work = targets[0][0], f"{backend}: block cache a quarter of the data"
            self.report.row(f"{work}, cold", str(load(targets, "", CONNECTIONS, self.seconds)))
            with what_ran(self.report, server):
                found = median_load(targets, "", CONNECTIONS, self.seconds)
                self.report.row(f"{work}, later", str(found))
            share = agreement([server.tile(name) for name in self.names[:CHECKED_TILES]], due)
            self.report.row("  pixels equal to warm ones", f"{share:.1%}", "", "all", share == 1)

    def compare_auto(self) -> None:
        """Cold is the first second of a fresh process. The back ends take turns in each round."""
        flags, backends = ["--tile-cache", "0", "--block-cache", "4GiB"], ("cpu", "gpu", "auto")
        loads = defaultdict(list)
        for _, clients, backend in itertools.product(range(ROUNDS), CLIENTS, backends):
            with self.fresh(backend, *flags) as targets:
                loads["cold", clients, backend].append(load(targets, "", clients, 1))
                if clients == CLIENTS[-1]:
                    load(targets, "", clients, 1)
                    for client_count in CLIENTS:
                        loads["warm", client_count, backend].append(
                            load(targets, "", client_count, self.seconds)
                        )
        for state, clients in itertools.product(("cold", "warm"), CLIENTS):
            cpu, gpu, auto = (middle(loads[state, clients, backend]).rate for backend in backends)
            others = f"cpu {cpu:,.0f}/s, gpu {gpu:,.0f}/s"
            work = f"auto: {state}, {clients} at once"
            self.report.ratio(work, f"{auto:,.0f}/s", others, auto / max(cpu, gpu), 0.9)
