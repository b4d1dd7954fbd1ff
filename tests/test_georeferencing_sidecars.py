"""Scans that ArcGIS, MapInfo, GDAL's .aux.xml or a world file places."""

import numpy as np
import pyproj
import pytest
from PIL import Image

UTM, WEST, NORTH = "EPSG:32633", 500_000, 5_000_000
PIXELS = np.arange(10_000, dtype="u2").reshape(100, 100)
CORNERS = [(0, 100), (100, 100), (100, 0), (0, 0)]
LATTICE = [(column, row) for row in (5, 30, 60, 95) for column in (5, 50, 95)]
WORLD = f"10\n0\n0\n-10\n{WEST + 5}\n{NORTH - 5}\n"
ESRI_WKT = pyproj.CRS(UTM).to_wkt("WKT1_ESRI")


def flat(column, row):
    return WEST + 10 * column, NORTH - 10 * row


def bent(column, row):
    return WEST + 10 * column + row**2 / 200, NORTH - 10 * row + column * row / 300


@pytest.fixture
def scan(tmp_path):
    """Writes a TIFF that has no georeferencing, and sidecars by name."""

    def scan(sidecars, name="scan.tif", **options):
        Image.fromarray(PIXELS).save(tmp_path / name, "TIFF", **options)
        for sidecar, text in sidecars.items():
            (tmp_path / sidecar).write_text(text)
        return {"type": "Source", "url": str(tmp_path / name)}

    return scan


def assert_placed(layer, locate, crs=UTM):
    for column, row in [(20, 70), (2, 3), (97, 50), (90, 96)]:
        point = "/point/{},{}".format(*locate(column + 0.5, row + 0.5))
        assert layer.get(point, crs=crs).json()["values"] == [PIXELS[row, column]]


def as_gdal_has_it(gdal, definition, crs=UTM):
    """Where GDAL puts a position in the image."""

    def locate(column, row):
        return tuple(
            gdal(
                "gdaltransform", "-t_srs", crs, definition["url"], input=f"{column} {row}"
            ).split()[:2]
        )

    return locate


def doubles(name, points):
    numbers = "".join(f"<Double>{number}</Double>" for number in np.ravel(points))
    return f'<{name} xsi:type="typens:ArrayOfDouble">{numbers}</{name}>'


def xform(body, order=1, reference=f"<WKT>{ESRI_WKT}</WKT>"):
    return (
        '<GeodataXform xsi:type="typens:PolynomialXform" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        'xmlns:typens="http://www.esri.com/schemas/ArcGIS/10.6">'
        f"<PolynomialOrder>{order}</PolynomialOrder>"
        f"<SpatialReference>{reference}</SpatialReference>{body}</GeodataXform>"
    )


def links(positions, to_source, locate):
    source, target = ([convert(*at) for at in positions] for convert in (to_source, locate))
    return doubles("SourceGCPs", source) + doubles("TargetGCPs", target)


def auxiliary(content):
    return f'<PAMDataset><Metadata domain="xml:ESRI" format="xml">{content}</Metadata></PAMDataset>'


def in_inches(column, row):
    return column / 100, (100 - row) / 50


@pytest.mark.parametrize("beside", [{}, {"scan.tfwx": WORLD}, {"scan.tfw": WORLD}])
@pytest.mark.parametrize(
    ("positions", "locate", "order"), [(CORNERS, flat, 1), (LATTICE, bent, 2), (LATTICE, bent, 3)]
)
def test_arcgis_in_inches(server, scan, positions, locate, order, beside):
    xml = auxiliary(xform(links(positions, in_inches, locate), order))
    assert_placed(server.define(scan({"scan.tif.aux.xml": xml} | beside, dpi=(100, 50))), locate)


def test_arcgis_and_gdal_agree(server, scan, gdal):
    def rough(column, row):
        return np.add(bent(column, row), 30 * np.sin([row, column]))

    xml = auxiliary(xform(links(CORNERS, in_inches, rough)))
    definition = scan({"scan.tif.aux.xml": xml}, dpi=(100, 50))
    assert_placed(server.define(definition), as_gdal_has_it(gdal, definition))


@pytest.mark.parametrize("options", [{}, {"dpi": (72, 72)}])
@pytest.mark.parametrize("wrap", [auxiliary, str])
def test_arcgis_in_pixels(server, scan, options, wrap):
    """ArcGIS 9 writes the GeodataXform as the root element."""
    body = links(LATTICE, lambda column, row: (column, -row), bent)
    xml = wrap(xform(body, 2, "<WKID>32633</WKID>"))
    assert_placed(server.define(scan({"scan.tif.aux.xml": xml}, **options)), bent)


def test_arcgis_on_top_of_a_world_file(server, scan):
    sidecars = {
        "scan.tif.aux.xml": auxiliary(xform(links(LATTICE, flat, bent), 2)),
        "scan.tfw": WORLD,
    }
    assert_placed(server.define(scan(sidecars, dpi=(100, 50))), bent)


def test_arcgis_coefficients(server, scan, gdal):
    body = doubles("CoeffX", [WEST, 10, 2]) + doubles("CoeffY", [NORTH, -1, 10])
    definition = scan({"scan.tif.aux.xml": auxiliary(xform(body))})
    assert_placed(server.define(definition), as_gdal_has_it(gdal, definition))


def test_inches_without_a_resolution_need_the_tfwx(server, scan):
    sidecars = {"scan.tif.aux.xml": auxiliary(xform(links(CORNERS, in_inches, flat)))}
    assert ".tfwx" in server.problem("PUT", "/layers/refused", 422, json=scan(sidecars))
    assert_placed(server.define(scan(sidecars | {"scan.tfwx": WORLD})), flat)


def test_sidecars_are_found_in_any_letter_case(server, scan):
    sidecars = {"Sheet.tfw": WORLD, "sheet.Prj": ESRI_WKT}
    assert_placed(server.define(scan(sidecars, name="SHEET.TIF")), flat)


def test_gdals_list_of_points_overrides_a_world_file(server, scan):
    points = "".join(
        '<GCP Id="" Pixel="{}" Line="{}" X="{}" Y="{}"/>'.format(*at, *bent(*at)) for at in LATTICE
    )
    xml = f'<PAMDataset><GCPList Projection="{UTM}">{points}</GCPList></PAMDataset>'
    assert_placed(server.define(scan({"scan.tif.aux.xml": xml, "scan.tfw": WORLD})), bent)
    broken = scan({"scan.tif.aux.xml": xml.replace('X="', 'X="east', 1)})
    assert "GCP" in server.problem("PUT", "/layers/refused", 422, json=broken)


@pytest.mark.parametrize(
    ("name", "world"),
    [("a.tif", "a.wld"), ("a.tif", "a.tifw"), ("a.tiff", "a.tiffw"), ("A.TIF", "A.TFW")],
)
def test_spellings_of_world_files(server, scan, name, world):
    assert_placed(server.define(scan({world: WORLD}, name) | {"crs": UTM}), flat)


def table(positions, locate, coord_sys, units="m"):
    points = [
        '  ({},{}) ({},{}) Label "Pt {}"'.format(*locate(*at), *at, number)
        for number, at in enumerate(positions)
    ]
    lines = [
        "!table",
        "!version 300",
        "",
        "Definition Table",
        '  File "scan.tif"',
        '  Type "RASTER"',
    ]
    ending = [f"  CoordSys {coord_sys}", f'  Units "{units}"', ""]
    return "\r\n".join([*lines, ",\r\n".join(points), *ending])


UTM_CLAUSE = 'Earth Projection 8, 104, "m", 15, 0, 0.9996, 500000, 0'


def test_a_mapinfo_table(server, scan):
    assert_placed(server.define(scan({"scan.tab": table(LATTICE, bent, UTM_CLAUSE)})), bent)
    unknown = scan({"scan.tab": table(CORNERS, flat, 'NonEarth Units "m"')})
    assert "?crs=" in server.problem("PUT", "/layers/refused", 422, json=unknown)
    assert_placed(server.define(unknown | {"crs": UTM}), flat)


@pytest.mark.parametrize(
    ("clause", "units", "origin", "step"),
    [
        ("1, 104", "degree", (10, 50), 0.01),
        ('8, 104, "m", 15, 0, 0.9996, 500000, 0', "degree", (10, 50), 0.01),
        ('8, 79, "m", -2, 49, 0.9996012717, 400000, -100000', "m", (4e5, 3e5), 100),
        (
            '8, 116, "m", 147, 0, 0.9996, 500000, 10000000 Bounds (0, 0) (1e6, 1e7)',
            "m",
            (5e5, 6e6),
            100,
        ),
        ('3, 33, "m", 3, 46.5, 44, 49, 700000, 6600000', "m", (6e5, 67e5), 100),
        (
            '3, 74, "survey ft", -120.5, 36.5, 37.0666667, 38.4333333, 6561666.667, 1640416.667',
            "survey ft",
            (6e6, 2e6),
            300,
        ),
        ('9, 74, "m", -96, 23, 29.5, 45.5, 0, 0', "m", (1e5, 2e6), 100),
        ('10, 157, "m", 0', "m", (1e6, 6e6), 100),
        ('8, 999, 4, -87, -98, -121, "m", 9, 0, 0.9996, 500000, 0', "m", (5e5, 5e6), 100),
    ],
)
def test_mapinfos_crss_are_gdals(server, scan, gdal, clause, units, origin, step):
    def locate(column, row):
        return origin[0] + step * column, origin[1] - step * row

    definition = scan({"scan.tab": table(CORNERS, locate, f"Earth Projection {clause}", units)})
    degrees = "EPSG:4326"
    assert_placed(server.define(definition), as_gdal_has_it(gdal, definition, degrees), degrees)


def test_a_mapinfo_datum_has_its_shift_where_gdal_has_none(server, scan):
    def locate(column, row):
        return 6e5 + 10 * column, 2e5 - 10 * row

    clause = 'Earth Projection 25, 1003, "m", 7.4395833333, 46.9524055555, 600000, 200000'
    layer = server.define(scan({"scan.tab": table(CORNERS, locate, clause)}))
    to_degrees = pyproj.Transformer.from_crs(21781, 4326, always_xy=True)
    assert_placed(layer, lambda *pixel: to_degrees.transform(*locate(*pixel)), "EPSG:4326")
