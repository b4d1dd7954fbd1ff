"""The command line, its settings and its logs."""

import json
import subprocess
from pathlib import Path

import pytest
from support.patience import PATIENCE
from support.server import Layer, environment, rgba, values


def run(binary, *arguments, **env):
    return subprocess.run(
        [binary, *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=environment(**env),
    )


def test_the_demo_prints_tiles_that_show_something(start, backend):
    server = start("--demo", backend=backend)
    for name in (
        "atlas",
        "districts",
        "imagery",
        "landcover",
        "roads",
        "series",
        "terrain",
        "towns",
        "weather",
    ):
        url = server.process.stdout.readline().strip()
        pixels = rgba(server.get(url.removeprefix(server.url)))
        assert name in url and pixels[..., 3].any() and pixels.std(axis=(0, 1)).max() > 3
    assert server.get("/layers/atlas").json()["notes"] == []


def test_the_demos_series_loses_its_clouds_in_a_composite(start):
    series = Layer(start("--demo"), "series")
    assert len(series.get().json()["datetimes"]) == 6

    def cloudy_share(**params):
        classes, has_data = values(series.tile(series.centre_tile(), ".tif", bands="scl", **params))
        return (classes[0][has_data] == 9).mean(), has_data.mean()

    clouds, covered = cloudy_share()
    assert clouds > 0.05
    assert cloudy_share(mask="scl in (3,9)") == (0, pytest.approx(covered, abs=0.02))


def test_a_flag_beats_a_variable_which_beats_the_file(start, tmp_path):
    config = tmp_path / "tilery.toml"
    config.write_text('demo = true\nmax-age = 1\nlog_format = "json"\n')
    for flags, env, seconds in [
        ((), {}, 1),
        ((), {"TILERY_MAX_AGE": "2"}, 2),
        (("--max-age", "3"), {"TILERY_MAX_AGE": "2"}, 3),
    ]:
        server = start("--config", config, *flags, env=env)
        assert (
            server.get("/layers/imagery/tiles/0/0/0.png").headers["Cache-Control"]
            == f"public, max-age={seconds}"
        )
    assert json.loads(server.log().splitlines()[-1])["layers"] == 9


def test_bad_settings_are_named(binary, tmp_path):
    (tmp_path / "bad.toml").write_text("tile_cash = 1\n")
    serve = ["serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
    for arguments, env, cause in [
        (["--config", tmp_path / "bad.toml"], {}, 'line 1: unknown key "tile_cash"'),
        (["--tile-cache", "lots"], {}, '--tile-cache is "lots"'),
        ([], {"TILERY_BACKEND": "tpu"}, "auto, cpu, gpu"),
        ([tmp_path / "absent.tif"], {}, "absent.tif"),
        ([tmp_path / "bad.toml"], {}, "not a TIFF"),
    ]:
        done = run(binary, *serve, *arguments, **env)
        assert done.returncode == 1 and cause in done.stderr


def test_a_misspelt_setting_gets_the_nearest_name(binary, start, tmp_path):
    (tmp_path / "bad.toml").write_text("tile_cash = 1\n")
    refused = run(binary, "doctor", "--config", tmp_path / "bad.toml")
    assert refused.returncode == 1 and 'did you mean "tile_cache"?' in refused.stderr
    refused = run(binary, "serve", "--tile-cash", "1")
    assert refused.returncode == 2 and "similar argument exists: '--tile-cache'" in refused.stderr
    # Kubernetes defines TILERY_PORT for a service of that name.
    log = start(env={"TILERY_TILE_CASH": "1", "TILERY_PORT": "tcp://127.0.0.1:80"}).log()
    assert log.count("not a setting") == 2 and log.count("did you mean") == 1
    assert "did you mean TILERY_TILE_CACHE?" in log


def test_without_a_gpu_auto_says_so_once_and_gpu_refuses(start, binary, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    server = start("--demo", backend=None, env=hidden)
    for _ in range(2):
        assert server.get("/layers/imagery/tiles/0/0/0.png").headers["X-Tilery-Backend"] == "cpu"
    assert server.log().count("no GPU, because") == 1
    refused = run(
        binary,
        "serve",
        "--backend",
        "gpu",
        "--listen",
        "127.0.0.1:0",
        "--data-dir",
        tmp_path / "other",
        **hidden,
    )
    assert refused.returncode == 1 and "tilery doctor" in refused.stderr


@pytest.mark.usefixtures("gpu")
def test_without_nvcomp_auto_says_so_and_serves(start, tmp_path):
    # A library that has nvCOMP's name but not its functions.
    mapped = Path("/proc/self/maps").read_text().split()
    (tmp_path / "libnvcomp.so.6").symlink_to(next(path for path in mapped if "/libm.so" in path))
    server = start("--demo", "--gpu-libraries", tmp_path, backend="auto")
    assert server.get("/layers/imagery/tiles/0/0/0.png").headers["X-Tilery-Backend"] == "cpu"
    assert server.log().count("nvCOMP") == 1


def test_the_doctor_reports_each_part(binary):
    done = run(binary, "doctor", CUDA_VISIBLE_DEVICES="")
    assert (
        done.returncode == 0
        and "CPU self-test  passed" in done.stdout
        and "will use the CPU" in done.stdout
    )
    assert all(f"\n{part} " in done.stdout for part in ("driver", "GPU", "nvCOMP", "NVRTC"))
