"""A million STAC items in stac-geoparquet: the time to open them, their memory, and a first tile.

python benches/catalog.py target/release/tilery
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import rasterio

BANDS = [
    "coastal",
    "blue",
    "green",
    "red",
    "re1",
    "re2",
    "re3",
    "nir",
    "nir08",
    "swir16",
    "swir22",
    "scl",
]
# Footprints of one degree, in columns and rows, each with an item for every date.
ACROSS, DOWN, DATES = 200, 100, 50
PLACES = ACROSS * DOWN
# Only the first place has files. This tile lies within it.
TILE = "10/228/674"


def items_of_date(date: int, folder: Path) -> Any:
    """Items like Sentinel-2's: a grid for each place, and an address for each asset."""
    place = np.arange(PLACES)
    west, south = place % ACROSS - ACROSS / 2, place // ACROSS - DOWN / 2
    ids = pa.array([f"S2B_{number:05}_{date:03}_L2A" for number in place])

    def repeated(value: object) -> Any:
        return pa.repeat(value, PLACES)

    def struct(members: dict[str, Any]) -> Any:
        return pa.StructArray.from_arrays(list(members.values()), list(members))

    grids = pa.array(
        [[1 / 512, 0, x, 0, -1 / 512, y + 1] for x, y in zip(west, south, strict=True)]
    )
    stored = {"nodata": 0, "data_type": "uint16", "scale": 0.0001, "offset": -0.1}
    assets = {
        band: struct(
            {
                "href": pc.binary_join_element_wise(
                    f"{folder}/sentinel-2-l2a/", ids, f"/{band}.tif", ""
                ),
                "type": repeated("image/tiff; application=geotiff"),
                "eo:bands": repeated([{"name": band, "common_name": band}]),
                "raster:bands": repeated([stored]),
                "proj:shape": repeated([512, 512]),
                "proj:transform": grids,
            }
        )
        for band in BANDS
    }
    return pa.table(
        {
            "stac_version": repeated("1.0.0"),
            "id": ids,
            "bbox": struct({"xmin": west, "ymin": south, "xmax": west + 1, "ymax": south + 1}),
            "datetime": repeated(
                pa.scalar(1_600_000_000 + date * 432_000, pa.timestamp("s", "UTC"))
            ),
            "eo:cloud_cover": np.random.default_rng(date).uniform(0, 100, PLACES),
            "proj:epsg": repeated(4326),
            "assets": struct(assets),
        }
    )


def write_catalog(folder: Path) -> Path:
    transform = rasterio.Affine(1 / 512, 0, -ACROSS / 2, 0, -1 / 512, 1 - DOWN / 2)
    grid = {"crs": "EPSG:4326", "transform": transform}
    shape = {"width": 512, "height": 512, "count": 1, "dtype": "uint16", "tiled": True}
    with pq.ParquetWriter(folder / "items.parquet", items_of_date(0, folder).schema) as writer:
        for date in range(DATES):
            writer.write_table(items_of_date(date, folder))
            scene = folder / f"sentinel-2-l2a/S2B_00000_{date:03}_L2A"
            scene.mkdir(parents=True)
            for band in ("red", "green", "blue"):
                with rasterio.open(scene / f"{band}.tif", "w", **grid, **shape) as file:
                    file.write(np.random.default_rng(date).integers(1, 4000, (1, 512, 512)))
    return folder / "items.parquet"


def measure(binary: str, catalog: Path) -> None:
    """Start a server, and time that and its first requests."""
    flags = ["--listen", "127.0.0.1:0", "--backend", "cpu", "--data-dir", f"{catalog.parent}/data"]
    started = time.perf_counter()
    with subprocess.Popen(
        [binary, "serve", catalog, *flags], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            layer = server.stdout.readline().split()[-1] + "/layers/items"
            print(f"start: {time.perf_counter() - started:.1f} s")
            client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            tile = f"{layer}/tiles/{TILE}.png?rescale=0,0.3"
            for name, address in [
                ("description", layer),
                ("first tile", tile),
                ("filtered by cloud cover", f"{tile}&filter=%60eo:cloud_cover%60%3C20"),
                (f"median of {DATES}", f"{tile}&pixel_selection=median"),
            ]:
                started = time.perf_counter()
                body = client.open(address).read()
                print(f"{name}: {time.perf_counter() - started:.3f} s")
                # A blank tile is far smaller than one of noise.
                assert len(body) > 10_000 or json.loads(body)["scene_count"] == PLACES * DATES
            status = Path(f"/proc/{server.pid}/status").read_text()
            for name, kibibytes in re.findall(r"(VmHWM|VmRSS):\s+(\d+)", status):
                print(f"{name}: {int(kibibytes) >> 10} MiB")
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as folder:
        catalog = write_catalog(Path(folder))
        for run in "The first start", "A restart":
            print(run)
            measure(binary, catalog)


if __name__ == "__main__":
    main()
