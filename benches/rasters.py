"""Raster tiles and decoding, beside TiTiler."""

import json
import random
import statistics
import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from report import Report, agreement, counts, timed, what_ran
from servers import CONNECTIONS, CORES, ROUNDS, Server, load, tilery, titilers

CHECKED_TILES = 100
COLD_STARTS = 5
WARM = ("--tile-cache", "0", "--block-cache", "4GiB")
CACHE_SIZES_MIB = (64, 512)
SPARE_MIB = 256
# TiTiler's warp is approximate, and picks a neighbouring pixel for a few percent.
LEAST_AGREEMENT = 0.93
KERNELS = {"nearest": ("", ""), "bilinear": ("resampling=bilinear", "&reproject=bilinear")}


@dataclass
class Peer:
    """TiTiler's figures."""

    rates: dict[str, float]
    alone: float
    cold: float
    tiles: list[bytes]


@dataclass
class RasterBench:
    """One run's inputs."""

    report: Report
    binaries: Path
    scene: Path
    names: list[str]
    work: Path
    seconds: int

    def run(self, has_gpu: bool) -> None:
        peer = self.measure_peer()
        cpu_rate, cpu_tiles = self.measure_warm("cpu", peer, 0)
        share = agreement(cpu_tiles, peer.tiles)
        verdict = (f"{LEAST_AGREEMENT:.0%}", share >= LEAST_AGREEMENT)
        self.report.row("cpu: pixels equal to TiTiler's", f"{share:.1%}", "", *verdict)
        others = ["gpu", "auto"] if has_gpu else []
        for backend in others:
            share = agreement(self.measure_warm(backend, peer, cpu_rate)[1], cpu_tiles)
            work = f"{backend}: pixels equal to the CPU's"
            self.report.row(work, f"{share:.1%}", "", "all", share == 1)
        for backend in ["cpu", *others]:
            self.measure_cold(backend, peer)
            for cache_mib in CACHE_SIZES_MIB:
                self.measure_memory(backend, cache_mib)

    def tile_list(self, seed: int) -> Path:
        path = self.work / f"{seed}.tiles"
        path.write_text("\n".join(random.Random(seed).sample(self.names, len(self.names))) + "\n")
        return path

    def start(self, backend: str, *flags: str) -> AbstractContextManager[Server]:
        binary = self.binaries / "tilery"
        return tilery(binary, self.scene, self.work / "data", "--backend", backend, *flags)

    def rate(self, servers: list[Server], query: str, connections: int) -> float:
        targets = [(server, self.tile_list(seed)) for seed, server in enumerate(servers)]
        runs = (load(targets, query, connections, self.seconds) for _ in range(ROUNDS))
        return statistics.median(run.rate for run in runs)

    def measure_peer(self) -> Peer:
        with titilers(self.scene, max(CORES, COLD_STARTS)) as started:
            cold = [timed(server, name) for server, name in zip(started, self.names, strict=False)]
            servers = started[:CORES]
            targets = [(server, self.tile_list(seed)) for seed, server in enumerate(servers)]
            load(targets, "", 1, 3)
            rates = {name: self.rate(servers, query, 1) for name, (_, query) in KERNELS.items()}
            tiles = [servers[0].tile(name) for name in self.names[:CHECKED_TILES]]
            return Peer(rates, load(targets[:1], "", 1, 2).median, statistics.median(cold), tiles)

    def measure_warm(self, backend: str, peer: Peer, cpu_rate: float) -> tuple[float, list[bytes]]:
        """Returns the rate of nearest tiles, and the tiles that are checked."""
        with self.start(backend, *WARM) as server:
            targets = [(server, self.tile_list(0))]
            load(targets, "", CONNECTIONS, 3)
            rates = {}
            for kernel, (query, _) in KERNELS.items():
                mark = counts(server)
                rate = rates[kernel] = self.rate([server], query, CONNECTIONS)
                times = rate / peer.rates[kernel]
                target, met = "20 times", times >= 20
                if backend != "cpu":
                    target, met = "30,000/s, above CPU", rate >= max(30_000, cpu_rate)
                verdict = (target, met) if kernel == "nearest" else ("", None)
                against = f"{peer.rates[kernel]:,.0f}/s ({times:.0f} times)"
                self.report.row(
                    f"{backend}: warm tiles, {kernel}", f"{rate:,.0f}/s", against, *verdict
                )
                if backend != "cpu":
                    self.report.row("  what ran", what_ran(mark, counts(server)))
            alone = load(targets, "", 1, 2).median
            verdict = ("2 ms", alone <= 2) if backend != "cpu" else ("", None)
            self.report.row(
                f"{backend}: one request alone", f"{alone:.2f} ms", f"{peer.alone:.1f} ms", *verdict
            )
            tiles = [server.tile(name) for name in self.names[:CHECKED_TILES]]
        ours, theirs = (statistics.mean(map(len, files)) / 1000 for files in (tiles, peer.tiles))
        against = f"{theirs:.1f} kB ({ours / theirs:.2f} times)"
        self.report.row(
            f"{backend}: bytes per tile",
            f"{ours:.1f} kB",
            against,
            "1.25 times",
            ours <= 1.25 * theirs,
        )
        return rates["nearest"], tiles

    def measure_cold(self, backend: str, peer: Peer) -> None:
        times = []
        for name in self.names[:COLD_STARTS]:
            with self.start(backend) as server:
                times.append(timed(server, name))
        cold = statistics.median(times)
        # Forced onto the GPU, a cold tile waits for nvCOMP.
        verdict = ("no slower", cold <= peer.cold) if backend != "gpu" else ("", None)
        self.report.row(f"{backend}: cold tile", f"{cold:.1f} ms", f"{peer.cold:.1f} ms", *verdict)

    def measure_memory(self, backend: str, cache_mib: int) -> None:
        budget = f"{cache_mib}MiB"
        with self.start(backend, "--tile-cache", budget, "--block-cache", budget) as server:
            at_start, pinned = server.peak_mib(), server.metric("gpu_pinned_bytes") / 2**20
            load([(server, self.tile_list(0))], "", CONNECTIONS, 2 * self.seconds)
            added = at_start if pinned else 0
            peak, allowed = server.peak_mib() - added, 2 * cache_mib + SPARE_MIB
            work = f"{backend}: peak memory, caches of {cache_mib} MiB"
            self.report.row(work, f"{peak:.0f} MiB", "", f"{allowed} MiB", peak <= allowed)
            if pinned and cache_mib == CACHE_SIZES_MIB[0]:
                self.report.row(
                    "  and from the start, for CUDA", f"{added:.0f} MiB, {pinned:.0f} of it pinned"
                )

    def measure_decode(self, scene: Path, codec: str) -> None:
        found = json.loads(subprocess.check_output([self.binaries / "decode-bench", scene]))
        millis, rate = found["seconds"] * 1000, found["bytes"] / found["seconds"] / 1e9
        targets = {"deflate": ("160 ms", millis <= 160), "lzw": ("11 GB/s", rate >= 11)}
        ours = f"{millis:.0f} ms, {rate:.1f} GB/s, {found['transfers']} transfers"
        work = f"gpu: decode {found['bytes'] / 1e6:.0f} MB, {codec}"
        self.report.row(work, ours, "", *targets.get(codec, ("", None)))
