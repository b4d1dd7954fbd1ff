"""The few calls of PROJ's C library that list datum shifts.

pyproj cannot ask for the list that PROJ itself chooses from with or without grids.
"""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, Structure, byref, c_char_p, c_double, c_int, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PARTIAL_INTERSECTION = 1
DISCARD_OPERATION_IF_MISSING_GRID = 1
KNOWN_AVAILABLE = 3
WORLD = (-180.0, -90.0, 180.0, 90.0)


@dataclass(frozen=True)
class Operation:
    """One way from one coordinate system to another."""

    name: str
    pipeline: str
    area: tuple[float, ...]
    accuracy: float
    offshore: bool


class NamedEllipsoid(Structure):
    _fields_ = [(name, c_char_p) for name in ("id", "major", "shape", "name")]


class Proj:
    """A PROJ context on one database, with the network off."""

    def __init__(self, library: Path, database: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.context = c_void_p(self.function("context_create", c_void_p)())
        self.call("context_set_enable_network", c_int, 0)
        self.call("log_level", c_int, 0)
        self.call("context_set_database_path", c_int, bytes(database), None, None)
        # Only this script's folder is searched, so that no installed grid is found.
        self.call("context_set_search_paths", None, 1, (c_char_p * 1)(bytes(Path(__file__).parent)))
        self.without_grids = self.factory(DISCARD_OPERATION_IF_MISSING_GRID)
        self.with_grids = self.factory(KNOWN_AVAILABLE)

    def factory(self, grid_availability: int) -> c_void_p:
        factory = self.handle("create_operation_factory_context", None)
        for setting, value in (
            ("spatial_criterion", PARTIAL_INTERSECTION),
            ("grid_availability_use", grid_availability),
        ):
            self.call(f"operation_factory_context_set_{setting}", None, factory, value)
        return factory

    def ellipsoids(self) -> dict[str, tuple[float, float]]:
        """The semi-major axis and inverse flattening of each name that `+ellps` takes."""
        found = {}
        for entry in self.function("list_ellps", POINTER(NamedEllipsoid))():
            if not entry.id:
                break
            a = float(entry.major.partition(b"=")[2])
            kind, _, value = entry.shape.partition(b"=")
            b = float(value)
            found[entry.id.decode()] = a, b if kind == b"rf" else a / (a - b) if a != b else 0
        return found

    def function(self, name: str, result: Any) -> Any:
        function = getattr(self.library, f"proj_{name}")
        function.restype = result
        return function

    def call(self, name: str, result: Any, *arguments: object) -> Any:
        return self.function(name, result)(self.context, *arguments)

    def handle(self, name: str, *arguments: object) -> c_void_p:
        return c_void_p(self.call(name, c_void_p, *arguments))

    def operations(self, source: str, target: str, factory: c_void_p) -> Iterator[Operation]:
        """The candidates from one system to another, in PROJ's order."""
        ends = [self.handle("create", name.encode()) for name in (source, target)]
        found = self.handle("create_operations", *ends, factory)
        for index in range(self.function("list_get_count", c_int)(found)):
            operation = self.handle("list_get", found, index)
            pipeline = self.call("as_proj_string", c_char_p, operation, 0, None)
            sides, name = [c_double() for _ in range(4)], c_char_p()
            known = self.call("get_area_of_use", c_int, operation, *map(byref, sides), byref(name))
            if pipeline:
                yield Operation(
                    self.function("get_name", c_char_p)(operation).decode(),
                    pipeline.decode(),
                    tuple(side.value for side in sides) if known else WORLD,
                    self.call("coordoperation_get_accuracy", c_double, operation),
                    b"- offshore" in (name.value or b""),
                )
            self.function("destroy", None)(operation)
        self.function("list_destroy", None)(found)
        for end in ends:
            self.function("destroy", None)(end)
