"""What the kept stores were made of, on a plane where a unit is a pixel."""

import contextlib
import json

import numpy as np
from shapely import box
from support import cases
from support.origin import Answer, web_server

PATTERN = cases.pattern(64, 64)
COLOURS = np.stack([cases.pattern(64, 64, phase) for phase in (0, 61, 122)])
# Long strips, so that levels are built for it.
WIDE = np.tile(PATTERN, 17)
FIELDS = [box(8, 8, 40, 40), box(44, 4, 60, 24)]
FLOOD = box(24, 16, 52, 56)

# The rest came with format 2.
IN_PLACE = ["outside/placed.tif", "outside/hiding.tif", "outside/hazards.zip"]
# A stored search has this in place of its API's address, whose port differs with each run.
API = "https://stac.example"
SEARCH = {"collections": ["survey"], "ids": ["a"], "bbox": [0, 0, 1, 1], "datetime": "2024"}


def stac_item(href):
    properties = {"datetime": "2024-05-06T00:00:00Z"}
    item = {"type": "Feature", "stac_version": "1.1.0", "id": "a", "bbox": [0, 0, 0.001, 0.001]}
    return item | {"properties": properties, "assets": {"grey": {"href": href}}}


@contextlib.contextmanager
def stac_api(folder):
    """Answers every search with one item, whose asset is `outside/placed.tif`."""
    with web_server(folder) as api:
        links = [{"rel": "search", "href": "search"}]
        landing = {"stac_version": "1.0.0", "conformsTo": ["core"], "links": links}
        page = {"type": "FeatureCollection", "features": [stac_item("outside/placed.tif")]}
        api.put("/", json.dumps(landing).encode())
        api.put("/search", lambda _: Answer(body=json.dumps(page).encode()))
        yield api
