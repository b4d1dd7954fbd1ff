"""Regions, listings, connection strings and storage options."""

import base64
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from support.gateway import Gateway, s3_error
from support.patience import PATIENCE
from support.scenes import WEST, Scene
from support.seaweed import PUBLIC
from support.seeding import Seeder
from support.server import Layer, environment

REGIONS = {"private": "eu-west-2", PUBLIC: "af-south-1"}


def regional(names_it):
    """S3's rule: a request must reach its bucket's region, and be signed for it."""

    def rule(request):
        bucket = re.match(r"/([^/?]+)", request.path)[1]
        region, is_probe = (
            REGIONS[bucket],
            request.path == f"/{bucket}" and request.method == "HEAD",
        )
        named = {"x_amz_bucket_region": region} if names_it or is_probe else {}
        host, signature = request.headers["Host"], request.headers["Authorization"]
        if host.endswith(".test") and host != f"s3.{region}.storage.test":
            return s3_error(301, "PermanentRedirect", **named)
        if is_probe or (signature and f"/{region}/s3/" not in signature):
            return s3_error(400, "AuthorizationHeaderMalformed", **named)
        return None

    return rule


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize("has_hosts", [True, False])
def test_each_bucket_has_its_own_region(replica, running, s3, bucket, has_hosts, names_it):
    """The store is in one region and a source in another. SeaweedFS checks the new signatures."""
    scenes, gateway = [Scene(1), Scene(2, across=12)], running(Gateway(s3, regional(names_it)))
    hosts = {"AWS_ENDPOINT_URL": "http://s3.us-east-1.storage.test", "AWS_PROXY_URL": gateway.url}
    env = gateway.env | (hosts if has_hosts else {})
    server = replica(s3.prefix(PUBLIC).put("a.tif", scenes[0].content), env=env)
    assert scenes[0].shows(Layer(server, "a"))
    # This upload is large enough to go in parts.
    server.send(scenes[1].content, "b")
    assert scenes[1].shows(Layer(replica(), "b"))
    gateway.asked.clear()
    assert scenes[0].shows_inside(Layer(server, "a"), 3, 3)
    assert gateway.asked
    assert not any(map(gateway.rule, gateway.asked))


def test_a_region_cannot_lead_to_another_host(binary, running, s3, tmp_path):
    gateway = running(
        Gateway(s3, lambda _: s3_error(301, "Moved", x_amz_bucket_region="other.test/"))
    )
    hosts = {"AWS_ENDPOINT_URL": "http://s3.us-east-1.storage.test", "AWS_PROXY_URL": gateway.url}
    assert "301" in Seeder(binary, tmp_path).refusal(
        "s3://a/b.tif", tmp_path / "a", env=s3.env | hosts
    )
    assert {request.headers["Host"] for request in gateway.asked} == {"s3.us-east-1.storage.test"}


ODD_KEYS = {"a//b.tif": "a//b.tif", "../c.tif": "../c.tif", "d&#x1;.tif": "d\\u0001.tif"}


def with_odd_keys(gateway, bucket, scheme):
    """Adds keys that SeaweedFS would tidy to each listing. Azure's is made from S3's."""
    folder = bucket.path.split("/")[1]
    date = "<LastModified>2020-01-01T00:00:00Z</LastModified>"
    odd = "".join(
        f"<Contents><Key>{folder}/{key}</Key>{date}<Size>9</Size></Contents>" for key in ODD_KEYS
    )

    def rule(request):
        if "prefix=" not in request.path:
            return None
        request.path = request.path.replace("restype=container&comp=list", "list-type=2")
        page = gateway.forward(request)[2].decode().replace("<Contents>", f"{odd}<Contents>", 1)
        if scheme == "az":
            blobs = "".join(
                f"<Blob><Name>{key}</Name><Properties>"
                "<Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified>"
                f"<Content-Length>{size}</Content-Length>"
                "<Content-Type>image/tiff</Content-Type></Properties></Blob>"
                for key, size in re.findall(r"<Key>(.*?)</Key>.*?<Size>(\d+)", page)
            )
            page = f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>"
        return 200, {}, page.encode()

    return rule


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_unusable_keys_are_skipped_by_name(start, running, s3, scheme):
    bucket, gateway = s3.prefix(PUBLIC), running(Gateway(s3))
    gateway.rule = with_odd_keys(gateway, bucket, scheme)
    scenes = {"e & f.tif": Scene(1, across=1), "g.tif": Scene(2, across=1, west=WEST + 1)}
    for key, scene in scenes.items():
        bucket.put(key, scene.content)
    url = bucket.url.replace("s3", scheme, 1)
    env = gateway.env | {"GOOGLE_BASE_URL": gateway.url, "AZURE_STORAGE_ENDPOINT": gateway.url}
    server = start(url, "--allow", url, env=env)
    assert len(server.get("/layers").json()["layers"]) == 2
    assert "a//b.tif" in server.log()
    mosaic = server.define({"type": "Mosaic", "url": url})
    assert all(scene.shows_inside(mosaic) for scene in scenes.values())
    assert all(shown in mosaic.get().text for shown in ODD_KEYS.values())


SIGNATURE = "sv=2022-11-02&sp=r&sig=a%2Bb%3D"
ACCOUNT_KEY = base64.b64encode(b"key").decode()


@pytest.mark.parametrize(
    ("text", "host", "path"),
    [
        (
            f"BlobEndpoint=http://own.blob.storage.test/;SharedAccessSignature={SIGNATURE}",
            "own.blob.storage.test",
            "",
        ),
        (
            f"sharedaccesssignature=?{SIGNATURE};\n blobendpoint=http://maps.test/own;",
            "maps.test",
            "/own",
        ),
        (
            f"DefaultEndpointsProtocol=http;AccountName=own;AccountKey={ACCOUNT_KEY};EndpointSuffix=core.test",
            "own.blob.core.test",
            "",
        ),
    ],
)
def test_azure_connection_strings(start, running, s3, text, host, path):
    scene, bucket, gateway = Scene(across=1), s3.prefix(PUBLIC), running(Gateway(s3))
    bucket.put("a.tif", scene.content)
    seen = []

    def rule(request):
        url = urlsplit(request.path)
        seen.append(
            (request.headers["Host"], parse_qs(url.query), request.headers.get("Authorization", ""))
        )
        del request.headers["Authorization"]
        assert url.path.startswith(f"{path}/{PUBLIC}")
        request.path = url.path.removeprefix(path)

    gateway.rule = rule
    # A key that is left over from another account must not be used.
    env = {
        "AZURE_STORAGE_CONNECTION_STRING": text,
        "AZURE_PROXY_URL": gateway.url,
        "AZURE_STORAGE_ACCOUNT_KEY": "b2xk",
    }
    assert scene.shows(Layer(start(f"az://{bucket.path}/a.tif", env=env), "a"))
    seen_host, query, authorization = seen[0]
    assert seen_host == host
    if "AccountKey" in text:
        assert authorization.startswith("SharedKey own:")
    else:
        assert (query, authorization) == (parse_qs(SIGNATURE), "")


def test_gdals_variables_and_connection_options_apply(start, running, s3, bucket):
    scene, gateway = Scene(across=1), running(Gateway(s3))
    source = bucket.put("a.tif", scene.content)
    env = s3.env | {
        "AWS_ENDPOINT_URL": "",
        "AWS_S3_ENDPOINT": gateway.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_REQUEST_PAYER": "requester",
        "AWS_USER_AGENT": "survey/1",
        "AWS_PROXY_URL": "http://127.0.0.1:1",
        "AWS_PROXY_EXCLUDES": "127.0.0.1",
        "AWS_PAGER": "another program's",
    }
    assert scene.shows(Layer(start(source, env=env), "a"))
    headers = gateway.asked[0].headers
    assert (headers["User-Agent"], headers["x-amz-request-payer"]) == ("survey/1", "requester")


def test_virtual_hosting_puts_each_bucket_in_the_host(binary, running, s3, tmp_path):
    gateway = running(Gateway(s3, lambda _: s3_error(404, "NoSuchKey")))
    env = s3.env | {
        "AWS_ENDPOINT_URL": "http://storage.test",
        "AWS_PROXY_URL": gateway.url,
        "AWS_VIRTUAL_HOSTING": "TRUE",
    }
    assert "404" in Seeder(binary, tmp_path).refusal("s3://maps/b.tif", tmp_path / "a", env=env)
    assert ("maps.storage.test", "/b.tif") in [
        (request.headers["Host"], request.path) for request in gateway.asked
    ]


def test_a_clouds_timeout_overrides_the_setting(binary, unruly, tmp_path):
    unruly.faults = ["stall"] * 100
    env = {"AWS_ENDPOINT_URL": unruly.url, "AWS_TIMEOUT": "200ms"}
    refusal = Seeder(binary, tmp_path).refusal(
        "s3://a/b.tif", tmp_path / "a", "--remote-timeout", 3600, env=env
    )
    assert "timed out" in refusal


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("AWS_SECRET_KEY=hush", "AWS_SECRET_KEY is not an option"),
        ("GOOGLE_HTTP2_ONLY=hush", "GOOGLE_HTTP2_ONLY is not an option"),
        ("AWS_BUCKET=hush", "each URL names its bucket"),
        ("AWS_IMDSV1_FALLBACK=hush", "without --instance-metadata"),
        ("AWS_SSE_KMS_KEY_ID=hush", "without AWS_SERVER_SIDE_ENCRYPTION"),
        ("AWS_ROLE_ARN=hush", "without AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("AZURE_CLIENT_SECRET=hush", "without AZURE_CLIENT_ID"),
        ("AWS_TIMEOUT=hush", "AWS_TIMEOUT must be a duration"),
        ("AWS_PROXY_URL=http://user:hush@[", "AWS_PROXY_URL must be"),
        ("AWS_CA_BUNDLE=/hush", "AWS_CA_BUNDLE must be a readable PEM file"),
        ("AWS_ALLOW_HTTP=false", "must be an https:// URL"),
        ("AWS_UNSIGNED_PAYLOAD=hush", "AWS_UNSIGNED_PAYLOAD has a value that cannot be used"),
        ("AWS_PROFILE=absent", 'profile "absent" is in neither'),
    ],
)
def test_an_option_that_cannot_work_is_refused(binary, unruly, tmp_path, option, cause):
    command = [
        binary,
        "serve",
        "s3://a/b.tif",
        "--listen",
        "127.0.0.1:0",
        "--data-dir",
        tmp_path,
        "--storage-option",
        option,
    ]
    env = environment(AWS_ENDPOINT_URL=unruly.url)
    ended = subprocess.run(command, capture_output=True, text=True, env=env, timeout=PATIENCE)
    assert cause in ended.stderr
    assert "hush" not in ended.stderr
    assert unruly.asked == []


def test_options_override_the_variables_of_another_account(start, running, s3, bucket, unruly):
    scene, gateway = Scene(across=1), running(Gateway(s3))
    names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    env = dict.fromkeys([*names, "AWS_SESSION_TOKEN", "AWS_REGION"], "other")
    env["AWS_ENDPOINT_URL_S3"] = unruly.url
    options = {name: gateway.env[name] for name in [*names, "AWS_ENDPOINT_URL"]}
    options["AWS_DEFAULT_REGION"] = "eu-north-1"
    flags = [f"--storage-option={name}={value}" for name, value in options.items()]
    assert scene.shows(Layer(start(bucket.put("a.tif", scene.content), *flags, env=env), "a"))
    assert unruly.asked == []
    assert "/eu-north-1/s3/" in gateway.asked[0].headers["Authorization"]
    assert not any("x-amz-security-token" in request.headers for request in gateway.asked)
