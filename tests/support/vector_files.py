"""Compares a vector layer with GDAL's reading of its file."""

import io
import zipfile

from support.programs import need_package

pandas = need_package("pandas")
pyogrio = need_package("pyogrio")
shapely = need_package("shapely")


def load(source, **options):
    return pyogrio.read_dataframe(source, datetime_as_string=True, force_2d=True, **options)


def exported(layer):
    return load(io.BytesIO(layer.get("/features.fgb").content))


def features(layer):
    return layer.get("/features.geojson").json()["features"]


def column(layer, name):
    return [feature["properties"][name] for feature in features(layer)]


def notes(layer):
    return "\n".join(layer.get().json()["notes"])


def assert_like_gdal(layer, wanted, tolerance=0.0):
    """The same features, and the same fields in the same order."""
    found, names = exported(layer), list(wanted.columns.drop("geometry"))
    assert [field["name"] for field in layer.get().json()["fields"]] == names
    for name in names:
        values = [[None if pandas.isna(v) else v for v in side[name]] for side in (found, wanted)]
        assert values[0] == values[1], name
    for ours, theirs in zip(found.geometry, wanted.geometry, strict=True):
        if theirs is None or theirs.is_empty:
            assert ours is None
        else:
            if theirs.geom_type == "GeometryCollection":
                # Nested collections are flattened.
                theirs = shapely.GeometryCollection(list(shapely.get_parts(list(theirs.geoms))))
            assert ours.equals_exact(theirs, tolerance), (ours.wkt[:200], theirs.wkt[:200])


def refusal(server, content, **params):
    return server.problem("PUT", "/layers/refused", 422, data=content, params=params)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()
