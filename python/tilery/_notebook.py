"""A map as a notebook's output. It needs no extension and no other package."""

from __future__ import annotations

import base64
import html
import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from ._client import TileryError

if TYPE_CHECKING:
    from ._layer import Layer
    from ._server import Server

PICTURE_SIZE = 512


class Map:
    """Layers from the bottom up, to pan and zoom in a notebook.

    It also holds a still picture, which shows wherever the server cannot be reached.
    """

    def __init__(self, layers: Sequence[Layer], height: int = 480) -> None:
        if not layers:
            raise ValueError("a map needs at least one layer")
        self.layers, self.height = list(layers), height

    def __repr__(self) -> str:
        return f"<tilery.Map of {', '.join(layer.id for layer in self.layers)}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        picture = self._picture()
        frame = (
            f'<iframe srcdoc="{html.escape(self._page(picture))}" title="Map" '
            f'style="width: 100%; height: {int(self.height)}px; border: 0"></iframe>'
        )
        return {"text/html": frame, **({"image/png": picture} if picture else {})}

    def _picture(self) -> str | None:
        """The layers as a PNG in Base64, if the server can draw them as one stack."""
        server, ids = self.layers[0].server, [layer.id for layer in self.layers]
        if len(set(ids)) < len(ids) or any(layer.server is not server for layer in self.layers):
            return None
        style = {
            f"{layer.id}.{name}" if len(ids) > 1 else name: value
            for layer in self.layers
            for name, value in layer.style.items()
        }
        try:
            png = server.layer(",".join(ids)).preview(PICTURE_SIZE, **style)
        except TileryError as error:
            # An archive has only its tiles, and a stack cannot be in a stack.
            if error.status == 400:
                return None
            raise
        return base64.b64encode(png).decode()

    def _page(self, picture: str | None) -> str:
        server = self.layers[0].server
        library, integrity = _map_library(server)
        layers = [
            {
                "url": layer.tile_url(),
                "bounds": layer.bounds,
                "maxZoom": layer._max_zoom,
                "credit": html.escape(layer.description.get("attribution", "")),
            }
            for layer in self.layers
        ]
        settings = {"layers": layers, "health": f"{server.browser_url}/healthz"}
        return Template((Path(__file__).parent / "map.html").read_text("utf-8")).substitute(
            picture=f'<img src="data:image/png;base64,{picture}" alt="" />' if picture else "",
            library=html.escape(library),
            integrity=html.escape(integrity),
            settings=json.dumps(settings).replace("<", "\\u003c"),
        )


def _map_library(server: Server) -> tuple[str, str]:
    """The address and the hash of the OpenLayers that the server's viewer uses."""
    page = server._client.request("GET", "/", headers={"Accept": "text/html"}).decode()
    found = re.search(r'src="([^"]+/ol\.js)"\s+integrity="([^"]+)"', page)
    if not found:
        raise TileryError(f"the viewer at {server.url} names no map library")
    is_served = found[1].endswith("/viewer/ol.js")
    return f"{server.browser_url}/viewer/ol.js" if is_served else found[1], found[2]
