"""Servers that share a store in SeaweedFS."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import geopandas
import pytest
import shapely
from support import old_uploads
from support.features import geojson, window
from support.patience import PATIENCE
from support.scenes import Scene
from support.server import Layer, environment, wait_until
from support.services import Nginx

SQUARE = geojson([shapely.box(0, 0, 32, 32)], value=[5])


def ids(server):
    return [layer["id"] for layer in server.get("/layers").json()["layers"]]


def test_uploads_styles_and_deletions_reach_every_replica(replica, backend):
    one, two = replica(backend=backend), replica(backend=backend)
    old, new = Scene(1), Scene(2)
    here, there = one.send(old.content, "a"), Layer(two, "a")
    # An unknown id makes a replica look at once.
    assert old.shows(there)
    assert here.get(old.path()).headers["ETag"] == there.get(old.path()).headers["ETag"]
    two.ask("PUT", "/layers/a", 200, data=new.content)
    wait_until(lambda: new.shows(here))
    one.ask("PUT", "/layers/a/style", json={"colormap_name": "magma"})
    wait_until(lambda: there.get("/style").json() == {"colormap_name": "magma"})
    assert not new.shows(there)
    assert here.get(new.path()).headers["ETag"] == there.get(new.path()).headers["ETag"]
    two.ask("DELETE", "/layers/a")
    wait_until(lambda: ids(one) == [])
    one.ask("PUT", "/layers/a", 201, data=old.content)
    assert old.shows(there)


def test_a_catalogs_signed_links_are_not_given_out_as_its_source(replica, web):
    scene = web.put("a.tif", Scene(1).content)
    tiles = {"": [f"{scene}?signature=secret"]}
    bounds = [-180, -85, 180, 85]
    document = {"mosaicjson": "0.0.3", "minzoom": 0, "maxzoom": 9, "bounds": bounds, "tiles": tiles}
    server, text = replica("--allow", web.url), json.dumps(document).encode()
    by_url = server.define({"type": "Source", "url": web.put("mosaic.json", text)})
    for layer in (server.send(text), by_url):
        assert layer.get().json()["file_count"] == 1
        assert "secret" not in server.ask("GET", f"{layer.path}/source", 404).text


def test_titles_reach_every_replica_and_outlive_them(replica, tmp_path):
    one, two = replica(), replica()
    one.send(SQUARE, "a", attribution="Kept")
    two.ask("PATCH", "/layers/a", json={"title": "New"})
    wait_until(lambda: one.get("/layers/a").json()["title"] == "New")
    described = replica(scratch=tmp_path / "new").get("/layers/a").json()
    assert (described["title"], described["attribution"]) == ("New", "Kept")
    one.ask("PATCH", "/layers/a", json={"title": None})
    wait_until(lambda: two.get("/layers/a").json()["title"] == "a")


def test_vectors_and_definitions_are_shared_and_outlive_all_replicas(replica, tmp_path):
    one, two = replica(), replica()
    one.send(SQUARE, "square")
    one.send(Scene(across=5, driver="GTiff").content, "strips")
    two.ask("PUT", "/layers/both", json={"type": "Stack", "layers": ["strips", "square"]})
    assert "both" in one.problem("DELETE", "/layers/square", 409)
    before = [window(Layer(one, "both"), "png"), Layer(one, "both").get(Scene().path())]
    one.stop()
    two.stop()
    fresh = Layer(replica(scratch=tmp_path / "new"), "both")
    for old, new in zip(before, [window(fresh, "png"), fresh.get(Scene().path())], strict=True):
        assert (old.content, old.headers["ETag"]) == (new.content, new.headers["ETag"])


def test_a_large_upload_comes_back_unchanged_and_in_ranges(replica):
    one, two = replica(), replica()
    content = Scene(across=12).content
    assert len(content) > 8 << 20, "it must be sent in parts"
    whole = one.send(content, "a").get("/source")
    assert whole.content == content
    tag = whole.headers["ETag"]

    def ask(status, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return two.ask("GET", "/layers/a/source", status, headers=headers)

    assert ask(206, Range="bytes=5-5000000", If_Range=tag).content == content[5:5_000_001]
    assert ask(206, Range="bytes=-9").content == content[-9:]
    assert ask(200, Range="bytes=0-1", If_Range='"old"').content == content
    ask(304, If_None_Match=tag)
    ask(416, Range=f"bytes={len(content)}-")
    assert two.ask("HEAD", "/layers/a/source").headers["Content-Length"] == str(len(content))


def send_in_time(server, body, name):
    """With a short --sweep-after, a write on a busy machine may give up, and is then repeated."""

    def is_sent():
        reply = server.session.put(f"{server.url}/layers/{name}", body, timeout=PATIENCE)
        assert reply.ok or "the shared store is too slow" in reply.text, reply.text
        return reply.ok

    wait_until(is_sent)


def test_concurrent_writes_leave_one_whole_version_and_no_leftovers(replica, bucket):
    servers = [replica("--sweep-after", "6") for _ in range(2)]
    scenes = [Scene(seed, across=2) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: send_in_time(servers[n % 2], scenes[n].content, "a"), range(8)))
        list(pool.map(lambda n: send_in_time(servers[n % 2], SQUARE, f"own{n}"), range(4)))
    wait_until(lambda: len(bucket.keys("sources/")) == 1 + 4)
    stored = bucket.get("sources/" + json.loads(bucket.get("layers/a.json"))["file"])
    (winner,) = [scene for scene in scenes if scene.content == stored]
    for server in servers:
        assert ids(server) == ["a", "own0", "own1", "own2", "own3"]
        assert all(winner.shows(Layer(server, "a"), x, y) for x in range(2) for y in range(2))


def test_a_replica_killed_during_an_upload_harms_nothing(replica, bucket, tmp_path):
    old, new = Scene(1), Scene(2)
    doomed = replica()
    doomed.send(old.content, "a")
    kept = bucket.keys("sources/")
    host, port = doomed.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as client:
        head = (
            f"PUT /layers/a HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(new.content)}\r\n\r\n"
        )
        client.sendall(head.encode() + new.content[:-1])
        wait_until(lambda: list(tmp_path.glob("scratch/*/0/sources/.tmp*")))
        doomed.stop()
    # What a replica leaves that dies between storing an upload and naming it.
    bucket.put("disposable/0123456789abcdef-orphan@a", b"")
    bucket.put("sources/0123456789abcdef-orphan", new.content)
    survivor = replica("--sweep-after", "2")
    assert not list(tmp_path.glob("scratch/*/0/sources/.tmp*"))
    wait_until(lambda: bucket.keys() == ["layers/a.json", *kept, "store.json"])
    assert old.shows(Layer(survivor, "a"))


def test_a_damaged_record_disables_only_its_layer_and_keeps_all_uploads(replica, bucket):
    scene = Scene(across=1)
    replica().send(scene.content, "good")
    bucket.put("layers/bad.json", b"{")
    bucket.put("sources/perhaps-its-own", scene.content)
    server = replica("--sweep-after", "2")
    assert "damaged" in server.problem("GET", "/layers/bad", 422)
    # Each such request waits for a round of listing and sweeping, which takes 0.1 s or more.
    for _ in range(35):
        server.problem("GET", "/layers/absent", 404)
    assert len(bucket.keys("sources/")) == 2
    assert scene.shows(Layer(server, "good"))
    server.ask("DELETE", "/layers/bad")
    wait_until(lambda: len(bucket.keys("sources/")) == 1)
    assert bucket.get("set-aside/perhaps-its-own") == scene.content


def test_uploads_whose_records_vanish_are_set_aside_and_come_back(replica, bucket):
    scene, servers = Scene(across=1), [replica("--sweep-after", "4") for _ in range(2)]
    send_in_time(servers[0], scene.content, "a")
    send_in_time(servers[0], SQUARE, "b")
    records = {key: bucket.get(key) for key in bucket.keys("layers/")}
    for key in records:
        bucket.delete(key)
    wait_until(lambda: not bucket.keys("sources/"))
    assert {bucket.get(key) for key in bucket.keys("set-aside/")} == {
        scene.content,
        SQUARE.encode(),
    }
    assert any("set aside" in server.log() for server in servers)
    for key, record in records.items():
        bucket.put(key, record)
    for server in servers:
        assert scene.shows(Layer(server, "a"))
        assert server.get("/layers/b/source").text == SQUARE
    # What is replaced or deleted goes altogether, though the replica that did it is gone.
    servers[1].stop()
    for _ in range(2):
        send_in_time(servers[0], SQUARE, "a")
    for name in "ab":
        servers[0].ask("DELETE", f"/layers/{name}")
    servers[0].stop()
    replica("--sweep-after", "2")
    wait_until(lambda: bucket.keys() == ["store.json"])


def test_of_replicas_that_may_not_replace_one_creates(replica):
    servers = [replica() for _ in range(4)]

    def create(server, name):
        body, only_new = f"lon,lat\n{servers.index(server)},0\n", {"If-None-Match": "*"}
        return server.session.put(f"{server.url}/layers/{name}", body, headers=only_new).status_code

    for name in "abcde":
        with ThreadPoolExecutor(4) as pool:
            statuses = list(pool.map(create, servers, name * 4))
        assert sorted(statuses) == [201, 412, 412, 412]
        due = f"lon,lat\n{statuses.index(201)},0\n"
        assert all(server.get(f"/layers/{name}/source").text == due for server in servers)


def test_a_bucket_of_format_1_is_migrated_with_its_ids(replica, bucket, tmp_path):
    bucket.put("store.json", b'{"format": 1}')
    bucket.put("styles/Z-rich.json", b'{"opacity": 0.5}')
    (tmp_path / "maps").mkdir()
    for name, due in [("Zürich", ["Z-rich"]), ("Genève", ["Geneve", "Z-rich"])]:
        (tmp_path / f"maps/{name}.geojson").write_text(SQUARE)
        server = replica(tmp_path / "maps")
        assert ids(server) == due
        assert server.get("/layers/Z-rich/style").json() == {"opacity": 0.5}
    assert json.loads(bucket.get("store.json")) == {"format": 2}


def test_uploads_in_a_bucket_of_format_1_keep_their_text(replica, bucket, tmp_path):
    old_uploads.store_as_format_1(replica(), bucket.get, bucket.put)
    for scratch in ["first", "second"]:
        old_uploads.assert_text_is_kept(replica(scratch=tmp_path / scratch), bucket.get)


def test_without_the_bucket_reads_go_on_and_writes_fail_cleanly(replica, running, s3, tmp_path):
    passing = f"proxy_pass {s3.endpoint}; proxy_set_header Host $http_host; client_max_body_size 0;"
    servers = f"server {{ listen 127.0.0.1:PORT; location / {{ {passing} }} }}"
    gate, scene = running(Nginx(tmp_path / "gate", servers)), Scene(across=1)
    server = replica(f"--storage-option=AWS_ENDPOINT_URL={gate.url}")
    layer = server.send(scene.content, "a")
    gate.stop()
    assert "shared store" in server.problem("PUT", "/layers/a", 502, data=SQUARE)
    server.problem("DELETE", "/layers/a", 502)
    assert scene.shows(layer)
    server.get("/readyz")
    gate.start()
    server.ask("DELETE", "/layers/a")


def test_a_local_store_can_be_copied_to_a_bucket(start, replica, bucket, binary, tmp_path):
    scene, local = Scene(across=2), start()
    local.send(SQUARE, "square")
    layer = local.send(scene.content, "a")
    local.ask("PUT", "/layers/a/style", json={"colormap_name": "magma"})
    for path in local.data.rglob("*"):
        if path.is_file():
            bucket.put(str(path.relative_to(local.data)), path.read_bytes())
    assert Layer(replica(), "a").get(scene.path()).content == layer.get(scene.path()).content
    command = [binary, "overlay", "clip", "square", "square", "--out", tmp_path / "out.fgb"]
    flags = ["--data-dir", bucket.url, "--scratch-dir", tmp_path / "command", "--backend", "cpu"]
    subprocess.run(command + flags, check=True, env=environment(**bucket.env))
    assert geopandas.read_file(tmp_path / "out.fgb").area.sum() == pytest.approx(32 * 32)


@pytest.mark.parametrize(
    ("key", "content", "cause"),
    [("store.json", b'{"format": 3}', "upgrade"), ("sources/mine.tif", b"mine", "empty prefix")],
)
def test_a_prefix_that_is_no_store_of_ours_is_left_alone(replica, bucket, key, content, cause):
    bucket.put(key, content)
    with pytest.raises(AssertionError, match=cause):
        replica()
    assert bucket.keys() == [key]
