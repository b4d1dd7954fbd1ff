"""A request that succeeds for each route of the OpenAPI document."""

import json

import shapely
from support import cases, cubes, maps
from support.features import geojson
from support.server import ended_job

PLOT = shapely.box(13.83, 47.97, 13.85, 47.99)
BOX = dict(zip(["west", "south", "east", "north"], PLOT.bounds, strict=True))
JOB = {"layer": "dem", "zoom": "0-1"}
VARIABLES = {
    **dict.fromkeys(["id", "layer", "collectionId", "left", "right", "polygons"], "plots"),
    **dict.fromkeys(["grid", "tileMatrixSet", "tileMatrixSetId"], "WebMercatorQuad"),
    **dict.fromkeys(["z", "x", "y", "tileMatrix", "tileRow", "tileCol"], 0),
    **BOX,
    **dict(zip(["minx", "miny", "maxx", "maxy"], PLOT.bounds, strict=True)),
    **{"source": "dem", "op": "clip", "format": "png", "colorMapId": "viridis"},
    **{"lon": 13.84, "lat": 47.98, "i": 137, "j": 88, "width": 20, "height": 20},
    **{"featureId": 0, "part": "keys", "coordinate": "lat", "sprite": "default.json"},
}


class Samples:
    def __init__(self, server, folder):
        self.server, self.folder, self.file = server, folder, folder / "dem.tif"
        cases.write(self.file, cases.elevation())
        self.features = geojson([PLOT], crs=None, name=["west"], pop=[10])
        item = {"type": "Feature", "stac_version": "1.1.0", "id": "a", "bbox": PLOT.bounds}
        item["assets"] = {"dem": {"href": "dem.tif"}}
        (folder / "stac.json").write_text(json.dumps(item))
        (folder / "mosaicjson.json").write_text(
            '{"mosaicjson": "0.0.3", "tiles": {"": ["dem.tif"]}}'
        )
        cubes.save(cubes.on_degrees([13.8, 13.85, 13.9], [47.95, 48]), folder / "cube.nc")
        server.upload(self.file, "dem")
        server.send(self.features, "plots")
        server.upload(self.file, "dem-2021")
        server.ask("PUT", "/layers/series", json={"type": "Mosaic", "layers": ["dem-2021"]})
        server.send(self.features, "places")
        pins = maps.layer("symbol", "places", layout={"icon-image": "red"})
        server.ask("PUT", "/layers/pins", json=maps.style(pins, sprite=maps.write_sprite(folder)))
        self.job = server.ask("POST", "/jobs", json=JOB).json()["id"]
        ended_job(server, self.job)

    def variables(self, path):
        formats = {"/features.": "geojson", "{i}": "json"}
        layers = {"/timeseries": "series", "/sprites/": "pins"}
        real = VARIABLES | {"job": self.job}
        real |= next(({"id": name} for part, name in layers.items() if part in path), {})
        return real | next(
            ({"format": extension} for part, extension in formats.items() if part in path), {}
        )

    def source(self, path):
        """The parameters that name a file of ours, if the route is one of TiTiler's."""
        return {
            "cog": {"url": str(self.file)},
            "stac": {"url": str(self.folder / "stac.json"), "assets": "dem"},
            "mosaicjson": {"url": str(self.folder / "mosaicjson.json")},
            "zarr": {"url": str(self.folder / "cube.nc")}
            | ({} if "/dataset/" in path else {"variable": "field"}),
        }.get(path.split("/")[1], {})

    def request(self, verb, path):
        """The address, and the options of `requests`."""
        options = {}
        if path.endswith("/wmts"):
            options["params"] = {"service": "WMTS", "request": "GetCapabilities"}
        if source := self.source(path):
            options["params"] = source
        if verb == "put":
            options["data"] = '{"opacity": 0.5}' if path.endswith("/style") else self.features
        if verb == "patch":
            options["json"] = {"title": "Changed"}
        if (verb, path) == ("post", "/jobs"):
            options["json"] = JOB
        elif verb == "post":
            geometry = shapely.geometry.mapping(PLOT)
            options["json"] = {"type": "Feature", "properties": {}, "geometry": geometry}
        return path.format(**self.variables(path)), options
