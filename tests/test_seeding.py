"""Seeded tiles equal served ones, on each back end. tests/seeding/ has the rest."""

import numpy as np
import pytest
import shapely
from rasterio.io import MemoryFile
from support.features import geojson
from support.seeding import Seeder, assert_same_pixels, in_folder, in_mbtiles, served_around


@pytest.fixture
def seed(binary, server, backend):
    return Seeder(binary, server.data, backend)


@pytest.fixture
def scene(write):
    """Noise, with a hole in which whole tiles are blank."""
    noise = np.random.default_rng(1).integers(1, 256, (3, 700, 700), dtype="uint8")
    noise[:, 50:650, 20:620] = 0
    return write(noise, nodata=0)


@pytest.mark.parametrize("flags", [[], ["--trust-sources"]])
def test_a_raster(seed, server, backend, scene, tmp_path, flags):
    layer, out = server.upload(scene), tmp_path / "tiles.mbtiles"
    deepest = layer.get().json()["maxzoom"] + 1
    counts = seed(scene, out, "--zoom", f"{deepest - 2}-{deepest}", *flags)
    assert_same_pixels(in_mbtiles(out), served_around(layer, range(deepest - 2, deepest + 1)))
    assert counts.blank > 0
    assert getattr(counts, backend) >= counts.stored
    assert "fallback" not in counts.log


def test_values(seed, server, scene, tmp_path):
    layer, archive = server.upload(scene), tmp_path / "tiles.pmtiles"
    zoom = layer.get().json()["maxzoom"] + 1
    assert seed(layer.name, archive, "--zoom", zoom, "--format", "tif").blank > 0
    assert seed.merge(tmp_path / "tiles", archive).returncode == 0
    seeded = in_folder(tmp_path / "tiles")

    def read(tile):
        with MemoryFile(tile) as memory, memory.open() as file:
            return (
                file.read(masked=True).filled(0).tobytes(),
                file.bounds,
                file.dataset_mask().any(),
            )

    served = {place: read(tile) for place, tile in served_around(layer, [zoom], ".tif").items()}
    assert {place: read(tile) for place, tile in seeded.items()} == {
        place: tile for place, tile in served.items() if tile[2]
    }


def test_drawn_features(seed, server, tmp_path):
    ring = shapely.Point(3000, 3000).buffer(9000) - shapely.Point(3000, 3000).buffer(8000)
    layer = server.send(geojson([ring, shapely.Point(4900, 4880)]))
    seed(layer.name, tmp_path / "tiles", "--zoom", "11-13", "--query", "radius=9")
    assert_same_pixels(in_folder(tmp_path / "tiles"), served_around(layer, [11, 12, 13], radius=9))
