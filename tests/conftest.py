"""Fixtures. Most tests run once on each back end; those on the GPU are skipped without one."""

import os
import subprocess
from pathlib import Path

import pytest
import rasterio
from support import cases
from support.faults import disk  # noqa: F401
from support.programs import lacking
from support.seaweed import bucket, s3  # noqa: F401
from support.server import Server, environment


def pytest_addoption(parser):
    parser.addoption("--binary", default=str(Path(__file__).parent.parent / "target/debug/tilery"))


@pytest.fixture(scope="session")
def binary(request):
    return Path(request.config.getoption("--binary")).resolve()


@pytest.fixture(scope="session")
def gpu_lack(binary):
    """Why there is no GPU, if there is none."""
    doctor = subprocess.run(
        [binary, "doctor", "--backend", "gpu"], capture_output=True, text=True, env=environment()
    )
    return doctor.stdout if doctor.returncode else None


@pytest.fixture(scope="session")
def gpu(gpu_lack):
    if gpu_lack:
        lacking("there is no GPU", "GPU", detail=f":\n{gpu_lack}")


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def backend(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def server(binary, backend, tmp_path_factory):
    """One server for the tests that only add layers of their own."""
    yield from serve_on(backend, "1GiB", binary, tmp_path_factory)


@pytest.fixture(scope="module")
def roomy_server(binary, backend, tmp_path_factory):
    """One with the device memory to overlay the counties."""
    yield from serve_on(backend, "8GiB", binary, tmp_path_factory)


@pytest.fixture(scope="module")
def cpu_server(binary, tmp_path_factory):
    """One server for a module whose tests do not depend on the back end."""
    server = Server(binary, tmp_path_factory.mktemp("cpu") / "data", "--backend", "cpu")
    yield server
    server.stop()


def serve_on(backend, gpu_memory, binary, tmp_path_factory):
    """Yields a server, and then checks that the other back end did none of its work."""
    allowed = tmp_path_factory.getbasetemp()
    flags = ["--backend", backend, "--gpu-memory", gpu_memory, "--allow", allowed]
    server = Server(binary, tmp_path_factory.mktemp("server") / "data", *flags)
    yield server
    other = "gpu" if backend == "cpu" else "cpu"
    try:
        # Degenerate overlays have pieces that the device leaves to the CPU.
        unsettled = server.metric("gpu_fallbacks_total", reason="unsettled")
        assert server.metric("gpu_fallbacks_total") == unsettled, server.log()
        # Only the CPU makes vector tiles.
        allowed = server.vector_tiles if backend == "gpu" else 0
        assert server.metric("tiles_rendered_total", backend=other) <= allowed
    finally:
        server.stop()


@pytest.fixture
def start(binary, tmp_path):
    """Starts servers on one data folder, each after the one before is killed."""
    running = []

    def start(*arguments, backend="cpu", **options):
        while running:
            running.pop().stop()
        flags = ["--backend", backend] if backend else []
        running.append(Server(binary, tmp_path / "data", *flags, *arguments, **options))
        return running[0]

    yield start
    for server in running:
        server.stop()


@pytest.fixture
def write(tmp_path):
    """Writes pixels as a GeoTIFF with GDAL: UTM, tiled and Deflate unless told otherwise."""

    def write(pixels, name="raster.tif", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        cases.write(path, pixels, **options)
        return path

    return write


@pytest.fixture
def case(tmp_path):
    """Writes one of the awkward cases."""

    def case(function):
        path = tmp_path / f"{function.__name__}.tif"
        function(path)
        return path

    return case


@pytest.fixture
def served(server, write):
    """Writes and uploads pixels; returns the layer and the open file."""
    opened = []

    def served(pixels, **options):
        opened.append(rasterio.open(write(pixels, f"{len(opened)}.tif", **options)))
        return server.upload(opened[-1].name), opened[-1]

    yield served
    for file in opened:
        file.close()


@pytest.fixture(scope="session")
def gdal():
    """Runs a program of GDAL 3.13 or later from the folder that TILERY_GDAL names."""
    folder = os.environ.get("TILERY_GDAL")
    if not folder:
        lacking("TILERY_GDAL names no folder of GDAL's programs")
    # rasterio points these at its own copies.
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PROJ_", "GDAL_"))
    }
    env["PROJ_DATA"] = str(Path(folder).parent / "share/proj")

    def run(program, *arguments, **options):
        return subprocess.check_output(
            [Path(folder) / program, *map(str, arguments)], text=True, env=env, **options
        )

    version = run("gdalinfo", "--version").split()[1].split(".")
    assert (int(version[0]), int(version[1])) >= (3, 13)
    return run
