"""What really ran during some work: by the server's metrics, and by the driver's."""

import shutil
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from report import Report
from servers import Server

SERIES = [
    ("tiles_rendered_total", ""),
    ("tiles_rendered_total", "gpu"),
    ("gpu_batches_total", "render"),
    ("gpu_batches_total", ""),
    ("gpu_transfers_total", "h2d"),
    ("gpu_syncs_total", ""),
    ("gpu_fallbacks_total", ""),
    ("stage_duration_seconds_sum", "host"),
]


def counts(server: Server) -> NDArray[np.float64]:
    return np.array([server.metric(*one) for one in SERIES])


@contextmanager
def gpu_busy() -> Iterator[list[float]]:
    """Afterwards the list holds the driver's samples of the share of time in which a kernel ran."""
    shares: list[float] = []
    if not shutil.which("nvidia-smi"):
        yield shares
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as sampler:
        try:
            yield shares
        finally:
            sampler.terminate()
        shares += [int(word) / 100 for word in sampler.communicate()[0].split() if word.isdigit()]


@contextmanager
def what_ran(report: Report, server: Server, least_share: float | None = None) -> Iterator[None]:
    """Adds a row about the GPU's part in the work, if the server has one."""
    if not server.metric("gpu_memory_bytes"):
        yield
        return
    before = counts(server)
    with gpu_busy() as shares:
        yield
    tiles, on_gpu, renders, batches, transfers, syncs, fallbacks, host = counts(server) - before
    share = on_gpu / max(tiles, 1)
    figures = [f"{share:.1%} GPU", f"{fallbacks:.0f} fallbacks"]
    if renders:
        figures.append(
            f"a batch: {on_gpu / renders:.1f} tiles, {transfers / batches:.2f} in, "
            f"{syncs / batches:.2f} syncs, {host / renders * 1000:.2f} ms of the host"
        )
    if shares:
        figures.append(f"busy {statistics.median(shares):.0%}")
    report.row("  what ran", "; ".join(figures))
    if least_share is not None:
        report.row(
            "  made on the GPU", f"{share:.1%}", "", f"{least_share:.0%}", share >= least_share
        )
