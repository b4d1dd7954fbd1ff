"""Requests to a server, and Python values as its parameters."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener


class TileryError(Exception):
    """A refusal or a failure, with the server's own message."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the server answered."""


class Client:
    """One server's address, and the token for it."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url, self._token = url.rstrip("/"), token
        # A proxy that the environment names cannot reach this machine's loopback.
        is_local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        self._opener = build_opener(ProxyHandler({} if is_local else None))

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """The body of a successful response."""
        address = self.url + with_query(path, params or {})
        request = Request(address, body, dict(headers or {}), method=method)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request) as response:
                content: bytes = response.read()
                return content
        except HTTPError as error:
            raise TileryError(_detail(error), error.code) from None
        except OSError as error:
            cause = getattr(error, "reason", error)
            raise TileryError(f"the server at {self.url} does not answer: {cause}") from None

    def json(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        content = self.request("GET", path, params, headers={"Accept": "application/json"})
        try:
            return json.loads(content)
        except ValueError:
            raise TileryError(f"{self.url}{path} is not JSON") from None


def _detail(error: HTTPError) -> str:
    with error:
        try:
            return str(json.load(error)["detail"])
        except (ValueError, LookupError, TypeError):
            return f"{error.code} {error.reason}"


def with_query(path: str, params: Mapping[str, Any]) -> str:
    """A path with the parameters that are not None."""
    given = [(name, value) for name, value in params.items() if value is not None]
    pairs = [(name, text) for name, value in given for text in _texts(name, value)]
    return f"{path}?{urlencode(pairs, safe=',')}" if pairs else path


def _texts(name: str, value: Any) -> list[str]:
    """The values of a parameter, which is repeated for each."""
    # A stack's parameter has a layer's id in front.
    name = name.rpartition(".")[2]
    if name == "sel" and isinstance(value, Mapping):
        return [f"{dimension}={_text(chosen)}" for dimension, chosen in value.items()]
    if name == "colormap" and isinstance(value, Mapping):
        return [json.dumps({str(key): colour for key, colour in value.items()}, default=_plain)]
    if name == "colormap" and _is_list(value):
        return [json.dumps(value, default=_plain)]
    if name == "datetime" and _is_list(value):
        return ["/".join(".." if end is None else _text(end) for end in value)]
    items = list(value) if _is_list(value) else [value]
    if name == "sel" or any(map(_is_list, items)):
        return [_text(item) for item in items]
    return [_text(items)]


def _is_list(value: Any) -> bool:
    # NumPy's and xarray's scalars claim to be iterable.
    is_scalar = isinstance(value, (str, bytes)) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist()


def _text(value: Any) -> str:
    if _is_list(value):
        return ",".join(map(_text, value))
    if hasattr(value, "coords"):
        value = value.values[()]
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)
