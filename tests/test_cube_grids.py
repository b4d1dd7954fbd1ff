"""Where a cube's cells lie: against the coordinates that xarray wrote, and against pyproj."""

import numpy as np
import pyproj
import pytest
import xarray as xr
import zarr
from support.cubes import (
    LAT,
    LON,
    check_centres,
    degrees_of,
    numbered,
    on_degrees,
    point,
    save,
    source,
)
from support.server import MERCATOR, values

GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(32)[0]))
AXES = {
    "0 to 360": (np.arange(0, 360, 5.0), np.arange(90, -91, -5.0)),
    "across the prime meridian": (np.r_[350:360, 0:10] + 0.5, np.arange(40, 50.0)),
    "sorted across the prime meridian": (np.r_[0:10, 350:360] + 0.5, np.arange(40, 50.0)),
    "across the antimeridian": (np.r_[170:180, -180:-170] + 0.5, np.arange(-20, -10.0)),
    "running west": (np.arange(30, 10.0, -1), np.arange(50, 40.0, -1)),
    "rolled by half": (np.roll(np.arange(0, 360, 10.0), 18), np.arange(-80, 81, 10.0)),
    "Gaussian": (np.arange(0, 360, 5.625), GAUSSIAN[::-1]),
    "stretched": (
        5 + np.cumsum(1.1 ** np.arange(20)) / 5,
        40 + np.cumsum(1.1 ** np.arange(15)) / 5,
    ),
    "float32": (np.arange(3600, dtype="float32") / 10, np.arange(40, dtype="float32") / 10),
}


def served(server, dataset, tmp_path):
    return server.upload(save(dataset, tmp_path / "cube.nc"))


@pytest.mark.parametrize("name", AXES)
def test_longitudes_and_latitudes(server, tmp_path, name):
    dataset = on_degrees(*AXES[name])
    layer = served(server, dataset, tmp_path)
    check_centres(layer, *AXES[name], dataset.field)
    if "prime" in name:
        assert layer.get().json()["bounds"] == pytest.approx([-10, 39.5, 10, 49.5])
        assert point(layer, 100, 45) == [None]


def test_dimensions_in_any_order(server, tmp_path):
    dataset = on_degrees(np.arange(10, 22.0), np.arange(40, 49.0), times=[0, 1, 2])
    layer = served(server, dataset.transpose("lon", "time", "lat"), tmp_path)
    check_centres(layer, dataset.lon, dataset.lat, dataset.field[1], sel="time=1")


def test_uneven_cells_end_at_their_bounds(server, tmp_path):
    dataset = on_degrees([1, 2, 3.0], [10, 11, 20.0])
    dataset["lat_bnds"] = ("lat", "nv"), [[9, 10.5], [10.5, 12], [12, 28]]
    dataset.lat.attrs["bounds"] = "lat_bnds"
    layer = served(server, dataset, tmp_path)
    assert [point(layer, 1, lat)[0] for lat in (11.9, 12.1, 27.9, 28.1)] == [4, 7, 7, None]


SPHERE = {"earth_radius": 6371229.0}
MAPPINGS = {
    "lambert_conformal_conic": {"standard_parallel": 25.0, "longitude_of_central_meridian": 265.0},
    "albers_conical_equal_area": {
        "standard_parallel": [29.5, 45.5],
        "longitude_of_central_meridian": -96.0,
        "latitude_of_projection_origin": 23.0,
    },
    "polar_stereographic": {
        "standard_parallel": -71.0,
        "straight_vertical_longitude_from_pole": 30.0,
        "latitude_of_projection_origin": -90.0,
    },
    "mercator": {"standard_parallel": 20.0, "longitude_of_projection_origin": 170.0},
    "transverse_mercator": {
        "scale_factor_at_central_meridian": 0.9996,
        "longitude_of_central_meridian": 9.0,
        "latitude_of_projection_origin": 49.0,
    },
    "lambert_azimuthal_equal_area": {
        "longitude_of_projection_origin": 10.0,
        "latitude_of_projection_origin": 52.0,
    },
    "sinusoidal": {"longitude_of_projection_origin": 0.0},
}


def projected(x, y, mapping, units="m"):
    coords = {
        name: (name, axis, {"standard_name": f"projection_{name}_coordinate", "units": units})
        for name, axis in (("y", y), ("x", x))
    }
    field = (("y", "x"), numbered(len(y), len(x)), {"grid_mapping": "crs"})
    return xr.Dataset({"field": field, "crs": ((), 0, mapping)}, coords)


@pytest.mark.parametrize("name", MAPPINGS)
def test_grid_mappings_with_axes_in_kilometres(server, tmp_path, name):
    mapping = {"grid_mapping_name": name, **SPHERE, **MAPPINGS[name]}
    if name == "lambert_conformal_conic":
        mapping["latitude_of_projection_origin"] = 25.0
    x, y = np.arange(900, 1500, 20.0), np.arange(700, 1100, 20.0)
    dataset = projected(x, y, mapping | {"false_easting": 400.0}, "km")
    crs = pyproj.CRS.from_cf(mapping | {"false_easting": 400e3})
    check_centres(
        served(server, dataset, tmp_path), *degrees_of(crs, x * 1e3, y * 1e3), dataset.field
    )


def rotated(pole, rlon, rlat):
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_longitude": pole[0],
        "grid_north_pole_latitude": pole[1],
    }
    field = (("rlat", "rlon"), numbered(len(rlat), len(rlon)), {"grid_mapping": "pole"})
    dataset = xr.Dataset({"field": field, "pole": ((), 0, mapping)}, {"rlon": rlon, "rlat": rlat})
    return dataset, degrees_of(pyproj.CRS.from_cf(mapping), rlon, rlat)


POLES = {"Europe": (-162, 39.25), "Arctic": (0, 6.55), "Australasia": (141.38, 60.31)}


@pytest.mark.parametrize("name", POLES)
def test_rotated_poles(server, tmp_path, name):
    start = 150 if name == "Australasia" else -25
    dataset, degrees = rotated(POLES[name], np.arange(start, start + 60.0), np.arange(-22.3, 22))
    layer = served(server, dataset, tmp_path)
    check_centres(layer, *degrees, dataset.field)
    west, _, east, north = layer.get().json()["bounds"]
    assert (north == 90, west > east) == (name == "Arctic", name == "Australasia")


def by_cells(lons, lats):
    coords = {"lon": (("j", "i"), lons, LON), "lat": (("j", "i"), lats, LAT)}
    return xr.Dataset({"field": (("j", "i"), numbered(*lons.shape))}, coords)


def bent_channel():
    """Three quarters of a ring, to which no affine transform comes near."""
    angle, radius = np.meshgrid(np.linspace(0, 4.7, 80), np.linspace(1, 2, 12))
    return 179.5 + radius * np.cos(angle), 10 + radius * np.sin(angle)


def displaced_pole():
    """A global ocean grid, whose own pole lies in Greenland."""
    return rotated((-40, 75), np.arange(1, 360, 2.0), np.arange(-60, 85, 2.0))[1]


def satellite_disc():
    """Cells beyond the limb have no coordinates."""
    axis = np.linspace(-5.5e6, 5.5e6, 60)
    degrees = degrees_of("+proj=geos +h=35786023 +lon_0=140", axis, axis)
    return [np.where(np.isfinite(part), part, np.nan) for part in degrees]


def arctic():
    return rotated(POLES["Arctic"], np.arange(-25, 25.0), np.arange(-22.3, 22))[1]


@pytest.mark.parametrize("grid", [bent_channel, displaced_pole, satellite_disc, arctic])
def test_curvilinear_grids(server, tmp_path, grid):
    lons, lats = grid()
    dataset = by_cells(lons, lats)
    layer = served(server, dataset, tmp_path)
    check_centres(layer, lons, lats, dataset.field)
    if grid is bent_channel:
        assert point(layer, 179.5, 10) == [None]
    if grid is displaced_pole:
        # No seam shows where the grid closes round the globe.
        _, has_data = values(layer.get("/bbox/-180,-40,180,60/1440x400.tif"))
        assert has_data.all()


def test_each_cells_degrees_overrule_a_grid_mapping_that_disagrees(server, tmp_path):
    mapping = {"grid_mapping_name": "albers_conical_equal_area"} | MAPPINGS[
        "albers_conical_equal_area"
    ]
    x, y = np.arange(2e6, 2.02e6, 1e3), np.arange(2e6, 2.01e6, 1e3)
    lons, lats = degrees_of(pyproj.CRS.from_cf(mapping | SPHERE), x, y)
    cells = {"lon": (("y", "x"), lons, LON), "lat": (("y", "x"), lats, LAT)}
    dataset = projected(x, y, mapping).assign_coords(cells)
    check_centres(served(server, dataset, tmp_path), lons, lats, dataset.field)


def unplaced():
    grid = np.arange(10, 15.0)
    stations = {"lon": ("station", grid, LON), "lat": ("station", grid, LAT)}
    moving = by_cells(*np.meshgrid(grid, grid)).expand_dims(time=2)
    moving = moving.assign_coords(lon=moving.lon + xr.DataArray([0, 1], dims="time"))
    moving = moving.assign_coords(lat=moving.lat + 0 * moving.lon).transpose("time", ...)
    moving.lon.attrs, moving.lat.attrs = LON, LAT
    return {
        "unstructured mesh": xr.Dataset({"field": ("station", grid)}, stations),
        "none of its variables": xr.Dataset({"field": (("a", "b"), numbered(4, 5))}),
        "supply one with ?crs=": on_degrees(grid, grid).rename(lon="x", lat="y").drop_attrs(),
        'mapping "healpix"': projected(grid * 1e4, grid * 1e4, {"grid_mapping_name": "healpix"}),
        "neither rise nor fall": on_degrees(grid, [1, 3, 2.0]),
        "one value and no bounds": on_degrees(grid, [1.0]),
        "the grid moves": moving,
    }


@pytest.mark.parametrize("cause", unplaced())
def test_what_cannot_be_placed_is_refused_with_its_cause(cpu_server, tmp_path, cause):
    content = save(unplaced()[cause], tmp_path / "cube.nc").read_bytes()
    assert cause in cpu_server.problem("PUT", "/layers/refused", 422, data=content)


def test_a_crs_may_be_supplied(cpu_server, tmp_path):
    x, y = np.arange(4e5, 4.1e5, 1e3), np.arange(5e6, 5.01e6, 1e3)
    dataset = projected(x, y, {})
    layer = cpu_server.upload(save(dataset, tmp_path / "cube.nc"), crs="EPSG:32633")
    check_centres(layer, *degrees_of(32633, x, y), dataset.field)


@pytest.mark.parametrize("has_axes", [True, False])
def test_a_geozarr_pyramid_is_one_variable_with_overviews(server, tmp_path, has_axes):
    path, layout = tmp_path / "pyramid.zarr", []
    for level, side in enumerate([1024, 512, 256]):
        step = 102_400 / side
        x, y = 4e5 + step * (np.arange(side) + 0.5), 5.2e6 - step * (np.arange(side) + 0.5)
        field = (
            ("y", "x"),
            numbered(side, side) if level == 0 else np.full((side, side), -level, "f4"),
        )
        encoding = {"height": {"chunks": (64, 64), "shards": (256, 256)}}
        dataset = xr.Dataset({"height": field}, {"x": x, "y": y} if has_axes else {})
        save(dataset, path, group=str(level), mode="a", encoding=encoding, consolidated=False)
        layout.append({"asset": str(level), "spatial:transform": [step, 0, 4e5, 0, -step, 5.2e6]})
        if level == 0:
            finest = (*degrees_of(32633, x, y), field[1])
    conventions = {"proj:code": "EPSG:32633", "spatial:dimensions": ["y", "x"]}
    zarr.open_group(path).attrs.update({"multiscales": {"layout": layout}, **conventions})
    layer = source(server, path)
    assert [variable["name"] for variable in layer.get().json()["variables"]] == ["height"]
    check_centres(layer, *finest)
    (pixels,), has_data = values(
        layer.tile(MERCATOR.tile(*layer.get().json()["center"], 6), ".tif")
    )
    assert set(pixels[has_data]) == {-2}
