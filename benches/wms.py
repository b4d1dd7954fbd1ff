"""Labelled WMS images beside MapServer's, and the capabilities of thousands of layers."""

import gzip
import random
import statistics
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from rasterio.transform import from_origin
from report import Report, pixels
from servers import CORES, HERE, Load, Server, median_load, start, tilery, write_list

# Debian's python3-mapscript is for Debian's Python.
SYSTEM_PYTHON = "/usr/bin/python3"
FONT = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
SIZE = (1024, 768)
WINDOWS, CHECKED_WINDOWS = 2000, 20
GET_MAP = (
    "/wms?SERVICE=WMS&VERSION=1.3.0&REQUEST=GetMap&LAYERS=counties&STYLES=&CRS=EPSG:3857"
    f"&WIDTH={SIZE[0]}&HEIGHT={SIZE[1]}&FORMAT=image/png&TRANSPARENT=TRUE&BBOX=%s"
)
STYLE = "&fill_color=f0e0c0&stroke_color=806040&stroke_width=1"
LABELS = "&label=NAME&label_size=12&label_color=0000ff"
# MapServer sizes text in points, of which 9 are 12 pixels.
MAPFILE = """
MAP
  EXTENT -20037508 -20037508 20037508 20037508
  UNITS METERS
  FONTSET "fonts.txt"
  PROJECTION "init=epsg:3857" END
  OUTPUTFORMAT
    NAME "png" DRIVER AGG/PNG MIMETYPE "image/png" IMAGEMODE RGBA FORMATOPTION "COMPRESSION=1"
  END
  WEB METADATA
    "wms_enable_request" "*" "wms_srs" "EPSG:3857" "wms_onlineresource" "http://127.0.0.1/"
  END END
  LAYER
    NAME "counties" TYPE POLYGON STATUS ON DATA "counties" LABELITEM "NAME"
    PROJECTION "init=epsg:3857" END
    CLASS
      STYLE COLOR "#f0e0c0" OUTLINECOLOR "#806040" WIDTH 1 END
      LABEL
        FONT "sans" TYPE TRUETYPE SIZE 9 COLOR "#0000ff" OUTLINECOLOR "#ffffff" OUTLINEWIDTH 1
        POSITION CC PARTIALS FALSE BUFFER 2
      END
    END
  END
END
"""
LISTINGS = {
    "WMS": "/wms?SERVICE=WMS&REQUEST=GetCapabilities",
    "WMTS": "/wmts/1.0.0/WMTSCapabilities.xml",
}


@dataclass
class WmsBench:
    """One run's inputs. `source` is the counties' Shapefile."""

    report: Report
    binaries: Path
    source: Path
    work: Path
    seconds: int

    def run(self) -> None:
        """Both read one Shapefile in the images' CRS, so that MapServer reprojects nothing."""
        counties = geopandas.read_file(self.source, encoding="latin1", columns=["NAME"])
        counties = counties.set_crs(4326, allow_override=True).to_crs(3857)
        counties.to_file(self.work / "counties.shp", encoding="utf-8", SPATIAL_INDEX="YES")
        boxes = windows(counties)
        flags = ["--backend", "cpu", "--tile-cache", "0"]
        binary, file = self.binaries / "tilery", self.work / "counties.shp"
        with tilery(binary, file, self.work / "data", *flags) as running:
            server = replace(running, template=GET_MAP + STYLE + LABELS)
            ours, images = self.measure([server], boxes, 2 * CORES)
        work = f"cpu: labelled WMS images of {SIZE[0]} by {SIZE[1]}, beside MapServer"
        has_peer = subprocess.run([SYSTEM_PYTHON, "-c", "import mapscript"], check=False)
        if has_peer.returncode or not FONT.exists():
            needed = "not measured: install python3-mapscript and fonts-dejavu-core"
            self.report.row(work, str(ours), needed)
            return
        theirs, their_images = self.measure_peer(boxes)
        self.report.ratio(work, str(ours), str(theirs), ours.rate / theirs.rate, 8)
        self.compare(images, their_images)

    def measure(
        self, servers: list[Server], boxes: list[str], connections: int
    ) -> tuple[Load, list[bytes]]:
        images = [servers[0].tile(box) for box in boxes[:CHECKED_WINDOWS]]
        targets = [
            (server, write_list(self.work / f"{seed}.boxes", boxes, seed))
            for seed, server in enumerate(servers)
        ]
        return median_load(targets, "", connections, self.seconds), images

    def measure_peer(self, boxes: list[str]) -> tuple[Load, list[bytes]]:
        (self.work / "fonts.txt").write_text(f"sans {FONT}\n")
        (self.work / "counties.map").write_text(MAPFILE)
        command = [SYSTEM_PYTHON, str(HERE / "mapserver_peer.py"), str(self.work / "counties.map")]
        with ExitStack() as stack:
            servers = [
                stack.enter_context(start([*command, "{port}"], GET_MAP, {})) for _ in range(CORES)
            ]
            for server in servers:
                server.wait_for(GET_MAP.replace("%s", boxes[0]))
            return self.measure(servers, boxes, 1)

    def compare(self, ours: list[bytes], theirs: list[bytes]) -> None:
        """The two must cover the same ground, and have about as much blue text."""
        first, second = (pixels(images).astype("int16") for images in (ours, theirs))
        share = float(((first[..., 3] > 127) == (second[..., 3] > 127)).mean())
        work = "  pixels that both or neither cover"
        self.report.row(work, f"{share:.1%}", "", "98%", share >= 0.98)
        ink = [float((image[..., 2] - image[..., 0] > 100).mean()) for image in (first, second)]
        verdict = ("half to twice", 0.5 <= ink[0] / ink[1] <= 2)
        self.report.row("  pixels of text", f"{ink[0]:.2%}", f"{ink[1]:.2%}", *verdict)
        sizes = [f"{statistics.mean(map(len, images)) / 1000:.0f} kB" for images in (ours, theirs)]
        self.report.row("  mean size", sizes[0], sizes[1])


def windows(counties: geopandas.GeoDataFrame) -> list[str]:
    """Views near random counties at any scale from zoom 5 to 9, as a desktop client asks for."""
    chance, boxes = random.Random(0), []
    for centre in chance.choices(list(counties.centroid), k=WINDOWS):
        pixel = 156_543 / 2 ** chance.uniform(5, 9)
        x, y = (at + chance.uniform(-100, 100) * pixel for at in (centre.x, centre.y))
        across, down = (side * pixel / 2 for side in SIZE)
        boxes.append(f"{x - across:.2f},{y - down:.2f},{x + across:.2f},{y + down:.2f}")
    return boxes


def measure_capabilities(report: Report, binaries: Path, work: Path, count: int) -> None:
    folder = work / "layers"
    folder.mkdir()
    profile = {"driver": "GTiff", "width": 64, "height": 64, "count": 1, "dtype": "uint8"}
    for number in range(count):
        corner = from_origin(3e5 + number % 100 * 4000, 5e6 + number // 100 * 4000, 10, 10)
        crs = f"EPSG:{32601 + number % 60}"
        with rasterio.open(
            folder / f"sheet-{number}.tif", "w", crs=crs, transform=corner, **profile
        ) as file:
            file.write(np.full((1, 64, 64), number % 256, "uint8"))
    with tilery(binaries / "tilery", folder, work / "data", "--backend", "cpu") as server:
        for name, path in LISTINGS.items():
            times = []
            for _ in range(12):
                started = time.perf_counter()
                sent = server.get(path, {"Accept-Encoding": "gzip"})
                times.append((time.perf_counter() - started) * 1000)
            text = gzip.decompress(sent)
            if text.count(b"</Layer>") < count:
                raise RuntimeError(f"the {name} capabilities lack some layers")
            figure = f"first {times[0]:.0f} ms, then {statistics.median(times[1:]):.1f} ms; "
            figure += f"{len(text) / 1e6:.1f} MB, sent as {len(sent) / 1e3:.0f} kB"
            report.row(f"{name} capabilities of {count:,} layers", figure)
