"""Writes geo/data/*.tsv from PROJ's copy of the EPSG dataset (IOGP).

Usage: make_tables.py LIBPROJ PROJ_DB, from a PROJ installation that has no grids. Needs numpy.
Rows are sorted by their first column, so the crate finds one by bisection and parses no other.
Angles are degrees and lengths metres.
"""

import argparse
import math
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from helmert import NotHelmertError, to_wgs84
from libproj import Proj

Row = Sequence[object]

SEXAGESIMAL = 9110
LAMBERT_1SP_VARIANT_B = 1102
PARAMETERS = {
    "lat_0": (8801, 8811, 8821),
    "lon_0": (8802, 8812, 8822, 8833),
    "lat_1": (8823, 8832),
    "lat_2": (8824,),
    "k": (8805, 8815, 8819, 1038),
    "x_0": (8806, 8816, 8826),
    "y_0": (8807, 8817, 8827),
    "alpha": (8813, 1036),
    "gamma": (8814,),
    "h": (1039,),
}
PARAMETER_NAMES = {code: name for name, codes in PARAMETERS.items() for code in codes}
EXTENTS = """select extent_code from usage
    where object_table_name = 'projected_crs' and object_auth_name = 'EPSG' and object_code = ?"""
REPLACEMENTS = """select deprecated_code, replacement_code from deprecation
    where table_name in ('projected_crs', 'geodetic_crs') and deprecated_auth_name = 'EPSG'
    group by deprecated_code having count(*) = 1 and replacement_auth_name = 'EPSG' order by 1"""
# GDAL puts easting first in every system but these.
AXES = {("west", "south"): "ws", ("south", "west"): "sw", ("north", "west"): "nw"}


def text(value: object) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, list | tuple):
        return " ".join(map(text, value))
    return str(value)


def in_degrees(radians: float) -> float:
    """Rounded, so that the dataset's degree of 15 digits comes out as exactly 1."""
    return float(f"{math.degrees(radians):.14g}")


def simplified(name: str) -> str:
    """A name as the crate compares it: lower-case letters and digits, without ESRI's prefix."""
    return re.sub("[^a-z0-9]", "", name.removeprefix("D_").lower())


class Tables:
    """The rows of each table."""

    def __init__(self, library: Path, database: Path) -> None:
        self.proj = Proj(library, database)
        self.database = sqlite3.connect(f"file:{database}?mode=ro", uri=True)
        self.database.row_factory = sqlite3.Row
        self.units = {
            unit["code"]: in_degrees(factor) if unit["type"] == "angle" else factor
            for unit in self.epsg("unit_of_measure", "type in ('angle', 'length', 'scale')")
            if (factor := unit["conv_factor"])
        }
        self.shifts: dict[str, int] = {}
        self.shift_lists: dict[tuple[int, ...], int] = {(): 0}

    def epsg(self, table: str, condition: str = "1") -> list[sqlite3.Row]:
        query = f"select * from {table} where auth_name = 'EPSG' and {condition} order by code"
        return self.database.execute(query).fetchall()

    def measure(self, value: float, unit: int) -> float:
        if unit != SEXAGESIMAL:
            return float(value * self.units[unit])
        degrees, digits = f"{abs(value):.12f}".split(".")
        seconds = float(f"{digits[2:4]}.{digits[4:]}")
        return math.copysign(int(degrees) + int(digits[:2]) / 60 + seconds / 3600, value)

    def axes(self, system: sqlite3.Row) -> list[sqlite3.Row]:
        axes = self.epsg("axis", f"coordinate_system_code = {system['coordinate_system_code']}")
        return sorted(axes, key=lambda axis: axis["coordinate_system_order"])

    def meridian(self, geographic: int) -> float:
        (system,) = self.epsg("geodetic_crs", f"code = {geographic}")
        (datum,) = self.epsg("geodetic_datum", f"code = {system['datum_code']}")
        (meridian,) = self.epsg("prime_meridian", f"code = {datum['prime_meridian_code']}")
        return self.measure(meridian["longitude"], meridian["uom_code"])

    def shift_list(self, code: int, geographic: int) -> int | str:
        """The number of a system's list of shifts, or "-" if none of them can be expressed."""
        numbers, moves, dropped = [], False, False
        for operation in self.proj.operations(code):
            try:
                shift = to_wgs84(operation.pipeline, self.meridian(geographic))
            except NotHelmertError:
                dropped = True
                continue
            fields = operation.area, operation.accuracy, int(operation.offshore), shift
            row = "\t".join(map(text, fields)).rstrip()
            numbers.append(self.shifts.setdefault(row, len(self.shifts)))
            moves |= bool(shift)
        if not moves:
            return "-" if dropped or not numbers else 0
        return self.shift_lists.setdefault(tuple(numbers), len(self.shift_lists))

    def ellipsoids(self) -> Iterator[Row]:
        for row in self.epsg("ellipsoid"):
            a, b = row["semi_major_axis"], row["semi_minor_axis"]
            inverse_flattening = row["inv_flattening"] or (a / (a - b) if a != b else 0)
            yield row["code"], self.measure(a, row["uom_code"]), inverse_flattening

    def meridians(self) -> Iterator[Row]:
        for row in self.epsg("prime_meridian"):
            longitude = self.measure(row["longitude"], row["uom_code"])
            yield row["code"], longitude, simplified(row["name"])

    def datums(self) -> Iterator[Row]:
        for row in self.epsg("geodetic_datum"):
            code = row["code"]
            systems = self.epsg("geodetic_crs", f"datum_code = {code} and type like 'geographic%'")
            if not systems:
                continue
            usual = min(
                systems, key=lambda s: (s["deprecated"], s["type"], s["code"] != code - 2000)
            )
            aliases = self.epsg("alias_name", f"table_name = 'geodetic_datum' and code = {code}")
            names = [row["name"], row["name"].removesuffix(" ensemble"), usual["name"]]
            names += [alias["alt_name"] for alias in aliases]
            parts = row["ellipsoid_code"], row["prime_meridian_code"], usual["code"]
            yield code, *parts, row["deprecated"], sorted(set(map(simplified, names))), names[1]

    def geographic(self) -> Iterator[Row]:
        for row in self.epsg("geodetic_crs", "type like 'geographic%'"):
            unit = self.axes(row)[0]["uom_code"]
            # The sexagesimal units are ways to print degrees.
            unit = unit if unit in self.units else 9102
            yield row["code"], row["datum_code"], unit, self.shift_list(row["code"], row["code"])

    def conversions(self) -> Iterator[Row]:
        for row in self.epsg("conversion", "param1_code is not null"):
            values = {}
            for index in range(1, 8):
                code, unit = row[f"param{index}_code"], row[f"param{index}_uom_code"]
                name = PARAMETER_NAMES.get(code)
                if (row["method_code"], code) == (LAMBERT_1SP_VARIANT_B, 8801):
                    name = "lat_1"
                if name:
                    values[name] = self.measure(row[f"param{index}_value"], unit)
            words = [f"{name}={text(value)}" for name, value in values.items()]
            yield row["code"], row["method_code"], words

    def projected(self) -> Iterator[Row]:
        # PROJ's search is slow, and depends only on the base system and the area of use.
        lists: dict[tuple[int, ...], int | str] = {}
        for row in self.epsg("projected_crs"):
            uses = self.database.execute(EXTENTS, (row["code"],))
            case = row["geodetic_crs_code"], *(use["extent_code"] for use in uses)
            # A projection that PROJ lacks has no list, which says nothing about its neighbours.
            if lists.get(case, "-") == "-":
                lists[case] = self.shift_list(row["code"], row["geodetic_crs_code"])
            first, second = self.axes(row)[:2]
            axes = AXES.get((first["orientation"], second["orientation"]), "en")
            if axes == "en" and first["name"] == "Northing":
                axes = "ne"
            parts = row["geodetic_crs_code"], row["conversion_code"], first["uom_code"]
            yield row["code"], *parts, axes, lists[case], first["abbrev"], row["deprecated"]

    def write_all(self, folder: Path) -> None:
        versions = dict(map(tuple, self.database.execute("select key, value from metadata")))
        credit = f"EPSG {versions['EPSG.VERSION']} (IOGP) through PROJ {versions['PROJ.VERSION']}"

        def write(name: str, columns: str, rows: Iterable[Row]) -> None:
            lines = [f"# {columns}. From {credit}, by tools/make_tables.py."]
            lines += ["\t".join(map(text, row)).rstrip() for row in rows]
            (folder / f"{name}.tsv").write_text("\n".join(lines) + "\n")

        methods = {(row["method_code"], row["method_name"]) for row in self.epsg("conversion")}
        compound = [(row["code"], row["horiz_crs_code"]) for row in self.epsg("compound_crs")]
        write("units", "Code, size", self.units.items())
        write("ellipsoids", "Code, semi-major axis, inverse flattening", self.ellipsoids())
        write("meridians", "Code, longitude, name", self.meridians())
        write(
            "datums", "Code, ellipsoid, meridian, system, deprecated, aliases, name", self.datums()
        )
        write("methods", "Code, name", sorted(methods))
        write("conversions", "Code, method, parameters", self.conversions())
        write("compound", "Code, horizontal system", compound)
        replacements = self.database.execute(REPLACEMENTS)
        write("replacements", "Deprecated code, its only replacement", replacements)
        write("geographic", "Code, datum, unit, shift list", self.geographic())
        columns = "Code, base, conversion, unit, axes, shift list, first axis, deprecated"
        write("projected", columns, self.projected())
        shifts = [(number, row) for row, number in self.shifts.items()]
        write("shifts", "Number, area, accuracy, offshore, Helmert parameters", shifts)
        lists = [(number, members) for members, number in self.shift_lists.items()]
        write("shift_lists", "Number, shifts in PROJ's order", lists)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("database", type=Path)
    arguments = parser.parse_args()
    Tables(arguments.library, arguments.database).write_all(Path(__file__).parents[1] / "data")
