"""Satellite archives: a cloud-free composite, 10,000 files, and a stack of 100 scenes."""

import http.client
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import morecantile
import numpy as np
import rasterio
from archives import write_copies
from backends import what_ran
from numpy.typing import NDArray
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds
from report import agreement, pixels, timed
from scene import CRS, METRES, NORTH, WEST, SceneBench, inner_tiles, write_cog
from servers import CONNECTIONS, CORES, ROUNDS, Server, median_load, tilery, titilers, write_list

SCENE_SIDE, DEPTH, COMPOSITE_TILES = 2048, 12, 150
CLOUDS = "scl in (3,8,9,10)"
NDVI = {"expression": "(nir-red)/(nir+red)", "rescale": "-1,1", "colormap_name": "rdylgn"}
SHEETS_ACROSS, SHEET_SIDE = 100, 128
STACK_SIDE, SCREEN = 4096, (6, 5)
MERCATOR = morecantile.tms.get("WebMercatorQuad")


def write_tiff(path: Path, bands: NDArray[Any], corner: tuple[float, float], metres: int) -> None:
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver="GTiff", width=width, height=height, count=count, dtype=bands.dtype,
        crs=CRS, transform=from_origin(*corner, metres, metres), compress="deflate", predictor=2,
        tiled=True, blockxsize=min(width, 512), blockysize=min(height, 512),
    ) as file:  # fmt: skip
        file.write(bands)


def write_acquisition(ground: NDArray[np.uint8], folder: Path, month: int) -> dict[str, Path]:
    """Red, infrared and a classification with round clouds, named as in Sentinel-2 Level 2A."""
    random = np.random.default_rng(month)
    bands = ground[:2].astype("uint16") * 20 + random.integers(100, 300, ground[:2].shape, "uint16")
    rows, columns = np.ogrid[: SCENE_SIDE // 2, : SCENE_SIDE // 2]
    classes = np.full((SCENE_SIDE // 2,) * 2, 4, "uint8")
    for x, y, radius in random.uniform(0, [SCENE_SIDE / 2, SCENE_SIDE / 2, 90], (60, 3)):
        classes[np.hypot(columns - x, rows - y) < radius] = random.choice([3, 8, 9])
    paths = {}
    for name, code, metres, band in [
        ("red", "B04", METRES, bands[0]),
        ("nir", "B08", METRES, bands[1]),
        ("scl", "SCL", 2 * METRES, classes),
    ]:
        paths[name] = folder / f"T33UUP_2021{month:02}15T101031_{code}_{metres}m.tif"
        write_tiff(paths[name], band[None], (WEST, NORTH), metres)
    return paths


def degrees(side: int) -> tuple[float, float, float, float]:
    edge = side * METRES
    box = transform_bounds(CRS, "EPSG:4326", WEST, NORTH - edge, WEST + edge, NORTH)
    west, south, east, north = box
    return west, south, east, north


def screenfuls(zoom: int, side: int) -> list[list[str]]:
    """Screens of neighbouring tiles, in the order of someone who pans across the scene."""
    screens: dict[tuple[int, int], list[str]] = {}
    inner = (tuple(map(int, name.split("/"))) for name in inner_tiles(side))
    for z, y, x in sorted((z, y, x) for z, x, y in inner if z == zoom):
        screens.setdefault((y // SCREEN[1], x // SCREEN[0]), []).append(f"{z}/{x}/{y}")
    return [screens[key] for key in sorted(screens)]


class SatelliteBench(SceneBench):
    def ground(self, side: int) -> NDArray[np.uint8]:
        with rasterio.open(self.scene) as file:
            return np.asarray(file.read(window=((0, side), (0, side))))

    @contextmanager
    def serve(self, backend: str, *flags: str) -> Iterator[Server]:
        options = ["--backend", backend, "--allow", str(self.work), *flags]
        with tilery(self.binaries / "tilery", self.scene, self.work / backend, *options) as server:
            yield server

    def define(self, server: Server, folder: Path, **style: str) -> Server:
        """Define a folder's mosaic, and return the server with the path of its tiles."""
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=600)
        definition = json.dumps({"type": "Mosaic", "url": str(folder)})
        connection.request("PUT", f"/layers/{folder.name}", definition)
        if (status := connection.getresponse().status) >= http.client.MULTIPLE_CHOICES:
            raise RuntimeError(f"defining the mosaic gave {status}")
        return replace(server, template=f"/layers/{folder.name}/tiles/%s.png?{urlencode(style)}")

    def measure_ndvi(self, has_gpu: bool) -> None:
        """The median NDVI of scenes with a file for each band, without their clouds."""
        (folder := self.work / "sentinel").mkdir()
        ground = self.ground(SCENE_SIDE)
        scenes = [write_acquisition(ground, folder, month) for month in range(1, DEPTH + 1)]
        names = [name for name in inner_tiles(SCENE_SIDE) if name.startswith("14/")]
        names = names[:COMPOSITE_TILES]
        peer, work = (
            self.peer_rate(self.stac_tiles(scenes[0]), names) / DEPTH,
            f"masked NDVI of {DEPTH}, warm",
        )
        rates, tiles = {}, {}
        for backend in ["cpu", "auto"] if has_gpu else ["cpu"]:
            with self.serve(backend, "--tile-cache", "0") as server:
                layer = self.define(server, folder, mask=CLOUDS, pixel_selection="median", **NDVI)
                tiles[backend] = [layer.tile(name) for name in names]
                if backend == "cpu":
                    self.check_ndvi(server, scenes)
                targets = [(layer, write_list(self.work / "tiles", names))]
                with what_ran(self.report, server):
                    rates[backend] = found = median_load(targets, "", CONNECTIONS, self.seconds)
                    if backend == "cpu":
                        against = f"{peer:.1f}/s on /stac, unmerged"
                        self.report.ratio(
                            f"cpu: {work}", str(found), against, found.rate / peer, 20
                        )
                    else:
                        times = found.rate / rates["cpu"].rate
                        self.report.ratio(f"auto: {work}", str(found), "cpu", times, 10)
        if has_gpu:
            share = agreement(tiles["auto"], tiles["cpu"])
            self.report.row("  pixels equal to the CPU's", f"{share:.1%}", "", "all", share == 1)

    def measure_median(self) -> None:
        """The median of colour scenes, beside TiTiler's on a MosaicJSON of the same files."""
        scene = write_cog(
            self.work / "one/scene.tif", self.ground(SCENE_SIDE), SCENE_SIDE, "deflate"
        )
        folder = write_copies(scene, self.work / "colour", [(at, 2 * at) for at in range(DEPTH)])
        names = [name for name in inner_tiles(SCENE_SIDE) if name.startswith("14/")]
        box, files = degrees(SCENE_SIDE), sorted(map(str, folder.iterdir()))
        keys = {MERCATOR.quadkey(tile): files for tile in MERCATOR.tiles(*box, zooms=[10])}
        document = {"mosaicjson": "0.0.3", "minzoom": 10, "maxzoom": 14, "bounds": box}
        (path := self.work / "mosaic.json").write_text(json.dumps(document | {"tiles": keys}))
        template = f"/mosaicjson/tiles/WebMercatorQuad/%s.png?url={path}&pixel_selection=median"
        peer = self.peer_rate(template, names)
        with self.serve("cpu", "--tile-cache", "0") as server:
            layer = self.define(server, folder, pixel_selection="median")
            for name in names:
                layer.tile(name)
            targets = [(layer, write_list(self.work / "tiles", names))]
            found = median_load(targets, "", CONNECTIONS, self.seconds)
        work, against = (
            f"cpu: median of {DEPTH} colour scenes, warm",
            f"{peer:.1f}/s on /mosaicjson",
        )
        self.report.ratio(work, str(found), against, found.rate / peer, 20)

    def stac_tiles(self, scene: dict[str, Path]) -> str:
        """The path of TiTiler's masked NDVI of one scene. No route of its merges such scenes."""
        west, south, east, north = box = degrees(SCENE_SIDE)
        ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
        item = {"type": "Feature", "stac_version": "1.0.0", "id": "scene", "links": [], "bbox": box}
        (path := self.work / "item.json").write_text(
            json.dumps(
                item
                | {"geometry": {"type": "Polygon", "coordinates": [ring]}}
                | {"properties": {"datetime": "2021-01-15T10:10:31Z"}}
                | {"assets": {name: {"href": str(file)} for name, file in scene.items()}}
            )
        )
        masked = "where((b3==3)|(b3==8)|(b3==9)|(b3==10),-1,(1.0*b2-b1)/(1.0*b2+b1))"
        query = urlencode(NDVI | {"url": path, "assets": list(scene), "expression": masked}, True)
        return f"/stac/tiles/WebMercatorQuad/%s.png?{query}"

    def peer_rate(self, template: str, names: Sequence[str]) -> float:
        with titilers(self.scene, CORES) as started:
            targets = [
                (replace(server, template=template), write_list(self.work / f"{at}", names, at))
                for at, server in enumerate(started)
            ]
            return median_load(targets, "", 1, self.seconds).rate

    def check_ndvi(self, server: Server, scenes: Sequence[dict[str, Path]]) -> None:
        """Compare a corner of the composite, on the files' own pixels, with NumPy's."""
        side, stack = 256, []
        for scene in scenes:
            bands = []
            for path in scene.values():
                with rasterio.open(path) as file:
                    step = SCENE_SIDE // file.width
                    corner = file.read(1, window=((0, side // step),) * 2)
                    bands.append(corner.repeat(step, 0).repeat(step, 1))
            stack.append(np.where(np.isin(bands[2], (3, 8, 9, 10)), np.nan, bands[:2]))
        red, nir = np.nanmedian(stack, 0)
        query = {"crs": CRS, "mask": CLOUDS, "pixel_selection": "median"}
        box = f"{WEST},{NORTH - side * METRES},{WEST + side * METRES},{NORTH}"
        route = f"/layers/sentinel/bbox/{box}/{side}x{side}.tif?{urlencode(query | NDVI)}"
        with rasterio.MemoryFile(server.get(route)) as memory, memory.open() as file:
            share = np.isclose(file.read(1), (nir - red) / (nir + red), 0, 1e-6, True).mean()
        self.report.row("cpu: NDVI equal to NumPy's", f"{share:.1%}", "", "all", share == 1)

    def measure_many_files(self) -> None:
        """The lowest tile of a mosaic of small sheets, and a restart."""
        (folder := self.work / "sheets").mkdir()
        ground, step = self.ground(4096), SHEET_SIDE * METRES

        def write_sheet(number: int) -> None:
            row, column = divmod(number, SHEETS_ACROSS)
            top, left = (SHEET_SIDE * at % len(ground[0]) for at in (row, column))
            sheet = ground[:, top : top + SHEET_SIDE, left : left + SHEET_SIDE]
            corner = (WEST + column * step, NORTH - row * step)
            write_tiff(folder / f"sheet_{row}_{column}.tif", sheet, corner, METRES)

        with ThreadPoolExecutor() as pool:
            list(pool.map(write_sheet, range(SHEETS_ACROSS**2)))
        box = degrees(SHEETS_ACROSS * SHEET_SIDE)
        holding = (list(MERCATOR.tiles(*box, zooms=[zoom])) for zoom in range(8, -1, -1))
        (tile,) = next(tiles for tiles in holding if len(tiles) == 1)
        lowest = f"{tile.z}/{tile.x}/{tile.y}"
        work = f"cpu: {SHEETS_ACROSS**2:,} files"
        with self.serve("cpu") as server:
            started = time.perf_counter()
            layer = self.define(server, folder)
            defined = time.perf_counter() - started
            while not any((self.work / "cpu/derived").glob("*.done")):
                if time.perf_counter() > started + 1800:
                    raise RuntimeError("the overviews were never finished")
                time.sleep(0.05)
            ready = time.perf_counter() - started
            millis = timed(layer, lowest)
            share = self.covered_share(layer.tile(lowest), lowest, SHEETS_ACROSS * step)
        self.report.row(f"{work}: defined; overviews built", f"{defined:.1f} s; {ready:.1f} s")
        self.report.row(f"{work}: lowest tile", f"{millis:.0f} ms", "", "50 ms", millis <= 50)
        is_whole = abs(share - 1) < 0.1
        self.report.row("  its data, over the layer's area", f"{share:.1%}", "", "all", is_whole)
        restarts = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            with self.serve("cpu") as server:
                server.get(f"/layers/{folder.name}")
                restarts.append(time.perf_counter() - started)
        seconds = statistics.median(restarts)
        self.report.row(f"{work}: restart", f"{seconds:.2f} s", "", "0.3 s", seconds <= 0.3)

    @staticmethod
    def covered_share(image: bytes, name: str, metres: float) -> float:
        """The ground that a tile's opaque pixels cover, over a square of `metres` a side."""
        z, x, y = map(int, name.split("/"))
        edges = MERCATOR.xy_bounds(morecantile.Tile(x, y, z))
        latitude = np.mean(degrees(int(metres / METRES))[1::2])
        side = (edges.right - edges.left) * np.cos(np.radians(latitude))
        return float((pixels([image])[..., 3] > 0).mean() * (side / metres) ** 2)

    def measure_deep_stack(self) -> None:
        """Panning across the median of 100 scenes and of 10, with the default caches.

        The second pass has other colours, so only the block cache can help it.
        """
        scene = write_cog(
            self.work / "small/scene.tif", self.ground(STACK_SIDE), STACK_SIDE, "zstd"
        )
        screens, seconds, blocks = screenfuls(14, STACK_SIDE)[:4], {}, {}
        for depth in 10, 100:
            offsets = [(3 * copy % 41, 5 * copy % 43) for copy in range(depth)]
            folder = write_copies(scene, self.work / f"stack{depth}", offsets)
            with self.serve("cpu") as server, ThreadPoolExecutor(SCREEN[0]) as browser:
                layer = self.define(server, folder, pixel_selection="median")
                for visit, top in ("first sight", 255), ("restyled", 200):
                    before, started = server.metric("blocks_decoded_total"), time.perf_counter()
                    for screen in screens:
                        list(browser.map(layer.tile, screen, [f"&rescale=0,{top}"] * len(screen)))
                    seconds[depth, visit] = time.perf_counter() - started
                    blocks[depth, visit] = server.metric("blocks_decoded_total") - before
        for visit in "first sight", "restyled":
            deep, shallow = seconds[100, visit], seconds[10, visit]
            ours = f"{deep:.2f} s, {deep / shallow:.1f} times the time"
            work = f"cpu: median of 100 over that of 10, {visit}"
            self.report.row(work, ours, f"{shallow:.2f} s", "15 times", deep <= 15 * shallow)
            counts = (f"{blocks[depth, visit] / depth:.1f}" for depth in (100, 10))
            self.report.row("  blocks decoded for each scene", next(counts), next(counts))
