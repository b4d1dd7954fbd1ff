"""The ways in which the soak's layers change, and the record of their versions."""

import json
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import requests
import soak_layers as layers
from soak_layers import Pixels, Tile
from soak_readings import BURN, GREY, decoded

ADMIN_TOKEN, READER_TOKEN = "the-soak-may-write", "the-soak-may-read"
# Seconds to wait for an answer or a change. It is not a measure of speed.
PATIENCE = 600
TABLE = "tilery_soak"


@dataclass
class Site:
    """The server under load, with its files and its database."""

    folder: Path
    database: str | None
    url: str = ""
    process: "subprocess.Popen[bytes] | None" = None

    def session(self, token: str) -> requests.Session:
        session = requests.Session()
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {token}"
        return session

    def put_file(self, name: str, content: bytes) -> None:
        """Writes under a hidden name and then renames, as the manual advises."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        hidden = path.with_name(f".{path.name}.part")
        hidden.write_bytes(content)
        hidden.rename(path)

    def write_settings(self, version: int) -> None:
        """The readers' key reaches every layer but `hidden`."""
        text = f"""
            token = "{ADMIN_TOKEN}"
            paths = ["watched"]
            keys.reader = {{ token = "{READER_TOKEN}", layers = ["soak-*"], rights = ["data"] }}
            layers.hidden.url = "scenes/0.tif"
            layers.soak-sheets = {{ type = "Mosaic", url = "sheets" }}
            layers.soak-declared.url = {json.dumps(str(layers.scene_path(self.folder, version)))}
        """
        if self.database:
            text += f'layers.soak-postgis = {{ url = "{self.database}", table = "{TABLE}" }}'
        self.put_file("tilery.toml", text.encode())

    def sql(self, statements: str) -> None:
        """Runs statements as one transaction."""
        command = ["psql", "--no-psqlrc", "--quiet", "--command", statements, str(self.database)]
        subprocess.run(command, check=True)

    def prepare(self) -> None:
        """Writes version 0 of the layers that are not uploaded."""
        (self.folder / "watched").mkdir()
        for scene in range(layers.SCENES):
            self.put_file(f"scenes/{scene}.tif", layers.coarse_file(scene))
        for sheet in range(layers.SHEETS_ACROSS**2):
            self.put_file(f"sheets/{sheet}.tif", layers.sheet_file(0, sheet))
        self.write_settings(0)
        if self.database:
            columns = "cell int PRIMARY KEY, v int, geom geometry(Polygon, 3857)"
            self.sql(f"""
                CREATE TABLE {TABLE} ({columns}); CREATE INDEX ON {TABLE} USING gist (geom);
                INSERT INTO {TABLE} {layers.squares_sql(0)}""")


@dataclass(eq=False)
class Slot:
    """A layer that one writer replaces, and perhaps deletes and makes again under a new id."""

    # What readings ask for it by.
    role: str
    # Gives a layer with this id a version, or for None deletes it. It returns once that shows.
    change: Callable[[requests.Session, str, int | None], None]
    # A layer that others are made of, or that is declared, cannot be deleted.
    keeps_id: bool = False
    # While such a layer's file changes, a request may get 422.
    is_in_place: bool = False
    # Each id and version that was sent, in order. A delete has no version.
    history: list[tuple[str, int | None]] = field(default_factory=list)
    # The last of those that the server has answered.
    answered: int = -1

    def name(self, since: int) -> str:
        return self.history[since][0]

    def versions(self, since: int) -> list[int | None]:
        """What a request that began then may show."""
        return [version for name, version in self.history[since:] if name == self.name(since)]


def map_style() -> dict[str, Any]:
    """The zones, each in the grey of its value, over a raster."""
    grey = ["rgb", *[["get", "v"]] * 3]
    return {
        "version": 8,
        "sources": {
            "raster": {"type": "raster", "url": f"tilery://soak-first?{GREY}"},
            "zones": {"type": "vector", "url": "tilery://soak-zones"},
        },
        "layers": [
            {"id": "below", "type": "raster", "source": "raster"},
            {"id": "above", "type": "fill", "source": "zones", "paint": {"fill-color": grey}},
        ],
    }


def stored_slots(site: Site) -> list[Slot]:
    """The layers that change through PUT and DELETE. Members come before what is made of them."""

    def uploaded(role: str, content: Callable[[int], bytes], query: str = "") -> Slot:
        def change(session: requests.Session, name: str, version: int | None) -> None:
            method, path = ("DELETE", name) if version is None else ("PUT", f"{name}?{query}")
            body = None if version is None else content(version)
            reply = session.request(
                method, f"{site.url}/layers/{path}", data=body, timeout=PATIENCE
            )
            if not reply.ok:
                raise RuntimeError(f"{method} {path} gave {reply.status_code}: {reply.text}")

        return Slot(role, change)

    members = [
        *(uploaded(role, layers.raster_file) for role in ("first", "second")),
        uploaded("third", layers.coarse_file),
        uploaded("zones", layers.vector_file),
        uploaded("rates", layers.table_file, "geometry=none"),
        uploaded("points", layers.points_file, "crs=EPSG:3857"),
    ]
    for slot in members:
        slot.keeps_id = True
    bands = {"a": {"layer": "soak-first"}, "b": {"layer": "soak-third"}}
    summed = {"attribute": "v", "stats": ["sum"]}
    definitions = {
        "bands": {"type": "Bands", "bands": bands},
        "composite": {"type": "Mosaic", "layers": ["soak-first", "soak-second", "soak-third"]},
        "join": {"type": "Join", "layer": "soak-zones", "table": "soak-rates", "on": "cell"},
        "summary": {"type": "Summary", "source": "soak-points", "zones": "soak-zones", **summed},
        "map": map_style(),
    }

    def as_json(definition: object, _version: int) -> bytes:
        return json.dumps(definition).encode()

    return [
        *members,
        *(uploaded("raster", layers.raster_file) for _ in range(3)),
        *(uploaded("vector", layers.vector_file) for _ in range(3)),
        *(uploaded("cube", layers.cube_file) for _ in range(3)),
        uploaded("stac", partial(layers.stac_file, site.folder)),
        uploaded("mosaicjson", partial(layers.mosaicjson_file, site.folder)),
        uploaded("ramp", layers.ramp_file),
        *(uploaded(role, partial(as_json, body)) for role, body in definitions.items()),
    ]


def slots_in_place(site: Site) -> list[Slot]:
    """The layers whose file, table or declaration changes, which the server must notice."""

    def noticed(
        role: str,
        write: Callable[[str, int | None], None],
        values: Callable[[int, Tile], Pixels],
        query: str = GREY,
    ) -> Slot:
        def change(session: requests.Session, name: str, version: int | None) -> None:
            tile = Tile(0, 0, 0)
            address = f"{site.url}/layers/{name}/{tile.path()}.png?{query}"
            # A table's new rows show in an uncached tile before the cached ones are dropped.
            old_etag = session.get(address, timeout=PATIENCE).headers.get("ETag")

            def is_shown() -> bool:
                reply = session.get(address, timeout=PATIENCE)
                if version is None or not reply.ok:
                    return version is None and reply.status_code == 404
                is_right = (decoded(reply) == values(version, tile)).all()
                return bool(is_right) and reply.headers["ETag"] != old_etag

            write(name, version)
            deadline = time.monotonic() + PATIENCE
            while not is_shown():
                if time.monotonic() > deadline:
                    raise RuntimeError(f"version {version} of {name} never showed")
                time.sleep(0.1)

        return Slot(role, change, is_in_place=True)

    def write_watched(name: str, version: int | None) -> None:
        if version is None:
            (site.folder / f"watched/{name}.tif").unlink()
        else:
            site.put_file(f"watched/{name}.tif", layers.coarse_file(version))

    def write_sheet(_name: str, version: int | None) -> None:
        site.put_file("sheets/0.tif", layers.sheet_file(version or 0, 0))

    def declare(_name: str, version: int | None) -> None:
        site.write_settings(version or 0)
        assert site.process
        site.process.send_signal(signal.SIGHUP)

    def write_rows(_name: str, version: int | None) -> None:
        site.sql(f"DELETE FROM {TABLE}; INSERT INTO {TABLE} {layers.squares_sql(version or 0)}")

    declared = [
        noticed("sheets", write_sheet, layers.sheet_values),
        noticed("declared", declare, layers.scene_values),
    ]
    if site.database:
        declared.append(noticed("postgis", write_rows, layers.vector_values, f"{BURN}=v"))
    for slot in declared:
        slot.keeps_id, slot.history, slot.answered = True, [(f"soak-{slot.role}", 0)], 0
    return [noticed("watched", write_watched, layers.raster_values), *declared]
