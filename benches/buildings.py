"""Vector layers on disk: importing generated buildings, restarting, cold tiles and their sizes."""

import gzip
import io
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import morecantile
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import shapely
from report import Report
from servers import Server, tilery

MERCATOR = morecantile.tms.get("WebMercatorQuad")
GROUP_ROWS, TOWNS = 100_000, 2000
ZOOMS = range(0, 19, 3)
REQUESTS = {
    "drawn": "png?",
    "coloured by a field": "png?attribute=height&rescale=0,60",
    "filtered": "png?filter=floors%3E5",
    "counted": "tif?merge=count",
    "vector": "mvt?",
}
USES = np.array(["house", "flats", "shop", "office", "school", "barn"])
METRES_PER_DEGREE = 111_320


@dataclass
class Towns:
    """Towns over an area like France's, whose sizes follow Zipf's law. The first is the largest."""

    centres = np.random.default_rng(0).uniform((-1, 43.5), (7, 49.5), (TOWNS, 2))
    shares = 1 / np.arange(1, TOWNS + 1) / (1 / np.arange(1, TOWNS + 1)).sum()

    def buildings(self, first: int, count: int, total: int) -> pa.Table:
        """Polygons of 5 to 12 vertices in no spatial order, 5,000 to a km² in town centres."""
        random = np.random.default_rng(first + 1)
        town = random.choice(TOWNS, count, p=self.shares)
        spread = np.sqrt(self.shares[town] * total / (2 * np.pi * 5e-3))
        sides = random.integers(5, 13, count)
        building = np.repeat(np.arange(count), sides)
        corner = np.arange(len(building)) - (sides.cumsum() - sides)[building]
        angles = random.uniform(0, 7, count)[building] + 2 * np.pi * corner / sides[building]
        radii = random.uniform(4, 10, count)[building] * random.uniform(0.8, 1, len(building))
        metres = (random.normal(0, 1, (count, 2)) * spread[:, None])[building]
        metres += radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        centres = self.centres[town][building]
        metres[:, 0] /= np.cos(np.radians(centres[:, 1]))
        rings = shapely.linearrings(centres + metres / METRES_PER_DEGREE, indices=building)
        columns = {
            "reference": np.char.add("B", (first + np.arange(count)).astype(str)),
            "use": USES[random.integers(0, len(USES), count)],
            "floors": random.integers(1, 12, count),
            "height": random.uniform(3, 60, count).round(1),
            "year": random.integers(1850, 2026, count),
            "geometry": shapely.to_wkb(shapely.polygons(rings)),
        }
        return geoparquet_table(columns, "Polygon")

    def points(self, first: int, count: int) -> pa.Table:
        """Points with a fare, in no spatial order."""
        random = np.random.default_rng(first + 1)
        centres = self.centres[random.choice(TOWNS, count, p=self.shares)]
        points = shapely.points(centres + random.normal(0, 0.03, (count, 2)))
        fares = random.lognormal(2.5, 0.6, count).round(2)
        return geoparquet_table({"fare": fares, "geometry": shapely.to_wkb(points)}, "Point")


def geoparquet_table(columns: dict[str, Any], geometry_type: str) -> pa.Table:
    described = {"geometry": {"encoding": "WKB", "geometry_types": [geometry_type]}}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": described}
    return pa.table(columns, metadata={"geo": json.dumps(geo)})


def write_groups(path: Path, count: int, group: Callable[[int, int], pa.Table]) -> Path:
    """Write a GeoParquet file unless it is there. `group` takes a first row and a count."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished, firsts = path.with_suffix(".partial"), range(0, count, GROUP_ROWS)
        counts = [min(GROUP_ROWS, count - first) for first in firsts]
        with (
            ProcessPoolExecutor() as pool,
            pq.ParquetWriter(unfinished, group(0, 1).schema) as file,
        ):
            for table in pool.map(group, firsts, counts):
                file.write_table(table)
        unfinished.rename(path)
    return path


def write_points(folder: Path, count: int) -> Path:
    return write_groups(folder / f"points-{count}.parquet", count, Towns().points)


def write_buildings(folder: Path, count: int) -> Path:
    group = partial(Towns().buildings, total=count)
    return write_groups(folder / f"buildings-{count}.parquet", count, group)


@contextmanager
def timed_start(binaries: Path, file: Path, work: Path) -> Iterator[tuple[Server, float]]:
    started = time.perf_counter()
    flags = ["--backend", "cpu", "--max-in-memory-file", "1"]
    with tilery(binaries / "tilery", file, work / "data", *flags) as server:
        yield server, time.perf_counter() - started


def measure_buildings(report: Report, binaries: Path, file: Path, work: Path) -> None:
    """Each tile is the first request of a new server, and holds the centre of the largest town."""
    count, layer = pq.read_metadata(file).num_rows, f"/layers/{file.stem}"
    with timed_start(binaries, file, work) as (server, seconds):
        peak = server.peak_mib() * 2**20 / 1e9
        report.row(f"{count:,} buildings: import", f"{seconds:.1f} s")
        report.row("  peak memory", f"{peak:.2f} GB", "", "1.5 GB", peak <= 1.5)
        points = server.get(f"{layer}/tiles/0/0/0.tif?merge=count&all_touched=true")
    with rasterio.open(io.BytesIO(points)) as tiff:
        total = int(np.nansum(tiff.read(1)))
    # At zoom 0 very few buildings lie on the border of a pixel, and so count twice or not at all.
    is_right = abs(total - count) <= count / 1000
    report.row("  counted at zoom 0", f"{total:,}", "", "within 0.1%", is_right)
    size = sum(path.stat().st_size for path in (work / "data/derived").iterdir())
    report.row("  indexed file; source", f"{size / 1e9:.2f} GB; {file.stat().st_size / 1e9:.2f} GB")

    (lon, lat), restarts, sent = Towns.centres[0], [], []
    for name, request in REQUESTS.items():
        times = []
        for tile in (MERCATOR.tile(lon, lat, zoom) for zoom in ZOOMS):
            with timed_start(binaries, file, work) as (server, seconds):
                started = time.perf_counter()
                body = server.get(f"{layer}/tiles/{tile.z}/{tile.x}/{tile.y}.{request}")
                times.append(time.perf_counter() - started)
                restarts.append(seconds)
                if name == "vector":
                    path = f"{layer}/tiles/{tile.z}/{tile.x}/{tile.y}.{request}"
                    packed = server.get(path, {"Accept-Encoding": "gzip"})
                    assert gzip.decompress(packed) == body
                    sent.append(len(packed))
        figures = ", ".join(f"{seconds * 1000:.0f}" for seconds in times)
        work_done = f"  cold tile at every third zoom, {name}"
        report.row(work_done, f"{figures} ms", "", "0.5 s", max(times) <= 0.5)
    restart = float(np.median(restarts))
    report.row("  restart", f"{restart:.2f} s", "", "0.5 s", restart <= 0.5)
    largest = f"{max(sent) / 1000:.0f} kB"
    report.row("  largest vector tile, as sent", largest, "", "500 kB", max(sent) < 500_000)


def measure_points(report: Report, binaries: Path, file: Path, work: Path) -> None:
    """The layer is in memory, and each tile holds the centre of the largest town."""
    lon, lat = Towns.centres[0]
    tiles = [MERCATOR.tile(lon, lat, zoom) for zoom in ZOOMS]
    paths = [f"/layers/{file.stem}/tiles/{tile.z}/{tile.x}/{tile.y}.mvt" for tile in tiles]
    with tilery(binaries / "tilery", file, work / "points", "--backend", "cpu") as server:
        sent = max(len(server.get(path, {"Accept-Encoding": "gzip"})) for path in paths)
    work_done = f"{pq.read_metadata(file).num_rows:,} points: largest vector tile, as sent"
    report.row(work_done, f"{sent / 1000:.0f} kB", "", "500 kB", sent < 500_000)


def measure_growth(report: Report, binaries: Path, files: list[Path], work: Path) -> None:
    """Import a smaller and a larger file of buildings."""
    figures = []
    for file in files:
        with timed_start(binaries, file, work / file.stem) as (server, seconds):
            rows, peak = pq.read_metadata(file).num_rows, server.peak_mib()
        figures.append((rows, seconds, peak))
        report.row(f"{rows:,} buildings: import", f"{seconds:.1f} s, {peak:.0f} MiB")
    count, *growths = np.divide(figures[-1], figures[0])
    for name, growth in zip(("time", "peak memory"), growths, strict=True):
        report.row(f"  growth of {name}", f"{growth:.1f} times", "", f"{count:g}", growth <= count)


def measure_many_points(report: Report, binaries: Path, file: Path, work: Path) -> None:
    """Import, restart, and ask once for the tiles that hold the centre of the largest town."""
    count, layer = pq.read_metadata(file).num_rows, f"/layers/{file.stem}"
    with timed_start(binaries, file, work) as (server, seconds):
        report.row(f"{count:,} points: import", f"{seconds:.1f} s, {server.peak_mib():.0f} MiB")
    with timed_start(binaries, file, work) as (server, seconds):
        report.row("  restart", f"{seconds:.2f} s")
        lon, lat = Towns.centres[0]
        for name in ("drawn", "counted", "vector"):
            times, sizes = [], []
            for tile in (MERCATOR.tile(lon, lat, zoom) for zoom in ZOOMS):
                path = f"{layer}/tiles/{tile.z}/{tile.x}/{tile.y}.{REQUESTS[name]}"
                started = time.perf_counter()
                sizes.append(len(server.get(path, {"Accept-Encoding": "gzip"})))
                times.append(time.perf_counter() - started)
            figures = f"{max(times) * 1000:.0f} ms, {max(sizes) / 1000:.0f} kB"
            report.row(f"  slowest and largest tile at every third zoom, {name}", figures)
        counts = server.get(f"{layer}/tiles/0/0/0.tif?merge=count")
    with rasterio.open(io.BytesIO(counts)) as tiff:
        total = int(np.nansum(tiff.read(1), dtype="float64"))
    report.row("  counted at zoom 0", f"{total:,}", "", "all", total == count)
