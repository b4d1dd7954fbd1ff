"""Catalogs of many items: what a restart reads, and overviews of the whole layer."""

import json

import numpy as np
import pytest
from affine import Affine
from rasterio.warp import transform_bounds
from support import cases
from support.opens import Opens
from support.origin import web_server
from support.server import Layer, rgba, values, wait_until
from support.stac import save

ACROSS, SIDE, CRS = 23, 128, "EPSG:32633"
# On the overviews' lattice, so that each of their pixels lies in one item.
WEST, NORTH = 393_216, 5_505_024
STORED = np.arange(1, ACROSS**2 + 1).reshape(ACROSS, ACROSS)
SCALE = 0.5
WINDOW = f"/bbox/{WEST},{NORTH - SIDE * ACROSS},{WEST + SIDE * ACROSS},{NORTH}/{ACROSS}x{ACROSS}"


def item_of(row, column, assets):
    west, north, number = WEST + SIDE * column, NORTH - SIDE * row, int(STORED[row, column])
    bits = [{"name": "odd", "offset": 0, "length": 1}]
    href, band = f"{assets}/{number}.tif", {"data_type": "uint16", "nodata": 0}
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "id": f"sheet-{number}",
        "bbox": transform_bounds(CRS, "EPSG:4326", west, north - SIDE, west + SIDE, north),
        "properties": {
            "datetime": f"2021-07-{1 + row:02}T10:00:00Z",
            "proj:code": CRS,
            "proj:shape": [SIDE, SIDE],
            "proj:transform": [1, 0, west, 0, -1, north],
            "eo:cloud_cover": column + 0.5,
            "is_edge": column == 0,
            "row": row,
        }
        | ({"platform": "odd"} if row % 2 else {}),
        "assets": {
            "height": {"href": href, "bands": [band | {"raster:scale": SCALE, "unit": "m"}]},
            "flags": {"href": href, "bands": [band | {"classification:bitfields": bits}]},
        },
    }


@pytest.fixture(scope="module")
def sheets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets")
    for (row, column), value in np.ndenumerate(STORED):
        transform = Affine(1, 0, WEST + SIDE * column, 0, -1, NORTH - SIDE * row)
        pixels = np.full((1, SIDE, SIDE), value, "uint16")
        cases.write(folder / f"{value}.tif", pixels, crs=CRS, transform=transform)
    return folder


def items(assets):
    return [item_of(row, column, assets) for row, column in np.ndindex(STORED.shape)]


def write_static(folder, assets):
    paths = [save(folder / f"items/{item['id']}.json", item) for item in items(assets)]
    links = [{"rel": "item", "href": str(path)} for path in [*paths, folder / "items/late.json"]]
    catalog = {"type": "Catalog", "stac_version": "1.1.0", "id": "all", "links": links}
    return save(folder / "catalog.json", catalog)


def whole(layer, **params):
    """One pixel for each sheet, and 0 where there is none."""
    found, valid = values(layer.get(f"{WINDOW}.tif", crs=CRS, **params))
    return np.where(valid, found[0], 0)


def test_a_restart_opens_no_item_and_gives_the_same_layer(start, sheets, tmp_path):
    root, flags = write_static(tmp_path / "site", sheets), ["--allow", tmp_path, "--allow", sheets]
    layer = start(*flags).define({"type": "Mosaic", "url": str(root)})
    described, tile = layer.get().json(), layer.centre_tile()
    etag = layer.tile(tile).headers["ETag"]
    with Opens(root.parent / "items") as opens:
        layer = Layer(start(*flags), layer.name)
        assert layer.get().json() == described
        assert opens.names() == set()
    assert layer.tile(tile).headers["ETag"] == etag
    chosen = "`eo:cloud_cover` < 5 and not is_edge and platform == 'odd' and row > 2"
    found = whole(layer, bands="height", filter=chosen, datetime="../2021-07-10", mask="flags.odd")
    rows, columns = np.indices(STORED.shape)
    is_shown = np.isin(rows, (3, 5, 7, 9)) & np.isin(columns, (1, 2, 3, 4)) & (STORED % 2 == 0)
    assert np.array_equal(found, STORED * SCALE * is_shown)


def test_stored_items_are_used_beyond_the_size_at_which_expansion_is_checked(
    start, sheets, tmp_path
):
    root, flags = write_static(tmp_path / "site", sheets), ["--allow", tmp_path, "--allow", sheets]
    for item in items(sheets):
        item["properties"]["notes"] = "x" * (140_000_000 // STORED.size)
        save(root.parent / f"items/{item['id']}.json", item)
    name = start(*flags).define({"type": "Mosaic", "url": str(root)}).name
    with Opens(root.parent / "items") as opens:
        assert Layer(start(*flags), name).get().json()["scene_count"] == STORED.size
        assert opens.names() == set()


def test_a_restart_notices_whatever_the_stored_items_depend_on(start, sheets, tmp_path):
    root, flags = write_static(tmp_path / "site", sheets), ["--allow", tmp_path, "--allow", sheets]
    name = start(*flags).define({"type": "Mosaic", "url": str(root)}).name

    def count():
        return Layer(start(*flags), name).get().json()["scene_count"]

    (stored,) = tmp_path.glob("data/derived/*.items")
    whole_file = stored.read_bytes()
    for damaged in whole_file[:-1], whole_file[:-4] + b"\0\0\0\0", b"":
        stored.write_bytes(damaged)
        assert count() == STORED.size
        assert stored.read_bytes() == whole_file
    (root.parent / f"items/sheet-{STORED.size}.json").write_text("{}")
    assert count() == STORED.size - 1
    save(root.parent / "items/late.json", item_of(0, 0, sheets))
    assert count() == STORED.size
    definition = {"json": {"type": "Mosaic", "url": str(root)}}
    server = start(*flags, "--max-catalog-items", "100")
    assert "--max-catalog-items" in server.problem("PUT", "/layers/again", 413, **definition)
    server = start("--allow", root, "--allow", sheets)
    assert "sheet-1.json" in server.problem("PUT", "/layers/again", 403, **definition)


def test_the_stored_items_of_one_file_follow_it(start, sheets, tmp_path):
    listed, path = items(sheets), tmp_path / "site/items.json"
    for count in len(listed), len(listed) - 1:
        save(path, {"type": "FeatureCollection", "features": listed[:count]})
        for _ in range(2):
            server = start(path, "--allow", sheets, "--allow", path)
            assert Layer(server, "items").get().json()["scene_count"] == count
    assert len([*tmp_path.glob("data/derived/*.items")]) == 1
    assert server.define({"type": "Source", "url": str(path)}).get().json()["kind"] == "vector"


def test_a_local_catalog_gets_overviews_in_the_background(start, sheets):
    server = start("--allow", sheets)
    layer = server.send(json.dumps({"type": "FeatureCollection", "features": items(sheets)}))
    wait_until(lambda: "overviews built" in server.log())
    layer = Layer(start("--allow", sheets), layer.name)
    grey = rgba(layer.get(f"{WINDOW}.png", crs=CRS, rescale="0,255"))[..., 0]
    assert np.abs(grey - np.minimum(STORED * SCALE, 255)).max() <= 0.5
    assert layer.server.metric("blocks_decoded_total") < STORED.size / 4


def test_a_remote_catalog_gets_overviews_when_a_tile_needs_them(start, sheets):
    with web_server(sheets) as origin:
        server = start("--allow", origin.url)
        listed = {"type": "FeatureCollection", "features": items(origin.url)}
        layer = server.send(json.dumps(listed))
        server.ask("PUT", f"{layer.path}/style", json={"bands": "height"})
        assert np.array_equal(whole(layer, bands="height"), STORED * SCALE)
        layer = Layer(start("--allow", origin.url), layer.name)
        assert np.array_equal(whole(layer, bands="height"), STORED * SCALE)
        assert layer.server.metric("blocks_decoded_total") < STORED.size / 4
