"""Reads the pages of OGC API - Features."""


def pages(layer, **params):
    """Each page of a layer's features, by following the links."""
    page = layer.server.get(f"/ogc/collections/{layer.name}/items", **params).json()
    while True:
        assert page["numberReturned"] == len(page["features"])
        yield page
        following = [link["href"] for link in page["links"] if link["rel"] == "next"]
        if not following:
            return
        page = layer.server.get(following[0].removeprefix(layer.server.url)).json()
        assert page["features"]


def items(layer, **params):
    return [feature for page in pages(layer, **params) for feature in page["features"]]


def item(layer, feature_id, **params):
    """One feature, without its links."""
    found = layer.server.get(f"/ogc/collections/{layer.name}/items/{feature_id}", **params).json()
    assert [link["rel"] for link in found.pop("links")] == ["self", "collection"]
    return found
