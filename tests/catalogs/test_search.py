"""Mosaics of a search, on stac-fastapi. What that server never does is scripted."""

import json

import pytest
from affine import Affine
from support.origin import Answer, Origin, web_server
from support.server import MERCATOR, Layer
from support.stac import CLOUD, GRID, as_dict, assert_close, latest_clear, make_scene, read

CLEAR_RED = {"bands": "red", "mask": f"scl=={CLOUD}"}
ELSEWHERE = GRID * Affine.translation(20_000, 0)


@pytest.fixture(scope="module")
def archive(stac_api, tmp_path_factory):
    """The address of the assets; five scenes of one place, the latest first; and one of another.

    The collection `deep` has 230 items on the first place, whose oldest alone differs.
    """
    folder = tmp_path_factory.mktemp("assets")
    scenes = [make_scene(folder, month) for month in (5, 4, 3, 2, 1)]
    far = make_scene(folder, 6, ELSEWHERE)
    with web_server(folder) as assets:
        items = [as_dict(scene, folder, assets.url) for scene in [*scenes, far]]
        stac_api.add_collection("scenes", items)
        repeats = [items[0] | {"id": f"again-{number}"} for number in range(229)]
        stac_api.add_collection("deep", [*repeats, items[4]], bbox=(13, 47, 14, 48))
        yield assets.url, scenes, far


@pytest.fixture
def serve(start, stac_api, archive):
    return lambda *flags: start("--allow", stac_api.url, "--allow", archive[0], *flags)


def search(api, **parameters):
    return {"type": "Mosaic", "url": api.url, "search": {"collections": ["scenes"], **parameters}}


def test_composites_of_a_search_equal_numpys(serve, stac_api, archive):
    _, scenes, far = archive
    name = serve().define(search(stac_api)).name
    layer = Layer(serve(), name)
    assert_close(read(layer, **CLEAR_RED), latest_clear(scenes))
    assert_close(read(layer, ELSEWHERE, **CLEAR_RED), latest_clear([far]))
    assert_close(read(layer, **CLEAR_RED, datetime="../2021-02"), latest_clear(scenes[3:]))
    assert_close(read(layer, **CLEAR_RED, filter="platform=='sat-0'"), latest_clear(scenes[1::2]))
    series = layer.get("/timeseries/13.675,47.84", bands="red").json()
    assert series["datetime"] == [f"2021-0{month}-04T10:10:31Z" for month in range(1, 6)]


@pytest.mark.parametrize(
    ("parameters", "chosen"),
    [
        ({"datetime": "2021-02/2021-04", "bbox": [], "filter": {}}, [1, 2, 3]),
        ({"filter": {"op": "<", "args": [{"property": "eo:cloud_cover"}, 11]}}, [0, 1, 4]),
        ({"filter": "platform = 'sat-0'"}, [1, 3]),
        ({"query": {"eo:cloud_cover": {"gt": 20}}}, [2, 3]),
        ({"ids": ["S1", "S3"], "bbox": [13, 47, 14, 48]}, [2, 4]),
    ],
)
def test_the_definition_narrows_the_search(serve, stac_api, archive, parameters, chosen):
    layer = serve().define(search(stac_api, **parameters))
    assert_close(read(layer, **CLEAR_RED), latest_clear([archive[1][index] for index in chosen]))


@pytest.mark.parametrize(("method", "more"), [("POST", {}), ("GET", {"filter": "id <> 'none'"})])
def test_pages_are_followed_once_for_nearby_tiles(serve, stac_api, archive, method, more):
    layer = serve().define(search(stac_api, collections=["deep"], **more))
    assert layer.get().json()["bounds"] == [13, 47, 14, 48]
    before = stac_api.searches(method)
    oldest = archive[1][4]
    assert_close(
        read(layer, bands="red", filter="`eo:cloud_cover`>0", sortby="datetime"),
        oldest.physical["red"],
    )
    for tile in MERCATOR.tiles(*oldest.item.bbox, 15):
        layer.tile(tile, bands="red", rescale="0,1")
    assert stac_api.searches(method) - before == 3


def test_past_the_limit_a_tile_is_refused_unless_it_is_filled(serve, stac_api, archive):
    layer = serve("--max-search-items", "150").define(search(stac_api, collections=["deep"]))
    cause = layer.problem("/point/13.675,47.84", 413, bands="red", pixel_selection="median")
    assert "--max-search-items" in cause
    assert_close(read(layer, bands="red", datetime="2021-01"), archive[1][4].physical["red"])
    tile = MERCATOR.tile(13.675, 47.84, 19)
    assert (
        layer.tile(tile, bands="red").content
        == layer.tile(tile, bands="red", datetime="2021").content
    )


def test_refusals_name_their_cause(serve, start, stac_api):
    def refusal(server, status, definition):
        return server.problem("PUT", "/layers/no", status, json=definition)

    server = serve()
    assert "no item" in refusal(server, 422, search(stac_api, collections=["none"]))
    assert "refuses the search" in refusal(server, 422, search(stac_api, filter="(("))
    assert "colections" in refusal(server, 422, search(stac_api, colections=[]))
    assert "datetime" in refusal(server, 422, search(stac_api, datetime="May"))
    assert '"search"' in refusal(server, 422, {"type": "Mosaic", "url": stac_api.url})
    of_collection = {"type": "Mosaic", "url": f"{stac_api.url}/collections/scenes"}
    assert "the API's own url" in refusal(server, 422, of_collection)
    assert "--allow" in refusal(start("--allow", stac_api.url), 403, search(stac_api))


def test_a_server_cannot_lead_outside_allow_or_ignore_a_filter(start, tmp_path):
    api, other, item = Origin(), Origin(), as_dict(make_scene(tmp_path, 1))

    def page(url):
        body = {
            "type": "FeatureCollection",
            "features": [item],
            "links": [{"rel": "next", "href": url}],
        }
        return lambda _: Answer(body=json.dumps(body).encode())

    landing = {
        "stac_version": "1.0.0",
        "conformsTo": ["core"],
        "links": [{"rel": "search", "href": "search"}],
    }
    api.put("/", json.dumps(landing).encode())
    server = start("--allow", api.url, "--max-search-items", "20")
    try:
        api.put("/search", page(f"{other.url}/search"))
        assert "--allow" in server.problem("PUT", "/layers/no", 403, json=search(api))
        assert not other.requests
        cause = server.problem("PUT", "/layers/no", 422, json=search(api, filter="a = 1"))
        assert "does not have the filter extension" in cause
        api.put("/search", page(f"{api.url}/search"))
        endless = server.define(search(api))
        assert "--max-search-items" in endless.problem("/point/13.675,47.84", 413, bands="red")
    finally:
        api.stop()
        other.stop()
