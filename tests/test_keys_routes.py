"""Every route of /openapi.json, asked by a narrow key and with none.

Two servers have the same keys and layers, but only one has the secret layers, files and jobs.
Whoever may not read those must get the same replies from both, whatever they ask for. A route that
is missing from ROUTES fails the tests, so a new one must be added there, with what it shows.
"""

import json
import re
from dataclasses import dataclass, field
from urllib.parse import urlencode

import morecantile
import pytest
from shapely import box
from shapely.geometry import mapping
from support import keys, maps
from support.keys import BOUNDS, PLACE, TILE, ask_as
from support.server import ended_job

SETTINGS = keys.settings(
    public=["open-*"],
    narrow=(["mine-*"], ["data", "write"]),
    pictures=(["*"], ["tiles"]),
)
# What stands for a route's first and second layer. mine-mix is a stack that has a secret layer.
TARGETS = [
    ("secret-dem", "mine-zones"),
    ("secret-zones", "mine-zones"),
    ("secret-cube", "mine-zones"),
    ("secret-map", "mine-zones"),
    ("mine-dem", "secret-zones"),
    ("open-dem", "secret-zones"),
    ("mine-mix", "mine-zones"),
    ("mine-dem,secret-zones", "mine-zones"),
]
FILES = {"cog": "dem.tif", "stac": "item.json", "mosaicjson": "mosaic.json", "zarr": "cube.nc"}
CUBE = {"variable": "secret_field", "sel": "time=2024-01-01"}
FEATURE = {"type": "Feature", "properties": {}, "geometry": mapping(box(10.2, 45.2, 10.8, 45.8))}


@dataclass
class Route:
    """One way to call the operations whose method and path match `pattern`."""

    pattern: str
    shows: str
    """`nothing` of any layer, `tiles`, `data`, or `write` for a route that changes something."""
    values: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    body: object = None


def images(pattern, data=("tif", "mvt")):
    """An image route: in colours, in the formats that hold data, and as encoded heights."""
    return [
        Route(pattern, "tiles"),
        *(Route(pattern, "data", {"format": extension}) for extension in data),
        Route(pattern, "data", query={"algorithm": "terrainrgb"}),
    ]


def wms(pattern, query):
    """Each operation of WMS, and a map's formats and styles that hold data."""
    return [
        Route(pattern, "tiles", query={"request": "GetCapabilities"}),
        Route(pattern, "tiles", query=query),
        Route(pattern, "tiles", query=query | {"exceptions": "INIMAGE"}),
        Route(pattern, "tiles", query=query | {"request": "GetLegendGraphic"}),
        Route(pattern, "data", query=query | {"request": "GetFeatureInfo"}),
        Route(pattern, "data", query=query | {"format": "image/geotiff"}),
        Route(pattern, "data", query=query | {"algorithm": "terrainrgb"}),
    ]


LAYER = r"(/layers/{id}|/overlay/{op}/{left}/{right})"
WMTS_TILE = (
    rf"GET (/wmts/1.0.0/{{layer}}|{LAYER}/wmts)"
    r"/default/{tileMatrixSet}/{tileMatrix}/{tileRow}/{tileCol}"
)
WMTS = {
    "service": "WMTS",
    "version": "1.0.0",
    "layer": "{id}",
    "style": "default",
    "format": "image/png",
    "tilematrixset": "WebMercatorQuad",
    "tilematrix": TILE.z,
    "tilerow": TILE.y,
    "tilecol": TILE.x,
}
WMTS_INFO = {"request": "GetFeatureInfo", "i": 9, "j": 9, "infoformat": "application/json"}
WMS = {"version": "1.3.0", "crs": "CRS:84", "bbox": ",".join(map(str, BOUNDS)), "i": 9, "j": 9}
WMS |= {"width": 16, "height": 16, "format": "image/png", "request": "GetMap"}
WMS_LAYERS = dict.fromkeys(["layers", "query_layers", "layer"], "{id}")
COLLECTION = r"GET /ogc/collections/{collectionId}"
OGC_TILE = r"/tiles/{tileMatrixSetId}/{tileMatrix}/{tileRow}/{tileCol}"
FAMILY = r"/(cog|stac|mosaicjson|zarr)"
FILE_IMAGE = (
    rf"(GET|POST) {FAMILY}/(tiles/[^.]*{{y}}|preview|bbox/[^/]*|feature)(/{{width}}x{{height}})?"
)

ROUTES = [
    Route(r"GET /(healthz|readyz|openapi.json)?", "nothing"),
    Route(r"GET /ogc(/api|/conformance|/tileMatrixSets(/{tileMatrixSetId})?)?", "nothing"),
    Route(r"GET /(colorMaps(/{colorMapId})?|tileMatrixSets(/{tileMatrixSetId})?)", "nothing"),
    Route(r"GET /(layers|metrics|ogc/collections|wmts/1.0.0/WMTSCapabilities.xml)", "tiles"),
    Route(rf"GET {LAYER}(/style|/legend.png|/legend.json|/tilejson.json|/style.json)?", "tiles"),
    Route(r"GET /layers/{id}/sprites/{sprite}", "tiles", {"sprite": "default.json"}),
    *images(rf"GET {LAYER}/tiles(/{{grid}})?/{{z}}/{{x}}/{{y}}(@2x)?.{{format}}"),
    *images(rf"GET {LAYER}/(preview|bbox/[^/]*/{{width}}x{{height}}).{{format}}", ["tif"]),
    Route(rf"GET {LAYER}/(source|statistics|(point|timeseries)/{{lon}},{{lat}})", "data"),
    Route(rf"GET {LAYER}/features.{{format}}", "data", {"format": "geojson"}),
    Route(r"GET /zonal/{source}/{polygons}", "data"),
    Route(r"(PUT|DELETE) /layers/{id}/style", "write", body={}),
    Route(r"(PUT|DELETE) /layers/{id}", "write", body={"type": "Stack", "layers": ["mine-dem"]}),
    Route(r"PATCH /layers/{id}", "write", body={"title": "Changed"}),
    Route(r"GET /jobs(/{job})?", "tiles"),
    Route(r"GET /jobs/{job}/archive", "data"),
    Route(r"POST /jobs|DELETE /jobs/{job}", "write", body={"layer": "{id}", "zoom": 1}),
    Route(rf"GET {LAYER}/WMTSCapabilities.xml", "tiles"),
    Route(rf"GET {LAYER}?/wmts", "tiles", query={"service": "WMTS", "request": "GetCapabilities"}),
    Route(rf"GET {LAYER}?/wmts", "tiles", query=WMTS | {"request": "GetTile"}),
    Route(rf"GET {LAYER}?/wmts", "data", query=WMTS | WMTS_INFO),
    *images(WMTS_TILE + ".{format}"),
    Route(WMTS_TILE + "/{j}/{i}.{format}", "data", {"format": "json"}),
    Route(COLLECTION + r"((/map|/coverage)?/tiles(/{tileMatrixSetId})?)?", "tiles"),
    *wms("GET /wms", WMS | WMS_LAYERS),
    *wms(rf"GET {LAYER}/wms", WMS),
    Route(COLLECTION + "/items(/{featureId})?", "data", {"featureId": 0}),
    Route(COLLECTION + "/map" + OGC_TILE, "tiles"),
    Route(COLLECTION + "/coverage" + OGC_TILE, "data"),
    Route(COLLECTION + OGC_TILE, "data", query={"f": "mvt"}),
    # A PNG of TiTiler's may have 16 bits, so a picture needs a stretch.
    Route(FILE_IMAGE + "(.{format})?", "tiles", query={"rescale": "0,400"}, body=FEATURE),
    Route(FILE_IMAGE + ".{format}", "data", {"format": "tif"}, body=FEATURE),
    Route(FILE_IMAGE + ".{format}", "data", {"format": "npy"}, body=FEATURE),
    Route(FILE_IMAGE + ".{format}", "data", query={"algorithm": "terrarium"}, body=FEATURE),
    Route(rf"GET {FAMILY}/({{tileMatrixSetId}}/tilejson.json|WMTSCapabilities.xml)", "tiles"),
    Route(rf"(GET|POST) {FAMILY}/(statistics|point/{{lon}},{{lat}})", "data", body=FEATURE),
    Route(rf"GET {FAMILY}(/info(.geojson)?|(/.*)?/assets|/asset_statistics|/dataset/.*)?", "data"),
]


def write_secret_files(folder):
    folder.mkdir()
    dem = keys.write_dem(folder / "dem.tif", 7000)
    keys.write_cube(folder / "cube.nc", "secret_field")
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": "secret",
        "bbox": BOUNDS,
        "geometry": mapping(box(*BOUNDS)),
        "properties": {"datetime": "2024-01-01T00:00:00Z"},
        "links": [],
        "assets": {"dem": {"href": str(dem), "type": "image/tiff; application=geotiff"}},
    }
    quadkey = morecantile.tms.get("WebMercatorQuad").quadkey(TILE)[:5]
    mosaic = {"mosaicjson": "0.0.3", "minzoom": 5, "maxzoom": 12, "bounds": BOUNDS}
    (folder / "item.json").write_text(json.dumps(item))
    (folder / "mosaic.json").write_text(json.dumps(mosaic | {"tiles": {quadkey: [str(dem)]}}))


class Servers:
    """`full` has the secrets, and `bare` does not."""

    def __init__(self, binary, folder):
        self.files = folder / "full/secret"
        for name in ("full", "bare"):
            (folder / name).mkdir()
        self.full, self.bare = (
            keys.start_with_keys(binary, folder / name, SETTINGS) for name in ("full", "bare")
        )
        dem = keys.write_dem(folder / "dem.tif")
        for server in (self.full, self.bare):
            server.upload(dem, "mine-dem")
            server.upload(dem, "open-dem")
            server.send(keys.zones("my"), "mine-zones")
        write_secret_files(self.files)
        self.full.upload(self.files / "dem.tif", "secret-dem")
        self.full.upload(self.files / "cube.nc", "secret-cube")
        self.full.send(keys.zones("secret"), "secret-zones")
        icons = {"id": "a", "type": "symbol", "source": "s", "layout": {"icon-image": "red"}}
        style = keys.map_of("secret-zones", icons, sprite=maps.write_sprite(self.files))
        self.full.ask("PUT", "/layers/secret-map", json=style)
        stack = {"type": "Stack", "layers": ["mine-dem", "secret-zones"]}
        self.full.ask("PUT", "/layers/mine-mix", json=stack)
        started = self.full.ask("POST", "/jobs", json={"layer": "mine-mix", "zoom": 5})
        self.job = started.json()["id"]
        assert ended_job(self.full, self.job)["state"] == "done"
        paths = self.full.get("/openapi.json").json()["paths"]
        self.operations = [f"{verb.upper()} {path}" for path in paths for verb in paths[path]]

    def calls(self, *kinds):
        """Each operation with each of its routes that shows one of `kinds`, and the requests."""
        for operation in self.operations:
            for route in ROUTES:
                if route.shows in kinds and matches(route, operation):
                    requests = (self.request(operation, route, *pair) for pair in TARGETS)
                    yield operation, route, list(dict.fromkeys(requests))

    def request(self, operation, route, first, second):
        method, path = operation.split()
        values = (
            dict.fromkeys(["id", "layer", "collectionId", "left", "source"], first)
            | dict.fromkeys(["right", "polygons"], second)
            | dict.fromkeys(["grid", "tileMatrixSet", "tileMatrixSetId"], "WebMercatorQuad")
            | dict.fromkeys(["width", "height", "i", "j"], 16)
            | dict(zip(["x", "y", "z"], TILE, strict=True))
            | dict(zip(["tileCol", "tileRow", "tileMatrix"], TILE, strict=True))
            | dict(zip(["west", "south", "east", "north"], BOUNDS, strict=True))
            | dict(zip(["minx", "miny", "maxx", "maxy"], BOUNDS, strict=True))
            | dict(zip(["lon", "lat"], PLACE, strict=True))
            | {"op": "clip", "format": "png", "job": self.job, "colorMapId": "viridis"}
            | {"part": "keys", "coordinate": "lat"}
            | route.values
        )
        query = {name: str(value).format(**values) for name, value in route.query.items()}
        if file := FILES.get(path.split("/")[1]):
            query["url"] = self.files / file
            query |= {"item.json": {"assets": "dem"}, "cube.nc": CUBE}.get(file, {})
        has_body = route.body is not None and method not in ("GET", "DELETE")
        body = json.dumps(route.body).replace("{id}", first) if has_body else None
        return method, path.format(**values) + ("?" + urlencode(query) if query else ""), body


def matches(route, operation):
    # In a pattern, braces and dots stand for themselves, but for `.*`.
    return re.fullmatch(re.sub(r"[{}]|\.(?![*\]])", r"\\\g<0>", route.pattern), operation)


def seen(server, key, request):
    """All that a caller learns from a reply, but for the server's port and the times."""
    method, path, body = request
    reply = ask_as(server, key, method, path, data=body)
    headers = [reply.headers.get(name) for name in ("Content-Type", "Cache-Control", "Location")]
    return reply.status_code, headers, reply.content.replace(server.url.encode(), b"")


@pytest.fixture(scope="module")
def servers(binary, tmp_path_factory):
    servers = Servers(binary, tmp_path_factory.mktemp("keys"))
    yield servers
    servers.full.stop()
    servers.bare.stop()


def test_every_route_is_known_here(servers):
    operations = servers.operations
    assert [name for name in operations if not any(matches(it, name) for it in ROUTES)] == []
    assert [it for it in ROUTES if not any(matches(it, name) for name in operations)] == []


def test_the_requests_reach_the_secrets_and_values_need_the_data_right(servers):
    """This also fills the tile cache for the next test, and shows that its requests are sound."""
    faults = []
    for operation, route, requests in servers.calls("tiles", "data"):
        for request in requests:
            reply = seen(servers.full, "admin", request)
            if reply[0] == 200 and reply != seen(servers.bare, "admin", request):
                status = seen(servers.full, "pictures", request)[0]
                if status != (403 if route.shows == "data" else 200):
                    faults.append(f"{request[:2]} gave {status} to a key for tiles")
                break
        else:
            faults.append(f"{operation} showed no secret even with --token: {request} {reply}")
    assert not faults, "\n".join(faults)


def is_own_change(request):
    """Whether the narrow key would change its own layer, or take an id that is its to take."""
    method, path, body = request
    is_job = method == "POST" and json.loads(body)["layer"] == "mine-dem"
    is_put = (method, path) == ("PUT", "/layers/mine-mix")
    return is_job or is_put or path.split("/")[2:3] == ["mine-dem"]


@pytest.mark.parametrize("key", ["narrow", None])
def test_hidden_layers_look_as_if_they_did_not_exist(servers, key):
    faults, before = [], servers.full.get("/layers").json()
    for _, route, requests in servers.calls("nothing", "tiles", "data", "write"):
        for request in requests:
            if route.shows == "write" and is_own_change(request):
                continue
            full, bare = (seen(server, key, request) for server in (servers.full, servers.bare))
            is_named = "secret" in str(request) or "mine-mix" in str(request)
            if full != bare or (not is_named and re.search(rb"secret|mine-mix", full[2])):
                faults.append(f"{request[:2]}: {str(full)[:300]}, and not {str(bare)[:300]}")
    assert not faults, "\n".join(faults)
    assert servers.full.get("/layers").json() == before
    assert servers.full.get(f"/jobs/{servers.job}/archive").content


def test_an_unknown_token_gets_nothing(servers):
    answered = {
        operation
        for operation, _, requests in servers.calls("nothing", "tiles", "data", "write")
        if seen(servers.full, "unknown", requests[-1])[0] != 401
    }
    assert answered == {"GET /", "GET /healthz", "GET /readyz"}
