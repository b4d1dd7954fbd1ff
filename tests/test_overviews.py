"""The overviews that Tilery builds keep a raster's statistics and its thin features."""

import numpy as np
import pytest
from support import cases
from support.server import values

SIDE = 2200


def scattered(side=SIDE):
    """Counts from 1 to 99 in one pixel of 20, and 0 elsewhere."""
    random = np.random.default_rng(1)
    counts = random.integers(1, 100, (side, side), "uint16")
    return np.where(random.random((side, side), "float32") < 0.05, counts, 0)


def zoomed_out(layer, source, side, **params):
    window = f"/bbox/{','.join(map(repr, source.bounds))}/{side}x{side}.tif"
    return values(layer.get(window, crs=cases.UTM_33_NORTH, **params))


@pytest.mark.parametrize("nodata", [None, 0])
def test_approximate_statistics_of_a_sparse_grid_are_unbiased(server, served, nodata):
    layer, source = served(scattered(), nodata=nodata)
    due = source.read(1, masked=True)
    found = layer.get("/statistics", max_size=600).json()["b1"]
    assert found["approximate"]
    assert [found[name] for name in ("mean", "std", "sum", "count", "valid_percent")] == (
        pytest.approx(
            [due.mean(), due.std(), due.sum(), due.count(), 100 * due.count() / due.size], rel=0.03
        )
    )
    assert sum(found["histogram"][0]) == pytest.approx(found["count"], abs=10)
    titiler = server.get("/cog/statistics", url=source.name).json()["b1"]
    assert titiler["mean"] == pytest.approx(due.mean(), rel=0.03)


def test_statistics_of_a_photograph_keep_its_spread(server, served):
    pixels = np.random.default_rng(2).integers(0, 256, (3, SIDE, 1100), "uint8")
    layer, source = served(pixels, compress="none")
    for found in (
        layer.get("/statistics", max_size=600),
        server.get("/cog/statistics", url=source.name, max_size=300),
    ):
        assert found.json()["b1"]["std"] == pytest.approx(pixels[0].std(), rel=0.02)


@pytest.mark.parametrize("nodata", [None, 0])
@pytest.mark.parametrize("first", [0, 1, 6])
def test_every_thin_line_survives_with_its_share(served, first, nodata):
    roads = np.zeros((2048, 2048), "uint8")
    roads[first::128], roads[:, first::128] = 1, 2
    (found,), _ = zoomed_out(*served(roads, nodata=nodata), 256)
    assert (found == 1).sum(1)[::16].min() > 15 and (found == 2).sum(0)[::16].min() > 15
    assert (found > 0).mean() == pytest.approx((roads > 0).mean(), rel=0.1)


def test_a_regular_pattern_does_not_alias(served):
    (found,), _ = zoomed_out(*served((np.indices((2048, 2048)).sum(0) % 2).astype("uint8")), 512)
    assert found.mean() == pytest.approx(0.5, abs=0.01)


def test_means_of_integers_do_not_drift(served):
    marks = (scattered(2048) > 0).astype("uint8")
    (found,), _ = zoomed_out(*served(marks), 512, resampling="average")
    assert found.mean() == pytest.approx(marks.mean(), rel=0.05)


def test_mode_gives_the_commonest_class(served):
    (found,), _ = zoomed_out(*served(scattered(2048)), 512, resampling="mode")
    assert (found == 0).mean() > 0.999
