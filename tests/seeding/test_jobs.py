"""/jobs."""

import pytest
import shapely
from archives import served, tiles_in
from support.features import geojson
from support.server import ended_job, wait_until

LONG = {"zoom": "20"}


def post(server, status=202, **job):
    return server.ask("POST", "/jobs", status, json=job).json()


def state(server, job, **params):
    return server.get(f"/jobs/{job['id']}", **params).json()


def ended(server, job):
    return ended_job(server, job["id"])


def download(server, job, path):
    path.write_bytes(server.get(f"/jobs/{job['id']}/archive").content)
    return path


@pytest.mark.parametrize("output", ["pmtiles", "mbtiles"])
def test_into_an_archive(server, seed, scene, tmp_path, output):
    layer = server.upload(scene)
    area = server.send(geojson([shapely.box(13.8, 47.9, 13.9, 48)], crs=None)).name
    asked = {"zoom": "10-13", "query": "bidx=3", "coverage": area, "output": output}
    reply = server.ask("POST", "/jobs", 202, json={"layer": layer.name, **asked})
    job = ended(server, server.get(reply.headers["Location"]).json())
    assert (job["state"], job["done"]) == ("done", job["total"])
    assert job in server.get("/jobs").json()["jobs"]
    file = download(server, job, tmp_path / f"job.{output}")
    seed(layer.name, tmp_path / "own", "--zoom", "10-13", "--query", "bidx=3", "--coverage", area)
    assert tiles_in(file) == tiles_in(tmp_path / "own") and len(tiles_in(file)) == job["stored"] > 4
    (address,) = (link["href"] for link in job["links"] if link["rel"] == "archive")
    part = server.ask("GET", address, 206, headers={"Range": "bytes=5-99"})
    assert part.content == file.read_bytes()[5:100] and job["size"] == file.stat().st_size
    server.ask("DELETE", f"/jobs/{job['id']}", 204)
    server.problem("GET", address, 404)
    assert not (server.data / "jobs" / job["id"]).exists()


def test_into_the_cache(server, scene):
    layer = server.upload(scene)
    job = post(server, layer=layer.name, zoom=[11, 12], query="rescale=3,99", output="cache")
    assert ended(server, job)["state"] == "done"
    caches = [
        layer.tile(layer.centre_tile(offset), rescale="3,99").headers["X-Tilery-Cache"]
        for offset in (-2, -1, 0)
    ]
    assert caches == ["miss", "hit", "hit"]
    assert "no archive" in server.problem("GET", f"/jobs/{job['id']}/archive", 404)


def test_cancelling(start, scene):
    server = start(scene)
    first, second, third = (
        post(server, layer=scene.stem, **options) for options in (LONG, LONG, {"zoom": 9})
    )
    wait_until(lambda: state(server, first).get("seconds_left"))
    assert state(server, second)["state"] == "queued"
    server.problem("GET", f"/jobs/{first['id']}/archive", 409)
    assert server.get(f"/layers/{scene.stem}/tiles/0/0/0.png").ok
    for job in (second, first):
        assert server.ask("DELETE", f"/jobs/{job['id']}", 200).json()["state"] == "cancelled"
    assert ended(server, third)["state"] == "done"
    assert [file.name for file in (server.data / "jobs" / first["id"]).iterdir()] == ["job.json"]
    states = [job["state"] for job in start(scene).get("/jobs").json()["jobs"]]
    assert states == ["cancelled", "cancelled", "done"]


def test_a_job_survives_a_kill(start, seed, scene, tmp_path):
    server = start()
    layer = server.upload(scene)
    job, waiting = (post(server, layer=layer.name, zoom=zoom) for zoom in ("12-16", "9"))
    journal = server.data / "jobs" / job["id"] / "output/tiles.pmtiles.unfinished/0-of-1.journal"
    wait_until(lambda: journal.exists() and journal.stat().st_size)
    server = start()
    both = [ended(server, record) for record in (job, waiting)]
    assert [record["state"] for record in both] == ["done", "done"]
    assert server.metric("tiles_rendered_total") < sum(record["total"] for record in both)
    seed(scene, tmp_path / "own.pmtiles", "--zoom", "12-16")
    found = download(start(), job, tmp_path / "job.pmtiles")
    assert tiles_in(found) == tiles_in(tmp_path / "own.pmtiles")


def test_a_layer_that_changed_meanwhile(start, scene, tmp_path):
    server = start()
    layer, gone = server.upload(scene), server.upload(scene)
    job, orphan = post(server, layer=layer.name, zoom="12-16"), post(server, layer=gone.name)
    wait_until(lambda: state(server, job)["done"])
    server.stop()
    (server.data / f"styles/{layer.name}.json").write_text('{"bidx": [2]}')
    (server.data / f"layers/{gone.name}.json").unlink()
    layer.server = server = start()
    assert ended(server, job)["state"] == "done"
    tiles = dict(list(tiles_in(download(server, job, tmp_path / "job.pmtiles")).items())[::97])
    assert tiles == served(layer, tiles)
    assert "no layer" in ended(server, orphan)["error"]


def test_limits(start, scene):
    limits = ["--max-jobs", "2", "--max-job-tiles", "1000", "--max-job-storage", "3MB"]
    server = start(scene, *limits, "--tile-cache", "0")
    assert "more than 1000 tiles" in post(server, 413, layer=scene.stem, zoom="0-22")["detail"]
    assert "--tile-cache" in post(server, 409, layer=scene.stem, output="cache")["detail"]
    large = ended(server, post(server, layer=scene.stem, zoom="12-15"))
    assert large["state"] == "failed" and "--max-job-storage" in large["error"]
    for _ in range(2):
        assert ended(server, post(server, layer=scene.stem, zoom=9))["state"] == "done"
    server.problem("GET", f"/jobs/{large['id']}", 404)
    assert "--max-jobs" in post(server, 409, layer=scene.stem, zoom=9)["detail"]


@pytest.mark.parametrize(
    ("job", "status", "cause"),
    [
        ({"layer": "nowhere"}, 404, "no layer"),
        ({"zooms": 3}, 400, "unknown field"),
        ({"zoom": -1}, 400, "zoom must be"),
        ({"zoom": [9, 3]}, 400, "rising range"),
        ({"output": "/tmp/x.pmtiles"}, 400, "pmtiles"),
        ({"query": "rescale=x"}, 400, "rescale"),
        ({"bbox": [0, 5, 1, 2]}, 400, "bbox"),
        ({"scale": 4_000_000_000}, 400, "1 or 2"),
        ({"coverage": "../../etc"}, 404, "no layer"),
    ],
)
def test_a_bad_job(server, scene, job, status, cause):
    asked, before = {"layer": server.upload(scene).name} | job, server.get("/jobs").json()
    assert cause in server.problem("POST", "/jobs", status, json=asked)
    assert server.get("/jobs").json() == before


def test_who_may_start_one(start, scene):
    body = f'{{"layer": "{scene.stem}", "zoom": 9}}'
    form = {"Origin": "http://example.org", "Content-Type": "text/plain"}
    start(scene).problem("POST", "/jobs", 403, data=body, headers=form)
    server = start(scene, "--token", "a-secret-token")
    server.problem("POST", "/jobs", 401, data=body)
    server.ask("POST", "/jobs", 202, data=body, headers={"Authorization": "Bearer a-secret-token"})


def test_an_archive_outlives_a_start_without_its_record(start, scene, tmp_path):
    server = start()
    job = ended(server, post(server, layer=server.upload(scene).name, zoom="10"))
    record = server.data / f"jobs/{job['id']}/job.json"
    record.rename(tmp_path / "job.json")
    assert job["id"] in start().log()
    (tmp_path / "job.json").rename(record)
    server = start()
    assert tiles_in(download(server, job, tmp_path / "job.pmtiles"))
    server.ask("DELETE", f"/jobs/{job['id']}", 204)
    assert not list((server.data / "jobs").iterdir())
