"""Writes geo/tests/data/reference.jsonl: points that PROJ converted from WGS 84, without grids.

Needs pyproj, rasterio and tifffile. A line holds a definition, as text or as the GeoKeys that GDAL
writes for it, a place, and PROJ's coordinates for that place in the definition as GDAL reads it.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyproj
import rasterio
import tifffile

Place = tuple[float, float]
Case = dict[str, object]

# One or more of each method, unit, prime meridian, axis orientation and kind of datum shift.
CODES = """
    2046 2056 2065 2154 2163 2193 2222 2263 2314 2393 3031 3035 3078 3139 3375 3395 3410 3413 3577
    3832 3857 3993 3994 4087 4230 4267 4272 4277 4301 4807 4979 5041 5070 5514 5516 5880 6201 6247
    6933 7415 8441 8857 9311 9377 9473 9549 21781 23032 23700 24877 26711 27200 27572 27700 28992
    29873 29903 31281 31370 31467 32633 32760 3374 4805 5169
"""
# Their WKT and GeoKeys are written without the code.
UNLABELLED = [2056, 2263, 3857, 5514, 27572, 27700, 28992, 31281]
NEAR = "+lon_0=20 +x_0=1000 +y_0=2000 +datum=WGS84"
PROJECTIONS = [
    *(f"{name} +lat_0=45 {NEAR}" for name in ("laea", "aeqd", "gnom", "ortho", "cass", "poly")),
    *(f"{name} +lat_0=45 +k=0.99 {NEAR}" for name in ("tmerc", "stere", "sterea", "somerc")),
    *(f"{name} +lat_0=35 +lat_1=30 +lat_2=50 {NEAR}" for name in ("lcc", "aea", "eqdc")),
    *(f"{name} +lat_ts=30 {NEAR}" for name in ("merc", "eqc", "cea")),
    *(f"{name} {NEAR}" for name in ("sinu", "moll", "eqearth", "igh", "mill", "gall", "vandg")),
    *(f"{name} {NEAR}" for name in ("eck4", "eck6", "natearth", "wintri +lat_1=40")),
    f"lcc +lat_0=38 +lat_1=38 +k_0=0.999 {NEAR}",
    f"stere +lat_0=90 +lat_ts=70 {NEAR}",
    f"geos +h=35785831 {NEAR}",
    f"geos +h=35785831 +sweep=x {NEAR}",
    "omerc +lat_0=45 +lonc=20 +alpha=30 +gamma=25 +k=0.99 +datum=WGS84",
    "omerc +no_uoff +lat_0=45 +lonc=20 +alpha=30 +gamma=25 +k=0.99 +datum=WGS84",
    "tmerc +axis=wsu +lon_0=21 +datum=WGS84",
    "tmerc +lon_0=21 +x_0=5000 +a=6378000 +b=6356000 +to_meter=0.7",
    "utm +zone=34 +ellps=intl +towgs84=-87,-98,-121,1,2,3,4 +units=us-ft",
    "sinu +R=6371007.181",
    "longlat +ellps=bessel +pm=ferro +towgs84=500,80,400",
]


def case(crs: pyproj.CRS, place: Place, **definition: object) -> Case:
    point = pyproj.Transformer.from_crs(4326, crs.to_2d(), always_xy=True).transform(*place)
    digits = 10 if crs.is_geographic else 4
    return {**definition, "place": place, "point": [round(value, digits) for value in point]}


def middle(code: int) -> Place:
    area = pyproj.CRS(code).area_of_use
    assert area
    lon = area.west + 0.52 * ((area.east - area.west) % 360 or 360)
    return round((lon + 180) % 360 - 180, 3), round(0.48 * area.south + 0.52 * area.north, 3)


def as_geokeys(text: str, place: Place) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "keys.tif"
        transform = rasterio.Affine.scale(2, -2)
        rasterio.open(path, "w", "GTiff", 1, 1, 1, text, transform, "uint8").close()
        with rasterio.open(path) as file, tifffile.TiffFile(path) as tiff:
            tags = tiff.pages.first.tags
            keys = tags.valueof(34735), tags.valueof(34736, ()), tags.valueof(34737, "")
            # GDAL keeps what GeoKeys cannot hold in a file beside the image.
            if keys[0]:
                yield case(pyproj.CRS(file.crs.to_wkt()), place, keys=keys)


def spellings(text: str, place: Place, versions: list[str]) -> Iterator[Case]:
    yield case(pyproj.CRS(text), place, text=text)
    # GDAL 3.10 writes a wrong prime meridian for a user-defined system in grads.
    if "grad" not in text:
        yield from as_geokeys(text, place)
    for version in versions:
        wkt = pyproj.CRS(text).to_wkt(version)
        yield case(pyproj.CRS(wkt), place, text=wkt)


def cases() -> Iterator[Case]:
    for code in map(int, CODES.split()):
        yield case(pyproj.CRS(code), middle(code), text=f"EPSG:{code}")
    for code in UNLABELLED:
        wkt = re.sub(r',AUTHORITY\["EPSG","\d+"\]', "", pyproj.CRS(code).to_wkt("WKT1_GDAL"))
        yield from spellings(wkt, middle(code), ["WKT1_ESRI", "WKT2_2019"])
    for index, projection in enumerate(PROJECTIONS):
        version = "WKT2_2019" if index % 3 == 0 or "towgs84" in projection else "WKT1_ESRI"
        yield from spellings(f"+proj={projection}", (23.0, 43.0), [version])


if __name__ == "__main__":
    lines = [json.dumps(one, separators=(",", ":")) + "\n" for one in cases()]
    (Path(__file__).parents[1] / "tests/data/reference.jsonl").write_text("".join(lines))
