"""Files built byte by byte, so that they can claim what no writer would."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, BITS, COMPRESSION, BANDS, STRIP_ROWS, PLANAR = 256, 257, 258, 259, 277, 278, 284
SUBFILE, STRIP_OFFSETS, STRIP_LENGTHS, METADATA, NODATA = 254, 273, 279, 42112, 42113
TILE_WIDTH, TILE_HEIGHT, OFFSETS, LENGTHS = 322, 323, 324, 325
DEFLATE, ZSTD, LERC = 8, 50000, 34887
# Where a TIFF's data starts.
DATA = 8
TYPES = {"u1": 1, "u2": 3, "u4": 4, "f8": 12}
PLACED = {
    33550: np.array([1e-5, 1e-5, 0]),
    33922: np.array([0, 0, 0, 10.0, 50.0, 0]),
    34735: np.array([1, 1, 0, 2, 1024, 0, 1, 2, 2048, 0, 1, 4326], "u2"),
}


def tiff(data, first, *others):
    """Each directory maps tags to values, which are stored once, or to a type, count and offset."""
    out, stored, directories = bytearray(b"II*\0\0\0\0\0" + data), {}, []
    for tags in [PLACED | first, *others]:
        entries = []
        for tag, value in sorted(({BITS: 8} | tags).items()):
            if isinstance(value, tuple):
                entries.append(struct.pack("<HHII", tag, *value))
                continue
            if isinstance(value, str):
                kind, count, raw = 2, len(value), value.encode()
            else:
                value = value if isinstance(value, np.ndarray) else np.array(value, "u4", ndmin=1)
                kind, count, raw = TYPES[value.dtype.str[1:]], value.size, value.tobytes()
            if len(raw) > 4:
                if raw not in stored:
                    stored[raw] = len(out)
                    out += raw
                raw = struct.pack("<I", stored[raw])
            entries.append(struct.pack("<HHI4s", tag, kind, count, raw))
        directories.append(struct.pack("<H", len(entries)) + b"".join(entries))
    out[4:8] = struct.pack("<I", len(out))
    for number, directory in enumerate(directories, 1):
        following = len(out) + len(directory) + 4 if number < len(directories) else 0
        out += directory + struct.pack("<I", following)
    return bytes(out)


def tiled(side, block, offset=0, length=0):
    """The tags of a square whose blocks are all the same bytes, or with no length left out."""
    count = (-(-side // block)) ** 2
    return {
        WIDTH: side,
        HEIGHT: side,
        TILE_WIDTH: block,
        TILE_HEIGHT: block,
        OFFSETS: np.full(count, offset, "u4"),
        LENGTHS: np.full(count, length, "u4"),
    }


def zipped(**members):
    """A member is bytes or a list of them. The last `_` of its name is a dot."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            with archive.open(".".join(name.rsplit("_", 1)), "w") as member:
                for part in content if isinstance(content, list) else [content]:
                    member.write(part)
    return out.getvalue()


def shapefile(rings, part_count=None):
    """The .shp of one polygon."""
    starts = np.cumsum([0, *map(len, rings)])
    counts = struct.pack("<I32xII", 5, part_count or len(rings), starts[-1])
    record = (
        counts + starts[:-1].astype("<u4").tobytes() + np.concatenate(rings, dtype="<f8").tobytes()
    )
    header = struct.pack(">I20xI", 9994, 54 + len(record) // 2) + struct.pack("<II64x", 1000, 5)
    return header + struct.pack(">II", 1, len(record) // 2) + record


def peak_mebibytes(server):
    """The most memory that the server has had."""
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024
