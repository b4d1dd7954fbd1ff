"""A layer in a style, and its forms for map libraries."""

from __future__ import annotations

import html
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ._client import Client, TileryError, with_query
from ._notebook import Map

if TYPE_CHECKING:
    import folium
    import ipyleaflet

    from ._server import Server

# Tiles are rendered at any zoom, but Leaflet stops at 18 unless it is told otherwise.
MAX_ZOOM = 24


class Layer:
    """A layer of a server, in a style. As the last value of a notebook's cell it is a map."""

    def __init__(
        self,
        server: Server,
        id: str,
        description: Mapping[str, Any],
        style: Mapping[str, Any] | None = None,
    ) -> None:
        self.server, self.id = server, id
        self.description = description
        """The server's description: `kind`, `bounds`, `crs`, `bands`, `fields` and so on."""
        self.style = dict(style or {})
        """The rendering parameters that its addresses carry."""
        self._path = f"/layers/{quote(id, safe=',')}"

    def __repr__(self) -> str:
        return f"<tilery.Layer {self.id!r}, {self.description['kind']}, at {self.server.url}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        has_map = self.description["kind"] != "table" and self._format != "mvt"
        return Map([self])._repr_mimebundle_(**options) if has_map else {}

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north, in degrees. Across the antimeridian, east is over 180."""
        west, south, east, north = self.description["bounds"]
        return west, south, east + 360 if east < west else east, north

    @property
    def leaflet_bounds(self) -> list[list[float]]:
        """The bounds as `fit_bounds` takes them in folium and ipyleaflet."""
        west, south, east, north = self.bounds
        return [[south, west], [north, east]]

    def styled(self, **style: Any) -> Layer:
        """The layer with more rendering parameters, which the server checks. None removes one."""
        layer = Layer(self.server, self.id, self.description, {**self.style, **style})
        layer.get("tilejson.json", **layer.style)
        return layer

    def get(self, route: str, **params: Any) -> Any:
        """The JSON of one of the layer's routes, such as `statistics` or `point/8.5,47.4`."""
        return self.server._client.json(f"{self._path}/{route}", params)

    def preview(self, max_size: int = 1024, **params: Any) -> bytes:
        """The whole layer as a PNG."""
        params = {**self.style, "max_size": max_size, **params}
        return self.server._client.request("GET", f"{self._path}/preview.png", params)

    def tile_url(self, format: str | None = None, **style: Any) -> str:
        """The address of the tiles, with `{z}`, `{x}` and `{y}`, as png, jpg, webp, tif or mvt."""
        path = f"{self._path}/tiles/{{z}}/{{x}}/{{y}}.{format or self._format}"
        params = {**self.style, **style, "access_token": self._token}
        return self.server.browser_url + with_query(path, params)

    def to_folium(self, **options: Any) -> folium.TileLayer:
        """The layer for a `folium.Map`. The options are those of `folium.TileLayer`."""
        import folium

        own = {**self._leaflet_options(), "attr": self._credit, "overlay": True}
        return folium.TileLayer(self.tile_url(), **{**own, **options})

    def to_ipyleaflet(self, **options: Any) -> ipyleaflet.TileLayer:
        """The layer for an `ipyleaflet.Map`. The options are those of `ipyleaflet.TileLayer`."""
        import ipyleaflet

        own = {**self._leaflet_options(), "attribution": self._credit}
        return ipyleaflet.TileLayer(url=self.tile_url(), **{**own, **options})

    def _leaflet_options(self) -> dict[str, Any]:
        name = _as_text(self.description["title"])
        return {"name": name, "max_zoom": MAX_ZOOM, "max_native_zoom": self._max_zoom}

    @property
    def _credit(self) -> str:
        return _as_text(self.description.get("attribution") or "Tilery")

    @property
    def _format(self) -> str:
        return str(self.description["format"]) if self.description["kind"] == "archive" else "png"

    @property
    def _max_zoom(self) -> int:
        """The last zoom that has tiles."""
        is_stored = self.description["kind"] == "archive"
        return int(self.description["maxzoom"]) if is_stored else MAX_ZOOM

    @cached_property
    def _token(self) -> str | None:
        """The token for addresses, which are saved with a notebook. It is never one that writes."""
        if self.server._read_token is None:
            try:
                Client(self.server.url, None).json(self._path)
            except TileryError as error:
                if error.status != 401:
                    raise
                cause = "an address would show a token that can write; give connect a read_token"
                raise TileryError(cause) from None
        return self.server._read_token


def _as_text(text: str) -> str:
    """Text for Leaflet, which takes HTML, and for folium, which takes a Jinja template."""
    return html.escape(text).replace("{", "&#123;")
