"""A real S3 service, SeaweedFS, on loopback. `s3` and `bucket` are fixtures."""

import contextlib
import itertools
import json
import socket
import subprocess
import tempfile
from urllib.parse import quote

import pytest
import requests
from support.programs import need
from support.server import wait_until

KEY, SECRET = "tilery-test-key", "tilery-test-secret"
PUBLIC = "public"
"""The bucket that may be read unsigned."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for own in sockets:
            own.bind(("127.0.0.1", 0))
        return [own.getsockname()[1] for own in sockets]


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
        self.filer = f"http://127.0.0.1:{ports['filer.port']}/buckets"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self.session = requests.Session()
        self.session.trust_env = False
        self.prefixes = (f"prefix{number}" for number in itertools.count())

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        with contextlib.suppress(requests.RequestException):
            listing = self.session.get(f"{self.endpoint}/{PUBLIC}", timeout=60)
            puts = (
                self.session.put(f"{self.filer}/{name}/ready", data=b"x", timeout=60)
                for name in (PUBLIC, "private")
            )
            return all(put.ok for put in puts) and listing.ok
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.sockets.cleanup()

    def prefix(self, bucket="private"):
        return Prefix(self, f"{bucket}/{next(self.prefixes)}")


class Prefix:
    """An empty prefix at `url`. Tests reach it through the filer, which needs no signature."""

    def __init__(self, s3, path):
        self.s3, self.path, self.url, self.env = s3, path, f"s3://{path}", s3.env

    def ask(self, method, key, **options):
        address = f"{self.s3.filer}/{self.path}/{quote(key)}"
        return self.s3.session.request(method, address, timeout=60, **options)

    def put(self, key, content):
        self.ask("PUT", key, data=content).raise_for_status()
        return f"{self.url}/{quote(key)}"

    def get(self, key):
        reply = self.ask("GET", key)
        reply.raise_for_status()
        return reply.content

    def delete(self, key):
        self.ask("DELETE", key).raise_for_status()

    def keys(self, folder=""):
        """Every key below a folder, whose name ends with a slash."""
        headers = {"Accept": "application/json"}
        reply = self.ask("GET", folder, params={"limit": 100_000}, headers=headers)
        found = []
        for entry in (reply.json()["Entries"] or []) if reply.ok else []:
            key = folder + entry["FullPath"].rsplit("/", 1)[1]
            is_folder = entry["Mode"] >> 31
            found += self.keys(f"{key}/") if is_folder else [key]
        return sorted(found)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    service = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        wait_until(service.is_ready)
        yield service
    finally:
        service.stop()


@pytest.fixture
def bucket(s3):
    return s3.prefix()
