"""Writes datum shift grids with made-up offsets, and asks PROJ what it makes of them."""

import json
import struct
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import tifffile

# PROJ keeps its search path and its grids for the life of a process, so each folder gets its own.
ASK_PROJ = """
import json, sys, pyproj
pyproj.network.set_network_enabled(False)
pyproj.datadir.append_data_dir(sys.argv[1])
answers = []
for source, target, points in json.load(sys.stdin):
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    answers.append([transformer.transform(*point, errcheck=True) for point in points])
print(json.dumps(answers))
"""


def by_proj(folder, *questions):
    """For each source CRS, target CRS and list of points, PROJ's points with the folder's grids."""
    asked = [(source, target, np.asarray(points).tolist()) for source, target, points in questions]
    command = [sys.executable, "-c", ASK_PROJ, folder]
    answers = subprocess.check_output(command, input=json.dumps(asked), text=True)
    return [np.array(points) for points in json.loads(answers)]


@dataclass
class Subgrid:
    """Nodes `step` degrees apart. `seed` tells its offsets from those of other subgrids."""

    west: float
    south: float
    east: float
    north: float
    step: float
    seed: float = 0
    name: str = "MAIN"
    parent: str | None = None

    def waves(self, count):
        """Planes of about ±1 that bend from node to node, with rows from south to north."""
        lon, lat = np.meshgrid(
            np.arange(self.west, self.east + self.step / 2, self.step),
            np.arange(self.south, self.north + self.step / 2, self.step),
        )
        phases = self.seed + np.arange(count)[:, None, None]
        return np.sin(2 * lon + phases) * np.cos(3 * lat - phases)

    def offsets(self):
        """Arc seconds north and east."""
        return self.waves(2) + np.array([2, -4])[:, None, None]


def write_ntv2(path, *subgrids, order="<"):
    def records(**values):
        def packed(value):
            if isinstance(value, str):
                return f"{value:8}".encode()
            return struct.pack(order + ("i4x" if isinstance(value, int) else "d"), value)

        return b"".join(packed(label) + packed(value) for label, value in values.items())

    content = records(NUM_OREC=11, NUM_SREC=11, NUM_FILE=len(subgrids), GS_TYPE="SECONDS")
    content += records(VERSION="", SYSTEM_F="", SYSTEM_T="")
    content += records(MAJOR_F=0.0, MINOR_F=0.0, MAJOR_T=0.0, MINOR_T=0.0)
    for grid in subgrids:
        north, east = grid.offsets()[:, :, ::-1]
        content += records(SUB_NAME=grid.name, PARENT=grid.parent or "NONE", CREATED="", UPDATED="")
        content += records(S_LAT=grid.south * 3600.0, N_LAT=grid.north * 3600.0)
        content += records(E_LONG=grid.east * -3600.0, W_LONG=grid.west * -3600.0)
        content += records(LAT_INC=grid.step * 3600.0, LONG_INC=grid.step * 3600.0)
        content += records(GS_COUNT=north.size)
        content += np.dstack([north, -east, 0 * east, 0 * east]).astype(f"{order}f4").tobytes()
    path.write_bytes(content + records(END=0.0))


def write_ctable2(path, grid):
    north, east = np.radians(grid.offsets() / 3600)
    lattice = np.radians([grid.west, grid.south, grid.step, grid.step])
    header = struct.pack("<96s4d2i24x", b"CTABLE V2.0", *lattice, *north.shape[::-1])
    path.write_bytes(header + np.dstack([-east, north]).astype("<f4").tobytes())


def write_geotiff(path, *subgrids, kind="HORIZONTAL_OFFSET", items=None, style="usual"):
    """Writes PROJ's profile. The `style` "unusual" takes the other choice wherever it has two."""
    with tifffile.TiffWriter(path, byteorder="<" if style == "usual" else ">") as tiff:
        for grid in subgrids:
            planes = grid.offsets()
            bands = [{"DESCRIPTION": f"{axis}_offset"} for axis in ("latitude", "longitude")]
            if kind == "GEOCENTRIC_TRANSLATION":
                planes = 5 * grid.waves(3) + np.array([-168, -60, 320])[:, None, None]
                bands = [{"DESCRIPTION": f"{axis}_translation"} for axis in "xyz"]
            pixels, corner, raster_type = planes[:, ::-1].astype("f4"), 0.0, 2
            options = {"planarconfig": "separate", "compression": "zlib", "rowsperstrip": 7}
            if style == "unusual":
                planes, bands = np.stack([-planes[1], planes[0]]), bands[::-1]
                bands[0]["positive_value"] = "west"
                bands = [band | {"SCALE": 0.001, "OFFSET": 1} for band in bands]
                pixels = np.dstack((planes[:, ::-1] - 1) * 1000).astype("i2")
                corner, raster_type = grid.step / 2, 1
                options = {"planarconfig": "contig", "tile": (16, 32)}
            page = {"TYPE": kind, "grid_name": grid.name, "parent_grid_name": grid.parent}
            xml = "".join(
                f'<Item name="{name}">{value}</Item>'
                for name, value in (page | (items or {})).items()
                if value
            )
            for index, band in enumerate(bands):
                for name, value in band.items():
                    role = f' role="{name.lower()}"' * name.isupper()
                    xml += f'<Item name="{name}" sample="{index}"{role}>{value}</Item>'
            tags = [
                (33550, "d", 3, (grid.step, grid.step, 0)),
                (33922, "d", 6, (0, 0, 0, grid.west - corner, grid.north + corner, 0)),
                (34735, "H", 12, (1, 1, 1, 2, 1024, 0, 1, 2, 1025, 0, 1, raster_type)),
                (42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>"),
            ]
            tiff.write(pixels, photometric="minisblack", extratags=tags, metadata=None, **options)
