"""Remote FlatGeobuf and GeoParquet: single files read by ranges, and prefixes of files."""

import io
import re

import numpy as np
import pytest
from support.items import items
from support.origin import web_server
from support.server import Layer, rgba, values
from support.towns import buildings, city_tile, trips
from support.vector_files import column

ON_DISK = ("--max-in-memory-file", "100KiB")


@pytest.fixture(params=["fgb", "covering.parquet", "native.parquet"])
def houses(request, tmp_path):
    frame, path = buildings(20_000).to_crs(2154), tmp_path / f"houses.{request.param}"
    frame = frame.iloc[frame.hilbert_distance().argsort()].reset_index(drop=True)
    if request.param == "fgb":
        frame.to_file(path)
    elif request.param == "covering.parquet":
        frame.to_parquet(path, row_group_size=250, write_covering_bbox=True)
    else:
        frame.to_parquet(path, row_group_size=250, geometry_encoding="geoarrow")
    return path


def fetched_bytes(origin):
    ranges = [re.findall(r"\d+", request.headers["Range"]) for request in origin.requests]
    return sum(int(last) - int(first) + 1 for first, last in ranges)


def close_up(layer):
    tile = city_tile(14)
    features = layer.get("/features.geojson", bbox="2.345,48.845,2.355,48.855", filter="floors > 2")
    assert features.json()["features"]
    counts = values(layer.tile(tile, ".tif", merge="sum", attribute="height"))
    return features.content, layer.tile(tile, ".mvt").content, rgba(layer.tile(tile)), counts


def test_small_windows_are_read_by_ranges_and_a_large_one_downloads(start, houses):
    local = start().upload(houses, "houses")
    wanted, overview = (
        close_up(local),
        values(local.tile(city_tile(4), ".tif", merge="count", all_touched=True)),
    )
    with web_server(houses.parent) as origin:
        flags, definition = (
            ("--allow", origin.url, *ON_DISK),
            {"type": "Source", "url": f"{origin.url}/{houses.name}"},
        )
        server = start(*flags)
        server.ask("PUT", "/layers/houses", json=definition)
        layer = Layer(server, "houses")
        assert layer.get().json()["feature_count"] == 20_000
        np.testing.assert_equal(close_up(layer), wanted)
        assert fetched_bytes(origin) < houses.stat().st_size / 4
        np.testing.assert_equal(
            values(layer.tile(city_tile(4), ".tif", merge="count", all_touched=True)), overview
        )
        assert fetched_bytes(origin) > houses.stat().st_size

        origin.requests.clear()
        layer = Layer(start(*flags), "houses")
        np.testing.assert_equal(close_up(layer), wanted)
        assert fetched_bytes(origin) <= 1 << 17


def test_items_with_no_geometry_are_found_in_any_row_group(start, tmp_path):
    frame, path = buildings(5000), tmp_path / "houses.parquet"
    frame = frame.iloc[frame.hilbert_distance().argsort()].reset_index(drop=True)
    frame.loc[[7, 4000], "geometry"] = None
    frame.to_parquet(path, row_group_size=250, write_covering_bbox=True)
    with web_server(tmp_path) as origin:
        server = start("--allow", origin.url, *ON_DISK)
        layer = server.define({"type": "Source", "url": f"{origin.url}/{path.name}"})
        assert [feature["id"] for feature in items(layer, bbox="-50,0,-49,1")] == [7, 4000]
    assert "importing" not in server.log()


def test_a_file_too_large_to_download_still_shows_close_up(start, houses):
    with web_server(houses.parent) as origin:
        server = start("--allow", origin.url, *ON_DISK, "--max-download", "1MiB")
        layer = server.define({"type": "Source", "url": f"{origin.url}/{houses.name}"})
        assert rgba(layer.tile(city_tile(14))).any()
        assert "--max-download" in layer.problem("/statistics", 413)


def test_a_large_file_with_no_index_is_downloaded(start, tmp_path):
    (frame := trips(5000)).to_file(tmp_path / "trips.geojson")
    with web_server(tmp_path) as origin:
        server = start("--allow", origin.url, *ON_DISK)
        layer = server.define({"type": "Source", "url": f"{origin.url}/trips.geojson"})
        assert column(layer, "fare") == frame["fare"].tolist()
        assert layer.get("/source").content == (tmp_path / "trips.geojson").read_bytes()
        assert server.log().count("indexed a vector layer on disk") == 1


def test_a_prefix_of_geoparquet_files_is_one_layer(start, bucket):
    parts = [trips(30, seed) for seed in range(2)]
    for month, part in enumerate(parts):
        part.to_parquet(body := io.BytesIO())
        bucket.put(f"trips/month=0{month}/part.parquet", body.getvalue())
    bucket.put("trips/_SUCCESS", b"")
    flags = ("--allow", bucket.url)
    layer = start(*flags, env=bucket.env).define({"type": "Source", "url": f"{bucket.url}/trips/"})
    assert column(layer, "fare") == [*parts[0]["fare"], *parts[1]["fare"]]
    again = Layer(start(*flags, env=bucket.env), layer.name)
    assert column(again, "month") == ["00"] * 30 + ["01"] * 30
    assert "indexed a vector layer" not in again.server.log()
