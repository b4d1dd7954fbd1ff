"""Remote files that arrive whole: generated, compressed, or from a server without ranges."""

import base64
import gzip
import itertools
import subprocess
import time
import zlib
from email.utils import formatdate

import pyarrow as pa
import pytest
import shapely
from support.features import geojson
from support.origin import MODIFIED, Answer, static
from support.scenes import ZOOM, Scene
from support.server import Layer, environment, wait_until

# How long a remote file is trusted before it is checked.
INTERVAL = 5
SCENE = Scene(across=2)
ENCODERS = {
    "gzip": gzip.compress,
    "X-GZIP": lambda data: gzip.compress(data[:100]) + gzip.compress(data[100:]),
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: pa.compress(data, "brotli", asbytes=True),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "deflate, gzip": lambda data: gzip.compress(zlib.compress(data)),
    "gzip,aws-chunked": gzip.compress,
}


def source(url):
    return {"type": "Source", "url": url}


def points(count):
    return geojson([shapely.Point(n / 997, n / 991) for n in range(count)]).encode()


def count(layer):
    return layer.get().json()["feature_count"]


def use_until(condition, layers):
    """Keeps layers in use, since only then are their files checked."""

    def use():
        for layer in layers:
            layer.get()
        time.sleep(0.2)
        return condition()

    wait_until(use)


def cloud_variables(url):
    key = base64.b64encode(b"key").decode()
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "GOOGLE_BASE_URL": url,
        "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=own;BlobEndpoint={url};AccountKey={key}",
    }


def test_a_generated_url_is_fetched_once(start, origin):
    body, serial = points(3000), itertools.count()

    def service(headers):
        return lambda _: Answer(200, body + b" " * next(serial), headers(), chunked=True)

    services = {
        "/bare": service(dict),
        "/dated": service(lambda: {"Last-Modified": formatdate(usegmt=True)}),
        "/tagged": service(lambda: {"ETag": f'"{next(serial)}"'}),
        "/stamped": service(lambda: {"ETag": f'W/"{int(time.time())}"'}),
        "/buffered": lambda _: Answer(200, body + b" " * next(serial)),
    }
    server = start("--allow", origin.url)
    urls = [origin.put(f"{path}?request=GetFeature", answer) for path, answer in services.items()]
    layers = [server.define(source(url)) for url in urls]
    assert [count(layer) for layer in layers] == [3000] * 5
    assert layers[0].get("/source").content.rstrip() == body
    use_until(
        lambda: min(origin.count(path, "HEAD") for path in ("/tagged", "/stamped")) >= 2, layers
    )
    # Another check would have come by then.
    end = time.monotonic() + INTERVAL + 1
    use_until(lambda: time.monotonic() > end, layers)
    assert [origin.count(path) for path in services] == [1] * 5
    # Two answers show that an ETag is new each time.
    assert [origin.count(path, "HEAD") for path in services] == [0, 0, 2, 2, 0]
    assert len(origin.requests) == 5 + 4

    body = points(7)
    server.ask("PUT", layers[0].path, json=source(urls[0]))
    assert count(layers[0]) == 7


def test_a_generated_url_with_a_true_validator_is_followed(start, origin):
    features = 1

    def service(request):
        etag = f'W/"{features}"'
        if request.method == "HEAD" and request.path == "/get-only":
            return Answer(405)
        if request.headers["If-None-Match"] == etag:
            return Answer(304)
        bodies.append(request.method == "GET")
        return Answer(200, points(features), {"ETag": etag}, chunked=True)

    bodies: list[bool] = []
    server = start(*(origin.put(f"{path}?f=json", service) for path in ("/items", "/get-only")))
    layers = [Layer(server, "items"), Layer(server, "get-only")]
    use_until(lambda: origin.count("/items", "HEAD") and origin.count("/get-only") > 1, layers)
    assert (sum(bodies), origin.count("/items")) == (2, 1)
    features = 2
    wait_until(lambda: [count(layer) for layer in layers] == [2, 2])


def test_a_generated_file_whose_ranges_do_not_fit_together_loads(start, origin):
    serial = itertools.count()
    url = origin.put("/a", lambda request: static(request, b" " * next(serial) + points(3000)))
    assert count(Layer(start(url), "a")) == 3000


def test_a_raster_from_a_server_without_ranges_is_used_as_it_came(start, web, origin, backend):
    old, new = Scene(1), Scene(2, across=2)
    url = web.put("whole/a.tif", old.content)
    coverage = origin.put("/wcs?request=GetCoverage", lambda _: Answer(200, new.content, {}, True))
    server = start(url, coverage, backend=backend)
    layer = Layer(server, "a")
    assert all(old.shows(layer, n, n) for n in range(4))
    assert layer.get("/source").content == old.content
    assert web.reads() == [len(old.content)]
    assert new.shows(Layer(server, "wcs"), 1, 1)
    assert origin.take_paths() == ["/wcs"]
    web.put("whole/a.tif", new.content)
    wait_until(lambda: new.shows(layer))


def test_a_copy_is_removed_with_its_layer_or_command(binary, start, web, tmp_path):
    url, server = web.put("whole/a.tif", SCENE.content), start("--allow", web.url)
    layer = server.define(source(url))
    assert len(list((server.data / "derived").iterdir())) == 1
    server.ask("DELETE", layer.path)
    wait_until(lambda: not list((server.data / "derived").iterdir()))

    (tmp_path / "temporary").mkdir()
    command = [binary, "seed", url, "--out", tmp_path / "tiles", "--zoom", f"{ZOOM}-{ZOOM}"]
    flags = ["--backend", "cpu", "--data-dir", tmp_path / "none"]
    subprocess.run(command + flags, check=True, env=environment(TMPDIR=tmp_path / "temporary"))
    assert len(list((tmp_path / "tiles").rglob("*.png"))) == 4
    assert not list((tmp_path / "temporary").iterdir())


def test_a_range_is_taken_from_a_whole_answer(start, origin):
    """A cache may ignore Range on a miss."""
    layer = Layer(start(origin.put("/a.tif", SCENE.content)), "a")

    def whole(request):
        del request.headers["Range"]
        return static(request, SCENE.content)

    origin.put("/a.tif", whole)
    assert SCENE.shows(layer, 1, 1)


@pytest.mark.parametrize("scheme", ["http", "s3", "gs", "az"])
def test_encoded_files_load(start, origin, scheme):
    """Ranges are of the encoded bytes, as buckets send them; or they are ignored."""
    prefix = f"{origin.url}/maps" if scheme == "http" else f"{scheme}://maps"
    server = start("--allow", prefix, env=cloud_variables(origin.url))

    def layer(name, content, label, has_ranges):
        body = ENCODERS[label](content)
        whole = Answer(200, body, {"Content-Encoding": label}, chunked=True)
        origin.put(
            f"/maps/{name}",
            lambda request: static(request, body, Content_Encoding=label) if has_ranges else whole,
        )
        return server.define(source(f"{prefix}/{name}"))

    for encoding in itertools.product(ENCODERS, [True, False]):
        assert SCENE.shows(layer("a.tif", SCENE.content, *encoding), 1, 1), encoding
        origin.take_paths()
        assert count(layer("a.geojson", points(20), *encoding)) == 20, encoding
        assert origin.take_paths() == ["/maps/a.geojson"]


@pytest.mark.parametrize("label", ["gzip", "deflate", "zstd", "aws-chunked", "UTF-8", "identity"])
def test_a_file_that_is_only_labelled_as_encoded_is_read_by_ranges(start, origin, label):
    origin.put("/maps/a.tif", lambda ask: static(ask, SCENE.content, Content_Encoding=label))
    for url in (f"{origin.url}/maps/a.tif", "s3://maps/a.tif"):
        assert SCENE.shows(Layer(start(url, env=cloud_variables(origin.url)), "a"), 1, 1)
    assert all("Range" in request.headers for request in origin.requests)


def test_gzipped_objects_load_from_a_real_bucket(start, s3, bucket):
    for key, content in [("a.tif", SCENE.content), ("b.geojson", points(20))]:
        url, headers = s3.signed("PUT", f"{bucket.path}/{key}"), {"Content-Encoding": "gzip"}
        s3.session.put(url, gzip.compress(content), headers=headers).raise_for_status()
    server = start(bucket.url, "--allow", bucket.url, env=bucket.env)
    assert SCENE.shows(Layer(server, "a"), 1, 1)
    assert count(Layer(server, "b")) == 20
    assert SCENE.shows(server.define({"type": "Mosaic", "url": bucket.url}))


@pytest.mark.parametrize("scheme", ["http", "gs"])
def test_objects_that_google_unpacks_load_and_are_followed(start, origin, scheme):
    def transcoded(content, modified=MODIFIED):
        """Google then ignores Range, and sends no Content-Length, Content-Encoding or ETag."""
        headers = {
            "x-goog-stored-content-encoding": "gzip",
            "x-goog-stored-content-length": str(len(gzip.compress(content))),
            "Last-Modified": modified,
        }
        return lambda _: Answer(200, content, headers, chunked=True)

    origin.put("/maps/a.tif", transcoded(SCENE.content))
    origin.put("/maps/b.geojson", transcoded(points(3000)))
    prefix = f"{origin.url}/maps" if scheme == "http" else "gs://maps"
    server = start(f"{prefix}/a.tif", f"{prefix}/b.geojson", env=cloud_variables(origin.url))
    assert count(Layer(server, "b")) == 3000
    origin.put("/maps/b.geojson", transcoded(points(5), formatdate(usegmt=True)))
    wait_until(lambda: count(Layer(server, "b")) == 5)
    assert SCENE.shows(Layer(server, "a"), 1, 1)
    assert (origin.count("/maps/a.tif"), origin.count("/maps/b.geojson")) == (1, 2)


def test_copies_keep_to_the_limits(start, origin):
    def refusal(server, status, body, chunked=True, **headers):
        url = origin.put("/a.tif", lambda _: Answer(200, body, headers, chunked))
        return server.problem("PUT", "/layers/a", status, json=source(url))

    server, gzipped = start("--allow", origin.url), {"Content-Encoding": "gzip"}
    assert "--max-expansion" in refusal(server, 413, gzip.compress(bytes(129 << 20)), **gzipped)
    assert "cut short" in refusal(server, 502, gzip.compress(SCENE.content)[:-9], **gzipped)
    server = start("--allow", origin.url, "--max-download", "100KiB")
    assert "--max-download" in refusal(server, 413, SCENE.content)
    assert "ignores Range" in refusal(server, 413, SCENE.content, chunked=False)
    assert "--max-download" in refusal(server, 413, gzip.compress(bytes(1 << 20)), **gzipped)
    assert not list((server.data / "derived").iterdir())
