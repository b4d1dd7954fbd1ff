"""STAC items and static catalogs that pystac writes, against NumPy."""

import gzip
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pystac
import pytest
import rasterio
import stac_geoparquet.arrow
from support.origin import web_server
from support.programs import need_corpus
from support.server import Layer, rgba, values, wait_until
from support.stac import (
    CLOUD,
    COMMON_NAMES,
    GRID,
    SIDE,
    as_dict,
    assert_close,
    latest_clear,
    make_scene,
    read,
    save,
    with_common_bands,
    write_band,
)

CLOUDY = f"scl=={CLOUD}"


@pytest.fixture
def scenes(tmp_path):
    """The latest first."""
    return [make_scene(tmp_path / "site", month) for month in (5, 4, 3, 2, 1)]


def source(server, url, kind="Source", **more):
    return server.define({"type": kind, "url": str(url), **more})


def refusal(server, url, status, kind="Mosaic", **more):
    return server.problem("PUT", "/layers/no", status, json={"type": kind, "url": str(url), **more})


def collection_of(scenes, **replacement):
    return {"type": "FeatureCollection", "features": [as_dict(it, **replacement) for it in scenes]}


def write_static(scenes, folder):
    """A catalog of one collection, with relative links and assets. Returns the root's path."""
    items = [scene.item.clone() for scene in scenes]
    collection = pystac.Collection("scenes", "Scenes", pystac.Extent.from_items(items))
    collection.add_items(items)
    catalog = pystac.Catalog("root", "All")
    catalog.add_child(collection)
    catalog.normalize_hrefs(str(folder))
    catalog.make_all_asset_hrefs_relative()
    catalog.save(pystac.CatalogType.SELF_CONTAINED)
    return folder / "catalog.json"


def write_form(form, scenes, folder):
    items = [as_dict(scene) for scene in reversed(scenes)]
    if form in ("catalog", "collection"):
        root = write_static(scenes[::-1], folder)
        return root if form == "catalog" else folder / "scenes/collection.json"
    if form == "parquet":
        stac_geoparquet.arrow.to_parquet(
            stac_geoparquet.arrow.parse_stac_items_to_arrow(items), folder / "a.parquet"
        )
        return folder / "a.parquet"
    if form == "lines":
        (folder / "a.ndjson").write_text("\r\n".join(map(json.dumps, items)), "utf-8-sig")
        return folder / "a.ndjson"
    text = json.dumps(
        {"type": "FeatureCollection", "features": list(map(with_common_bands, items))}
    )
    (folder / "a.json").write_bytes(
        gzip.compress(text.encode()) if form == "gzip" else text.encode("utf-16")
    )
    return folder / "a.json"


@pytest.mark.parametrize("spelling", [lambda item: item, with_common_bands], ids=["1.0", "1.1"])
def test_an_item_has_physical_values_in_named_bands(server, tmp_path, spelling):
    scene = make_scene(tmp_path, 3)
    layer = source(server, save(tmp_path / "item.json", spelling(as_dict(scene, tmp_path, "."))))
    red, nir = scene.physical["red"], scene.physical["nir"]
    assert_close(read(layer, bands="red"), red)
    assert_close(read(layer, bands="B08"), nir)
    assert_close(read(layer, expression="(nir-red)/(nir+red)"), (nir - red) / (nir + red))
    assert_close(read(layer, bands="red", mask=CLOUDY), latest_clear([scene]))
    tile = layer.centre_tile()
    assert tile.z == 13
    picture = rgba(layer.tile(tile))
    assert np.array_equal(picture, rgba(layer.tile(tile, bands="red,green,blue")))
    classes = rgba(layer.tile(tile, bands="scl"))
    assert {*map(tuple, classes[classes[..., 3] > 0])} == {(0, 160, 0, 255), (255, 255, 255, 255)}


@pytest.mark.parametrize("form", ["catalog", "collection", "parquet", "lines", "gzip", "utf-16"])
def test_every_form_of_catalog_gives_numpys_composites(server, scenes, tmp_path, form):
    layer = source(server, write_form(form, scenes, tmp_path / "site"), "Mosaic")
    described = layer.get().json()
    assert described["datetimes"] == [f"2021-0{month}-04T10:10:31Z" for month in range(1, 6)]
    assert (described["scene_count"], described["skipped"]) == (5, [])
    clear = {"bands": "red", "mask": CLOUDY}
    assert_close(read(layer, **clear), latest_clear(scenes))
    assert_close(read(layer, **clear, datetime="2021-02/2021-03"), latest_clear(scenes[2:4]))
    chosen = "`eo:cloud_cover` < 30 and platform == 'sat-1'"
    assert_close(read(layer, **clear, filter=chosen, sortby="datetime"), latest_clear(scenes[::-4]))
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        median = np.nanmedian([latest_clear([scene]) for scene in scenes], axis=0)
    assert_close(read(layer, **clear, pixel_selection="median"), median)


@pytest.mark.parametrize("form", ["lines", "parquet"])
def test_an_offset_that_earth_search_has_applied_is_not_applied_twice(
    server, scenes, tmp_path, form
):
    for scene, is_applied in zip(scenes, [True, False, False, False, False], strict=True):
        scene.item.properties["earthsearch:boa_offset_applied"] = is_applied
    layer = source(server, write_form(form, scenes, tmp_path / "site"), "Mosaic")
    assert_close(read(layer, bands="red", datetime="2021-05"), scenes[0].physical["red"] + 0.1)
    assert_close(read(layer, bands="red", datetime="2021-04"), scenes[1].physical["red"])


@pytest.mark.parametrize("form", ["lines", "parquet"])
def test_bit_fields_have_names_unless_items_disagree(server, scenes, tmp_path, form):
    for scene in scenes:
        band = scene.item.assets["scl"].extra_fields["raster:bands"][0]
        moved = 5 if scene is scenes[0] else 6
        fields = [("is-cloud", 3, 1), ("low", 0, 3), ("moved", moved, 1)]
        band["classification:bitfields"] = [
            {"name": name, "offset": offset, "length": length} for name, offset, length in fields
        ]
    layer = source(server, write_form(form, scenes, tmp_path / "site"), "Mosaic")
    (scl,) = (band for band in layer.get().json()["bands"] if band["name"] == "scl")
    assert [field["name"] for field in scl["bit_fields"]] == ["is_cloud", "low"]
    assert_close(read(layer, bands="red", mask="scl.is_cloud"), latest_clear(scenes))
    assert_close(read(layer, bands="red", mask="~`SCL.is_cloud` == 0"), latest_clear(scenes))
    assert_close(read(layer, expression="scl.low"), scenes[0].physical["scl"] & 7)
    assert "it has is_cloud, low" in layer.problem("/preview.png", 400, mask="scl.moved")


def test_an_asset_of_several_bands_is_named_whole_or_by_band(server, tmp_path):
    item = as_dict(make_scene(tmp_path, 1))
    pixels = np.random.default_rng(1).integers(1, 255, (3, SIDE, SIDE), dtype="uint8")
    write_band(tmp_path / "visual.tif", pixels, GRID)
    bands = [{"name": key, "common_name": COMMON_NAMES[key]} for key in ("B04", "B03", "B02")]
    item["assets"] = {"visual": {"href": "visual.tif", "eo:bands": bands}} | item["assets"]
    layer = source(server, save(tmp_path / "item.json", item))
    with rasterio.open(tmp_path / "visual.tif") as file:
        assert np.array_equal(values(layer.native(file, "tif", bands="visual"))[0], pixels)
    assert np.array_equal(read(layer, bands="visual_2"), pixels[1])
    # The picture does not take the names of the measured bands.
    assert np.nanmax(read(layer, bands="red")) < 1


def test_items_across_the_antimeridian_are_found_on_both_sides(server, write, tmp_path):
    place = {"crs": "EPSG:32660", "transform": rasterio.Affine(1000, 0, 780_000, 0, -1000, 1.2e6)}
    assets = {"data": {"href": str(write(np.full((1, 100, 100), 7, "uint8"), **place))}}
    item = {"type": "Feature", "stac_version": "1.1.0", "id": "a", "assets": assets}
    for east in (-179.5, 180.5):
        path = save(tmp_path / f"{east}.json", item | {"bbox": [179.5, 9.9, east, 10.9]})
        layer = source(server, path, "Mosaic")
        assert layer.get().json()["bounds"] == pytest.approx([179.5, 9.9, -179.5, 10.9])
        assert [layer.get(f"/point/{lon},10.4").json()["values"] for lon in (179.8, -179.8)] == [
            [7]
        ] * 2


def test_a_remote_catalog_reads_only_the_bands_in_use(start, scenes, tmp_path):
    write_static(scenes, tmp_path / "site")
    with web_server(tmp_path / "site") as origin:
        layer = source(start("--allow", origin.url), f"{origin.url}/catalog.json", "Mosaic")
        assert sum(path.endswith(".json") for path in origin.take_paths()) == 7
        assert "cannot be listed" in refusal(layer.server, f"{origin.url}/S1/", 422)
        assert_close(read(layer, bands="nir", datetime="2021-02"), scenes[3].physical["nir"])
        assert {path for path in origin.take_paths() if path.endswith("B08.tif")} == {"/S2/B08.tif"}


def test_a_catalog_in_a_bucket_is_read_with_its_credentials(start, scenes, bucket, tmp_path):
    write_static(scenes, tmp_path / "site")
    for path in (tmp_path / "site").rglob("*.*"):
        bucket.put(str(path.relative_to(tmp_path / "site")), path.read_bytes())
    server = start(f"{bucket.url}/scenes/S1/S1.json", "--allow", bucket.url, env=bucket.env)
    assert_close(read(Layer(server, "S1"), bands="red"), scenes[4].physical["red"])
    layer = source(server, f"{bucket.url}/catalog.json", "Mosaic")
    assert_close(read(layer, bands="red", mask=CLOUDY), latest_clear(scenes))


def test_every_link_and_asset_obeys_allow(start, scenes, tmp_path):
    inside, secret = scenes[0], make_scene(tmp_path / "closed", 6)
    server = start("--allow", tmp_path / "site")
    with web_server(tmp_path) as origin:
        for item in [
            as_dict(secret),
            as_dict(secret, tmp_path, ".."),
            as_dict(secret, tmp_path, origin.url),
        ]:
            assert "--allow" in refusal(
                server, save(tmp_path / "site/item.json", item), 403, "Source"
            )
            described = server.send(json.dumps(item)).get().json()
            assert described["kind"] == "vector" and "not their rasters" in described["notes"][0]
        save(tmp_path / "closed/item.json", as_dict(inside))
        for href in ["../closed/item.json", f"{origin.url}/closed/item.json"]:
            links = [{"rel": "item", "href": href}]
            catalog = {"type": "Catalog", "stac_version": "1.1.0", "id": "a", "links": links}
            assert "--allow" in refusal(server, save(tmp_path / "site/catalog.json", catalog), 403)
        assert "--allow" in server.problem("PUT", "/layers/no", 403, json=catalog)
        assert not origin.requests
    mixed = server.send(json.dumps(collection_of([secret, inside])))
    assert_close(read(mixed, bands="red", datetime="2021-05"), inside.physical["red"])
    tile = mixed.centre_tile()
    assert "--allow" in mixed.problem(f"/tiles/{tile.z}/{tile.x}/{tile.y}.png", 403, bands="red")


def test_what_the_operator_serves_opens_nothing_for_clients(start, scenes, tmp_path):
    (tmp_path / "open").mkdir()
    server = start(write_static(scenes, tmp_path / "site"), "--allow", tmp_path / "open")
    assert_close(read(Layer(server, "catalog"), bands="red", mask=CLOUDY), latest_clear(scenes))
    own = make_scene(tmp_path / "open", 1)
    mixed = server.send(json.dumps(collection_of([own, scenes[0]])))
    assert "--allow" in mixed.problem("/point/13.68,47.84", 403, bands="red")


def test_an_uploaded_catalog_is_kept_and_deleted_without_its_assets(start, scenes, tmp_path):
    start("--allow", tmp_path / "site").send(json.dumps(collection_of(scenes)), "kept")
    layer = Layer(start("--allow", tmp_path / "site"), "kept")
    assert_close(read(layer, bands="red", mask=CLOUDY), latest_clear(scenes))
    layer.server.ask("DELETE", layer.path)
    wait_until(lambda: not list((tmp_path / "data/sources").iterdir()))
    assert len(list((tmp_path / "site").rglob("*.tif"))) == 25


def test_items_are_also_footprints(start, scenes, tmp_path):
    server, body = start("--allow", tmp_path / "site"), json.dumps(collection_of(scenes))
    assert server.send(body, table="footprints").get().json()["feature_count"] == 5
    path = save(tmp_path / "site/items.json", collection_of(scenes))
    assert source(server, path).get().json()["feature_count"] == 5
    # A record of an earlier release says nothing of links, and its layer was of vectors.
    server.send(body, "old")
    record = json.loads((tmp_path / "data/layers/old.json").read_text())
    del record["has_links"]
    save(tmp_path / "data/layers/old.json", record)
    assert start("--allow", tmp_path / "site").get("/layers/old").json()["feature_count"] == 5


def test_items_as_python_and_people_write_them(server, scenes):
    item = as_dict(scenes[0])
    item["properties"] |= {"datetime": "2021-05-04 12:10:31+0200", "eo:cloud_cover": float("nan")}
    item["assets"]["B04"]["raster:bands"][0]["nodata"] = float("nan")
    body = json.dumps({"type": "FeatureCollection", "features": [item, as_dict(scenes[1])]})
    layer = server.send(body)
    assert layer.get().json()["datetimes"][-1] == "2021-05-04T10:10:31Z"
    assert_close(read(layer, bands="nir", filter="`eo:cloud_cover`<50"), scenes[1].physical["nir"])
    # The reader of GeoJSON takes a trailing comma.
    assert "trailing comma" in server.send(body[:-1] + ",}").get().json()["notes"][0]


def test_geojson_that_mentions_stac_stays_geojson(server):
    point = {"type": "Point", "coordinates": [1, 2]}
    feature = {"type": "Feature", "geometry": point, "properties": {"stac_version": "1.0.0"}}
    for body in [feature, {"type": "FeatureCollection", "features": [feature]}]:
        described = server.send(json.dumps(body)).get().json()
        assert (described["kind"], described["notes"]) == ("vector", [])


def test_what_is_left_out_is_named_and_changes_are_noticed(server, scenes, tmp_path):
    root = write_static(scenes, tmp_path / "site")
    items = {
        scene.item.id: root.parent / f"scenes/{scene.item.id}/{scene.item.id}.json"
        for scene in scenes
    }
    items["S1"].unlink()
    items["S2"].write_text("{")
    item = json.loads(items["S3"].read_text())
    save(items["S3"], item | {"assets": {"cube": {"href": "a.nc"}}})
    links = json.loads(root.read_text())
    links["links"].append({"rel": "child", "href": "./scenes/../catalog.json"})
    layer = source(server, save(root, links), "Mosaic")
    skipped = sorted(layer.get().json()["skipped"])
    assert len(skipped) == 3
    assert "does not exist" in skipped[0] and "JSON" in skipped[1] and "a.nc" in skipped[2]
    save(tmp_path / "new.json", item).replace(items["S3"])
    wait_until(lambda: layer.get().json()["scene_count"] == 3)


def test_refusals_name_their_cause(start, scenes, tmp_path):
    server = start("--allow", tmp_path / "site", "--max-catalog-items", "4")
    for form in ("catalog", "parquet", "lines"):
        assert "--max-catalog-items" in refusal(
            server, write_form(form, scenes, tmp_path / "site"), 413
        )
    item, path = as_dict(scenes[0]), tmp_path / "site/item.json"
    for change, words in [
        ({"bbox": [400_000, 5e6, 401_200, 5.1e6]}, "not in degrees"),
        ({"properties": {"datetime": "last May"}}, "RFC 3339"),
        ({"assets": {}}, "no GeoTIFF"),
    ]:
        assert words in refusal(server, save(path, item | change), 422)
    assert "landing page" in refusal(server, save(path, item), 422, search={"collections": ["a"]})
    path.write_text('{"a": 1}')
    assert "not a STAC item" in refusal(server, path, 422)
    whole = write_form("parquet", scenes[:2], tmp_path / "site").read_bytes()
    for at in range(4, len(whole), len(whole) // 150):
        path.write_bytes(whole[:at] + b"\xff\x7f" + whole[at + 2 :])
        body = path.read_bytes()
        assert server.session.put(f"{server.url}/layers/damaged", data=body).status_code < 500


def test_the_corpus(server, tmp_path):
    folder = shutil.copytree(need_corpus("stac")[0], tmp_path / "stac")
    planet = (
        source(server, folder / "stactools__planet-disaster/collection.json", "Mosaic").get().json()
    )
    assert (planet["scene_count"], planet["skipped"]) == (5, [])
    for path in (folder / "stactools__planet-disaster").glob("*/*/*/*.json"):
        layer = source(server, path)
        assert rgba(layer.get("/preview.png", max_size=64))[..., 3].any(), path
    path = folder / "titiler__item/item.json"
    assert "--allow" in refusal(server, path, 403, "Source")
    path.write_text(path.read_text().replace("https://myurl.com/", ""))
    with rasterio.open(path.with_name("B09.tif")) as file:
        assert np.array_equal(
            values(source(server, path).native(file, "tif", bands="B09"))[0], file.read()
        )
    cubes = folder / "rio-tiler__cube_assets"
    assert ".grib2" in refusal(server, cubes / "stac_grib.json", 422, "Source")
    assert "dataset_2d.tif" in refusal(server, cubes / "stac_netcdf.json", 422, "Source")
    assert "--allow" in refusal(server, folder / "rustac__100-sentinel-2-items.parquet", 403)


def test_the_corpus_parquet_with_assets_of_our_own(server, write, tmp_path):
    """Its addresses become paths, and a file is written for each key."""
    rows = pq.read_table(need_corpus("stac/*.parquet")[0])
    items = rows.to_pylist()
    for item in items:
        for key in filter(item["assets"].get, item["assets"]):
            item["assets"][key]["href"] = str(tmp_path / f"{key}.tif")
    for key in items[0]["assets"]:
        place = {
            "crs": "EPSG:32613",
            "transform": rasterio.Affine(10980, 0, 399960, 0, -10980, 4.5e6),
        }
        write(
            np.full((3 if key == "visual" else 1, 10, 10), len(key), "uint16"),
            f"{key}.tif",
            **place,
        )
    pq.write_table(rows.from_pylist(items, rows.schema), tmp_path / "items.parquet")
    layer = source(server, tmp_path / "items.parquet", "Mosaic")
    described = layer.get().json()
    times = {item["datetime"].strftime("%FT%TZ") for item in items}
    assert (described["scene_count"], described["datetimes"]) == (100, sorted(times))
    series = layer.get("/timeseries/-105.1,40.2", bands="red", filter="`eo:cloud_cover`<1").json()
    clear = {item["datetime"].strftime("%FT%TZ") for item in items if item["eo:cloud_cover"] < 1}
    assert (series["datetime"], series["values"]) == (sorted(clear), [[3]] * len(clear))
