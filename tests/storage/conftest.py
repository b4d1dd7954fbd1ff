"""Fixtures for remote sources and replicas."""

import contextlib
import itertools

import pytest
from support.origin import Origin
from support.server import Server
from support.services import Nginx, Unruly, Valkey


@pytest.fixture
def running():
    """Takes a service, and stops it after the test."""
    with contextlib.ExitStack() as stack:

        def running(service):
            stack.callback(service.stop)
            return service

        yield running


@pytest.fixture
def web(running, tmp_path):
    """nginx, serving what is given to `web.put`."""
    root = tmp_path / "www"
    web = running(
        Nginx(
            tmp_path / "origin",
            f"""server {{
                listen 127.0.0.1:PORT;
                root {root};
                location /whole/ {{ max_ranges 0; }}
                location /open/moved/ {{ rewrite ^/open/moved/(.*) /open/$1 redirect; }}
                location /open/escape/ {{ rewrite ^/open/escape/(.*) /closed/$1 redirect; }}
                location /open/loop {{ return 302 /open/loop; }}
            }}""",
        )
    )

    def put(name, content):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        return f"{web.url}/{name}"

    web.put = put
    return web


@pytest.fixture
def unruly(running):
    return running(Unruly())


@pytest.fixture
def origin(running):
    return running(Origin())


@pytest.fixture(autouse=True)
def no_way_out(running, monkeypatch):
    """A request for another host, such as a cloud's default endpoint, ends at our own proxy."""
    proxy = running(Unruly())
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "127.0.0.1" if name == "no_proxy" else proxy.url)
    yield
    assert not proxy.asked


@pytest.fixture
def cache(running, tmp_path):
    return running(Valkey(tmp_path))


@pytest.fixture
def replica(binary, running, bucket, tmp_path):
    """Starts one more server on the bucket."""
    numbers = itertools.count()

    def replica(*flags, backend="cpu", scratch=tmp_path / "scratch", env=bucket.env):
        flags = ["--backend", backend, "--scratch-dir", scratch, *flags]
        log = tmp_path / f"replica{next(numbers)}.log"
        return running(Server(binary, bucket.url, *flags, env=env, log=log))

    return replica
