"""The soak's readers, which check what they get, and its writer."""

import io
import itertools
import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import requests
import shapely
from PIL import Image
from rasterio.io import MemoryFile
from soak_layers import (
    CELLS,
    PIXEL,
    SQUARE,
    Pixels,
    Slot,
    Tile,
    inset,
    raster_file,
    raster_values,
    vector_file,
    vector_values,
)

GREY = "rescale=0,255"
BURN = f"{GREY}&merge=last&attribute"
# The features of the first four rows of cells, in degrees.
NORTH = "bbox=0,-0.0438,1,0"


@dataclass(frozen=True)
class Reading:
    """A kind of request for a tile."""

    kind: str
    # `r` for a raster and `v` for a vector layer, for each that it reads.
    takes: str
    # With their ids as {0} and {1}, and the tile as {tile}.
    address: str
    # Its values from theirs, with 0 for none.
    combine: Callable[..., Pixels] = lambda pixels: pixels


READINGS = [
    *[Reading("raster tiles", "r", f"/layers/{{0}}/{{tile}}.png?{GREY}")] * 5,
    Reading("raster tiles", "r", "/layers/{0}/{tile}.tif"),
    *[Reading("vector tiles", "v", f"/layers/{{0}}/{{tile}}.png?{BURN}=v")] * 3,
    Reading(
        "stack tiles",
        "rv",
        f"/layers/{{0}},{{1}}/{{tile}}.png?{BURN}=v",
        lambda below, above: above + below * (above == 0),
    ),
    Reading(
        "overlay tiles",
        "rv",
        f"/overlay/clip/{{0}}/{{1}}/{{tile}}.png?{GREY}",
        lambda raster, shapes: raster * (shapes > 0),
    ),
    Reading(
        "overlay tiles",
        "vv",
        f"/overlay/intersection/{{0}}/{{1}}/{{tile}}.png?{BURN}=v_1",
        lambda left, right: left * (right > 0),
    ),
    # With a filter, the pieces are cut exactly.
    Reading(
        "overlay tiles",
        "vv",
        f"/overlay/intersection/{{0}}/{{1}}/{{tile}}.png?{BURN}=v_2&filter=v_1>100",
        lambda left, right: right * (left > 100),
    ),
]


def decoded(reply: requests.Response) -> Pixels:
    if reply.headers["Content-Type"] == "image/png":
        pixels = np.asarray(Image.open(io.BytesIO(reply.content)).convert("RGBA"))
        return np.asarray(pixels[..., 0] * (pixels[..., 3] == 255), np.uint8)
    with MemoryFile(reply.content) as memory, memory.open() as file:
        return np.asarray(file.read(1), np.uint8)


def is_intersection(reply: requests.Response, left: int, right: int) -> bool:
    features = reply.json()["features"]
    versions = {
        (feature["properties"]["version_1"], feature["properties"]["version_2"])
        for feature in features
    }
    pieces = shapely.from_geojson([json.dumps(feature["geometry"]) for feature in features])
    degrees = (SQUARE - abs(inset(left) - inset(right))) * np.degrees(PIXEL / 6378137)
    return (
        len(features) == 4 * CELLS
        and versions == {(left, right)}
        and np.allclose(shapely.area(pieces), degrees**2, rtol=1e-3, atol=0)
    )


@dataclass
class Client:
    """One connection, with its own seeded choices and its own counts."""

    url: str
    slots: Sequence[Slot]
    chance: random.Random
    done: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    session: requests.Session = field(default_factory=requests.Session)

    def __post_init__(self) -> None:
        self.session.trust_env = False

    def read(self) -> None:
        if self.chance.random() < 0.02:
            address = f"/overlay/intersection/{{0}}/{{1}}/features.geojson?{NORTH}"
            self.check("overlays as features", "vv", address, is_intersection)
            return
        reading, out = self.chance.choice(READINGS), self.chance.choice([0, 0, 0, 1, 2])
        tile = Tile(out, self.chance.randrange(8 >> out), self.chance.randrange(8 >> out))
        makers = [raster_values if kind == "r" else vector_values for kind in reading.takes]

        def is_right(reply: requests.Response, *versions: int) -> bool:
            parts = (make(version, tile) for make, version in zip(makers, versions, strict=True))
            return np.array_equal(decoded(reply), reading.combine(*parts))

        address = reading.address.replace("{tile}", tile.path())
        self.check(reading.kind, reading.takes, address, is_right)

    def check(self, kind: str, takes: str, address: str, is_right: Callable[..., bool]) -> None:
        """The answer must be right for versions that were current while it was awaited."""
        slots: list[Slot] = []
        for letter in takes:
            suited = [slot for slot in self.slots if slot.is_raster == (letter == "r")]
            slots.append(self.chance.choice([slot for slot in suited if slot not in slots]))
        began = [(slot, slot.answered) for slot in slots]
        path = address.format(*(slot.name(since) for slot, since in began))
        reply = self.session.get(self.url + path, timeout=120)
        possible = list(itertools.product(*(slot.versions(since) for slot, since in began)))
        if reply.status_code == 404 and any(None in versions for versions in possible):
            self.done["reads of deleted layers"] += 1
        elif reply.ok and any(
            is_right(reply, *candidate) for candidate in possible if None not in candidate
        ):
            self.done[kind] += 1
        else:
            detail = "wrong content" if reply.ok else reply.text
            self.faults.append(f"{path} of {possible}: {reply.status_code} {detail}")

    def write(self) -> None:
        """Only one client does this."""
        deleted = [slot for slot in self.slots if slot.history[-1][1] is None]
        slot = self.chance.choice(deleted or self.slots)
        if not deleted and self.chance.random() < 0.25:
            self.send(slot, slot.name(-1), None)
        else:
            self.upload(slot)

    def upload(self, slot: Slot) -> None:
        version = sum(len(other.history) for other in self.slots)
        is_new = not slot.history or slot.history[-1][1] is None
        self.send(slot, f"layer{version}" if is_new else slot.name(-1), version)

    def send(self, slot: Slot, name: str, version: int | None) -> None:
        make = raster_file if slot.is_raster else vector_file
        method, body = ("DELETE", None) if version is None else ("PUT", make(version))
        slot.history.append((name, version))
        reply = self.session.request(method, f"{self.url}/layers/{name}", data=body, timeout=120)
        reply.raise_for_status()
        slot.answered += 1
        self.done[{200: "replacements", 201: "uploads", 204: "deletes"}[reply.status_code]] += 1
