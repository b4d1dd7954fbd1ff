"""Reads any output with the outside readers."""

import numpy as np
from pmtiles.reader import MemorySource, Reader, all_tiles
from pmtiles.tile import deserialize_directory, tileid_to_zxy
from support.seeding import in_folder, in_mbtiles, unzipped

OUTPUTS = ["tiles", "tiles.mbtiles", "tiles.pmtiles"]


def tiles_in(path):
    if path.suffix == ".pmtiles":
        verify(path)
        return {place: unzipped(tile) for place, tile in all_tiles(MemorySource(path.read_bytes()))}
    return in_mbtiles(path) if path.suffix == ".mbtiles" else in_folder(path)


def verify(path):
    """Holds a PMTiles file to what `pmtiles verify` demands, and to being clustered."""
    content, header = path.read_bytes(), reader(path).header()

    def entries_at(start, length):
        for entry in deserialize_directory(content[start : start + length]):
            leaf = (header["leaf_directory_offset"] + entry.offset, entry.length)
            yield from [entry] if entry.run_length else entries_at(*leaf)

    sections = ("metadata", "leaf_directory", "tile_data")
    assert all(header[f"{section}_offset"] for section in sections)
    front = len(content) - sum(header[f"{section}_length"] for section in sections)
    assert front in (16384, 127 + header["root_length"])
    entries = list(entries_at(header["root_offset"], header["root_length"]))
    offsets, end = set(), 0
    for entry in entries:
        if entry.offset not in offsets:
            assert entry.offset == end
            offsets.add(end)
            end += entry.length
    assert header["clustered"] and end == header["tile_data_length"]
    counts = [
        header[f"{name}_count"] for name in ("addressed_tiles", "tile_entries", "tile_contents")
    ]
    assert counts == [sum(entry.run_length for entry in entries), len(entries), len(offsets)]
    if entries:
        zooms = [tileid_to_zxy(entries[index].tile_id)[0] for index in (0, -1)]
        assert zooms == [header["min_zoom"], header["max_zoom"]]
        assert zooms[0] <= header["center_zoom"] <= zooms[1]
        assert (np.diff(bounds_of(header).reshape(2, 2), axis=0) > 0).all()


def bounds_of(header):
    sides = ("min_lon", "min_lat", "max_lon", "max_lat")
    return np.array([header[f"{side}_e7"] for side in sides]) / 1e7


def reader(path):
    return Reader(MemorySource(path.read_bytes()))


def served(layer, places, suffix=".png", **params):
    return {
        (z, x, y): layer.get(f"/tiles/{z}/{x}/{y}{suffix}", **params).content for z, x, y in places
    }
