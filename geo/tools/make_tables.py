"""Writes geo/data/*.tsv from PROJ's copy of the EPSG dataset (IOGP) and of Esri's codes.

Usage: make_tables.py LIBPROJ PROJ_DB. Needs numpy.
Rows are sorted by their first column, so the crate finds one by bisection and parses no other.
Angles are degrees and lengths metres.
"""

import argparse
import math
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from libproj import Proj
from shifts import WGS84, Shifts, text

Row = Sequence[object]

# What is added to ESRI's codes, as in the crate's `code.rs`.
ESRI = 10_000_000
WGS84_DATUM = 6326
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
EXTENTS = """select extent_auth_name, extent_code from usage
    where object_table_name = 'projected_crs' and object_auth_name = ? and object_code = ?"""
AXES_IN_ORDER = """select * from axis
    where coordinate_system_auth_name = ? and coordinate_system_code = ?
    order by coordinate_system_order"""
DATUM_ALIASES = """select alt_name from alias_name
    where table_name = 'geodetic_datum' and auth_name = ? and code = ?"""
JOINED_BY_GRIDS = """select * from coordinate_operation_view
    where table_name in ('grid_transformation', 'concatenated_operation') and not deprecated
    and source_crs_auth_name in ('EPSG', 'ESRI') and target_crs_auth_name in ('EPSG', 'ESRI')"""
# In the system of 1927 the islands have datums of their own, and Michigan an enlarged ellipsoid.
STATE_PLANE = r"(NAD_1927|NAD_1983|Old_Hawaiian|Puerto_Rico)_StatePlane_.*_FIPS_(\d+)"
MICHIGAN = {2111: 6966, 2112: 6201, 2113: 6202}
STATE_PLANE_NAMES = """select crs.auth_name, crs.code, alt_name name, deprecated
    from alias_name join projected_crs crs using (auth_name, code)
    where table_name = 'projected_crs' and source = 'ESRI'
    union select auth_name, code, name, deprecated from projected_crs where auth_name = 'ESRI'
    order by deprecated, 1, 2"""
GRID_NAMES = """select proj_grid_name, coalesce(group_concat(distinct old_proj_grid_name), '')
    from grid_alternatives
    where proj_method in ('hgridshift', 'gridshift', 'geocentricoffset') group by 1 order by 1"""
REPLACEMENTS = """select deprecated_code, replacement_code from deprecation
    where table_name in ('projected_crs', 'geodetic_crs') and deprecated_auth_name = 'EPSG'
    group by deprecated_code having count(*) = 1 and replacement_auth_name = 'EPSG' order by 1"""
# GDAL puts easting first in every system but these.
AXES = {("west", "south"): "ws", ("south", "west"): "sw", ("north", "west"): "nw"}


def in_degrees(radians: float) -> float:
    """Rounded, so that the dataset's degree of 15 digits comes out as exactly 1."""
    return float(f"{math.degrees(radians):.14g}")


def simplified(name: str) -> str:
    """A name as the crate compares it: lower-case letters and digits, without ESRI's prefix."""
    return re.sub("[^a-z0-9]", "", name.removeprefix("D_").lower())


def key(authority: str, code: object) -> int:
    """A row's first column: an EPSG code as it is, and ESRI's raised above all of those."""
    number, _, variant = str(code).partition("_")
    # PROJ splits one of ESRI's datums by its prime meridian.
    return int(number) + (ESRI if authority == "ESRI" else 0) + (variant == "Paris") * 1_000_000


def key_of(row: sqlite3.Row, prefix: str = "") -> int:
    """The key of a row, or of what its columns with this prefix refer to; 0 for nothing."""
    code = row[f"{prefix}code"]
    return key(row[f"{prefix}auth_name"], code) if code else 0


def code_of(row: sqlite3.Row) -> str:
    return f"{row['auth_name']}:{row['code']}"


class Tables:
    """The rows of each table."""

    def __init__(self, library: Path, database: Path) -> None:
        self.shifts = Shifts(Proj(library, database))
        self.database = sqlite3.connect(f"file:{database}?mode=ro", uri=True)
        self.database.row_factory = sqlite3.Row
        self.units = {
            key_of(unit): in_degrees(factor) if unit["type"] == "angle" else factor
            for unit in self.rows("unit_of_measure", "type in ('angle', 'length', 'scale')")
            if (factor := unit["conv_factor"])
        }
        self.systems = self.by_key("geodetic_crs", "type like 'geographic%'")
        self.datum_rows = self.by_key("geodetic_datum")
        self.meridian_rows = self.by_key("prime_meridian")
        self.ellipsoid_rows = self.by_key("ellipsoid")
        self.have_grids: set[int] = set()

    def rows(self, table: str, condition: str = "1") -> list[sqlite3.Row]:
        query = f"select * from {table} where auth_name in ('EPSG', 'ESRI') and {condition}"
        return self.database.execute(query).fetchall()

    def by_key(self, table: str, condition: str = "1") -> dict[int, sqlite3.Row]:
        return {key_of(row): row for row in sorted(self.rows(table, condition), key=key_of)}

    def measure(self, value: float, unit: int) -> float:
        if unit != SEXAGESIMAL:
            return float(value * self.units[unit])
        degrees, digits = f"{abs(value):.12f}".split(".")
        seconds = float(f"{digits[2:4]}.{digits[4:]}")
        return math.copysign(int(degrees) + int(digits[:2]) / 60 + seconds / 3600, value)

    def axes(self, system: sqlite3.Row) -> list[sqlite3.Row]:
        named = system["coordinate_system_auth_name"], system["coordinate_system_code"]
        return self.database.execute(AXES_IN_ORDER, named).fetchall()

    def meridian(self, geographic: int) -> float:
        datum = self.datum_rows[key_of(self.systems[geographic], "datum_")]
        meridian = self.meridian_rows[key_of(datum, "prime_meridian_")]
        return self.measure(meridian["longitude"], key_of(meridian, "uom_"))

    def usual_system(self, datum: int) -> sqlite3.Row | None:
        def rank(row: sqlite3.Row) -> tuple[object, ...]:
            return row["auth_name"], row["deprecated"], row["type"], key_of(row) != datum - 2000

        on_datum = [row for row in self.systems.values() if key_of(row, "datum_") == datum]
        return min(on_datum, key=rank, default=None)

    def ellipsoids(self) -> Iterator[Row]:
        for code, row in self.ellipsoid_rows.items():
            a, b = row["semi_major_axis"], row["semi_minor_axis"]
            inverse_flattening = row["inv_flattening"] or (a / (a - b) if b and a != b else 0)
            yield code, self.measure(a, key_of(row, "uom_")), inverse_flattening

    def meridians(self) -> Iterator[Row]:
        for code, row in self.meridian_rows.items():
            yield code, self.measure(row["longitude"], key_of(row, "uom_")), simplified(row["name"])

    def datums(self) -> Iterator[Row]:
        for code, row in self.datum_rows.items():
            usual = self.usual_system(code)
            if not usual:
                continue
            aliases = self.database.execute(DATUM_ALIASES, (row["auth_name"], row["code"]))
            names = [row["name"], row["name"].removesuffix(" ensemble")]
            names += [usual["name"].removeprefix("GCS_"), *(alias for (alias,) in aliases)]
            ellipsoid = key_of(row, "ellipsoid_")
            # Another planet's datum is not found by name, and so stays a bare ellipsoid.
            is_on_earth = self.ellipsoid_rows[ellipsoid]["celestial_body_code"] == "EARTH"
            known_as = sorted(set(map(simplified, names))) if is_on_earth else []
            parts = ellipsoid, key_of(row, "prime_meridian_"), key_of(usual)
            yield code, *parts, row["deprecated"], known_as, names[1]

    def geographic(self) -> Iterator[Row]:
        for code, row in self.systems.items():
            unit = key_of(self.axes(row)[0], "uom_")
            # The sexagesimal units are ways to print degrees.
            unit = unit if unit in self.units else 9102
            helmerts = self.shifts.helmert_list(code_of(row), self.meridian(code))
            grids = self.shifts.grid_list(WGS84, code_of(row), self.meridian(code))
            if grids:
                self.have_grids.add(code)
            yield code, key_of(row, "datum_"), unit, helmerts, grids

    def conversions(self) -> Iterator[Row]:
        for number, row in self.by_key("conversion", "param1_code is not null").items():
            values = {}
            for index in range(1, 8):
                code, unit = row[f"param{index}_code"], key_of(row, f"param{index}_uom_")
                name = PARAMETER_NAMES.get(code)
                if (row["method_code"], code) == (LAMBERT_1SP_VARIANT_B, 8801):
                    name = "lat_1"
                if name:
                    values[name] = self.measure(row[f"param{index}_value"], unit)
            words = [f"{name}={text(value)}" for name, value in values.items()]
            yield number, row["method_code"], words

    def projected(self) -> Iterator[Row]:
        # PROJ's search is slow, and depends only on the base system and the area of use.
        lists: dict[tuple[int, ...], tuple[int | str, int]] = {}
        for code, row in self.by_key("projected_crs").items():
            base = key_of(row, "geodetic_crs_")
            uses = self.database.execute(EXTENTS, (row["auth_name"], row["code"]))
            case = base, *(key_of(use, "extent_") for use in uses)
            # A projection that PROJ lacks has no list, which says nothing about its neighbours.
            if case not in lists or lists[case][0] == "-":
                name, meridian = code_of(row), self.meridian(base)
                grids = base in self.have_grids and self.shifts.grid_list(WGS84, name, meridian)
                lists[case] = self.shifts.helmert_list(name, meridian), int(grids)
            helmerts, grid_list = lists[case]
            unit, axes, label = 0, "en", "E"
            if not row["text_definition"]:
                first, second = self.axes(row)[:2]
                unit, label = key_of(first, "uom_"), first["abbrev"]
                axes = AXES.get((first["orientation"], second["orientation"]), "en")
                if axes == "en" and first["name"] == "Northing":
                    axes = "ne"
            parts = base, key_of(row, "conversion_"), unit, axes, helmerts, label
            yield code, *parts, row["deprecated"], grid_list

    def datum_pairs(self) -> Iterator[Row]:
        """The datums other than WGS 84 that EPSG or ESRI joins by a grid."""
        pairs = set()
        for row in self.database.execute(JOINED_BY_GRIDS):
            ends = [self.systems.get(key_of(row, side)) for side in ("source_crs_", "target_crs_")]
            datums = sorted({key_of(end, "datum_") for end in ends if end})
            if len(datums) == 2 and WGS84_DATUM not in datums:
                pairs.add((datums[0], datums[1]))
        for first, second in sorted(pairs):
            source, target = self.usual_system(first), self.usual_system(second)
            assert source
            assert target
            meridian = self.meridian(key_of(target)) - self.meridian(key_of(source))
            if number := self.shifts.grid_list(code_of(source), code_of(target), meridian):
                yield first, second, number

    def state_planes(self) -> Iterator[Row]:
        """ESRI names each State Plane system after its FIPS zone."""
        zones: dict[int, dict[bool, int]] = {zone: {False: code} for zone, code in MICHIGAN.items()}
        for row in self.database.execute(STATE_PLANE_NAMES):
            if found := re.fullmatch(STATE_PLANE, row["name"]):
                systems = zones.setdefault(int(found[2]), {})
                systems.setdefault(found[1] == "NAD_1983", key_of(row))
        for zone, systems in sorted(zones.items()):
            yield zone, systems.get(False, 0), systems.get(True, 0)

    def write_all(self, folder: Path) -> None:
        versions = dict(map(tuple, self.database.execute("select key, value from metadata")))
        credit = (
            f"EPSG {versions['EPSG.VERSION']} (IOGP) and {versions['ESRI.VERSION']} (Esri) "
            f"through PROJ {versions['PROJ.VERSION']}"
        )

        def write(name: str, columns: str, rows: Iterable[Row]) -> None:
            lines = [f"# {columns}. From {credit}, by tools/make_tables.py."]
            lines += ["\t".join(map(text, row)).rstrip() for row in rows]
            (folder / f"{name}.tsv").write_text("\n".join(lines) + "\n")

        methods = {(row["method_code"], row["method_name"]) for row in self.rows("conversion")}
        compound = self.by_key("compound_crs").items()
        in_wkt = self.by_key("projected_crs", "text_definition is not null").items()
        write("units", "Code, size", sorted(self.units.items()))
        write("ellipsoids", "Code, semi-major axis, inverse flattening", self.ellipsoids())
        write("meridians", "Code, longitude, name", self.meridians())
        write(
            "datums", "Code, ellipsoid, meridian, system, deprecated, aliases, name", self.datums()
        )
        write("methods", "Code, name", sorted(methods))
        write("conversions", "Code, method, parameters", self.conversions())
        parts = [(code, key_of(row, "horiz_crs_")) for code, row in compound]
        write("compound", "Code, horizontal system", parts)
        replacements = self.database.execute(REPLACEMENTS)
        write("replacements", "Deprecated code, its only replacement", replacements)
        write("geographic", "Code, datum, unit, shift list, grid list", self.geographic())
        columns = (
            "Code, base, conversion, unit, axes, shift list, first axis, deprecated, grid list"
        )
        write("projected", columns, self.projected())
        write(
            "projected_wkt", "Code, WKT", [(code, row["text_definition"]) for code, row in in_wkt]
        )
        write("state_planes", "FIPS zone, system on NAD27, system on NAD83", self.state_planes())
        write("datum_pairs", "Source datum, target datum, grid list", self.datum_pairs())
        shifts = self.shifts
        columns = "Number, area, accuracy, offshore, Helmert parameters, name"
        write("shifts", columns, enumerate(shifts.helmerts))
        write("shift_lists", "Number, shifts in PROJ's order", enumerate(shifts.helmert_lists))
        columns = "Number, area, accuracy, offshore, steps, name"
        write("grid_operations", columns, enumerate(shifts.operations))
        write("grid_lists", "Number, operations in PROJ's order", enumerate(shifts.grid_lists))
        write("grid_names", "File name, older names", self.database.execute(GRID_NAMES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("database", type=Path)
    arguments = parser.parse_args()
    Tables(arguments.library, arguments.database).write_all(Path(__file__).parents[1] / "data")
