"""Faults of the GPU, made up at the driver's boundary."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from shapely import box
from support.features import geojson, window
from support.patience import PATIENCE
from support.server import Layer, rgba, wait_until

CAUSES = {"memory": "OUT_OF_MEMORY", "launch": "LAUNCH_FAILED", "hang": "--gpu-timeout"}
SETTINGS = ["--gpu-memory", "256MiB", "--tile-cache", "0"]


def settings(fault):
    """On a busy machine a sound batch may be slow, so only a hang gets a short time limit."""
    return [*SETTINGS, "--gpu-timeout", "5" if fault == "hang" else str(PATIENCE)]


@pytest.fixture
def faulty(gpu, tmp_path):
    """The environment in which a server meets the fault that the file names."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    emulators = [
        Path(folder, "libcuda.so") for folder in folders if Path(folder).name == "emulator"
    ]
    driver = emulators[0] if emulators else "libcuda.so.1"
    source = Path(__file__).parent / "support/faulty_driver.c"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f'-DREAL_DRIVER="{driver}"']
    # Linking to the driver lets every other function be found there.
    linked = driver if emulators else f"-l:{driver}"
    paths = [f"-L{folder}" for folder in folders if folder]
    output = ["-o", tmp_path / "libcuda.so", *paths, "-Wl,--no-as-needed", linked, "-ldl"]
    subprocess.run(["gcc", *flags, source, *output], check=True)
    file = tmp_path / "fault"
    return {"LD_LIBRARY_PATH": ":".join([str(tmp_path), *folders]), "FAULT_FILE": str(file)}, file


def assert_told(server, fault):
    ready = server.get("/readyz").json()
    assert (ready["status"], ready["gpu"]) == ("degraded", None)
    assert CAUSES[fault] in ready["gpu_fault"]
    assert CAUSES[fault] in server.log()
    assert server.metric("gpu_fallbacks_total", reason="fault") > 0
    assert server.metric("gpu_failed") == 1


@pytest.mark.parametrize("fault", CAUSES)
def test_gpu_tiles_come_from_the_cpu_after_a_fault(start, write, faulty, fault):
    env, file = faulty
    server = start(*settings(fault), backend="gpu", env=env)
    layer = server.upload(write(np.random.default_rng(1).integers(0, 255, (3, 300, 300), "uint8")))
    before = layer.tile(layer.centre_tile())
    assert before.headers["X-Tilery-Backend"] == "gpu"
    assert server.get("/readyz").json()["status"] == "ready"
    file.write_text(fault)
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: requests.get(before.url, timeout=PATIENCE), range(24)))
    for reply in replies:
        assert reply.headers["X-Tilery-Backend"] == "cpu"
        np.testing.assert_array_equal(rgba(reply), rgba(before))
    assert_told(server, fault)
    later = server.send(geojson([box(0, 0, 64, 64)]))
    assert rgba(window(later, "png"))[32, 32, 3] > 0
    server.process.terminate()
    assert server.process.wait(timeout=PATIENCE) == 0


@pytest.mark.parametrize("fault", CAUSES)
def test_a_gpu_overlay_comes_from_the_cpu_after_a_fault(start, faulty, fault):
    env, file = faulty
    server = start(*settings(fault), backend="gpu", env=env)
    for name, shape in (("a", box(0, 0, 4, 4)), ("b", box(2, 1, 6, 3))):
        server.send(geojson([shape]), name)
    path = "/overlay/intersection/a/b/features.geojson"
    before = server.get(path)
    file.write_text(fault)
    after = server.get(path)
    assert [reply.headers["X-Tilery-Backend"] for reply in (before, after)] == ["gpu", "cpu"]
    assert len(after.json()["features"]) == 1
    assert_told(server, fault)


def test_a_gpu_load_in_flight_ends_before_the_server_does(start, write, faulty):
    env, file = faulty
    server = start("--gpu-memory", "256MiB", backend="gpu", env=env)
    file.write_text("hang")
    # The CPU verifies PackBits, so the upload is answered before its blocks are loaded.
    server.upload(write(np.ones((3, 300, 300), "uint8"), compress="packbits"))
    wait_until(lambda: server.metric("gpu_batches_total", kind="decode") > 0)
    server.process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(timeout=2)
    file.unlink()
    assert server.process.wait(timeout=PATIENCE) == 0
    assert "ERROR" not in server.log() and "using the CPU" not in server.log()


def test_a_gpu_with_no_memory_at_the_start_is_left_alone(start, faulty):
    env, file = faulty
    file.write_text("memory")
    server = start("--demo", backend="auto", env=env)
    terrain = Layer(server, "terrain")
    assert terrain.tile(terrain.centre_tile()).headers["X-Tilery-Backend"] == "cpu"
    assert "OUT_OF_MEMORY" in server.log()
    assert server.metric("gpu_fallbacks_total", reason="unavailable") == 1
