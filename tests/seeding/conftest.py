import numpy as np
import pytest
from rasterio.transform import Affine
from support.seeding import Seeder
from support.server import MERCATOR, Server


@pytest.fixture(scope="session")
def server(binary, tmp_path_factory):
    """On the CPU alone: tests/test_seeding.py has both back ends."""
    flags = ["--backend", "cpu", "--allow", tmp_path_factory.getbasetemp()]
    server = Server(binary, tmp_path_factory.mktemp("server") / "data", *flags)
    yield server
    server.stop()


@pytest.fixture
def seed(binary, server):
    return Seeder(binary, server.data)


@pytest.fixture
def scene(write):
    """Noise in UTM, whose own zoom is 12."""
    return write(np.random.default_rng(1).integers(1, 256, (3, 500, 600), dtype="uint8"))


@pytest.fixture
def aligned(write):
    """Writes pixels that are those of zoom 12, from a tile's corner."""

    def aligned(pixels, x=2048, y=1024, name="aligned.tif", **options):
        box = MERCATOR.xy_bounds(x, y, 12)
        side = (box.right - box.left) / 256
        place = Affine(side, 0, box.left, 0, -side, box.top)
        return write(pixels, name, crs="EPSG:3857", transform=place, **options)

    return aligned
