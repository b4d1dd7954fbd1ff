"""A short run of the soak benchmark."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from support.postgres import postgres
from support.server import environment

SOAK = Path(__file__).parent.parent / "benches/soak.py"
KINDS = [
    *("Raster tiles", "Overlay tiles", "Tiles of Bands layers", "Composite tiles"),
    *("Tiles of a large mosaic", "STAC tiles", "MosaicJSON tiles", "Cube tiles"),
    *("Tiles of joins", "Tiles of summaries", "Tiles of maps", "Labelled tiles", "Contour tiles"),
    *("WMS maps", "Pages of OGC API - Features", "Refusals of keys"),
    *("Tiles of a declared layer", "Tiles of a watched folder", "New layers", "Changes in place"),
]


def test_a_short_soak_gives_right_answers_and_leaks_nothing(binary, backend):
    """It has a PostGIS layer wherever tests/postgis runs. A GPU host has no PostgreSQL."""
    command = [sys.executable, SOAK, "--binary", binary, "--backend", backend]
    command += ["--seconds", "12", "--readers", "3"]
    env, kinds = environment(TILERY_GPU_MEMORY="512MiB"), KINDS
    with contextlib.ExitStack() as stack:
        if programs := os.environ.get("TILERY_POSTGIS"):
            database = stack.enter_context(postgres()).with_postgis()
            command += ["--database", database.url("postgres@")]
            env["PATH"] += os.pathsep + programs
            kinds = [*KINDS, "PostGIS tiles"]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [kind for kind in kinds if kind not in done.stdout] == []
