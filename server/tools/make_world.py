"""Writes server/viewer/src/world.json from Natural Earth's 1:50m data (public domain).

Usage: make_world.py COUNTRIES LAKES PLACES: its "Admin 0 - Countries", "Lakes" and "Populated
Places", in any format that GDAL reads. Needs geopandas.
Coordinates are hundredths of a degree. In a ring or a line, each vertex but the first is the
difference from the one before.
"""

import argparse
import json
from pathlib import Path

import geopandas
import numpy as np
import shapely

OUTPUT = Path(__file__).parents[1] / "viewer/src/world.json"
UNITS_PER_DEGREE = 100
# In degrees: about five pixels at zoom 8, the last at which the viewer draws outlines.
TOLERANCE = 0.03
# In square degrees. Smaller islands stay, since they may be the only land in view.
MIN_LAKE_AREA = 0.15


def encoded(line: shapely.Geometry) -> list[int]:
    vertices = np.rint(shapely.get_coordinates(line) * UNITS_PER_DEGREE).astype(int)
    return [int(step) for step in np.diff(vertices, axis=0, prepend=[[0, 0]]).flat]


def simplified(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    return list(shapely.get_parts(shapely.simplify(geometry, TOLERANCE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, type=Path)
    countries, lakes, places = (
        geopandas.read_file(path).rename(columns=str.lower) for path in parser.parse_args().files
    )
    shapes = countries.geometry.make_valid()
    continents = shapes.union_all()
    waters = lakes.geometry.make_valid()
    land = continents.difference(waters[shapely.area(waters.array) > MIN_LAKE_AREA].union_all())
    borders = shapely.line_merge(shapes.boundary.union_all().difference(continents.boundary))
    world = {
        "source": "Natural Earth, 1:50m, public domain",
        "units_per_degree": UNITS_PER_DEGREE,
        "land": [[encoded(ring) for ring in shapely.get_rings(part)] for part in simplified(land)],
        "borders": [encoded(line) for line in simplified(borders)],
        # Each is a name, a longitude, a latitude and the zoom from which it shows.
        "places": [
            [place.name, *encoded(place.geometry), round(place.min_zoom)]
            for place in places.sort_values(
                ["min_zoom", "pop_max"], ascending=[True, False]
            ).itertuples()
        ],
    }
    OUTPUT.write_text(json.dumps(world, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")


if __name__ == "__main__":
    main()
