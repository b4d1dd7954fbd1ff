"""A server that reads, sums, joins and dissolves on the GPU answers as one on the CPU does."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from support.server import Server


def parquet(cells, **columns):
    pq.write_table(pa.table({"geometry": cells, **columns}), file := io.BytesIO())
    return file.getvalue()


def files():
    random = np.random.default_rng(1)
    seeds = shapely.multipoints(random.uniform(0, 9, (60, 2)))
    zones = shapely.get_parts(shapely.voronoi_polygons(seeds))
    xy = np.vstack([random.uniform(0, 9, (3000, 2)), shapely.get_coordinates(zones)])
    fares = np.where(random.random(len(xy)) < 0.1, np.nan, random.lognormal(2, 3, len(xy)))
    seats, paid = random.integers(1, 5, len(xy)), random.choice(["card", "cash"], len(xy))
    lines = shapely.linestrings(xy[:300, None] + random.normal(0, 0.2, (300, 3, 2)))
    roads = shapely.to_wkb([*lines, shapely.geometrycollections(lines[:2])]).tolist()
    return {
        "zones": parquet(shapely.to_wkb(zones), state=np.arange(len(zones)) // 20),
        "trips": parquet(shapely.to_wkb(shapely.points(xy)), fare=fares, seats=seats, paid=paid),
        "roads": parquet([roads[0][:-3], None, *roads]),
    }


@pytest.fixture(scope="module", params=["memory", "disk"])
def servers(request, binary, gpu, tmp_path_factory):
    flags = ["--gpu-memory", "1GiB", *["--max-in-memory-file", "0"] * (request.param == "disk")]
    started = []
    for backend in ("gpu", "cpu"):
        data = tmp_path_factory.mktemp(backend) / "data"
        started.append(Server(binary, data, "--backend", backend, *flags))
        for name, file in files().items():
            started[-1].send(file, name, crs="EPSG:4326")
        summary = {"type": "Summary", "source": "trips", "zones": "zones", "attribute": "fare"}
        started[-1].ask("PUT", "/layers/fares", json=summary)
    yield started
    for server in started:
        server.stop()


def test_parquet_is_decoded_on_the_gpu_but_for_collections_and_damage(servers):
    assert servers[0].metric("gpu_batches_total", kind="wkb") == 3
    assert servers[0].metric("gpu_fallbacks_total") == 2
    for name in ("zones", "trips", "roads"):
        ours, expected = (server.get(f"/layers/{name}/features.geojson") for server in servers)
        assert ours.content == expected.content
    ours, expected = (server.get("/layers/roads").json()["notes"] for server in servers)
    assert ours == expected and "row 1" in str(ours)


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("summary", "/zonal/trips/zones"),
        ("summary", "/zonal/trips/zones?attribute=fare&predicate=within"),
        ("summary", "/zonal/trips/zones?attribute=seats&left.filter=fare>9"),
        ("summary", "/zonal/trips/zones?attribute=paid"),
        ("summary", "/layers/fares/features.geojson"),
        ("join", "/overlay/join/trips/zones/features.geojson"),
        ("join", "/overlay/join/zones/roads/features.geojson?predicate=contains"),
        ("join", "/overlay/intersection/roads/zones/features.geojson"),
        ("overlay", "/layers/zones/features.geojson?dissolve=state"),
    ],
)
def test_an_answer_from_the_gpu_has_the_cpus_bytes(servers, kind, path):
    def counts():
        whole = ("too_large", "busy", "fault")
        declined = sum(servers[0].metric("gpu_fallbacks_total", reason=name) for name in whole)
        return np.array([servers[0].metric("gpu_batches_total", kind=kind), declined])

    before = counts()
    ours, expected = (server.get(path).content for server in servers)
    assert ours == expected and len(ours) > 1000
    assert (counts() - before).tolist() == [1, 0]
