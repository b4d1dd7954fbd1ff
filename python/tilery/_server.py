"""Starting a server or connecting to one, and adding layers to it."""

from __future__ import annotations

import itertools
import json
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ._client import Client, TileryError
from ._layer import Layer
from ._process import Process, find_binary
from ._sources import as_file, definitions, name_of

# Other users of the machine can reach loopback, so everything needs a token. The second key's token
# goes into tile addresses, and so into saved notebooks. Its glob matches every id, but unlike "*"
# does not let it name files with url=.
KEYS = """
[keys.python]
token = "{token}"
layers = ["*"]
rights = ["data", "write"]

[keys.maps]
token = "{read_token}"
layers = ["?*"]
rights = ["data"]
"""


class Server:
    """A Tilery server. Get one from `start` or `connect`."""

    def __init__(
        self,
        client: Client,
        read_token: str | None,
        browser_url: str | None = None,
        process: Process | None = None,
    ) -> None:
        self._client, self._read_token, self._process = client, read_token, process
        self.url = client.url
        """The address at which Python reaches the server."""
        port = str(urlsplit(client.url).port)
        self.browser_url = (browser_url or client.url).replace("{port}", port).rstrip("/")
        """The address at which a browser reaches the server."""

    def __repr__(self) -> str:
        return f"<tilery.Server at {self.url}>"

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        """Whether the server answers."""
        try:
            return self._client.json("/healthz") is not None
        except TileryError:
            return False

    def stop(self) -> None:
        """Ends a server that `start` began, and removes its temporary files."""
        if self._process:
            self._process.stop()

    def log(self) -> str:
        """What a server that `start` began has logged."""
        return self._process.log() if self._process else ""

    def layers(self) -> list[str]:
        """The ids of the layers."""
        return [layer["id"] for layer in self._client.json("/layers")["layers"]]

    def layer(self, id: str, **style: Any) -> Layer:
        """A layer that the server has, or a stack of several ids between commas."""
        layer = Layer(self, id, self._client.json(f"/layers/{quote(id, safe=',')}"))
        return layer.styled(**style) if style else layer

    def add(
        self,
        source: Any,
        id: str | None = None,
        *,
        title: str | None = None,
        attribution: str | None = None,
        crs: Any = None,
        table: str | None = None,
        encoding: str | None = None,
        geometry: str | None = None,
        **style: Any,
    ) -> Layer:
        """Adds a path, a URL, a GeoDataFrame, an xarray object, GeoJSON or a definition.

        An `id` replaces any layer that has it. Without one, the layer gets an id that is free.
        `crs` is for data that declares none. Any other keyword is a rendering parameter.
        """
        options = {"title": title, "attribution": attribution, "table": table}
        options.update(crs=crs and str(crs), encoding=encoding, geometry=geometry)
        headers = {} if id else {"If-None-Match": "*"}
        is_new, id = not id, id or self._free_id(name_of(source))
        path = f"/layers/{quote(id, safe='')}"
        described = json.loads(self._put(path, source, options, headers))
        try:
            layer = Layer(self, id, described)
            return layer.styled(**style) if style else layer
        except TileryError:
            # The caller never learns this id, so could not remove the layer.
            if is_new:
                self.remove(id)
            raise

    def remove(self, id: str) -> None:
        """Deletes a layer. A file that was served in place stays as it is."""
        self._client.request("DELETE", f"/layers/{quote(id, safe='')}")

    def _put(
        self, path: str, source: Any, options: Mapping[str, Any], headers: Mapping[str, str]
    ) -> bytes:
        bodies = definitions(source, is_local=self._process is not None)
        for body in bodies:
            try:
                return self._client.request("PUT", path, options, body, headers)
            except TileryError as error:
                if error.status != 422 or body is bodies[-1]:
                    raise
        with tempfile.TemporaryDirectory(prefix="tilery-") as folder:
            file = as_file(source, Path(folder))
            sized = {**headers, "Content-Length": str(file.stat().st_size)}
            with file.open("rb") as content:
                return self._client.request("PUT", path, options, content, sized)

    def _free_id(self, name: str) -> str:
        stem, taken = self._client.json("/viewer/id.json", {"name": name}), set(self.layers())
        numbered = (f"{stem[:120]}-{number}" for number in itertools.count(2))
        return next(id for id in itertools.chain([stem], numbered) if id not in taken)


def start(
    *paths: str | os.PathLike[str],
    allow: Sequence[str | os.PathLike[str]] = (),
    browser_url: str | None = None,
    binary: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Server:
    """Starts a server on a free port of loopback. It ends with this process.

    `paths` are served in place, and `allow` lists the URL prefixes that layers may come from. Any
    other keyword is a setting, such as `backend="cpu"` or `demo=True`. `browser_url` is where a
    browser on another machine reaches the server; `{port}` in it stands for the port.
    """
    if "config" in settings:
        raise ValueError("start writes its own settings file; run tilery serve, and use connect")
    program = os.fspath(binary) if binary else find_binary()
    folder = Path(tempfile.mkdtemp(prefix="tilery-"))
    token, read_token = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    (folder / "keys.toml").write_text(KEYS.format(token=token, read_token=read_token))
    own = {"listen": "127.0.0.1:0", "data_dir": folder / "data", "config": folder / "keys.toml"}
    allowed = ["/", *([allow] if isinstance(allow, str) else allow)]
    flags = _flags({**own, **settings, "allow": allowed})
    process = Process([program, "serve", *flags, "--", *map(str, paths)], folder)
    return Server(Client(process.wait_for_address(), token), read_token, browser_url, process)


def connect(url: str, token: str | None = None, *, read_token: str | None = None) -> Server:
    """Connects to a running server. `read_token` is for tile addresses, if `token` can write."""
    client = Client(url, token or read_token)
    index = client.json("/")
    if not isinstance(index, dict) or index.get("title") != "Tilery":
        raise TileryError(f"{url} is not a Tilery server")
    if index.get("rights") == []:
        raise TileryError(f"the server at {url} needs a valid token", 401)
    can_write = index["writes"] == "token" and "write" in index.get("rights", ["write"])
    return Server(client, read_token or (None if can_write else token))


def _flags(settings: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            flags += [flag] if value else []
        elif value is not None:
            values = value if isinstance(value, (list, tuple)) else [value]
            flags += [f"{flag}={item}" for item in values]
    return flags
