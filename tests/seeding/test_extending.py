"""Another `--zoom` adds to an output, and neither renders nor risks what is there."""

import itertools
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from archives import OUTPUTS, reader, tiles_in
from shapely import box
from support.features import geojson


@pytest.mark.parametrize("name", OUTPUTS)
def test_only_the_new_zooms_are_rendered(seed, scene, tmp_path, name):
    whole = seed(scene, tmp_path / "whole", "--zoom", "8-13")
    out = tmp_path / name
    runs = [seed(scene, out, "--zoom", zooms) for zooms in ("10-11", "12", "8-10", "8-13")]
    assert all(run.cpu for run in runs) and sum(run.cpu for run in runs) == whole.cpu
    assert tiles_in(out) == tiles_in(tmp_path / "whole") and runs[-1].stored == whole.stored
    assert [seed(scene, out, "--zoom", zooms).cpu for zooms in ("8-13", "10-11", "11")] == [0] * 3
    assert {file.name for file in tmp_path.iterdir()} == {scene.name, "whole", name}
    assert "style" in seed.refusal(scene, out, "--zoom", "8-14", "--query", "bidx=1")
    if not out.is_dir():
        assert "--zoom 8-16" in seed.refusal(scene, out, "--zoom", "15-16")
    if out.suffix == ".pmtiles":
        assert [reader(out).header()[f"{end}_zoom"] for end in ("min", "max")] == [8, 13]


def test_vector_tiles_and_merged_shards(seed, tmp_path):
    (source := tmp_path / "a.geojson").write_text(geojson([box(1e5, 1e5, 9e5, 9e5)], v=[1]))
    parts, out = [tmp_path / f"{index}.pmtiles" for index in range(2)], tmp_path / "all.mbtiles"
    for index, part in enumerate(parts):
        seed(source, part, "--format", "mvt", "--zoom", "0-5", "--shard", f"{index}/2")
    flags = ["--format", "mvt", "--zoom", "0-7"]
    assert "differ in" in seed.refusal(source, parts[0], *flags, "--shard", "0/2")
    assert seed.merge(out, *parts).returncode == 0
    assert seed(source, out, *flags).earlier > 0
    seed(source, tmp_path / "whole.mbtiles", *flags)
    assert tiles_in(out) == tiles_in(tmp_path / "whole.mbtiles")
    with closing(sqlite3.connect(out)) as database, database:
        metadata = dict(database.execute("SELECT name, value FROM metadata"))
        assert metadata["maxzoom"] == "7" and '"maxzoom":7' in metadata["json"]
        database.execute("DELETE FROM map WHERE zoom_level = 3")
    assert "damaged" in seed.refusal(source, out, "--format", "mvt", "--zoom", 8)


def test_a_kill_at_any_step_leaves_the_old_archive_or_the_new(seed, aligned, disk, tmp_path):
    source = aligned(np.random.default_rng(5).integers(0, 256, (8, 256), dtype="uint8"))
    out, flags = tmp_path / "out/tiles.pmtiles", ["--zoom", 12, "--threads", 1]
    seed(source, tmp_path / "whole", "--zoom", "11-12")
    seed(source, out, "--zoom", 11)
    old, due = out.read_bytes(), tiles_in(tmp_path / "whole")
    for step in itertools.count():
        out.write_bytes(old)
        disk.arm("kill", step)
        seed.run(source, out, *flags, env=disk.env)
        if not disk.disarm():
            break
        assert out.read_bytes() == old or tiles_in(out) == due
        seed(source, out, *flags)
        assert tiles_in(out) == due and list(out.parent.iterdir()) == [out]
    assert step > 3


def test_shards_extend_a_prefix(seed, scene, tmp_path, bucket):
    env = bucket.env | {"TMPDIR": str(tmp_path)}
    whole = seed(scene, tmp_path / "whole", "--zoom", "10-12")
    made = [
        seed(scene, bucket.url, "--zoom", zooms, "--shard", shard, env=env).cpu
        for zooms in ("10-11", "10-12")
        for shard in ("0/2", "1/2")
    ]
    assert sum(made) == whole.cpu
    due = {f"{z}/{x}/{y}.png": tile for (z, x, y), tile in tiles_in(tmp_path / "whole").items()}
    assert {key: bucket.get(key) for key in bucket.keys("") if key[0] != "."} == due
