"""Warm tile rates beside those of another build, such as the last release."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from scene import SceneBench
from servers import CONNECTIONS, ROUNDS, Server, load, middle, tilery, write_list
from styles import STYLES, Style
from vectors import occupied_tiles

MIN_RATIO = 0.9
RASTER_STYLES = [
    Style("PNG, nearest", "scene", "png", ""),
    Style("PNG, bilinear", "scene", "png", "resampling=bilinear"),
    *STYLES,
]


class EarlierBench(SceneBench):
    """`scene` is the folder of the layers that the styles show."""

    def run(self, earlier: Path, counties: Path, backend: str) -> None:
        flags = [
            str(self.scene),
            "--backend",
            backend,
            "--tile-cache",
            "0",
            "--block-cache",
            "4GiB",
        ]
        with ExitStack() as stack:
            servers = [
                stack.enter_context(tilery(binary, counties, self.work / f"{backend}{at}", *flags))
                for at, binary in enumerate([self.binaries / "tilery", earlier])
            ]
            self.compare(f"{backend}: county tiles", servers, occupied_tiles(servers[0]))
            for style in RASTER_STYLES:
                template = f"/layers/{style.layers}/tiles/%s.{style.extension}?{style.query}"
                styled = [replace(server, template=template) for server in servers]
                self.compare(f"{backend}: {style.name}", styled, self.names)

    def compare(self, work: str, servers: list[Server], names: list[str]) -> None:
        """The builds take turns, so that a drift favours neither. The first round only warms up."""
        tiles = write_list(self.work / "tiles", names)
        rounds = [
            [load([(server, tiles)], "", CONNECTIONS, self.seconds) for server in servers]
            for _ in range(1 + ROUNDS)
        ]
        ours, theirs = (middle(build).rate for build in zip(*rounds[1:], strict=True))
        self.report.ratio(
            work, f"{ours:,.0f}/s", f"earlier {theirs:,.0f}/s", ours / theirs, MIN_RATIO
        )
