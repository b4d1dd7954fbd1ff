"""Outside programs that some tests need."""

import os
import shutil

import pytest


def lacking(what):
    """Skips the test, or fails it where everything should have been installed."""
    if os.environ.get("TILERY_REQUIRE_PROGRAMS") == "1":
        pytest.fail(f"TILERY_REQUIRE_PROGRAMS is set, but {what}")
    pytest.skip(what)


def need(program):
    """The path of a program on PATH."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or lacking(f"{program} is not installed")
