"""The table of figures, and the measures that every benchmark shares."""

import io
import time
from dataclasses import dataclass, field

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from servers import Server


@dataclass
class Report:
    """Figures, each beside its peer's and its target."""

    rows: list[tuple[str, ...]] = field(default_factory=list)

    def row(
        self, work: str, ours: str, peer: str = "", target: str = "", met: bool | None = None
    ) -> None:
        self.rows.append((work, ours, peer, target, {None: "", True: "met", False: "MISSED"}[met]))
        print(*self.rows[-1], sep=" | ", flush=True)

    def ratio(self, work: str, ours: str, peer: str, times: float, least: float | None) -> None:
        """A row for work that Tilery does `times` as fast as its peer."""
        verdict = ("", None) if least is None else (f"{least:g} times", times >= least)
        self.row(work, ours, f"{peer} ({times:.3g} times)", *verdict)

    def has_miss(self) -> bool:
        return any(row[-1] == "MISSED" for row in self.rows)

    def print(self) -> None:
        rows = [("Work", "Tilery", "Peer", "Target", ""), *self.rows]
        full = [row for row in rows if any(row[2:])]
        widths = [max(len(row[at]) for row in (full if at else rows)) for at in range(5)]
        for row in rows:
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            print("  ".join(cells).rstrip())


def timed(server: Server, name: str, query: str = "") -> float:
    started = time.perf_counter()
    server.tile(name, query)
    return (time.perf_counter() - started) * 1000


def pixels(files: list[bytes]) -> NDArray[np.uint8]:
    """Each image as RGBA."""

    def read(file: bytes) -> Image.Image:
        if not file.startswith(b"II*"):
            return Image.open(io.BytesIO(file))
        # Pillow does not read bands that are not marked as colours.
        with rasterio.open(io.BytesIO(file)) as tiff:
            return Image.fromarray(np.dstack([*tiff.read(), tiff.dataset_mask()]))

    return np.stack([np.asarray(read(file).convert("RGBA")) for file in files])


def agreement(ours: list[bytes], theirs: list[bytes]) -> float:
    """The share of pixels that are equal."""
    return float((pixels(ours) == pixels(theirs)).all(axis=-1).mean())
