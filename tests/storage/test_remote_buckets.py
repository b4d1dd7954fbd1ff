"""Files in object storage, served in place."""

import base64
import subprocess

import pytest
from support.patience import PATIENCE
from support.scenes import WEST, Scene
from support.seaweed import KEY, PUBLIC, SECRET
from support.server import Layer, environment

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def test_each_file_under_a_prefix_is_a_layer(start, bucket):
    scenes = [Scene(seed, across=2) for seed in range(2)]
    bucket.put("My Map 100%.tif", scenes[0].content)
    bucket.put("deep/é+b.tif", scenes[1].content)
    bucket.put("notes.txt", b"no data")
    server = start(bucket.url, env=bucket.env)
    assert [entry["id"] for entry in server.get("/layers").json()["layers"]] == [
        "My-Map-100",
        "e-b",
    ]
    assert scenes[0].shows(Layer(server, "My-Map-100"))
    assert scenes[1].shows(Layer(server, "e-b"))


def test_a_prefix_is_a_mosaic_that_follows_its_files(start, bucket, backend):
    west, east, new = Scene(1, across=2), *(Scene(n, across=2, west=WEST + 2) for n in (2, 3))
    bucket.put("scenes/west.tif", west.content)
    bucket.put("scenes/east.tif", east.content)
    bucket.put("scenes/broken.tif", b"nothing")
    bucket.put("scenes/north.zip", b"unread")
    bucket.put("scenes-old/a.tif", Scene(4).content)
    server = start("--allow", f"{bucket.url}/scenes", env=bucket.env, backend=backend)
    server.problem("PUT", "/layers/a", 403, json={"type": "Mosaic", "url": bucket.url})
    layer = server.define({"type": "Mosaic", "url": f"{bucket.url}/scenes"})
    assert "broken.tif: not a TIFF" in layer.get().text
    assert "north.zip: a mosaic does not read zip" in layer.get().text
    assert west.shows_inside(layer)
    assert east.shows_inside(layer)
    bucket.put("scenes/east.tif", new.content)
    assert new.shows(layer, 1, 1)
    assert new.shows(layer)
    # The file that has not changed is not read again.
    fetched = server.metric("cache_requests_total", cache="remote_block", result="miss")
    assert west.shows_inside(layer)
    assert server.metric("cache_requests_total", cache="remote_block", result="miss") == fetched


def test_credentials_come_from_options_or_either_variable_or_are_left_out(start, s3, bucket):
    scene = Scene(across=1)
    private, public = (
        bucket.put("a.tif", scene.content),
        s3.prefix(PUBLIC).put("a.tif", scene.content),
    )
    options = [f"--storage-option={name}={value}" for name, value in s3.env.items()]
    assert scene.shows(Layer(start(private, *options, env={"AWS_SECRET_ACCESS_KEY": "old"}), "a"))
    unsigned = NO_KEYS | {"AWS_ENDPOINT": s3.endpoint, "AWS_ENDPOINT_URL": ""}
    server = start(public, "--allow", bucket.url, env=unsigned)
    assert scene.shows(Layer(server, "a"))
    denied = server.problem("PUT", "/layers/b", 502, json={"type": "Source", "url": private})
    assert "403 Forbidden (AccessDenied)" in denied


def test_signatures_and_credentials_are_never_shown(start, s3, bucket):
    scene = Scene()
    bucket.put("a.tif", scene.content)
    signed = s3.signed("GET", f"{bucket.path}/a.tif")
    flags = [
        "--allow",
        f"{s3.endpoint}/{bucket.path}",
        "--allow",
        bucket.url,
        "--log-level",
        "debug",
    ]
    server = start(signed, *flags, env=s3.env | {"AWS_SECRET_ACCESS_KEY": f"{SECRET}-wrong"})
    layers = [Layer(server, "a"), server.define({"type": "Source", "url": signed})]
    assert all(scene.shows(layer) for layer in layers)
    assert layers[0].get("/source").content == scene.content
    shown = [server.get("/layers").text, layers[1].get("/tilejson.json").text]
    for url, status in [
        (signed.replace("a.tif", "b.tif"), 502),
        (signed.replace(bucket.path, "elsewhere"), 403),
        (signed.replace("http://", f"ftp://{KEY}:{SECRET}@"), 403),
        (f"{bucket.url}/a.tif", 502),
    ]:
        shown.append(
            server.problem("PUT", "/layers/b", status, json={"type": "Source", "url": url})
        )
    bucket.delete("a.tif")
    shown += [layers[1].problem(scene.path(2), 502), server.get("/layers").text, server.log()]
    for secret in ("X-Amz", signed[-64:], KEY, SECRET):
        assert secret not in "".join(shown)


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_google_and_azure_addresses_are_read(start, web, scheme):
    """nginx stands in for both, which to a reader of public files are plain HTTP."""
    scene = Scene()
    web.put("maps/deep/a.tif", scene.content)
    env = {
        "GOOGLE_BASE_URL": web.url,
        "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=own;BlobEndpoint={web.url};"
        f"AccountKey={base64.b64encode(b'key').decode()}",
    }
    assert scene.shows_inside(Layer(start(f"{scheme}://maps/deep/a.tif", env=env), "a"), 1, 2)
    assert len(web.reads()) == 2


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_without_credentials_no_instance_metadata_is_asked(binary, s3, unruly, tmp_path, scheme):
    """A new store is read, then written. Each cloud's metadata address is this test's own."""
    host = unruly.url.removeprefix("http://")
    env = NO_KEYS | {
        "AWS_METADATA_ENDPOINT": unruly.url,
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_IP": host,
        "AZURE_MSI_ENDPOINT": unruly.url,
        "AZURE_CREDENTIAL_TYPE": "managed_identity",
        "AZURE_STORAGE_ACCOUNT_NAME": "own",
        "AWS_ENDPOINT_URL": s3.endpoint,
        "GOOGLE_BASE_URL": s3.endpoint,
        "AZURE_STORAGE_ENDPOINT": s3.endpoint,
        "HOME": str(tmp_path),
    }
    store = s3.prefix(PUBLIC).url.replace("s3", scheme, 1)
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", store]
    ended = subprocess.run(
        command, capture_output=True, text=True, env=environment(**env), timeout=PATIENCE
    )
    assert f"--data-dir {store}: the remote server" in ended.stderr
    assert unruly.asked == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--allow", "ftp://user:hush@127.0.0.1/"], "scheme must be"),
        (["--data-dir", "https://127.0.0.1/a?hush"], "s3://"),
        (["--storage-option", "SECRET=hush"], "NAME=VALUE"),
        (["s3://a/b.tif", "--storage-option", "AWS_ENDPOINT_URL=no address"], "AWS_ENDPOINT_URL"),
        (["s3://a/b.tif", "--storage-option", "AWS_SECRET_ACCESS_KEY=hush"], "AWS_ACCESS_KEY_ID"),
        (["--shared-cache", "redis://:hush#@127.0.0.1"], "percent-encoded"),
    ],
)
def test_bad_settings_are_named_without_their_secrets(binary, unruly, tmp_path, flags, cause):
    homes = {"XDG_DATA_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    env = environment(**NO_KEYS, **homes, AWS_ENDPOINT_URL=unruly.url)
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--backend", "cpu", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, env=env, timeout=PATIENCE)
    assert cause in ended.stderr
    assert "hush" not in ended.stderr
