"""Collects the datum shifts that PROJ would consider, numbering each and each list of them."""

from grid_steps import datum_steps
from helmert import NotHelmertError, extra_longitude, to_wgs84
from libproj import Operation, Proj

WGS84 = "EPSG:4326"


def text(value: object) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, list | tuple):
        return " ".join(map(text, value))
    return str(value)


def shift_name(operation: Operation) -> str:
    """The names of the steps that change the datum, last first; empty for a ballpark shift."""
    if "Ballpark" in operation.name:
        return ""
    parts = [part.removeprefix("Inverse of ") for part in operation.name.split(" + ")]
    parts = [part for part in parts if " to " in part.lower().replace("_", " ")]
    return " + ".join(part for part in reversed(parts) if not part.startswith("Null "))


def number_of(operation: Operation, definition: object, known: dict[str, int]) -> int:
    rating = operation.area, operation.accuracy, int(operation.offshore)
    row = "\t".join(map(text, (*rating, definition, shift_name(operation))))
    return known.setdefault(row, len(known))


class Shifts:
    """Each dictionary numbers its keys in order. List 0 is empty."""

    def __init__(self, proj: Proj) -> None:
        self.proj, self.ellipsoids = proj, proj.ellipsoids()
        self.helmerts: dict[str, int] = {}
        self.helmert_lists: dict[tuple[int, ...], int] = {(): 0}
        self.operations: dict[str, int] = {}
        self.grid_lists: dict[tuple[int, ...], int] = {(): 0}

    def helmert_list(self, system: str, meridian: float) -> int | str:
        """The list of a system's shifts without grids, or "-" if none can be expressed."""
        shifts, dropped = [], False
        for operation in self.proj.operations(WGS84, system, self.proj.without_grids):
            try:
                shifts.append((operation, to_wgs84(operation.pipeline, meridian)))
            except NotHelmertError:
                dropped = True
        if not any(shift for _, shift in shifts):
            if dropped or not shifts:
                return "-"
            if not any(shift_name(operation) for operation, _ in shifts):
                return 0
        numbers = tuple(number_of(*pair, self.helmerts) for pair in shifts)
        return self.helmert_lists.setdefault(numbers, len(self.helmert_lists))

    def grid_list(self, source: str, target: str, meridian: float) -> int:
        """The list that PROJ chooses from when it has every grid, or 0 if that uses none."""
        found = []
        for operation in self.proj.operations(source, target, self.proj.with_grids):
            try:
                steps = datum_steps(operation.pipeline, self.ellipsoids)
            except NotHelmertError:
                continue
            if abs(extra_longitude(operation.pipeline, meridian)) < 1e-8:
                found.append((operation, "|".join(map(text, steps))))
        if not any("gridshift" in steps for _, steps in found):
            return 0
        numbers = tuple(number_of(*pair, self.operations) for pair in found)
        return self.grid_lists.setdefault(numbers, len(self.grid_lists))
