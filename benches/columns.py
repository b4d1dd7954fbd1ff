"""Summaries, WKB and joins of generated features, on the GPU beside our CPU."""

from pathlib import Path

from overlays import overlay_bench, what_ran
from report import Report

TRIPS, BUILDINGS, JOINED = 100_000_000, 10_000_000, 4_000_000


def millis(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"


def measure_columns(report: Report, binaries: Path, counties: Path) -> None:
    """The smaller sizes show from where the GPU wins. overlay-bench checks every result."""
    for row in overlay_bench(binaries, counties, True, "--trips", str(TRIPS)):
        cpu, gpu, is_target = row["cpu"]["seconds"], row["gpu"]["seconds"], row["size"] == TRIPS
        work, figures = (
            f"gpu: {row['size']:,} trips by county",
            (millis(gpu), f"our CPU, {millis(cpu)}"),
        )
        report.ratio(work, *figures, cpu / gpu, 5 if is_target else None)
        report.row(f"  index {millis(row['index'])}", what_ran(row["gpu"]))
        if is_target:
            report.row("  host columns to result", millis(gpu), "", "200 ms", gpu <= 0.2)
    for row in overlay_bench(binaries, counties, True, "--wkb", str(BUILDINGS)):
        cpu, run = row["cpu"], row["gpu"]
        gpu = sum(seconds for stage, seconds in run["stages"].items() if stage != "download")
        work = f"gpu: WKB of {row['size']:,} buildings to device columns"
        figures = millis(gpu), f"all our cores, {millis(cpu['seconds'])}"
        report.ratio(work, *figures, cpu["seconds"] / gpu, 3 if row["size"] == BUILDINGS else None)
        figures = millis(run["seconds"]), f"one core, as files are read, {millis(cpu['one_core'])}"
        report.ratio("  and back to the host", *figures, cpu["one_core"] / run["seconds"], None)
        report.row("  what ran", what_ran(run))
    for row in overlay_bench(binaries, counties, True, "--joins", str(JOINED)):
        cpu, gpu = row["cpu"]["seconds"], row["gpu"]["seconds"]
        work = f"gpu: {row['size']:,} {row['kind']} within counties"
        report.ratio(work, millis(gpu), f"our CPU, {millis(cpu)}", cpu / gpu, None)
        report.row("  what ran", what_ran(row["gpu"]))
