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


def overlay_bench(binaries: Path, counties: Path, gpu: bool, *flags: str) -> Any:
    command = [str(binaries / "overlay-bench"), str(counties), *["--gpu"] * gpu, *flags]
    return json.loads(subprocess.check_output(command))


def what_ran(run: Any) -> str:
    """The counts of a run on the GPU, and the device's time in each stage."""
    stages = ", ".join(f"{name} {seconds * 1000:.1f}" for name, seconds in run["stages"].items())
    return f"{run['fallbacks']:,} left to the CPU; {run['syncs']} syncs; ms in {stages}"


def measure_overlay(report: Report, binaries: Path, counties: Path, work: Path, gpu: bool) -> None:
    found = overlay_bench(binaries, counties, gpu)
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
            report.row(f"  {run['pieces']:,} pieces", what_ran(run))
    if gpu:
        share = found["union"]["gpu"]["fallbacks"] / found["union"]["gpu"]["pieces"]
        report.row("gpu: union's pieces left to the CPU", f"{share:.2%}", "", "1%", share <= 0.01)
        cpu, ours = (found["dissolve"][backend]["seconds"] for backend in ("cpu", "gpu"))
        figures = f"{ours * 1000:.1f} ms", f"our CPU, {cpu * 1000:.1f} ms"
        report.ratio("gpu: dissolve by state", *figures, cpu / ours, 1.5)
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
