"""Reads any output with the outside readers."""

from pmtiles.reader import MemorySource, Reader, all_tiles
from support.seeding import in_folder, in_mbtiles, unzipped

OUTPUTS = ["tiles", "tiles.mbtiles", "tiles.pmtiles"]


def tiles_in(path):
    if path.suffix == ".pmtiles":
        return {place: unzipped(tile) for place, tile in all_tiles(MemorySource(path.read_bytes()))}
    return in_mbtiles(path) if path.suffix == ".mbtiles" else in_folder(path)


def reader(path):
    return Reader(MemorySource(path.read_bytes()))


def served(layer, places, suffix=".png", **params):
    return {
        (z, x, y): layer.get(f"/tiles/{z}/{x}/{y}{suffix}", **params).content for z, x, y in places
    }
