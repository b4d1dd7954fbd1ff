"""The life of a large vector layer's indexed file, and data sets of many GeoParquet files."""

import itertools
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
from support.seeding import in_folder
from support.server import Layer, environment, wait_until
from support.towns import buildings, city_tile, trips
from support.vector_files import column, features

ON_DISK = ("--max-in-memory-file", "1")
INDEXED = "indexed a vector layer on disk"


def indexed_files(server):
    return sorted((server.data / "derived").iterdir())


def shown(layer):
    tiles = [layer.tile(city_tile(9), suffix).content for suffix in (".png", ".mvt")]
    return [*tiles, layer.get("/features.geojson").content]


@pytest.fixture
def houses(tmp_path):
    buildings(2000).to_parquet(path := tmp_path / "houses.parquet", row_group_size=200)
    return path


def test_a_restart_reads_no_source_again(start, houses):
    server = start(houses, *ON_DISK)
    before = shown(Layer(server, "houses")), shown(server.upload(houses, "sent"))
    assert server.log().count(INDEXED) == 2
    (stored,) = (server.data / "sources").iterdir()
    content = stored.read_bytes()
    stored.write_bytes(content[:5000] + bytes(len(content) - 10_000) + content[-5000:])
    server = start(houses, *ON_DISK)
    assert (shown(Layer(server, "houses")), shown(Layer(server, "sent"))) == before
    assert INDEXED not in server.log()
    server.ask("DELETE", "/layers/sent")
    assert len(indexed_files(server)) == 1


def test_a_changed_file_replaces_its_indexed_file(start, houses):
    server = start(houses, *ON_DISK)
    before = indexed_files(server)
    buildings(50).to_parquet(other := houses.with_suffix(".new"))
    other.replace(houses)
    wait_until(lambda: Layer(server, "houses").get().json()["feature_count"] == 50)
    assert indexed_files(server) == before


@pytest.mark.parametrize("damage", ["cut", "empty", "start", "middle", "end"])
def test_a_damaged_indexed_file_is_built_again(start, houses, damage):
    server = start("--allow", houses.parent, *ON_DISK)
    before = shown(server.upload(houses, "houses"))
    (path,) = indexed_files(server)
    server.stop()
    content = bytearray(whole := path.read_bytes())
    at = {"start": 9, "middle": len(content) // 3, "end": len(content) - 99}.get(damage)
    if at:
        content[at] ^= 1
    path.write_bytes(content if at else content[: len(content) // 2 * (damage == "cut")])
    server = start(*ON_DISK)
    assert shown(Layer(server, "houses")) == before
    assert server.log().count(INDEXED) == 1 and path.read_bytes() == whole


def test_a_killed_import_leaves_nothing_in_use(start, disk, houses, tmp_path):
    derived = tmp_path / "data/derived"
    for step in itertools.count():
        disk.arm("kill", step)
        with pytest.raises(AssertionError):
            start(houses, *ON_DISK, env=disk.env)
        assert disk.disarm()
        if any(file.stat().st_size for file in derived.glob(".tmp*")):
            break
        shutil.rmtree(derived.parent)
    assert [file.name[:4] for file in derived.iterdir()] == [".tmp"]
    server = start(houses, *ON_DISK)
    assert Layer(server, "houses").get().json()["feature_count"] == 2000
    assert [file.suffix for file in indexed_files(server)] == [".features"]


def test_a_layer_may_be_larger_than_the_memory_budget(start, tmp_path):
    buildings(30_000).to_parquet(path := tmp_path / "houses.parquet", row_group_size=1000)
    budget = ("--max-vector-memory", "2MiB")
    assert "--max-vector-memory" in start(*budget).problem(
        "PUT", "/layers/a", 413, data=path.read_bytes()
    )
    layer = start(*budget, *ON_DISK).upload(path)
    assert layer.get("/statistics").json()["floors"]["count"] == 30_000
    assert "needs the whole layer in memory" in layer.problem(
        "/features.geojson", 413, dissolve="use"
    )


def test_an_import_that_passes_the_quota_changes_nothing(start, houses):
    server = start(*ON_DISK, "--disk-quota", str(houses.stat().st_size + 50_000))
    assert "--disk-quota" in server.problem("PUT", "/layers/a", 507, data=houses.read_bytes())
    assert not indexed_files(server) and not server.get("/layers").json()["layers"]


@pytest.fixture
def run(binary, tmp_path):
    def run(*arguments):
        command = [binary, *arguments, "--backend", "cpu"]
        subprocess.run(command, check=True, env=environment(), cwd=tmp_path)

    return run


def test_seeding_visits_the_tiles_that_it_does_in_memory(run, tmp_path):
    trips(40).to_parquet(path := tmp_path / "trips.parquet")
    run("seed", path, "--zoom", "17-18", "--format", "mvt", "--out", "memory")
    run("seed", path, "--zoom", "17-18", "--format", "mvt", "--out", "disk", *ON_DISK)
    seeded = in_folder(tmp_path / "disk")
    assert len(seeded) >= 80 and seeded == in_folder(tmp_path / "memory")


def test_rasterizing_does_not_load_the_layer(run, tmp_path):
    buildings(20_000).to_parquet(path := tmp_path / "houses.parquet", row_group_size=1000)
    command = ["rasterize", path, "--bounds", "2,48.6,2.7,49.1", "--size", "700x600"]
    command += ["--query", "attribute=height&merge=sum&all_touched=true"]
    run(*command, "--out", "memory.tif")
    run(*command, "--out", "disk.tif", *ON_DISK, "--max-vector-memory", "1MiB")
    with (
        rasterio.open(tmp_path / "memory.tif") as due,
        rasterio.open(tmp_path / "disk.tif") as found,
    ):
        assert np.nansum(due.read()) > 1e5
        np.testing.assert_array_equal(found.read(), due.read())


def test_a_folder_of_geoparquet_files_is_one_layer(start, tmp_path):
    folder, parts = tmp_path / "trips", [trips(40, seed) for seed in range(3)]
    parts[1] = parts[1].assign(fare=parts[1]["fare"].astype(int), tip=True)
    names = [
        "year=2019/a.parquet",
        "year=2020/a.parquet",
        "year=2020/b.parquet",
        "_delta_log/c.parquet",
    ]
    for name, part in zip(names, [*parts, parts[0]], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        part.to_parquet(folder / name)
    server = start("--allow", folder)
    layer, whole = server.define({"type": "Source", "url": str(folder)}), pd.concat(parts)
    assert [row["id"] for row in features(layer)] == list(range(120))
    assert column(layer, "fare") == whole["fare"].tolist()
    assert column(layer, "year") == [2019] * 40 + [2020] * 80
    assert column(layer, "tip") == [None] * 40 + [True] * 40 + [None] * 40

    (folder / names[0]).unlink()
    wait_until(lambda: layer.get().json()["feature_count"] == 80)
    parts[0].to_crs(3857).to_parquet(folder / "z.parquet")
    refusal = server.problem("PUT", "/layers/b", 422, json={"type": "Source", "url": str(folder)})
    assert '"z.parquet": its CRS' in refusal
