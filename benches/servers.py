"""Starts Tilery and TiTiler on loopback, and loads them with wrk."""

import http.client
import os
import random
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
CORES = len(os.sched_getaffinity(0))
ROUNDS = 3
CONNECTIONS = 32 * ((CORES + 3) // 4) ** 2
MILLISECONDS = {"us": 1e-3, "ms": 1.0, "s": 1e3}


@dataclass
class Server:
    """A running server, and the path of a tile on it with %s for z/x/y."""

    process: "subprocess.Popen[bytes]"
    port: int
    template: str
    # Sent with every request.
    headers: dict[str, str] = field(default_factory=dict)

    def get(self, path: str, headers: dict[str, str] | None = None) -> bytes:
        """The body of a reply, which must be a 200."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path, headers=self.headers | (headers or {}))
        reply = connection.getresponse()
        body = reply.read()
        connection.close()
        if reply.status != 200:
            raise RuntimeError(f"{path} gave {reply.status}: {body[:200]!r}")
        return body

    def tile(self, name: str, query: str = "") -> bytes:
        return self.get(self.template.replace("%s", name) + query)

    def wait_for(self, path: str) -> None:
        for _ in range(360_000):
            try:
                self.get(path)
            except ConnectionError:
                if self.process.poll() is not None:
                    break
                time.sleep(0.005)
            else:
                return
        raise RuntimeError(f"the server did not start: {self.process.args!r}")

    def metric(self, name: str, labels: str = "") -> float:
        """The sum of the series of one of Tilery's metrics whose labels contain `labels`."""
        lines = self.get("/metrics").decode().splitlines()
        series = (
            line for line in lines if re.match(rf"tilery_{name}[ {{]", line) and labels in line
        )
        return sum(float(line.split()[-1]) for line in series)

    def peak_mib(self) -> float:
        """The most memory that it has had resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def start(command: Sequence[str], template: str, env: dict[str, str]) -> Iterator[Server]:
    """Run a command in which {port} stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [word.replace("{port}", str(port)) for word in command]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, env=os.environ | env)
    try:
        yield Server(process, port, template)
    finally:
        process.kill()
        process.wait()


@contextmanager
def tilery(binary: Path, file: Path, data: Path, *flags: str) -> Iterator[Server]:
    command = [str(binary), "serve", str(file), "--data-dir", str(data), "--log-level", "warn"]
    command += ["--listen", "127.0.0.1:{port}", *flags]
    with start(command, f"/layers/{file.stem}/tiles/%s.png?", {}) as server:
        server.wait_for("/readyz")
        yield server


@contextmanager
def titilers(scene: Path, count: int) -> Iterator[list[Server]]:
    """One process to a port: under `uvicorn --workers` it is several times slower."""
    command = [sys.executable, "-m", "uvicorn", "--app-dir", str(HERE), "titiler_peer:app"]
    command += [
        "--host",
        "127.0.0.1",
        "--port",
        "{port}",
        "--no-access-log",
        "--log-level",
        "error",
    ]
    env = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_MAX_THREADS"], "1")
    env["PYTHONWARNINGS"] = "ignore"
    template = f"/cog/tiles/WebMercatorQuad/%s.png?url={scene}"
    with ExitStack() as stack:
        servers = [stack.enter_context(start(command, template, env)) for _ in range(count)]
        for server in servers:
            server.wait_for("/docs")
        yield servers


@dataclass
class Load:
    """Tiles a second, and the milliseconds that half and 99% of them stay within."""

    rate: float
    median: float
    slowest: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, p50 {self.median:.1f} ms, p99 {self.slowest:.1f} ms"


def load(
    targets: Sequence[tuple[Server, Path]], query: str, connections: int, seconds: int
) -> Load:
    """Run one wrk against each server, on its own list of tiles, all at once."""
    threads = min(connections, (CORES + 3) // 4)
    options = [f"-t{threads}", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s", "--latency"]
    runs = [
        subprocess.Popen(
            ["wrk", *options, "-s", HERE / "tiles.lua", f"http://127.0.0.1:{server.port}",
             "--", tiles, server.template + query],
            stdout=subprocess.PIPE, text=True,
        )
        for server, tiles in targets
    ]  # fmt: skip
    return together([read_wrk(run.communicate()[0]) for run in runs])


def together(loads: Sequence[Load]) -> Load:
    """The figures of several servers that ran at once."""
    rate, median = sum(one.rate for one in loads), sum(one.median for one in loads) / len(loads)
    return Load(rate, median, max(one.slowest for one in loads))


def read_wrk(report: str) -> Load:
    """The figures of a run in which every request must have succeeded."""
    pattern = r"50%\s+([\d.]+)(\w+).*99%\s+([\d.]+)(\w+).*Requests/sec:\s+([\d.]+)"
    found = re.search(pattern, report, re.DOTALL)
    if not found or re.search("Non-2xx|Socket errors|List used up", report):
        raise RuntimeError(f"wrk reported failures:\n{report}")
    median, slowest = (float(found[at]) * MILLISECONDS[found[at + 1]] for at in (1, 3))
    return Load(float(found[5]), median, slowest)


def middle(rounds: Sequence[Load]) -> Load:
    """The round whose rate is in the middle."""
    return sorted(rounds, key=lambda round_: round_.rate)[len(rounds) // 2]


def median_load(
    targets: Sequence[tuple[Server, Path]], query: str, connections: int, seconds: int
) -> Load:
    return middle([load(targets, query, connections, seconds) for _ in range(ROUNDS)])


def write_list(path: Path, names: Sequence[str], seed: int = 0) -> Path:
    """A file of tiles for wrk, shuffled."""
    path.write_text("\n".join(random.Random(seed).sample(names, len(names))) + "\n")
    return path
