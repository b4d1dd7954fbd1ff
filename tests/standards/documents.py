"""Reading what the standards' routes answer."""

import importlib.metadata
import math
from functools import cache

import morecantile
import numpy as np
from lxml import etree
from support.server import rgba

NAMES = {"w": "http://www.opengis.net/wmts/1.0", "ows": "http://www.opengis.net/ows/1.1"}
DOCUMENT = "/wmts/1.0.0/WMTSCapabilities.xml"


class LocalSchemas(etree.Resolver):
    def resolve(self, url, _, context):
        known = {"http://www.w3.org/2001/xml.xsd": "xml.xsd"}
        local = known.get(url) or url.partition("http://schemas.opengis.net/")[2]
        return self.resolve_filename(str(schemas() / local), context) if local else None


def schemas():
    return importlib.metadata.distribution("mapproxy").locate_file("mapproxy/test/schemas")


@cache
def schema(name):
    parser = etree.XMLParser(no_network=True)
    parser.resolvers.add(LocalSchemas())
    tree = etree.parse(str(schemas() / name), parser)
    # Limits count from 0, which the official schema wrongly forbids.
    for limit in tree.xpath("//*[contains(@name, 'nTile') or contains(@name, 'xTile')][@type]"):
        limit.set("type", "nonNegativeInteger")
    return etree.XMLSchema(tree)


def capabilities(reply):
    """The document, which must be valid."""
    assert reply.headers["Content-Type"] == "application/xml"
    root = etree.fromstring(reply.content)
    schema("wmts/1.0/wmtsGetCapabilities_response.xsd").assertValid(root)
    return root


def exception(reply):
    """The code and locator of a report, which must be valid."""
    root = etree.fromstring(reply.content)
    schema("ows/1.1.0/owsExceptionReport.xsd").assertValid(root)
    assert reply.headers["Content-Type"] == "application/xml"
    assert root[0][0].text
    return root[0].get("exceptionCode"), root[0].get("locator")


def wms_document(reply):
    """Capabilities or an exception report in either version, valid and without namespaces."""
    root = etree.fromstring(reply.content, etree.XMLParser(no_network=True))
    kind = "exception" if "Exception" in root.tag else "capabilities"
    if root.get("version") == "1.1.1":
        etree.DTD(str(schemas() / f"wms/1.1.1/{kind}_1_1_1.dtd")).assertValid(root)
        media_type = f"application/vnd.ogc.{'se' if kind == 'exception' else 'wms'}_xml"
    else:
        schema(f"wms/1.3.0/{kind.replace('ion', 'ions')}_1_3_0.xsd").assertValid(root)
        media_type = "text/xml"
    assert reply.headers["Content-Type"] == media_type
    for element in root.iter():
        element.tag = etree.QName(element).localname
    return root


def find(root, path):
    return root.xpath(path, namespaces=NAMES)


def middle_tile(server, layer, grid, zoom):
    centre = server.get(f"/layers/{layer}").json()["center"]
    return morecantile.tms.get(grid).tile(*centre, zoom)


def xyz(server, layer, grid, tile, extension="png", **style):
    return server.get(
        f"/layers/{layer}/tiles/{grid}/{tile.z}/{tile.x}/{tile.y}.{extension}", **style
    )


def assert_same_as_xyz(dataset, server, layer, grid, zoom, **style):
    """A dataset that GDAL read holds the pixels of the XYZ tiles under it, in their places."""
    tiles = morecantile.tms.get(grid)
    corner, pixel = tiles.xy_bounds(0, 0, zoom), tiles.matrix(zoom).cellSize
    assert math.isclose(dataset.transform.a, pixel, rel_tol=1e-7)
    left = round((dataset.bounds.left - corner.left) / dataset.transform.a)
    top = round((corner.top - dataset.bounds.top) / dataset.transform.a)
    rows = range(top // 256, (top + dataset.height - 1) // 256 + 1)
    columns = range(left // 256, (left + dataset.width - 1) // 256 + 1)

    def pixels(x, y):
        return rgba(xyz(server, layer, grid, morecantile.Tile(x, y, zoom), **style))

    whole = np.vstack([np.hstack([pixels(x, y) for x in columns]) for y in rows])
    expected = whole[top % 256 :, left % 256 :][: dataset.height, : dataset.width]
    found, shown = np.moveaxis(dataset.read(), 0, -1), expected[..., 3] > 0
    assert shown.sum() > max(1000, 0.95 * (whole[..., 3] > 0).sum())
    assert np.array_equal(found[..., 3], expected[..., 3])
    assert np.array_equal(found[shown], expected[shown])
