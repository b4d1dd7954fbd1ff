"""Many more clients than the server admits, each asking again at once."""

import resource
import statistics
import subprocess
import time
from pathlib import Path

from report import Report
from servers import HERE, tilery, write_list

CLIENTS, SECONDS = 4096, 10


def measure_overload(
    report: Report, binaries: Path, scene: Path, names: list[str], work: Path
) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The flood's tiles are slow to make, so they do not push the hit out of the cache.
    flags = ["--backend", "cpu", "--tile-cache", "64MiB", "--max-queue", "256"]
    with tilery(binaries / "tilery", scene, work / "data", *flags) as server:
        hit = server.template.replace("%s", names[0])
        due, times = server.get(hit), {hit: list[float](), "/healthz": list[float]()}
        command: list[str | Path] = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{SECONDS}s"]
        command += ["-s", HERE / "tiles.lua", f"http://127.0.0.1:{server.port}", "--"]
        command += [write_list(work / "0.tiles", names[1:]), server.template + "resampling=lanczos"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as flood:
            while flood.poll() is None:
                for path, millis in times.items():
                    started = time.perf_counter()
                    if server.get(path) != due and path == hit:
                        raise RuntimeError("a tile changed under load")
                    millis.append((time.perf_counter() - started) * 1000)
        served, shed, every = (
            server.metric("http_requests_total", f'route="tile"{status}') / SECONDS
            for status in (',status="200"', ',status="503"', "")
        )
        figure = f"{served:,.0f}/s served, {shed:,.0f}/s shed, peak {server.peak_mib():.0f} MiB"
        met = shed > 0 and abs(every - served - shed) < 1 / SECONDS / 2
        report.row(f"overload: {CLIENTS:,} clients", figure, "", "only 200 and 503", met)
        for name, millis in zip(("a cache hit", "/healthz"), times.values(), strict=True):
            figure = f"p50 {statistics.median(millis):.0f} ms, slowest {max(millis):.0f} ms"
            report.row(f"  {name} meanwhile, on a new connection", figure)
