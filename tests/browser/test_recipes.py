"""The snippets of docs/recipes.md, with only their hosts changed."""

import re
import shlex

import numpy as np
import pytest
import rasterio
from viewing import RED, REPOSITORY, VIRIDIS_HIGH, VIRIDIS_LOW, is_near


def snippet(client, server):
    text = (REPOSITORY / "docs/recipes.md").read_text()
    code = re.search(rf"^## {client}$.*?^```\w+\n(.*?)^```", text, re.M | re.S)[1]
    return code.replace("http://127.0.0.1:8080", server.url)


def shows_the_dem(picture):
    """Its lowest quarter is in the north-west and its highest in the south-east."""
    ends = (VIRIDIS_LOW, VIRIDIS_HIGH)
    low, high = (np.argwhere(is_near(picture, colour)) for colour in ends)
    if min(len(low), len(high)) < 10_000:
        return False
    # The two meet at a corner, but for one pixel of a tile, which is magnified and blurred.
    return (np.abs(high.min(axis=0) - low.max(axis=0)) <= 12).all()


@pytest.mark.parametrize(
    ("client", "grid"),
    [
        ("MapLibre", "WebMercatorQuad"),
        ("Leaflet", "WebMercatorQuad"),
        ("OpenLayers", "WebMercatorQuad"),
        ("OpenLayers", "WorldCRS84Quad"),
        ("OpenLayers", "WGS1984Quad"),
    ],
)
def test_a_client_draws(stocked, visit, host, without_cdn, zones, tmp_path, client, grid):
    server = stocked()
    server.upload(zones, "counties")
    page = without_cdn(snippet(client, server))
    (tmp_path / "index.html").write_text(page.replace("WebMercatorQuad", grid))
    (tmp_path / "favicon.ico").touch()
    viewer = visit(host(tmp_path))
    viewer.until(lambda: shows_the_dem(viewer.picture()))
    if client == "MapLibre":
        viewer.until(lambda: is_near(viewer.picture(), RED).sum() > 2000)


def test_gdal_reads(stocked, gdal, tmp_path):
    command = shlex.split(snippet("GDAL", stocked()).replace("\\\n", ""))
    gdal(*command[:-1], tmp_path / "out.tif", "--config", "GDAL_ENABLE_WMS_CACHE", "NO")
    with rasterio.open(tmp_path / "out.tif") as file:
        assert shows_the_dem(file.read([1, 2, 3]).transpose(1, 2, 0))
