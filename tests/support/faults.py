"""Kills a process, or fills its disk, at a chosen call that changes a file."""

import mmap
import struct
import subprocess
from pathlib import Path

import pytest

from support.programs import need


class Disk:
    """Steers faulty_disk.c in servers that are started with `env`."""

    FAULTS = (None, "kill", "full", "full once")

    def __init__(self, library, plan):
        plan.write_bytes(bytes(8))
        with plan.open("r+b") as file:
            self.plan = mmap.mmap(file.fileno(), 8)
        self.env = {"LD_PRELOAD": str(library), "DISK_FAULT": str(plan)}

    def arm(self, fault, calls):
        """Lets this many calls pass first."""
        struct.pack_into("i", self.plan, 4, calls)
        struct.pack_into("i", self.plan, 0, self.FAULTS.index(fault))

    def disarm(self):
        """Whether the fault came."""
        struct.pack_into("i", self.plan, 0, 0)
        return self.has_struck()

    def has_struck(self):
        return struct.unpack_from("i", self.plan, 4)[0] < 0


@pytest.fixture
def disk(tmp_path):
    source, library = Path(__file__).with_name("faulty_disk.c"), tmp_path / "faulty_disk.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([need("gcc"), *flags, source, "-o", library], check=True)
    return Disk(library, tmp_path / "plan")
