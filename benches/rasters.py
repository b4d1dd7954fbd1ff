"""Raster tiles and decoding, beside TiTiler."""

import json
import os
import statistics
import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from backends import what_ran
from report import Report, agreement, timed
from scene import SceneBench
from servers import (
    CONNECTIONS,
    CORES,
    ROUNDS,
    Server,
    load,
    median_load,
    middle,
    tilery,
    titilers,
    write_list,
)

CHECKED_TILES = 100
COLD_STARTS = 5
WARM = ("--tile-cache", "0", "--block-cache", "4GiB")
CACHE_SIZES_MIB = (64, 512)
SPARE_MIB = 256
# TiTiler's warp is approximate, and picks a neighbouring pixel for a few percent.
MIN_AGREEMENT = 0.93
KERNELS = {"nearest": ("", ""), "bilinear": ("resampling=bilinear", "&reproject=bilinear")}
GPU_RATES = {"nearest": 100_000, "bilinear": 90_000}


@dataclass
class Peer:
    """TiTiler's figures."""

    rates: dict[str, float]
    alone: float
    cold: float
    tiles: list[bytes]


class RasterBench(SceneBench):
    def run(self, has_gpu: bool) -> None:
        peer = self.measure_peer()
        cpu_tiles = self.measure_warm("cpu", peer)
        share = agreement(cpu_tiles, peer.tiles)
        verdict = (f"{MIN_AGREEMENT:.0%}", share >= MIN_AGREEMENT)
        self.report.row("cpu: pixels equal to TiTiler's", f"{share:.1%}", "", *verdict)
        others = ["gpu", "auto"] if has_gpu else []
        for backend in others:
            share = agreement(self.measure_warm(backend, peer), cpu_tiles)
            work = f"{backend}: pixels equal to the CPU's"
            self.report.row(work, f"{share:.1%}", "", "all", share == 1)
        for backend in ["cpu", *others]:
            self.measure_cold(backend, peer)
            for cache_mib in CACHE_SIZES_MIB:
                self.measure_memory(backend, cache_mib)

    def tile_list(self, seed: int) -> Path:
        return write_list(self.work / f"{seed}.tiles", self.names, seed)

    def start(self, backend: str, *flags: str) -> AbstractContextManager[Server]:
        binary = self.binaries / "tilery"
        return tilery(binary, self.scene, self.work / "data", "--backend", backend, *flags)

    def measure_peer(self) -> Peer:
        with titilers(self.scene, max(CORES, COLD_STARTS)) as started:
            # A tile under another name takes what Python sets up on first use out of the time.
            other = self.work / "other.tif"
            other.symlink_to(self.scene)
            for server in started:
                server.get(
                    server.template.replace("%s", self.names[-1]).replace(
                        str(self.scene), str(other)
                    )
                )
            cold = [timed(server, name) for server, name in zip(started, self.names, strict=False)]
            servers = started[:CORES]
            targets = [(server, self.tile_list(seed)) for seed, server in enumerate(servers)]
            load(targets, "", 1, 3)
            rates = {
                name: median_load(targets, query, 1, self.seconds).rate
                for name, (_, query) in KERNELS.items()
            }
            tiles = [servers[0].tile(name) for name in self.names[:CHECKED_TILES]]
            return Peer(rates, load(targets[:1], "", 1, 2).median, statistics.median(cold), tiles)

    def measure_warm(self, backend: str, peer: Peer) -> list[bytes]:
        """Returns the tiles that are checked."""
        with self.start(backend, *WARM, "--allow", str(self.scene.parent)) as server:
            targets = [(server, self.tile_list(0))]
            load(targets, "", CONNECTIONS, 3)
            for kernel, (query, _) in KERNELS.items():
                with what_ran(self.report, server, 0.95):
                    found = median_load(targets, query, CONNECTIONS, self.seconds)
                    work, theirs = f"{backend}: warm tiles, {kernel}", peer.rates[kernel]
                    times, least = found.rate / theirs, GPU_RATES[kernel]
                    if backend == "cpu":
                        self.report.ratio(work, str(found), f"{theirs:,.0f}/s", times, 45)
                    else:
                        against = f"{theirs:,.0f}/s ({times:.0f} times)"
                        self.report.row(
                            work, str(found), against, f"{least:,}/s", found.rate >= least
                        )
            self.measure_cog(backend, server)
            alone = load(targets, "", 1, 2).median
            verdict = ("1 ms", alone <= 1) if backend != "cpu" else ("", None)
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
            "1.15 times",
            ours <= 1.15 * theirs,
        )
        return tiles

    def measure_cog(self, backend: str, layers: Server) -> None:
        """The same warm tiles on both routes, taking turns so that a drift favours neither."""
        cog = replace(layers, template=f"/cog/tiles/WebMercatorQuad/%s.png?url={self.scene}")
        checked = self.names[:CHECKED_TILES]
        share = agreement(*([server.tile(name) for name in checked] for server in (cog, layers)))
        tiles = self.tile_list(0)
        with what_ran(self.report, layers):
            rounds = [
                [load([(server, tiles)], "", CONNECTIONS, self.seconds) for server in (cog, layers)]
                for _ in range(ROUNDS)
            ]
            on_cog, on_layers = (middle(route) for route in zip(*rounds, strict=True))
            times, target = on_cog.rate / on_layers.rate, 0.8 if backend == "cpu" else 0.85
            work = f"{backend}: warm /cog over warm /layers"
            self.report.ratio(work, str(on_cog), f"{on_layers.rate:,.0f}/s", times, target)
        verdict = (f"{MIN_AGREEMENT:.0%}", share >= MIN_AGREEMENT)
        self.report.row("  pixels equal to those of /layers", f"{share:.1%}", "", *verdict)

    def measure_cold(self, backend: str, peer: Peer) -> None:
        times = []
        for name in self.names[:COLD_STARTS]:
            with self.start(backend) as server:
                times.append(timed(server, name))
        cold = statistics.median(times)
        verdict = ("half", cold <= peer.cold / 2)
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


def measure_decode(report: Report, binaries: Path, scene: Path, codec: str, inflate: str) -> None:
    env = os.environ | {"TILERY_GPU_INFLATE": inflate}
    found = json.loads(subprocess.check_output([binaries / "decode-bench", scene], env=env))
    millis, rate = found["seconds"] * 1000, found["bytes"] / found["seconds"] / 1e9
    name, lone = f"{codec}, {inflate}", found["block_seconds"] * 1000
    targets = {"deflate, own": ("45 ms", millis <= 45), "lzw, own": ("20 GB/s", rate >= 20)}
    ours = f"{millis:.0f} ms, {rate:.1f} GB/s, {found['transfers']} transfers"
    work = f"gpu: decode {found['bytes'] / 1e6:.0f} MB, {name}"
    report.row(work, ours, "", *targets.get(name, ("", None)))
    verdict = ("3 ms", lone <= 3) if name == "deflate, own" else ("", None)
    report.row("  one block alone", f"{lone:.1f} ms", "", *verdict)
