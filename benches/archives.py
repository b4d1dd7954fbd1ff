"""Work over many files: pre-rendering files never seen before, and a median composite."""

import http.client
import json
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import rasterio
from affine import Affine
from backends import what_ran
from report import agreement
from scene import SceneBench
from seeding import CHECKED_TILES, SeedBench, read_tiles
from servers import CONNECTIONS, Load, median_load, tilery, write_list

COMPOSITE_DEPTH = 12
# Few enough that the blocks of all twelve files under them fit the default block cache.
COMPOSITE_TILES = 150
COLUMNS = 6
MIN_SEED_SECONDS = 10


def write_copies(scene: Path, folder: Path, offsets: Sequence[tuple[float, float]]) -> Path:
    """Fill a folder with copies of the scene, each moved by some pixels across and down."""

    def copy(number: int) -> None:
        path = Path(shutil.copyfile(scene, folder / f"s{number:02}.tif"))
        with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
            file.transform = file.transform * Affine.translation(*offsets[number])

    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, range(len(offsets))))
    return folder


class ArchiveBench(SceneBench):
    def measure_seed(self, has_gpu: bool) -> None:
        """Pre-render copies that lie side by side, at the zoom that reads every full-size block."""
        with rasterio.open(self.scene) as file:
            width, height = file.width, file.height
        copies = range(24 if has_gpu else 12)
        offsets = [(copy % COLUMNS * width, copy // COLUMNS * height) for copy in copies]
        folder = write_copies(self.scene, self.work / "side-by-side", offsets)
        seeder = SeedBench(self.report, self.binaries, folder, [], self.work, self.seconds)
        # Tiles are larger than the blocks that they show, and an archive is written twice.
        with seeder.storage(4 * len(copies) * self.scene.stat().st_size) as storage:
            work = f"seed {len(copies)} unseen files"
            self.compare_seed(seeder, storage / "tiles", f"{work} to a folder", has_gpu, 2.5)
            shutil.rmtree(storage / "tiles")
            self.compare_seed(seeder, storage / "a.pmtiles", f"{work} to PMTiles", has_gpu, None)

    def compare_seed(
        self, seeder: SeedBench, out: Path, work: str, has_gpu: bool, target: float | None
    ) -> None:
        """One run each, since they are long."""
        names = [name for name in self.names if name.startswith("14/")][:CHECKED_TILES]
        seconds, count, _ = seeder.seed(out, "14", "cpu", runs=1)
        ours = f"{count / seconds:,.0f}/s: {count:,} tiles, {seconds:.1f} s"
        is_long = seconds >= MIN_SEED_SECONDS
        self.report.row(f"cpu: {work}", ours, "", f"{MIN_SEED_SECONDS} s or more", is_long)
        if has_gpu:
            reference = read_tiles(out, names)[1]
            auto_seconds, count, on_gpu = seeder.seed(out, "14", "auto", runs=1)
            ours = f"{count / auto_seconds:,.0f}/s, {auto_seconds:.1f} s, {on_gpu:.0%} GPU"
            self.report.ratio(f"auto: {work}", ours, "cpu", seconds / auto_seconds, target)
            self.check_pixels(read_tiles(out, names)[1], reference)

    def measure_composite(self, has_gpu: bool) -> None:
        """Each copy is moved by a few pixels, so that the values under a pixel differ."""
        offsets = [(3 * copy, 5 * copy) for copy in range(COMPOSITE_DEPTH)]
        folder = write_copies(self.scene, self.work / "stacked", offsets)
        finest = sorted(name for name in self.names if name.startswith("14/"))
        names = finest[len(finest) // 2 :][:COMPOSITE_TILES]
        work = f"median of {COMPOSITE_DEPTH}, warm"
        cpu, reference = self.composite(folder, names, "cpu")
        self.report.row(f"cpu: {work}", str(cpu))
        if has_gpu:
            auto, tiles = self.composite(folder, names, "auto")
            self.report.ratio(f"auto: {work}", str(auto), "cpu", auto.rate / cpu.rate, 10)
            self.check_pixels(tiles, reference)

    def composite(self, folder: Path, names: list[str], backend: str) -> tuple[Load, list[bytes]]:
        flags = ["--backend", backend, "--tile-cache", "0", "--allow", str(folder)]
        with tilery(self.binaries / "tilery", self.scene, self.work / backend, *flags) as server:
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
            definition = json.dumps({"type": "Mosaic", "url": str(folder)})
            connection.request("PUT", "/layers/stack", definition)
            if (status := connection.getresponse().status) != http.client.CREATED:
                raise RuntimeError(f"defining the mosaic gave {status}")
            mosaic = replace(server, template="/layers/stack/tiles/%s.png?pixel_selection=median")
            tiles = [mosaic.tile(name) for name in names]
            targets = [(mosaic, write_list(self.work / "tiles", names))]
            with what_ran(self.report, server):
                return median_load(targets, "", CONNECTIONS, self.seconds), tiles

    def check_pixels(self, tiles: list[bytes], reference: list[bytes]) -> None:
        share = agreement(tiles, reference)
        self.report.row("  pixels equal to the CPU's", f"{share:.1%}", "", "all", share == 1)
