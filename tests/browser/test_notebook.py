"""The maps that the Python module puts in a notebook, on the page of another origin."""

import pytest
from support.programs import need_package
from viewing import VIRIDIS_HIGH, VIRIDIS_LOW, is_near

import tilery


@pytest.fixture
def layer(binary, modules, dem):
    with tilery.start(binary=binary, backend="cpu", viewer_library=modules / "ol") as server:
        yield server.add(dem, rescale=(100, 900), colormap_name="viridis")


def area(viewer):
    """How many pixels show the lowest quarter, or the highest if those are fewer."""
    picture = viewer.picture()
    return min(is_near(picture, colour).sum() for colour in (VIRIDIS_LOW, VIRIDIS_HIGH))


def test_a_layer_is_a_map_and_later_a_picture(layer, visit, host, tmp_path):
    (tmp_path / "index.html").write_text(layer._repr_mimebundle_()["text/html"])
    (tmp_path / "favicon.ico").touch()
    viewer = visit(host(tmp_path))
    frame = viewer.page.frame_locator("iframe")
    frame.locator("canvas").wait_for()
    fitted = viewer.until(lambda: area(viewer), lambda pixels: pixels > 30_000)
    frame.get_by_role("button", name="\N{EN DASH}").click()
    viewer.until(lambda: area(viewer), lambda pixels: 5000 < pixels < fitted / 3)

    layer.server.stop()
    viewer.page.reload()
    viewer.until(lambda: area(viewer) > 30_000)
    assert frame.get_by_text("A still picture").is_visible()
    viewer.claim_errors("ERR_CONNECTION_REFUSED")


def test_folium_draws_a_layer(layer, visit, host, modules, tmp_path):
    folium = need_package("folium")
    page = folium.Map(tiles=None).add_child(layer.to_folium())
    page.fit_bounds(layer.leaflet_bounds)
    leaflet = f"{host(modules)}/leaflet/dist/leaflet"
    page.default_js, page.default_css = [("js", f"{leaflet}.js")], [("css", f"{leaflet}.css")]
    page.save(tmp_path / "index.html")
    (tmp_path / "favicon.ico").touch()
    viewer = visit(host(tmp_path))
    viewer.until(lambda: area(viewer) > 30_000)
