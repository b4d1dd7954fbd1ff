"""The soak's layers. Each version has other bytes, and every pixel of it is known beforehand."""

import json
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.transform import Affine

Pixels = NDArray[np.uint8]

# A layer is 8 by 8 tiles at this zoom, south-east of where the equator meets the prime meridian.
ZOOM = 12
SIDE = 2048
PIXEL = 2 * np.pi * 6378137 / (256 << ZOOM)
# Values are equal over squares of this side, so that two levels of overviews are exact too.
GRAIN = 4
# A vector layer has a square in each cell.
CELL, SQUARE = 32, 16
CELLS = SIDE // CELL
TEXTURE = np.random.default_rng(0).integers(0, 200, (SIDE // GRAIN,) * 2, np.uint8)


@dataclass(frozen=True)
class Tile:
    """By its column and row within a layer, `out` zooms above the finest."""

    out: int
    column: int
    row: int

    def path(self) -> str:
        origin = 1 << (ZOOM - self.out - 1)
        return f"tiles/{ZOOM - self.out}/{origin + self.column}/{origin + self.row}"

    def places(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The full-size row and column under each of its pixels."""
        steps = np.arange(256) << self.out
        rows, columns = (steps + (index << (8 + self.out)) for index in (self.row, self.column))
        return rows[:, None], columns[None, :]


def raster_values(version: int, tile: Tile) -> Pixels:
    """From 1 to 200."""
    rows, columns = tile.places()
    return shifted(TEXTURE[rows // GRAIN, columns // GRAIN], version)


def shifted(values: NDArray[np.uint8] | NDArray[np.int64], version: int) -> Pixels:
    return np.asarray((values.astype(np.int64) + version) % 200 + 1, np.uint8)


def raster_file(version: int) -> bytes:
    """It has no overviews, and every third is in strips, so the server has levels to build."""
    pixels = shifted(TEXTURE, version).repeat(GRAIN, axis=0).repeat(GRAIN, axis=1)
    profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint8", "crs": "EPSG:3857"}
    layout = {"tiled": version % 3 > 0, "compress": ["deflate", "zstd", "lzw", "zstd"][version % 4]}
    with MemoryFile() as memory:
        transform = Affine(PIXEL, 0, 0, 0, -PIXEL, 0)
        with memory.open(driver="GTiff", transform=transform, **profile, **layout) as file:
            file.write(pixels, 1)
            file.update_tags(version=version)
        return bytes(memory.read())


def inset(version: int) -> int:
    """How far a square lies into its cell, in both directions. Any two such squares overlap."""
    return GRAIN * (version % 4)


def vector_values(version: int, tile: Tile) -> Pixels:
    """From 1 to 200 in the squares, and 0 between them."""
    rows, columns = tile.places()
    down, across = ((axis - inset(version)) % CELL < SQUARE for axis in (rows, columns))
    values = shifted(rows // CELL * CELLS + columns // CELL, version)
    return np.asarray(values * (down & across), np.uint8)


@cache
def squares(inset: int) -> list[str]:
    top, left = (np.indices((CELLS, CELLS)).reshape(2, -1) * CELL + inset) * PIXEL
    side = SQUARE * PIXEL
    return list(shapely.to_geojson(shapely.box(left, -top - side, left + side, -top)))


def vector_file(version: int) -> bytes:
    values = shifted(np.arange(CELLS**2), version)
    features = ",".join(
        f'{{"type":"Feature","geometry":{shape},"properties":{{"v":{value},"version":{version}}}}}'
        for shape, value in zip(squares(inset(version)), values, strict=True)
    )
    crs = json.dumps({"type": "name", "properties": {"name": "EPSG:3857"}})
    return f'{{"type":"FeatureCollection","crs":{crs},"features":[{features}]}}'.encode()


@dataclass
class Slot:
    """A layer that one writer replaces, deletes, and uploads again under a new id."""

    is_raster: bool
    # Each id and version that was sent, in order. A delete has no version.
    history: list[tuple[str, int | None]] = field(default_factory=list)
    # The last of those that the server has answered.
    answered: int = -1

    def name(self, since: int) -> str:
        return self.history[since][0]

    def versions(self, since: int) -> list[int | None]:
        """What a request that began then may show."""
        return [version for name, version in self.history[since:] if name == self.name(since)]
