"""The soak's layers. Each version has other bytes, and every pixel of it is known beforehand."""

import json
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio.shutil
import shapely
import xarray as xr
import zarr
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.transform import Affine

Pixels = NDArray[np.uint8]

# A layer is 8 by 8 tiles at this zoom, south-east of where the equator meets the prime meridian.
ZOOM = 12
SIDE = 2048
PIXEL = 2 * np.pi * 6378137 / (256 << ZOOM)
# A pixel in degrees. This near the equator, that holds for latitudes to a twentieth of a pixel.
PIXEL_DEGREES = 360 / (256 << ZOOM)
# Values are equal over squares of this side, so that two levels of overviews are exact too.
GRAIN = 4
# A vector layer has a square in each cell.
CELL, SQUARE = 32, 16
CELLS = SIDE // CELL
TEXTURE = np.random.default_rng(0).integers(0, 200, (SIDE // GRAIN,) * 2, np.uint8)
# A vector file of more bytes is indexed on disk.
MAX_IN_MEMORY_FILE = 2 << 20
# A point lies this far into its cell, which is inside the square of every version.
POINT_INSET = 14
# The steps of a cube, and the dates of a STAC catalog.
DATES = ["2024-01-01", "2024-01-02", "2024-01-03"]
# How many files the catalogs and the declared layer choose from.
SCENES = 8
# The large mosaic has over 256 sheets, and so has overviews of the whole layer.
SHEETS_ACROSS, SHEET = 17, 128
CONTOUR_INTERVAL = 64


@dataclass(frozen=True)
class Tile:
    """By its column and row within a layer, `out` zooms above the finest."""

    out: int
    column: int
    row: int

    def path(self) -> str:
        origin = 1 << (ZOOM - self.out - 1)
        return f"tiles/{ZOOM - self.out}/{origin + self.column}/{origin + self.row}"

    def bbox(self) -> str:
        """Its bounds in Web Mercator."""
        edges = [self.column, -self.row - 1, self.column + 1, -self.row]
        return ",".join(repr(edge * (256 << self.out) * PIXEL) for edge in edges)

    def positions(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The full-size row and column under each of its pixels."""
        steps = np.arange(256) << self.out
        rows, columns = (steps + (index << (8 + self.out)) for index in (self.row, self.column))
        return rows[:, None], columns[None, :]


def raster_values(version: int, tile: Tile) -> Pixels:
    """From 1 to 200."""
    rows, columns = tile.positions()
    return shifted(TEXTURE[rows // GRAIN, columns // GRAIN], version)


def shifted(values: NDArray[np.uint8] | NDArray[np.int64], version: int) -> Pixels:
    return np.asarray((values.astype(np.int64) + version) % 200 + 1, np.uint8)


def geotiff(
    pixels: NDArray[Any], pixel_size: int, west: int = 0, north: int = 0, **options: Any
) -> bytes:
    """A file of one band. Its pixel size and its corner are in pixels of the finest zoom."""
    transform = Affine.scale(PIXEL, -PIXEL) * Affine(pixel_size, 0, west, 0, pixel_size, north)
    profile = {"width": pixels.shape[1], "height": len(pixels), "count": 1, "dtype": pixels.dtype}
    profile |= {"crs": "EPSG:3857", "transform": transform, "compress": "deflate"}
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", **profile | options) as file:
            file.write(pixels, 1)
        return bytes(memory.read())


def raster_file(version: int) -> bytes:
    """It has no overviews, and every third is in strips, so the server has levels to build."""
    pixels = shifted(TEXTURE, version).repeat(GRAIN, axis=0).repeat(GRAIN, axis=1)
    codec = ["deflate", "zstd", "lzw", "zstd"][version % 4]
    return geotiff(pixels, 1, tiled=version % 3 > 0, compress=codec)


def coarse_file(version: int) -> bytes:
    """The values of `raster_file`, in a file that is too small to need overviews."""
    return geotiff(shifted(TEXTURE, version), GRAIN, tiled=True)


def inset(version: int) -> int:
    """How far a square lies into its cell, in both directions. Any two such squares overlap."""
    return GRAIN * (version % 4)


def cell_values(version: int, tile: Tile) -> Pixels:
    """The value of the cell under each pixel: that of its square, its row or its points' sum."""
    rows, columns = tile.positions()
    return shifted(rows // CELL * CELLS + columns // CELL, version)


def vector_values(version: int, tile: Tile) -> Pixels:
    """From 1 to 200 in the squares, and 0 between them."""
    rows, columns = tile.positions()
    down, across = ((axis - inset(version)) % CELL < SQUARE for axis in (rows, columns))
    return np.asarray(cell_values(version, tile) * (down & across), np.uint8)


@cache
def squares(inset: int) -> list[str]:
    top, left = (np.indices((CELLS, CELLS)).reshape(2, -1) * CELL + inset) * PIXEL
    side = SQUARE * PIXEL
    return list(shapely.to_geojson(shapely.box(left, -top - side, left + side, -top)))


def vector_file(version: int) -> bytes:
    """Every third is padded, so that it is served from disk."""
    values = shifted(np.arange(CELLS**2), version)
    features = ",".join(
        f'{{"type":"Feature","geometry":{shape},'
        f'"properties":{{"cell":{cell},"v":{values[cell]},"version":{version}}}}}'
        for cell, shape in enumerate(squares(inset(version)))
    )
    crs = json.dumps({"type": "name", "properties": {"name": "EPSG:3857"}})
    content = f'{{"type":"FeatureCollection","crs":{crs},"features":[{features}]}}'.encode()
    return content.ljust(MAX_IN_MEMORY_FILE + 1) if version % 3 == 0 else content


def squares_sql(version: int) -> str:
    """A query for the rows that `vector_file` has as features."""
    left, top = (f"(cell {operator} {CELLS} * {CELL} + {inset(version)})" for operator in "%/")
    edges = [left, f"-{top} - {SQUARE}", f"{left} + {SQUARE}", f"-{top}"]
    envelope = ", ".join(f"({edge}) * {PIXEL!r}" for edge in edges)
    return (
        f"SELECT cell, (cell + {version}) % 200 + 1, ST_MakeEnvelope({envelope}, 3857)"
        f" FROM generate_series(0, {CELLS**2 - 1}) AS cell"
    )


def table_file(version: int) -> bytes:
    """A CSV file with a rate for each cell, in the opposite order to the features'."""
    rows = [f"{cell},{rate}" for cell, rate in enumerate(shifted(np.arange(CELLS**2), version))]
    return "\n".join(["cell,rate", *reversed(rows)]).encode()


def points_file(version: int) -> bytes:
    """A CSV file with two points in each cell, and a block to label those of an even value."""
    rows = ["x,y,v,mark"]
    for cell, value in enumerate(shifted(np.arange(CELLS**2), version).tolist()):
        y, x = ((index * CELL + POINT_INSET) * PIXEL for index in divmod(cell, CELLS))
        mark = "" if value % 2 else "\N{FULL BLOCK}"
        rows += [f"{x},{-y},{value - 1},{mark}", f"{x},{-y},1,"]
    return "\n".join(rows).encode()


def cube_values(version: int, tile: Tile, step: int) -> Pixels:
    return raster_values(version + 67 * step, tile)


def cube_file(version: int) -> bytes:
    """NetCDF, a zipped Zarr store and GRIB in turn."""
    steps = np.stack([shifted(TEXTURE, version + 67 * step) for step in range(len(DATES))])
    if version % 3 == 2:
        return b"".join(map(grib_message, steps, DATES))
    centres = (np.arange(len(TEXTURE)) + 0.5) * GRAIN * PIXEL_DEGREES
    coordinates = {
        "time": np.array(DATES, "datetime64[s]"),
        "lat": ("lat", -centres, {"units": "degrees_north"}),
        "lon": ("lon", centres, {"units": "degrees_east"}),
    }
    cube = xr.Dataset({"field": (list(coordinates), steps.astype("float32"))}, coordinates)
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        # Zarr warns that a zip holds its metadata twice.
        warnings.simplefilter("ignore")
        path, chunks = Path(folder, "cube"), (1, 128, 128)
        if version % 3:
            with zarr.storage.ZipStore(path, mode="w") as store:
                cube.to_zarr(store, encoding={"field": {"chunks": chunks}}, consolidated=False)
        else:
            cube.to_netcdf(path, encoding={"field": {"chunksizes": chunks, "zlib": True}})
        return path.read_bytes()


def grib_message(pixels: Pixels, date: str) -> bytes:
    transform = Affine.scale(GRAIN * PIXEL_DEGREES, -GRAIN * PIXEL_DEGREES)
    content = geotiff(pixels, GRAIN, crs="EPSG:4326", transform=transform)
    with MemoryFile(content) as source, MemoryFile() as message:
        rasterio.shutil.copy(source.name, message.name, "GRIB", ids=f"REF_TIME={date}T00:00:00Z")
        return bytes(message.read())


def scene_path(folder: Path, version: int) -> Path:
    return folder / f"scenes/{version % SCENES}.tif"


def scene_values(version: int, tile: Tile, step: int = 0) -> Pixels:
    return raster_values((version + step) % SCENES, tile)


def stac_file(folder: Path, version: int) -> bytes:
    """An item for each date."""
    side = SIDE * PIXEL_DEGREES
    items = [
        {
            "type": "Feature",
            "stac_version": "1.1.0",
            "id": date,
            "bbox": [0, -side, side, 0],
            "properties": {"datetime": f"{date}T00:00:00Z"},
            "assets": {"grey": {"href": str(scene_path(folder, version + step))}},
        }
        for step, date in enumerate(DATES)
    ]
    return json.dumps({"type": "FeatureCollection", "features": items}).encode()


def mosaicjson_file(folder: Path, version: int) -> bytes:
    """Its one quadkey is that of the tile which a layer fills."""
    tiles = {"3".ljust(ZOOM - 3, "0"): [str(scene_path(folder, version))]}
    return json.dumps({"mosaicjson": "0.0.3", "minzoom": ZOOM - 3, "tiles": tiles}).encode()


def sheet_file(version: int, sheet: int) -> bytes:
    """One of the large mosaic's files, all of one value. Only the first has versions."""
    row, column = divmod(sheet, SHEETS_ACROSS)
    pixels = shifted(np.full((SHEET, SHEET), sheet), 0 if sheet else version)
    return geotiff(pixels, 1, column * SHEET, row * SHEET)


def sheet_values(version: int, tile: Tile) -> Pixels:
    rows, columns = tile.positions()
    sheets = rows // SHEET * SHEETS_ACROSS + columns // SHEET
    return shifted(sheets + version * (sheets == 0), 0)


def first_contour(version: int) -> int:
    """The column, at the finest zoom, on whose left edge the westernmost contour runs."""
    return 8 + GRAIN * (version % 12)


def ramp_file(version: int) -> bytes:
    """Heights that rise by one with each pixel eastwards."""
    heights = (np.arange(len(TEXTURE)) + 0.5) * GRAIN - first_contour(version)
    return geotiff(np.tile(heights.astype("float32"), (len(TEXTURE), 1)), GRAIN, tiled=True)
