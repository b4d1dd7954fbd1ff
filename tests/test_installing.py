"""What an installed binary must do. scripts/check-install runs some of these on each kind."""

import os
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support import cases, notebooks
from support.programs import need, need_package
from support.server import Layer, rgba, values

ROOT = Path(__file__).parent.parent
SITE = "lib/python3.12/site-packages"
NVCOMP = f"{SITE}/nvidia/libnvcomp/lib64"
on_the_wheel = pytest.mark.skipif(
    "TILERY_INSTALLED_WHEEL" not in os.environ, reason="scripts/check-install runs it on the wheel"
)


def test_a_geotiff_is_served(start, write):
    path = write(cases.bands(3))
    layer = Layer(server := start(path), "raster")
    with rasterio.open(path) as source:
        assert np.array_equal(values(layer.native(source, "tif"))[0], cases.bands(3))
    assert rgba(layer.tile(layer.centre_tile()))[..., 3].any()
    assert "<html" in server.get("/").text


@on_the_wheel
def test_the_wheel_brings_the_map_library(start):
    server = start()
    assert "./viewer/ol.js" in server.get("/").text
    assert len(server.get("/viewer/ol.js").content) > 100_000


@on_the_wheel
def test_the_wheel_shows_a_raster_in_a_notebook(binary, write, tmp_path):
    write(cases.bands(3))
    cells = ["import tilery; print(tilery.__file__)", "tilery.add('raster.tif')"]
    # With no environment activated, the module must find the program that came with it.
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "TILERY_BACKEND": "cpu"}
    (module,), (shown,) = notebooks.run(cells, tmp_path, binary.parent / "python", env)
    assert Path(module["text"].strip()).resolve().is_relative_to(binary.parent.parent)
    assert (Path(module["text"].strip()).parent / "py.typed").exists()
    assert np.array_equal(notebooks.picture(shown)[..., :3], cases.bands(3).transpose(1, 2, 0))
    assert "/viewer/ol.js" in shown["data"]["text/html"]


@pytest.fixture
def prefix(binary, tmp_path):
    """A folder with the binary in its bin/."""
    (tmp_path / "my env/bin").mkdir(parents=True)
    shutil.copy(binary, tmp_path / "my env/bin/tilery")
    return tmp_path / "my env"


def doctor(prefix, *flags, **env):
    command = [prefix / "bin/tilery", "doctor", "--backend", "cpu", *flags]
    return subprocess.check_output(command, text=True, env={"HOME": prefix.parent} | env)


def build(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need("gcc"), "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path.parent


def nvcomp(path, version, cuda=12090):
    """A library that says it is this nvCOMP, and decodes nothing."""
    source = f"int nvcompGetProperties(int *p) {{ p[0] = {version}; p[1] = {cuda}; return 0; }}"
    for codec in ("Deflate", "Zstd"):
        for name in ("Async", "GetTempSizeAsync" if version < 6000 else "GetTempSize"):
            source += f"void nvcompBatched{codec}Decompress{name}(void) {{}}"
    return build(path, source)


@pytest.mark.parametrize(
    "folder",
    [
        f"my env/{NVCOMP}",
        "my env/lib64/python3.13/site-packages/nvidia/nvcomp",
        "my env/nvidia/libnvcomp/lib64",
    ],
)
def test_libraries_beside_the_program_are_found_with_no_variable(prefix, folder):
    nvcomp(path := prefix.parent / folder / "libnvcomp.so.5", 5103)
    assert f"nvCOMP         5.1.3, from {path}\n" in doctor(prefix)


@pytest.mark.parametrize(
    ("name", "version", "found"),
    [("4", 4200, "nvCOMP 4;"), ("7", 7000, "nvCOMP 7;"), ("6", 7102, "nvCOMP 7.1.2;")],
)
def test_other_versions_of_nvcomp_are_refused_by_name(prefix, name, version, found):
    folder = nvcomp(prefix.parent / f"chosen/libnvcomp.so.{name}", version)
    refusal = f"libnvcomp.so.{name}: found {found} versions 5 and 6 are supported"
    assert refusal in doctor(prefix, "--gpu-libraries", folder)
    if "nvCOMP         no:" not in doctor(prefix):
        pytest.skip("this machine has an nvCOMP of its own, which would be taken")
    assert refusal in doctor(prefix, LD_LIBRARY_PATH=folder)
    shutil.copytree(folder, prefix / NVCOMP)
    assert refusal in doctor(prefix)
    # One that cannot be used does not hide one that can.
    nvcomp(prefix.parent / ".local" / NVCOMP / "libnvcomp.so.6", 6000)
    assert "nvCOMP         6.0.0" in doctor(prefix)


def test_libraries_for_a_later_cuda_than_the_drivers_are_refused(prefix):
    driver = "int cuDriverGetVersion(int *v) { *v = 12040; return 0; } int cuInit() { return 100; }"
    folder = build(prefix.parent / "old/libcuda.so", driver)
    nvcomp(folder / "libnvcomp.so.6", 6000, cuda=13040)
    build(folder / "libnvrtc.so.13", "")
    report = doctor(prefix, "--gpu-libraries", folder, LD_LIBRARY_PATH=folder)
    assert "is built for CUDA 13, and the driver supports 12" in report
    assert "found NVRTC 13; this driver needs version 12" in report


def card(folder, capability):
    """A driver for CUDA 13 that describes one card, and runs nothing."""
    major, minor = capability.split(".")
    return build(
        folder / "libcuda.so",
        f"""int cuDriverGetVersion(int *v) {{ *v = 13000; return 0; }}
        int cuDeviceGetAttribute(int *v, int key) {{
          *v = key == 75 ? {major} : {minor};
          return 0;
        }}
        int cuDeviceGetName(char *name) {{ __builtin_strcpy(name, "card"); return 0; }}
        int cuMemGetInfo_v2(long *free, long *all) {{ *free = *all = 0; return 0; }}"""
        + "".join(
            f"int cu{name}(void) {{ return 0; }}"
            for name in (
                "Init",
                "DeviceGet",
                "DevicePrimaryCtxRetain",
                "DevicePrimaryCtxRelease_v2",
                "CtxSetCurrent",
            )
        ),
    )


@pytest.mark.parametrize(
    ("capability", "versions", "expected"),
    [
        ("9.0", [13, 12], "NVRTC          13."),
        ("7.0", [13, 12], "NVRTC          12."),
        ("7.0", [13], "cannot compile for compute capability 7.0; NVRTC 12 can: pip install"),
        ("11.0", [12, 13], "NVRTC          13."),
        ("19.0", [12, 13], "compute capability 19.0; a later NVRTC is needed: pip install"),
        ("6.1", [12], "the card has compute capability 6.1; 7.0 (Volta"),
    ],
)
def test_nvrtc_is_chosen_for_the_card(prefix, capability, versions, expected):
    """NVIDIA's own compilers say which cards they know."""
    wheels = {12: "nvidia.cuda_nvrtc", 13: "nvidia.cu13"}
    folders = [f"{need_package(wheels[version]).__path__[0]}/lib" for version in versions]
    driver = card(prefix.parent / "driver", capability)
    assert expected in doctor(
        prefix, TILERY_GPU_LIBRARIES=",".join(folders), LD_LIBRARY_PATH=driver
    )


def test_the_doctor_gives_the_one_command_for_missing_libraries(prefix):
    # On a machine that has the libraries, an unusable one stands in for none.
    unusable = nvcomp(prefix.parent / "old/libnvcomp.so.4", 4200)

    def command():
        lines = doctor(prefix, "--gpu-libraries", unusable).splitlines()
        return shlex.split(lines[lines.index("To get nvCOMP and NVRTC, run:") + 1])

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert command() == ["pip", "install", *project["optional-dependencies"]["gpu"]]
    version = doctor(prefix).split()[1]
    (prefix / SITE / f"tilery-{version}.dist-info").mkdir(parents=True)
    assert command() == ["pip", "install", "tilery[gpu]"]
    for mark, pip in [
        ("pyvenv.cfg", ["pip", "--python", str(prefix)]),
        ("bin/pip", [str(prefix / "bin/pip")]),
        ("pipx_metadata.json", ["pipx", "runpip", "tilery"]),
    ]:
        (prefix / mark).touch()
        assert command() == [*pip, "install", "tilery[gpu]"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "elvish", "powershell"])
def test_completions_are_printed_whatever_the_settings(binary, shell):
    env = {"TILERY_BACKEND": "tpu"}
    script = subprocess.check_output([binary, "completions", shell], text=True, env=env)
    assert all(word in script for word in ("rasterize", "tile-cache", "max-upload"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tilery doc", ["doctor"]),
        ("tilery serve --lis", ["--listen"]),
        ("tilery serve --backend ''", ["auto", "cpu", "gpu"]),
    ],
)
def test_bash_completes(binary, line, offered):
    script = f"""eval "$("$0" completions bash)"
        COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tilery tilery "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script, binary], text=True).split() == offered


def test_the_systemd_unit_is_sound_and_confined(binary, tmp_path):
    analyse, unit = need("systemd-analyze"), tmp_path / "tilery.service"
    text = (ROOT / "deploy/tilery.service").read_text()
    # It checks that the programs exist.
    unit.write_text(text.replace("/usr/local/bin/tilery", str(binary)))
    verified = subprocess.run([analyse, "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "tilery" not in verified.stderr, verified.stderr
    exposure = [analyse, "security", "--offline=true", "--threshold=20", unit]
    subprocess.run(exposure, check=True, capture_output=True)
