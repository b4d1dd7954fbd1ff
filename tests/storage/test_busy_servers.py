"""Servers that ask for patience: commands and writes wait, and tiles do not."""

import collections
import signal
import subprocess
import time

import pytest
from support.gateway import Gateway, s3_error
from support.patience import PATIENCE
from support.scenes import ZOOM, Scene
from support.seaweed import PUBLIC
from support.seeding import Seeder, in_folder
from support.server import Layer, environment, wait_until

SLOW_DOWN = (503, "SlowDown")
ZOOMS = ["--zoom", f"{ZOOM - 1}-{ZOOM + 1}"]


@pytest.fixture
def seed(binary, tmp_path):
    return Seeder(binary, tmp_path / "data")


def refusing(times, answer, applies=lambda _: True):
    """A rule that refuses each request so many times."""
    seen = collections.Counter()

    def rule(request):
        key = request.method, request.path, request.headers["Range"]
        seen[key] += applies(request)
        return answer() if applies(request) and seen[key] <= times else None

    return rule


def test_a_seed_outlasts_a_minute_of_slow_down(seed, running, s3, bucket, tmp_path):
    source = s3.prefix().put("a.tif", Scene(across=8).content)
    seed(source, tmp_path / "expected", *ZOOMS, env=s3.env)
    expected, began = in_folder(tmp_path / "expected"), []

    def rule(request):
        if request.method == "PUT" and request.path.endswith(".png") and not began:
            began.append(time.monotonic())
        return s3_error(*SLOW_DOWN) if began and time.monotonic() < began[0] + 60 else None

    gateway = running(Gateway(s3, rule))
    done = seed(source, bucket.url, *ZOOMS, env=gateway.env | {"TMPDIR": str(tmp_path)})
    assert done.stored == len(expected) > 300
    assert {(z, x, y): bucket.get(f"{z}/{x}/{y}.png") for z, x, y in expected} == expected
    assert 1 <= done.log.count("503 Service Unavailable (SlowDown); trying for up to 300 s") <= 6


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_command_waits_for_its_source_but_not_for_ever(seed, running, s3, tmp_path, scheme):
    prefix = s3.prefix(PUBLIC)
    source = prefix.put("a.tif", Scene(across=1).content)

    def is_first(request):
        return request.headers.get("Range", "").startswith("bytes=0-") and request.path.endswith(
            ".tif"
        )

    gateway = running(Gateway(s3, refusing(6, lambda: s3_error(*SLOW_DOWN), is_first)))
    source = source if scheme == "s3" else f"{gateway.url}/{prefix.path}/a.tif"
    assert seed(source, tmp_path / "a", "--zoom", ZOOM, env=gateway.env).stored == 1
    gateway.rule = lambda _: s3_error(*SLOW_DOWN)
    assert "503" in seed.refusal(source, tmp_path / "b", "--remote-retry", 2, env=gateway.env)


def test_a_server_that_never_answered_is_not_waited_for(seed, running, s3, tmp_path):
    """An address that only ever gave 500 is more likely wrong than busy."""
    gateway = running(Gateway(s3, lambda _: s3_error(500, "InternalError")))
    assert "500" in seed.refusal(f"{gateway.url}/a.tif", tmp_path / "a")
    # A side file's last try may end the command before the raster's.
    asked = [(request.path, request.headers["Range"]) for request in gateway.asked]
    assert 2 <= asked.count(("/a.tif", "bytes=0-65535")) <= 5


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_retry_after_is_obeyed_and_tiles_do_not_wait_long(start, running, s3, scheme):
    scene, prefix, gateway = Scene(), s3.prefix(PUBLIC), running(Gateway(s3))
    source = prefix.put("a.tif", scene.content)
    source = source if scheme == "s3" else f"{gateway.url}/{prefix.path}/a.tif"
    layer = Layer(start(source, env=gateway.env), "a")
    times = []

    def rule(request):
        if request.method == "GET":
            times.append(time.monotonic())
            return s3_error(429, "Busy", Retry_After="1") if len(times) == 1 else None
        return None

    gateway.rule = rule
    assert scene.shows_inside(layer, 2, 2)
    assert times[1] - times[0] >= 1
    dated = {
        "Date": "Sun, 06 Nov 1994 08:49:37 GMT",
        "Retry_After": "Sun, 06 Nov 1994 08:51:37 GMT",
    }
    for headers, seconds in [
        ({"Retry_After": "120"}, 120),
        (dated, 120),
        ({"Retry_After": str(2**64 - 1)}, 2**64 - 1),
    ]:
        gateway.rule = lambda _, headers=headers: s3_error(*SLOW_DOWN, **headers)
        gateway.asked.clear()
        assert f"asks to wait {seconds} s" in layer.problem(scene.inside(3, 3), 502)
        assert sum(request.method == "GET" for request in gateway.asked) == 1


def test_an_upload_to_a_shared_store_waits(replica, running, s3):
    """Each refusal lasts longer than a tile's retries."""
    scene, gateway = Scene(across=1), running(Gateway(s3))
    server = replica(env=gateway.env)
    until = time.monotonic() + 4
    gateway.rule = lambda _: s3_error(*SLOW_DOWN) if time.monotonic() < until else None
    server.ask("PUT", "/layers/a", data=scene.content, headers={"If-None-Match": "*"})
    gateway.rule = refusing(
        6, lambda: s3_error(*SLOW_DOWN), lambda request: request.method == "PUT"
    )
    server.ask("PUT", "/layers/a/style", json={"resampling": "nearest"})
    other = Layer(replica(), "a")
    assert scene.shows(other)
    assert other.get("/style").json() == {"resampling": "nearest"}


@pytest.mark.parametrize(
    ("command", "scheme", "number"),
    [
        ("export SOURCE --out a.tif", "http", signal.SIGINT),
        ("export SOURCE/ --out a.tif", "s3", signal.SIGTERM),
        ("rasterize SOURCE --out a.tif --bounds 0,0,1,1 --size 8x8", "s3", signal.SIGINT),
        ("overlay intersection SOURCE SOURCE --out a.fgb", "http", signal.SIGTERM),
    ],
)
def test_a_command_that_waits_can_be_interrupted(
    binary, running, s3, tmp_path, command, scheme, number
):
    gateway = running(Gateway(s3, lambda _: s3_error(*SLOW_DOWN)))
    source = "s3://private/b.fgb" if scheme == "s3" else f"{gateway.url}/b.fgb"
    (folder := tmp_path / "out").mkdir()
    # Left alone, it would outlast the test.
    words = [*command.replace("SOURCE", source).split(), "--remote-retry", "3600"]
    with subprocess.Popen(
        [binary, *words, "--backend", "cpu", "--data-dir", tmp_path / "data"],
        cwd=folder,
        env=environment(**gateway.env),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_until(lambda: gateway.asked or process.poll() is not None)
            process.send_signal(number)
            assert "interrupted; nothing was written" in process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert not list(folder.iterdir())
