"""Warm tiles in the styles and formats that people use, beside TiTiler where it has them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from backends import what_ran
from numpy.typing import NDArray
from report import Report, agreement, pixels
from servers import (
    CONNECTIONS,
    CORES,
    Load,
    Server,
    load,
    median_load,
    tilery,
    titilers,
    write_list,
)

CHECKED_TILES = 20
NDVI = "expression=(b2-b1)/(b2%2Bb1)&rescale=-0.3,0.3&colormap_name=viridis"
STACK = "heights.algorithm=hillshade&heights.blend=multiply"


@dataclass(frozen=True)
class Style:
    """`peer_query` is TiTiler's, and `tolerance` how far its levels may be from ours on average."""

    name: str
    layers: str
    extension: str
    query: str
    peer_query: str | None = None
    tolerance: float | None = None


STYLES = [
    Style("16-bit NDVI, colour map", "bands", "png", NDVI, NDVI, 1),
    # TiTiler's hillshade ignores the size of a pixel, so its levels are not comparable.
    Style("hillshade", "heights", "png", "algorithm=hillshade", "algorithm=hillshade&buffer=3"),
    Style("three-layer stack", "scene,heights,plots", "png", STACK),
    Style("JPEG", "scene", "jpg", "", "", 2),
    Style("COG", "scene", "tif", "", "return_mask=false"),
]


def levels(files: list[bytes]) -> NDArray[np.int16]:
    return pixels(files)[..., :3].astype("int16")


@dataclass
class StyleBench:
    """One run's inputs. `folder` holds the layers."""

    report: Report
    binaries: Path
    folder: Path
    names: list[str]
    work: Path
    seconds: int

    def run(self, has_gpu: bool) -> None:
        peers, made = self.measure_peer(), {}
        for backend in ["cpu", "gpu"] if has_gpu else ["cpu"]:
            flags = ["--backend", backend, "--tile-cache", "0", "--block-cache", "4GiB"]
            with tilery(
                self.binaries / "tilery", self.folder, self.work / "data", *flags
            ) as server:
                for style in STYLES:
                    made[backend, style] = self.measure(server, backend, style, peers.get(style))
        for style in STYLES:
            ours = made["cpu", style]
            if levels(ours).std() < 1:
                raise RuntimeError(f"the {style.name} tiles show nothing")
            if style.tolerance is not None:
                error = float(np.abs(levels(ours) - levels(peers[style][1])).mean())
                verdict = (f"{style.tolerance:g}", error <= style.tolerance)
                self.report.row(
                    f"{style.name}: mean levels from TiTiler's", f"{error:.2f}", "", *verdict
                )
            if has_gpu:
                share = agreement(made["gpu", style], ours)
                work = f"{style.name}: GPU pixels equal to the CPU's"
                self.report.row(work, f"{share:.1%}", "", "all", share == 1)

    def measure_peer(self) -> dict[Style, tuple[Load, list[bytes]]]:
        found = {}
        with titilers(self.folder, CORES) as started:
            for style in (entry for entry in STYLES if entry.peer_query is not None):
                template = f"/cog/tiles/WebMercatorQuad/%s.{style.extension}"
                template += f"?url={self.folder}/{style.layers}.tif&{style.peer_query}"
                servers = [replace(running, template=template) for running in started]
                targets = [
                    (server, write_list(self.work / f"{seed}.tiles", self.names, seed))
                    for seed, server in enumerate(servers)
                ]
                tiles = [servers[0].tile(name) for name in self.names[:CHECKED_TILES]]
                found[style] = median_load(targets, "", 1, self.seconds), tiles
        return found

    def measure(
        self, server: Server, backend: str, style: Style, peer: tuple[Load, list[bytes]] | None
    ) -> list[bytes]:
        """Returns the tiles that are checked."""
        template = f"/layers/{style.layers}/tiles/%s.{style.extension}?{style.query}"
        server = replace(server, template=template)
        targets = [(server, write_list(self.work / "0.tiles", self.names))]
        load(targets, "", CONNECTIONS, self.seconds)
        with what_ran(self.report, server):
            found, work = (
                median_load(targets, "", CONNECTIONS, self.seconds),
                f"{backend}: {style.name}",
            )
            if peer:
                self.report.ratio(work, str(found), str(peer[0]), found.rate / peer[0].rate, None)
            else:
                self.report.row(work, str(found))
        return [server.tile(name) for name in self.names[:CHECKED_TILES]]
