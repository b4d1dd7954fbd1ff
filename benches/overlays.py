"""Exact overlay beside GeoPandas."""

import importlib.util
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from report import Report
from servers import ROUNDS, tilery

SHIFT = (0.137, 0.071)
PIECES, AREA = 13_728, 1081.11508


def measure_overlay(report: Report, binaries: Path, counties: Path, work: Path, gpu: bool) -> None:
    found = json.loads(
        subprocess.check_output([str(binaries / "overlay-bench"), str(counties), *["--gpu"] * gpu])
    )
    on_cpu = found["intersection"]["cpu"]
    is_right = on_cpu["pieces"] == PIECES and abs(on_cpu["area"] - AREA) < 1e-5
    figure = f"{on_cpu['pieces']:,} pieces, area {on_cpu['area']:.5f}"
    report.row("counties intersect moved", figure, "", f"{PIECES:,}, {AREA}", is_right)
    for operation, runs in found.items():
        for backend, run in runs.items():
            millis, is_target = (
                run["seconds"] * 1000,
                (operation, backend) == ("intersection", "gpu"),
            )
            met = millis <= min(40, runs["cpu"]["seconds"] * 1000)
            verdict = ("40 ms, above CPU", met) if is_target else ("", None)
            report.row(
                f"{backend}: {operation}, geometry to geometry", f"{millis:.0f} ms", "", *verdict
            )
        if run := runs.get("gpu"):
            kernels = sum(run["stages"].values()) * 1000
            figure = f"{run['fallbacks']} of {run['pieces']:,} on the CPU; "
            figure += f"{run['syncs']} syncs; {kernels:.0f} ms on the device"
            report.row("  what ran", figure)
    if importlib.util.find_spec("geopandas"):
        measure_beside_geopandas(report, binaries, counties, work)
    else:
        report.row("overlay beside GeoPandas", "not measured: it is not installed")


def median_seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure_beside_geopandas(report: Report, binaries: Path, counties: Path, work: Path) -> None:
    """Both start from layers in memory. Ours also writes FlatGeobuf and sends it."""
    left = importlib.import_module("geopandas").read_file(counties)
    right = left.set_geometry(left.translate(*SHIFT))
    right.to_file(work / "moved.shp")
    pair, flags = (
        f"{counties.stem}/moved/features.fgb",
        [str(work / "moved.shp"), "--backend", "cpu"],
    )
    with tilery(binaries / "tilery", counties, work / "data", *flags) as server:
        for name, path, peer, times in [
            (
                "intersection",
                f"/overlay/intersection/{pair}",
                partial(left.overlay, right, keep_geom_type=True),
                8,
            ),
            ("join", f"/overlay/join/{pair}", partial(left.sjoin, right), 1),
            ("clip", f"/overlay/clip/{pair}", partial(left.clip, right), 1),
            (
                "dissolve",
                f"/layers/{counties.stem}/features.fgb?dissolve=STATE",
                partial(left.dissolve, "STATE"),
                1,
            ),
        ]:
            ours, theirs = median_seconds(partial(server.get, path)), median_seconds(peer)
            figures = [f"{seconds * 1000:.0f} ms" for seconds in (ours, theirs)]
            report.ratio(f"cpu: {name} over HTTP", figures[0], figures[1], theirs / ours, times)
