"""Tilery from Python: serve a file, a GeoDataFrame or an xarray object, and put it on a map.

>>> import tilery
>>> dem = tilery.add("dem.tif", colormap_name="terrain")
>>> dem.tile_url()
>>> dem  # a map, in a notebook
"""

from __future__ import annotations

import threading
from typing import Any
from urllib.parse import urlsplit

from ._client import TileryError
from ._layer import Layer
from ._notebook import Map
from ._server import Server, connect, start
from ._sources import is_url

__all__ = ["Layer", "Map", "Server", "TileryError", "add", "connect", "show", "start"]

# The servers that `add` has started: one for local data, and one for each remote host.
_servers: dict[str, Server] = {}
_starting = threading.Lock()


def add(source: Any, id: str | None = None, **options: Any) -> Layer:
    """Adds a layer, as `Server.add` does, to a server that is started when it is first needed."""
    prefix = _prefix(source) if is_url(source) else ""
    with _starting:
        if prefix not in _servers or not _servers[prefix].is_running:
            _servers[prefix] = start(allow=[prefix] if prefix else [])
        server = _servers[prefix]
    return server.add(source, id, **options)


def show(*sources: Any, height: int = 480) -> Map:
    """A map for a notebook, of layers or of anything that `add` takes, from the bottom up."""
    return Map([item if isinstance(item, Layer) else add(item) for item in sources], height)


def _prefix(url: str) -> str:
    """The host, bucket or database of a URL, with no password."""
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    if parts.scheme.startswith("postgres"):
        name = user.partition(":")[0]
        return f"{parts.scheme}://{name}{'@' if name else ''}{host}{parts.path}"
    return f"{parts.scheme}://{host}/"
