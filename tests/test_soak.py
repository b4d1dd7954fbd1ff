"""A short run of the soak benchmark."""

import subprocess
import sys
from pathlib import Path

from support.server import environment

SOAK = Path(__file__).parent.parent / "benches/soak.py"


def test_a_short_soak_gives_right_answers_and_leaks_nothing(binary, backend):
    command = [sys.executable, SOAK, "--binary", binary, "--backend", backend]
    env = environment(TILERY_GPU_MEMORY="512MiB")
    done = subprocess.run(
        [*command, "--seconds", "12", "--readers", "3"], capture_output=True, text=True, env=env
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(kind in done.stdout for kind in ("Raster tiles", "Overlay tiles", "Replacements"))
