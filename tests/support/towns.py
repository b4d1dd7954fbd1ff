"""Generated buildings and trips, clustered as towns are, and the features of vector tiles."""

import geopandas
import numpy as np
import pyogrio
import shapely

from support.patience import PATIENCE
from support.server import MERCATOR

CITY = (2.35, 48.85)


def positions(random, count):
    """Longitudes and latitudes: half in one city, and the rest in 30 towns around it."""
    towns = np.vstack([CITY, CITY + random.uniform(-2, 2, (30, 2))])
    town = np.where(random.random(count) < 0.5, 0, random.integers(1, len(towns), count))
    return towns[town] + random.normal(0, 1, (count, 2)) * np.where(town, 0.02, 0.08)[:, None]


def trips(count, seed=1):
    random = np.random.default_rng(seed)
    points = shapely.points(positions(random, count))
    fares = np.round(random.lognormal(2.5, 0.6, count), 2)
    return geopandas.GeoDataFrame({"fare": fares}, geometry=points, crs=4326)


def buildings(count, seed=2):
    """Pentagons of 10 to 40 metres across."""
    random = np.random.default_rng(seed)
    angles = random.uniform(0, 7, (count, 1)) + np.linspace(0, 2 * np.pi, 5, endpoint=False)
    radii = random.uniform(5e-5, 2e-4, (count, 1, 1))
    rings = positions(random, count)[:, None] + radii * np.dstack(
        [1.5 * np.cos(angles), np.sin(angles)]
    )
    fields = {
        "height": np.round(random.uniform(3, 60, count), 1),
        "floors": random.integers(1, 20, count),
        "use": random.choice(["house", "shop", "school"], count),
    }
    return geopandas.GeoDataFrame(fields, geometry=shapely.polygons(rings), crs=4326)


def city_tile(zoom):
    return MERCATOR.tile(*CITY, zoom)


def tile_features(layer, tile, folder, **params):
    """A vector tile as GDAL reads it, with the ids in `mvt_id`, and the response."""
    reply, path = layer.tile(tile, ".mvt", **params), folder / f"{tile.z}-{tile.x}-{tile.y}.pbf"
    path.write_bytes(reply.content)
    return pyogrio.read_dataframe(path, CLIP="NO"), reply


def sent_bytes(layer, tile, **params):
    """The size of a vector tile on the wire."""
    url = f"{layer.server.url}{layer.path}/tiles/{tile.z}/{tile.x}/{tile.y}.mvt"
    with layer.server.session.get(url, params=params, stream=True, timeout=PATIENCE) as reply:
        assert reply.headers["Content-Encoding"] == "gzip"
        return len(reply.raw.read())
