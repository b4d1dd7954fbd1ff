"""The documents that list every layer are cached, follow changes, and stay small."""

import pytest
from documents import DOCUMENT, capabilities, find, wms_document

LISTINGS = ["/wms", "/wms?VERSION=1.1.1", DOCUMENT, "/ogc/collections"]
POINT = "lon,lat\n13.84,47.98\n"


@pytest.mark.parametrize("path", LISTINGS)
def test_a_listing_is_cached_until_a_layer_changes(start, path):
    server = start()
    server.send(POINT, "older")
    written, cached = server.get(path), server.get(path, _=1_700_000_000)
    assert [reply.headers["X-Tilery-Cache"] for reply in (written, cached)] == ["miss", "hit"]
    plain = server.ask("GET", path, headers={"Accept-Encoding": "identity"})
    assert (cached.headers["Content-Encoding"], cached.content) == ("gzip", plain.content)
    assert "Content-Encoding" not in plain.headers and "Accept-Encoding" in plain.headers["Vary"]
    known = {"If-None-Match": cached.headers["ETag"]}
    server.ask("GET", path, 304, headers=known)

    server.send(POINT, "older", title="Renamed")
    assert "Renamed" in server.ask("GET", path, 200, headers=known).text
    server.send(POINT, "newer")
    assert "newer" in server.get(path).text
    server.ask("DELETE", "/layers/older")
    assert "older" not in server.get(path).text
    other_host = server.ask("GET", path, headers={"Host": "localhost:9"}).text
    assert "//localhost:9/" in other_host and server.url not in other_host


def test_no_caller_gets_anothers_listing(start, tmp_path):
    keys = {"north": '["tiles", "data"]', "south": '["tiles"]'}
    settings = tmp_path / "tilery.toml"
    settings.write_text(
        "".join(
            f'[keys.{name}]\ntoken = "{name}-0123456789abcdef"\nlayers = ["{name}*"]\n'
            f"rights = {rights}\n"
            for name, rights in keys.items()
        )
    )
    for name in keys:
        (tmp_path / f"{name}ern.csv").write_text(POINT)
    server = start("--config", settings, *tmp_path.glob("*.csv"))
    for path in LISTINGS:
        for name, other in [("north", "south"), ("south", "north")] * 2:
            token = f"{name}-0123456789abcdef"
            in_query = server.get(path, access_token=token).text
            in_header = server.ask("GET", path, headers={"Authorization": f"Bearer {token}"}).text
            assert token in in_query and token not in in_header
            for text in (in_query, in_header):
                assert f"{name}ern" in text and other + "ern" not in text
                offers = ['queryable="1"', 'resourceType="FeatureInfo"', "/items"]
                assert any(offer in text for offer in offers) == (name == "north")


def test_the_capabilities_of_many_layers_are_small(start, tmp_path):
    count = 101
    (tmp_path / "many").mkdir()
    for number in range(count):
        (tmp_path / f"many/well-{number}.csv").write_text(POINT)
    server = start(tmp_path / "many")
    wms, wmts = server.get("/wms"), server.get(DOCUMENT)
    assert len(wms_document(wms).xpath("//Layer/Layer")) == count
    assert len(find(capabilities(wmts), "//w:Layer")) == count
    assert len(wms.content) < 1000 * count and len(wmts.content) < 2500 * count
