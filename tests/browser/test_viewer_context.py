"""What tells a user where a layer is, and what its colours and values mean."""

import json

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from rasterio.transform import from_bounds
from shapely import box
from support.features import geojson
from viewing import (
    BACKGROUND,
    BLACK,
    NORTH_EAST,
    NORTH_WEST,
    RED,
    SOUTH_EAST,
    SOUTH_WEST,
    VIEW,
    WHITE,
    ZONES,
)

SEA, LAND = (214, 228, 236), (246, 246, 242)
# Text on a canvas cannot be read back, so it is noted as it is drawn.
NOTE_LETTERING = """{
    const { fillText } = CanvasRenderingContext2D.prototype;
    window.lettering = [];
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        lettering.push(text);
        fillText.call(this, text, ...rest);
    };
}"""


def test_the_world_is_shown_and_a_small_layer_is_marked(stocked, visit):
    server, viewer = stocked(), visit()
    page = viewer.page
    page.add_init_script(NOTE_LETTERING)
    page.goto(f"{server.url}/#map=3/0/180&layers=dem")
    # Western Australia and the Pacific, on either side of the antimeridian.
    viewer.sees({(135, -22): LAND, (200, -30): SEA})
    viewer.until(lambda: "Sydney" in page.evaluate("lettering"))
    meridians = ["140°E", "160°E", "180°", "160°W", "140°W"]
    parallels = ["40°S", "20°S", "0°", "20°N", "40°N"]
    expect(page.locator(".degrees text")).to_have_text(meridians + parallels)
    expect(page.locator("#attribution")).to_have_text("Natural Earth")

    page.goto(f"{server.url}/#map=3/40/20&layers=dem")
    viewer.button("Zoom to dem").click()
    viewer.sees({NORTH_WEST: BLACK, SOUTH_EAST: WHITE})
    expect(viewer.button("Zoom to dem")).to_have_count(0)
    # Trento is 48 km east of the centre, and 64 km north.
    expect(page.locator("#locator")).to_have_text("80 km from Trento")


def test_a_layer_or_an_address_is_the_base_map_and_layers_can_be_swiped(
    stocked, visit, host, tmp_path
):
    Image.new("RGB", (256, 256), (0, 0, 255)).save(tmp_path / "tile.png")
    viewer = visit(f"{stocked().url}/#{VIEW}&layers=zones&zones.fill_color=red")
    page = viewer.page
    viewer.field("Base map").select_option("A layer…")
    viewer.field("Layer").select_option("dem")
    viewer.button("Show").click()
    viewer.sees({NORTH_WEST: BLACK, NORTH_EAST: RED})
    viewer.until(lambda: viewer.state().get("base") == ["layer:dem"])

    viewer.field("Base map").select_option("An XYZ address…")
    viewer.enter("XYZ address", "tiles.example.org")
    expect(page.get_by_role("dialog")).to_contain_text("{z}, {x} and {y}")
    viewer.field("Credit").fill("© Someone")
    viewer.enter("XYZ address", host(tmp_path) + "/tile.png?key=secret&at={z}/{x}/{y}")
    viewer.until(lambda: viewer.state().get("base") == ["address"])
    page.reload()
    viewer.sees({NORTH_WEST: (0, 0, 255), NORTH_EAST: RED})
    expect(page.locator("#attribution")).to_have_text("© Someone")
    assert "secret" not in page.url

    viewer.field("Base map").select_option("No base map")
    page.locator("#catalog").get_by_role("button", name="dem").click()
    viewer.button("Compare by swiping").click()
    viewer.sees({NORTH_WEST: BLACK, SOUTH_EAST: RED})
    viewer.field("Divider").fill("0")
    viewer.sees({NORTH_WEST: BACKGROUND, SOUTH_EAST: RED})
    viewer.field("Divider").fill("100")
    viewer.sees({NORTH_WEST: BLACK, SOUTH_EAST: WHITE})


def test_every_layer_has_a_legend_in_words(serve, visit, write):
    server = serve()
    placing = {"crs": "EPSG:4326", "transform": from_bounds(10, 45, 11, 46, 30, 30)}
    cover = np.float32([11, 41, 95]).repeat(300).reshape(30, 30)
    server.upload(write(cover, **placing), "cover")
    squares = [box(10 + n / 100, 45, 10.01 + n / 100, 45.1) for n in range(100)]
    people = [None, *(207_353_391 * n // 99 for n in range(1, 100))]
    kinds = ["森林", "Луг"] * 50
    for name in ("people", "kinds"):
        server.send(geojson(squares, "EPSG:4326", жители=people, kind=kinds), name)
    styles = "people.attribute=жители&kinds.attribute=kind"
    viewer = visit(f"{server.url}/#{VIEW}&layers=cover,people,kinds&{styles}")
    legend = viewer.page.locator("#legend")
    expect(legend.locator("h3")).to_have_text(["kinds: kind", "people: жители", "cover"])
    expect(legend.locator("li")).to_have_text(["Луг", "森林", "No data", "11", "41", "95"])
    expect(legend.locator(".clamped")).to_have_count(2)
    assert all(len(tick) < 12 for tick in legend.locator(".tick").all_inner_texts())
    viewer.enter("Filter", "kind == 'Луг'")
    expect(legend.get_by_text("森林")).to_have_count(0)

    viewer.page.locator("#stack").get_by_role("button", name="cover", exact=True).click()
    viewer.button("One colour for each value").click()
    viewer.field("41").fill("#ff0000")
    viewer.sees({(10.3, 45.5): RED})
    viewer.button("Save style").click()
    expect(viewer.button("Save style")).to_be_disabled()
    assert server.get("/layers/cover/style").json()["colormap"]["41"] == "#ff0000"
    expect(viewer.field("Colour map").locator(":checked")).to_have_text("A list of colours")
    expect(viewer.field("Minimum")).to_have_count(0)


def test_the_readout_is_exact_and_outlasts_a_restart(stocked, start, modules, visit):
    server = stocked()
    server.send(geojson(ZONES[:1], "EPSG:4326", cell=[2**62 + 1]), "cells")
    viewer = visit(f"{server.url}/#{VIEW}&layers=dem,cells&dem.algorithm=hillshade")
    page = viewer.page
    expect(page.locator("#legend")).to_be_visible()
    page.mouse.click(*viewer.position(NORTH_EAST))
    expect(page.locator("#readout dd")).to_have_text([str(2**62 + 1), "300"])

    server.process.kill()
    server.process.wait()
    viewer.enter("Fill colour", "red")
    expect(page.locator("#stack")).to_contain_text("Tiles failed")
    expect(page.locator("#readout")).to_contain_text("The server cannot be reached.")
    start("--viewer-library", modules / "ol", listen=server.url.removeprefix("http://"))
    expect(page.locator("#readout dd")).to_have_text([str(2**62 + 1), "300"])
    viewer.sees({(10.85, 45.6): RED})
    viewer.claim_errors("net::ERR_", "cannot be reached")


def test_a_control_shows_the_value_in_use(stocked, visit, write):
    server = stocked()
    heights = np.random.default_rng(0).uniform(1000, 2000, (64, 64)).astype("float32")
    heights[:8] = -9999
    placing = {"crs": "EPSG:4326", "transform": from_bounds(10, 45, 11, 46, 64, 64)}
    ramp = server.upload(write(heights, **placing), "collared").get("/legend.json").json()["ramp"]
    viewer = visit(f"{server.url}/#{VIEW}&layers=zones,collared")
    page = viewer.page
    # The server leaves the fill out of its stretch, so the 2nd percentile is not in use.
    expect(viewer.field("Minimum")).to_have_value(f"{round(ramp['min'], 1):g}")
    viewer.enter("Maximum", viewer.field("Minimum").input_value())
    expect(page.get_by_text("must be two different numbers")).to_be_visible()
    expect(viewer.field("Maximum")).to_have_value(f"{round(ramp['max'], 1):g}")
    viewer.button("Take collared off the map").click()

    viewer.enter("Fill colour", "red")
    viewer.enter("Filter", "pop > 50")
    for refused, cause in [
        ("pup > 1", 'There is no field "pup"; text goes in quotes, and the fields are pop, name'),
        ("pop > 1,000,000", "write numbers with no commas"),
        ("name like 'n%'", "such as ==, <, in, and, or"),
        ("pop 1 > 2", "Expected an operator"),
    ]:
        viewer.enter("Filter", refused)
        expect(page.get_by_role("alert")).to_contain_text(f"“{refused}” was not applied")
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.get_by_role("alert")).not_to_contain_text("%2B")
    viewer.field("Filter").blur()
    expect(viewer.field("Filter")).to_have_value("pop > 50")
    viewer.sees({NORTH_EAST: BACKGROUND, SOUTH_EAST: RED, SOUTH_WEST: BACKGROUND})
    viewer.claim_errors("status of 400")


def test_thousands_of_layers(stocked, visit):
    """The server's list is repeated, since only the page is under test."""
    server = stocked()
    dem, zones = server.get("/layers").json()["layers"]
    # As tables, the copies ask for no thumbnails.
    copies = [zones | {"id": f"t{n}", "title": f"t{n}", "kind": "table"} for n in range(4998)]
    viewer = visit()
    page, listing = viewer.page, json.dumps({"layers": [dem, zones, *copies]})
    page.route("**/layers", lambda route: route.fulfill(body=listing))
    page.goto(f"{server.url}/#{VIEW}&layers=dem")
    viewer.sees({SOUTH_EAST: WHITE})
    expect(page.locator("#catalog li")).to_have_count(100)
    expect(page.locator("#catalog [tabindex='0']")).to_have_count(1)
    viewer.button("Show more of the other 4,900").click()
    expect(page.locator("#catalog li")).to_have_count(200)
    viewer.field("Search layers").fill("t4997")
    expect(page.locator("#catalog b")).to_have_text(["t4997"])
