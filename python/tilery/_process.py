"""A server process that ends with this one."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ._client import TileryError

READY = "Listening on "

# The shell waits for the end of its input, which comes however Python ends, even by SIGKILL.
# Linux's parent-death signal would also come when only the starting thread ends, and would leave
# the folder behind.
SUPERVISOR = """
folder=$1; shift
"$@" </dev/null &
exec >&-
read -r _
trap '' TERM; kill 0; wait
rm -rf -- "$folder"
"""

_running: list[Process] = []


class Process:
    """Runs a command until it is stopped or Python ends, and then removes `folder`."""

    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._log = folder / "log"
        reading, self._lifeline = os.pipe()
        self.is_stopped = False
        _running.append(self)
        with self._log.open("w") as log:
            # In a session of its own, it is spared the interrupt that stops a notebook's cell.
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", SUPERVISOR, "tilery", str(folder), *command],
                stdin=reading,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        os.close(reading)

    def wait_for_address(self) -> str:
        """The server's URL, once it is ready."""
        assert self._shell.stdout
        try:
            line: str = self._shell.stdout.readline()
            if not line.startswith(READY):
                raise TileryError(f"the server did not start: {self.log().strip()}")
        except BaseException:
            self.stop()
            raise
        return line[len(READY) :].strip()

    def log(self) -> str:
        return "" if self.is_stopped else self._log.read_text(errors="replace")

    def stop(self) -> None:
        if not self.is_stopped:
            self.let_go()
            self._shell.communicate()

    def let_go(self) -> None:
        """Closes this process's end of the pipe that keeps the server alive."""
        if not self.is_stopped:
            self.is_stopped = True
            os.close(self._lifeline)


def _let_go_in_child() -> None:
    """A forked worker must neither keep its parent's servers alive nor stop them."""
    for process in _running:
        process.let_go()


os.register_at_fork(after_in_child=_let_go_in_child)


def find_binary() -> str:
    """The program that was installed with this module, or else the one on PATH."""
    try:
        files = importlib.metadata.files("tilery") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    installed = [Path(str(file.locate())) for file in files if file.parts[-2:] == ("bin", "tilery")]
    # pip's --target puts bin/ beside the module.
    for path in [*installed, Path(__file__).parent.parent / "bin/tilery"]:
        if path.is_file():
            return str(path)
    found = shutil.which("tilery")
    if not found:
        raise TileryError("the program tilery was not found; install the wheel, or give binary=")
    return found
