"""Burning beside GDAL, and drawn tiles."""

import io
import json
import math
import os
import random
import statistics
import subprocess
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import morecantile
import numpy as np
import rasterio
from backends import what_ran
from PIL import Image
from report import Report, agreement, timed
from servers import CONNECTIONS, ROUNDS, Server, load, median_load, tilery

MERCATOR = morecantile.tms.get("WebMercatorQuad")
BOUNDS, SIZE, FIELD = (-125, 24, -66, 50), (16384, 8192), "FIPS"
ZOOMS = range(4, 11)
CHECKED_TILES = 200
STYLES = {
    "default": "",
    "choropleth": f"attribute={FIELD}",
    "labelled": f"attribute={FIELD}&label=NAME",
}
MILLION = 1_000_000

Command = list[str | Path]


@dataclass
class VectorBench:
    """One run's inputs."""

    report: Report
    binaries: Path
    counties: Path
    work: Path
    seconds: int

    def run(self, has_gpu: bool) -> None:
        backends = ["cpu", "gpu"] if has_gpu else ["cpu"]
        self.measure_burn(has_gpu)
        tiles = [self.measure_tiles(backend) for backend in backends]
        if has_gpu:
            share = agreement(*tiles)
            self.report.row(
                "gpu: county pixels equal to the CPU's", f"{share:.1%}", "", "all", share == 1
            )
        for backend in backends:
            self.measure_map(backend)
        for file in write_millions(self.work):
            for backend in backends:
                self.measure_million(file, backend)

    def start(self, file: Path, backend: str) -> AbstractContextManager[Server]:
        flags = ["--backend", backend, "--tile-cache", "0"]
        return tilery(self.binaries / "tilery", file, self.work / "data", *flags)

    def measure_burn(self, has_gpu: bool) -> None:
        command: Command = [
            self.binaries / "burn-bench",
            self.counties,
            FIELD,
            *["--gpu"] * has_gpu,
        ]
        found, row = json.loads(subprocess.check_output(command)), self.report.row
        ours, theirs = self.work / "ours.tif", self.work / "gdal.tif"
        to_file = median_seconds(
            self.binaries / "tilery", "rasterize", self.counties, "--out", ours, "--backend", "cpu",
            "--bounds", ",".join(map(str, BOUNDS)), "--size", "x".join(map(str, SIZE)),
            "--query", f"attribute={FIELD}&dtype=float32",
        )  # fmt: skip
        figures = [f"{seconds * 1000:.0f} ms" for seconds in (found["file_to_memory"], to_file)]
        works = ["cpu: burn, file to memory", "cpu: burn, file to COG"]
        if folder := os.environ.get("TILERY_GDAL"):
            gdal: Command = [Path(folder, "gdal_rasterize"), "-q", "-a", FIELD, "-ot", "Float32"]
            gdal += ["-a_nodata", "nan", "-te", *map(str, BOUNDS), "-ts", *map(str, SIZE)]
            peer = median_seconds(*gdal, "-of", "MEM", self.counties, "memory")
            self.report.ratio(
                works[0], figures[0], f"{peer * 1000:.0f} ms", peer / found["file_to_memory"], 5
            )
            packing = ["-co", "TILED=YES", "-co", "COMPRESS=DEFLATE", "-co", "NUM_THREADS=ALL_CPUS"]
            peer = median_seconds(*gdal, *packing, self.counties, theirs, fresh=theirs)
            row(works[1], figures[1], f"{peer * 1000:.0f} ms ({peer / to_file:.1f} times)")
            self.check_burn(found, ours, theirs)
        else:
            for work, figure in zip(works, figures, strict=True):
                row(work, figure, "not measured: TILERY_GDAL is not set")
        row("cpu: sum of a million points", f"{found['cpu_points'] * 1000:.1f} ms")
        if has_gpu:
            burn, points = found["gpu_burn"] * 1000, found["gpu_points"] * 1000
            row(
                "gpu: burn, host geometry to device pixels",
                f"{burn:.1f} ms",
                "",
                "5 ms",
                burn <= 5,
            )
            row("gpu: sum of a million points", f"{points:.1f} ms", "", "1 ms", points <= 1)

    def check_burn(self, in_memory: dict[str, float], ours: Path, theirs: Path) -> None:
        with rasterio.open(ours) as found, rasterio.open(theirs) as due:
            values, reference = found.read(1), due.read(1)
        burned = int(np.isfinite(reference).sum())
        different = int((np.nan_to_num(values, nan=-1) != np.nan_to_num(reference, nan=-1)).sum())
        is_same = math.isclose(in_memory["sum"], np.nansum(values, dtype=np.float64))
        met = (
            different <= burned / 10_000
            and is_same
            and in_memory["pixels"] == np.isfinite(values).sum()
        )
        self.report.row(
            "  pixels unlike GDAL's", f"{different} of {burned:,}", "", "1 in 10,000", met
        )

    def measure_tiles(self, backend: str) -> list[bytes]:
        """Returns the tiles that are checked."""
        with self.start(self.counties, backend) as server:
            names, listed = occupied_tiles(server), self.work / "counties.tiles"
            listed.write_text("\n".join(names) + "\n")
            rates = {}
            for style, query in STYLES.items():
                load([(server, listed)], query, CONNECTIONS, 1)
                with what_ran(self.report, server):
                    found = median_load([(server, listed)], query, CONNECTIONS, self.seconds)
                    has_target = backend == "gpu" and style != "labelled"
                    verdict = ("80,000/s", found.rate >= 80_000) if has_target else ("", None)
                    work = f"{backend}: {len(names):,} county tiles, {style}"
                    self.report.row(work, str(found), "", *verdict)
                rates[style] = found.rate
            share = rates["labelled"] / rates["choropleth"]
            verdict = ("0.5", share >= 0.5) if backend == "gpu" else ("", None)
            work = f"{backend}: labelled county tiles over unlabelled"
            self.report.row(work, f"{share:.2f}", "", *verdict)
            queries = (STYLES["default"], STYLES["labelled"])
            return [server.tile(name, query) for name in names[:CHECKED_TILES] for query in queries]

    def measure_map(self, backend: str) -> None:
        """The county tiles of a MapLibre style whose layers each test every county."""
        style = write_style(self.work, self.counties.stem)
        flags = [str(self.counties), "--backend", backend, "--tile-cache", "0"]
        with tilery(self.binaries / "tilery", style, self.work / "data", *flags) as server:
            targets = [(server, self.work / "counties.tiles")]
            load(targets, "", CONNECTIONS, 1)
            with what_ran(self.report, server):
                found = median_load(targets, "", CONNECTIONS, self.seconds)
                self.report.row(f"{backend}: county tiles, a map of 100 layers", str(found))

    def measure_million(self, file: Path, backend: str) -> None:
        """One tile alone: with the whole layer in it, and on its edge eight zooms closer."""
        with self.start(file, backend) as server:
            for method, query in [("drawn", ""), ("burned", "merge=count")]:
                times = [
                    statistics.median(timed(server, name, query) for _ in range(5))
                    for name in ("2/2/1", "10/625/398")
                ]
                figure = "{:.1f} ms whole, {:.1f} ms close".format(*times)
                self.report.row(f"{backend}: {file.stem}, {method}", figure)


def write_counties(inputs: Path, folder: Path) -> Path:
    """A copy in which the field's digits are declared a number, so that it can be burned."""
    for source in inputs.glob("UScounties.*"):
        content = source.read_bytes()
        if source.suffix == ".dbf":
            name = FIELD.encode().ljust(11, b"\0")
            content = content.replace(name + b"C", name + b"N", 1)
        (folder / source.name).write_bytes(content)
    return folder / "UScounties.shp"


def write_style(folder: Path, counties: str) -> Path:
    """A fill and a line for each fiftieth of the counties."""
    layers = []
    for kind in ("fill", "line"):
        for part in range(50):
            colour = f"hsl({7 * part}, 60%, {70 if kind == 'fill' else 30}%)"
            keeps = ["==", ["%", ["floor", ["/", ["get", FIELD], 2]], 50], part]
            layer = {"id": f"{kind}{part}", "type": kind, "source": "counties", "filter": keeps}
            layers.append(layer | {"paint": {f"{kind}-color": colour}})
    sources = {"counties": {"type": "vector", "url": f"tilery://{counties}"}}
    path = folder / "hundred.json"
    path.write_text(json.dumps({"version": 8, "sources": sources, "layers": layers}))
    return path


def median_seconds(*command: str | Path, fresh: Path | None = None) -> float:
    times = []
    for _ in range(ROUNDS):
        if fresh:
            fresh.unlink(missing_ok=True)
        started = time.perf_counter()
        subprocess.run(command, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def occupied_tiles(server: Server) -> list[str]:
    """The tiles that a county reaches, shuffled. Each is a pixel of a burn."""
    names = []
    for zoom in ZOOMS:
        first = MERCATOR.tile(BOUNDS[0], BOUNDS[3], zoom)
        last = MERCATOR.tile(BOUNDS[2], BOUNDS[1], zoom)
        (west, _, _, north), (_, south, east, _) = map(MERCATOR.xy_bounds, (first, last))
        size = f"{last.x - first.x + 1}x{last.y - first.y + 1}"
        window = f"bbox/{west},{south},{east},{north}/{size}.png?crs=3857&merge=last&all_touched=1"
        png = server.get(server.template.split("tiles/")[0] + window)
        reached = np.argwhere(np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))[..., 3])
        names += [f"{zoom}/{first.x + x}/{first.y + y}" for y, x in reached]
    return random.Random(0).sample(names, len(names))


def write_millions(folder: Path) -> list[Path]:
    """A ragged polygon of a million vertices, and a million small triangles."""
    one, many = folder / "million-vertices.csv", folder / "million-polygons.csv"
    generator = np.random.default_rng(0)
    angle = np.linspace(0, 2 * np.pi, MILLION, endpoint=False)
    radius = 17 + sum(np.sin(3**octave * angle) / 2**octave for octave in range(1, 11))
    ring = zip(39.9 + radius * np.sin(angle), 20 + radius * np.cos(angle), strict=True)
    one.write_text('wkt\n"POLYGON((' + ",".join(f"{x:.6f} {y:.6f}" for x, y in ring) + '))"\n')
    corners = generator.uniform((10, 5), (80, 55), (MILLION, 2)).tolist()
    rows = (
        f'"POLYGON(({x:.4f} {y:.4f},{x + 0.06:.4f} {y:.4f},{x:.4f} {y + 0.06:.4f}))"\n'
        for x, y in corners
    )
    many.write_text("wkt\n" + "".join(rows))
    for file in (one, many):
        file.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(4326).to_wkt())
    return [one, many]
