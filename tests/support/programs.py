"""What some tests need from outside: programs, Python packages, a GPU and the corpus.

A test that lacks one is skipped, unless a TILERY_REQUIRE_* variable promises that it is there.
"""

import importlib
import os
import shutil
from pathlib import Path

import pytest


def lacking(reason, kind="PROGRAMS", detail=""):
    """Skips the test or its module, or fails it, with `detail`, if TILERY_REQUIRE_{kind} is 1."""
    if os.environ.get(f"TILERY_REQUIRE_{kind}") == "1":
        pytest.fail(f"TILERY_REQUIRE_{kind} is set, but {reason}{detail}")
    pytest.skip(reason, allow_module_level=True)


def need(program):
    """The path of a program on PATH."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or lacking(f"{program} is not installed")


def need_package(name):
    """Imports a Python package."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return lacking(f"the Python package {error.name} is not installed")


def need_corpus(pattern):
    """The files in TILERY_CORPUS that match a pattern such as `raster/*`."""
    folder = os.environ.get("TILERY_CORPUS")
    paths = sorted(Path(folder).glob(pattern)) if folder else []
    return paths or lacking(f"TILERY_CORPUS has no {pattern}", "CORPUS")


def for_corpus(pattern):
    """Runs a test with each matching file as `path`. With none, only that test is skipped."""
    try:
        cases = [pytest.param(path, id=path.name) for path in need_corpus(pattern)]
    except pytest.skip.Exception as skipped:
        cases = [pytest.param(None, marks=pytest.mark.skip(reason=skipped.msg))]
    return pytest.mark.parametrize("path", cases)
