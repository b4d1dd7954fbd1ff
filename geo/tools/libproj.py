"""The few calls of PROJ's C library that list datum shifts.

pyproj cannot ask for the list that PROJ itself chooses from when no grids are installed.
"""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_double, c_int, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PARTIAL_INTERSECTION = 1
DISCARD_OPERATION_IF_MISSING_GRID = 1
WORLD = (-180.0, -90.0, 180.0, 90.0)


@dataclass(frozen=True)
class Operation:
    """One way from WGS 84 to a coordinate system."""

    pipeline: str
    area: tuple[float, ...]
    accuracy: float
    offshore: bool


class Proj:
    """A PROJ context on one database, with the network off."""

    def __init__(self, library: Path, database: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.context = c_void_p(self.function("context_create", c_void_p)())
        self.call("context_set_enable_network", c_int, 0)
        self.call("log_level", c_int, 0)
        self.call("context_set_database_path", c_int, bytes(database), None, None)
        self.factory = self.handle("create_operation_factory_context", None)
        for setting, value in (
            ("spatial_criterion", PARTIAL_INTERSECTION),
            ("grid_availability_use", DISCARD_OPERATION_IF_MISSING_GRID),
        ):
            self.call(f"operation_factory_context_set_{setting}", None, self.factory, value)
        self.wgs84 = self.handle("create", b"EPSG:4326")

    def function(self, name: str, result: Any) -> Any:
        function = getattr(self.library, f"proj_{name}")
        function.restype = result
        return function

    def call(self, name: str, result: Any, *arguments: object) -> Any:
        return self.function(name, result)(self.context, *arguments)

    def handle(self, name: str, *arguments: object) -> c_void_p:
        return c_void_p(self.call(name, c_void_p, *arguments))

    def operations(self, code: int) -> Iterator[Operation]:
        """The candidates from WGS 84 to an EPSG system, in PROJ's order."""
        target = self.handle("create", f"EPSG:{code}".encode())
        found = self.handle("create_operations", self.wgs84, target, self.factory)
        for index in range(self.function("list_get_count", c_int)(found)):
            operation = self.handle("list_get", found, index)
            pipeline = self.call("as_proj_string", c_char_p, operation, 0, None)
            sides, name = [c_double() for _ in range(4)], c_char_p()
            known = self.call("get_area_of_use", c_int, operation, *map(byref, sides), byref(name))
            if pipeline:
                yield Operation(
                    pipeline.decode(),
                    tuple(side.value for side in sides) if known else WORLD,
                    self.call("coordoperation_get_accuracy", c_double, operation),
                    b"- offshore" in (name.value or b""),
                )
            self.function("destroy", None)(operation)
        self.function("list_destroy", None)(found)
        self.function("destroy", None)(target)
