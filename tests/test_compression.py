"""Vector tiles and documents are gzipped for clients that accept it."""

import gzip
import zlib

import pytest
import shapely
from support import cases
from support.features import geojson
from support.seeding import mbtiles

POINTS = geojson(shapely.points(range(5000), 5), n=range(5000))


def sent(server, path, accepted, **headers):
    """The headers, and the body as it crossed the wire."""
    headers = {"Accept-Encoding": accepted, **headers}
    reply = server.session.get(server.url + path, headers=headers, stream=True)
    assert reply.ok
    return reply.headers, reply.raw.read()


@pytest.mark.parametrize(
    "path",
    [
        "/layers/a/tiles/0/0/0.mvt",
        "/ogc/collections/a/tiles/WebMercatorQuad/0/0/0",
        "/layers",
        "/layers/a/tilejson.json",
        "/layers/a/features.geojson",
        "/layers/a/WMTSCapabilities.xml",
        "/zonal/dem/zones?format=csv",
        "/openapi.json",
    ],
)
def test_text_and_vector_tiles_are_compressed(start, write, path):
    server = start()
    server.send(POINTS, "a")
    server.upload(write(cases.pattern()), "dem")
    server.send(geojson([shapely.box(0, 0, 20, 60)] * 9, "EPSG:4326"), "zones")
    headers, plain = sent(server, path, None)
    assert "Content-Encoding" not in headers and "Accept-Encoding" in headers["Vary"]
    for refusing in ("identity", "br", "gzip;q=0", "gzip;q=0.1, identity"):
        assert sent(server, path, refusing)[1] == plain
    for accepting in ("gzip", "gzip, deflate, br, zstd", "br;q=1.0, gzip;q=0.8"):
        headers, body = sent(server, path, accepting)
        assert headers["Content-Encoding"] == "gzip" and "Accept-Encoding" in headers["Vary"]
        assert gzip.decompress(body) == plain and len(body) < len(plain)


def test_a_vector_tile_is_compressed_once_and_revalidates(start):
    server, path = start(), "/layers/a/tiles/0/0/0.mvt"
    server.send(POINTS, "a")
    tag = sent(server, path, "gzip")[0]["ETag"]
    encodings = server.metric("stage_duration_seconds_count", stage="encode")
    for accepted in ("gzip", None, "gzip"):
        assert sent(server, path, accepted)[0]["X-Tilery-Cache"] == "hit"
    assert server.metric("stage_duration_seconds_count", stage="encode") == encodings
    known = server.ask("GET", path, 304, headers={"If-None-Match": tag})
    assert tag.startswith("W/") and "Accept-Encoding" in known.headers["Vary"]


def test_images_empty_tiles_and_source_files_are_left_alone(start):
    server = start()
    server.send(POINTS, "a")
    for path in ("tiles/0/0/0.png", "tiles/9/0/0.mvt", "source"):
        assert "Content-Encoding" not in sent(server, f"/layers/a/{path}", "gzip")[0]


@pytest.mark.parametrize(
    "pack", [bytes, zlib.compress, lambda tile: gzip.compress(tile, 9, mtime=7)]
)
def test_an_archives_tile_is_sent_as_stored_or_as_the_client_needs(start, tmp_path, pack):
    server, path = start(), "/layers/b/tiles/0/0/0.mvt"
    tile = server.send(POINTS).get("/tiles/0/0/0.mvt").content
    server.upload(mbtiles(tmp_path / "b.mbtiles", {(0, 0, 0): pack(tile)}), "b")
    body = sent(server, path, "gzip")[1]
    assert gzip.decompress(body) == sent(server, path, None)[1] == tile
    assert body == pack(tile) or pack in (bytes, zlib.compress)
