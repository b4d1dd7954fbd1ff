"""A real S3 service, SeaweedFS, on loopback. `s3` and `bucket` are fixtures."""

import contextlib
import hashlib
import hmac
import itertools
import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import pytest
import requests

from support.patience import PATIENCE
from support.programs import need
from support.server import wait_until

KEY, SECRET = "tilery-test-key", "tilery-test-secret"
PUBLIC = "public"
"""The bucket that may be read unsigned."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in sockets]


class Seaweed:
    """`env` holds the variables with which Tilery reaches it."""

    def __init__(self, folder):
        names = [f"{part}.port" for part in ("master", "volume", "filer", "s3")]
        ports = dict(zip(names + [f"{name}.grpc" for name in names], free_ports(8), strict=True))
        identities = [
            {
                "name": "tilery",
                "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
                "actions": ["Admin", "Read", "Write", "List"],
            },
            {"name": "anonymous", "actions": [f"Read:{PUBLIC}", f"List:{PUBLIC}"]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        # The path of a socket must be short.
        self.sockets = tempfile.TemporaryDirectory()
        flags = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "volume.minFreeSpace": "10MiB",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": f"{self.sockets.name}/s3",
            "filer.localSocket": f"{self.sockets.name}/filer",
        }
        command = [need("weed"), "server", *(f"-{name}={value}" for name, value in flags.items())]
        self.log = folder / "weed.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        self.port = ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.grpc_sockets = [
            Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{ports[name]}.sock") for name in names
        ]
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self.session = requests.Session()
        self.session.trust_env = False
        self.prefixes = (f"prefix{number}" for number in itertools.count())

    def signed(self, method, path, **params):
        """A presigned URL, by Signature Version 4."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/us-east-1/s3/aws4_request"
        params |= {
            "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
            "X-Amz-Credential": f"{KEY}/{scope}",
            "X-Amz-Date": now,
            "X-Amz-Expires": 3600,
            "X-Amz-SignedHeaders": "host",
        }
        path, query = quote(f"/{path}"), urlencode(sorted(params.items()), quote_via=quote)
        request = f"{method}\n{path}\n{query}\nhost:127.0.0.1:{self.port}\n\nhost\nUNSIGNED-PAYLOAD"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        return f"{self.endpoint}{path}?{query}&X-Amz-Signature={key.hex()}"

    def ask(self, method, path, content=None, **params):
        address = self.signed(method, path, **params)
        reply = self.session.request(method, address, data=content, timeout=PATIENCE)
        reply.raise_for_status()
        return reply

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        with contextlib.suppress(requests.RequestException):
            return self.ask("GET", "").ok
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.sockets.cleanup()
        for path in self.grpc_sockets:
            path.unlink(missing_ok=True)

    def prefix(self, bucket="private"):
        return Prefix(self, f"{bucket}/{next(self.prefixes)}")


class Prefix:
    """An empty prefix at `url`."""

    def __init__(self, s3, path):
        self.s3, self.path, self.url, self.env = s3, path, f"s3://{path}", s3.env

    def put(self, key, content):
        self.s3.ask("PUT", f"{self.path}/{key}", content)
        return f"{self.url}/{quote(key)}"

    def get(self, key):
        return self.s3.ask("GET", f"{self.path}/{key}").content

    def delete(self, key):
        self.s3.ask("DELETE", f"{self.path}/{key}")

    def keys(self, folder=""):
        """Every key below a folder, whose name ends with a slash."""
        bucket, prefix = self.path.split("/", 1)
        params, found = {"list-type": 2, "prefix": f"{prefix}/{folder}"}, []
        while True:
            page = ElementTree.fromstring(self.s3.ask("GET", bucket, **params).content)
            found += [key.text.removeprefix(f"{prefix}/") for key in page.findall(".//{*}Key")]
            params["continuation-token"] = page.findtext("{*}NextContinuationToken")
            if not params["continuation-token"]:
                return sorted(found)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    service = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        wait_until(service.is_ready)
        for name in (PUBLIC, "private"):
            service.ask("PUT", name)
            # The first write makes the bucket's volumes, which takes a moment.
            service.ask("PUT", f"{name}/ready", b"yes")
        yield service
    finally:
        service.stop()


@pytest.fixture
def bucket(s3):
    return s3.prefix()
