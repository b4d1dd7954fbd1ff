"""One small cube, written in each way that xarray, netCDF4, h5py and zarr-python can store it."""

import json
import shutil
import warnings
import zipfile

import h5py
import hdf5plugin
import netCDF4
import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr import codecs

from . import server

STEPS, HEIGHT, WIDTH = 5, 150, 200
CELL = 0.125
WEST, NORTH = 0.0, 60.0
DATES = [f"2020-01-{day + 1:02}" for day in range(STEPS)]
TIME_UNITS = "days since 2020-01-01"

# netCDF4 offers its own plugins, which do not work with the HDF5 library that h5py has.
hdf5plugin.register(force=True)
# They say that files which only zarr-python or xarray can read are not portable.
warnings.filterwarnings("ignore", category=zarr.errors.ZarrUserWarning)


def field(dtype="float32", shape=(STEPS, HEIGHT, WIDTH)):
    """Positive integers that every type but `int8` holds: runs that compress, and noise."""
    step, row, column = np.indices(shape)
    noise = np.random.default_rng(1).integers(0, 40, shape) * (column % 64 < 24)
    return (1 + (31 * step + row // 3 + column // 7 + noise) % 120).astype(dtype)


def axes(shape=(STEPS, HEIGHT, WIDTH), cell=CELL):
    """The values and the attributes of each coordinate."""
    return {
        "time": (np.arange(shape[0], dtype="int32"), {"units": TIME_UNITS}),
        "lat": (NORTH - cell * (np.arange(shape[1]) + 0.5), {"units": "degrees_north"}),
        "lon": (WEST + cell * (np.arange(shape[2]) + 0.5), {"units": "degrees_east"}),
    }


def dataset(dtype="float32", shape=(STEPS, HEIGHT, WIDTH), cell=CELL):
    coordinates = {name: (name, *axis) for name, axis in axes(shape, cell).items()}
    return xr.Dataset({"v": (tuple(coordinates), field(dtype, shape))}, coordinates)


def netcdf(format="NETCDF4", dtype="f4", unlimited=(), order=("time", "lat", "lon"), **options):
    """Written by the NetCDF library."""

    def write(path):
        with netCDF4.Dataset(path.with_suffix(".nc"), "w", format=format) as file:
            for name, (values, attributes) in axes().items():
                file.createDimension(name, None if name in unlimited else len(values))
                axis = file.createVariable(name, values.dtype, (name,))
                axis.setncatts(attributes)
                axis[:] = values
            values = dataset(dtype).v.transpose(*order).values
            file.createVariable("v", dtype, order, **options)[:] = values
        return path.with_suffix(".nc")

    return write


def hdf5(dtype="f4", file_options=None, **options):
    """Written by h5py, with dimension scales."""

    def write(path):
        with h5py.File(path.with_suffix(".h5"), "w", **(file_options or {})) as file:
            variable = file.create_dataset("v", data=field(dtype), **options)
            for index, (name, (values, attributes)) in enumerate(axes().items()):
                axis = file.create_dataset(name, data=values)
                axis.attrs.update(attributes)
                axis.make_scale(name)
                variable.dims[index].attach_scale(axis)
        return path.with_suffix(".h5")

    return write


def store(version, dtype="f4", chunks=(1, 64, 80), consolidated=True, **options):
    """A Zarr store whose coordinates xarray writes, and whose variable zarr-python does."""

    def write(path):
        path = path.with_suffix(".zarr")
        dataset().drop_vars("v").to_zarr(path, zarr_format=version, consolidated=False)
        names = list(axes())
        naming = {"dimension_names": names}
        if version == 2:
            naming = {"attributes": {"_ARRAY_DIMENSIONS": names}, "fill_value": None}
        values = field(dtype)
        array = zarr.open_group(path).create_array(
            "v", shape=values.shape, dtype=values.dtype, chunks=chunks, **naming, **options
        )
        array[:] = values
        if consolidated:
            zarr.consolidate_metadata(path)
        return path

    return write


def zipped(folder, compression=zipfile.ZIP_STORED, prefix=""):
    path = folder.with_suffix(".zarr.zip")
    with zipfile.ZipFile(path, "w", compression) as file:
        for member in sorted(folder.rglob("*")):
            file.write(member, f"{prefix}{member.relative_to(folder)}")
    return path


def in_zip(write, **options):
    def write_zip(path):
        folder = write(path)
        path = zipped(folder, **options)
        shutil.rmtree(folder)
        return path

    return write_zip


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def blosc(name, shuffle=1, **options):
    return store(2, compressors=numcodecs.Blosc(name, 5, shuffle, **options))


PIECE = (1, 64, 80)
LATEST = {"libver": "latest"}
SHARDS = {"chunks": (1, 64, 64), "shards": (2, 128, 128)}

CASES = {
    "cdf1": netcdf("NETCDF3_CLASSIC"),
    "cdf1_records": netcdf("NETCDF3_CLASSIC", "i1", ["time"]),
    "cdf2_records": netcdf("NETCDF3_64BIT_OFFSET", "f8", ["time"]),
    "cdf5": netcdf("NETCDF3_64BIT_DATA", "u2", ["time"]),
    "cdf_time_last": netcdf("NETCDF3_CLASSIC", "f8", order=("lon", "lat", "time")),
    "nc4_contiguous": netcdf(),
    "nc4_classic": netcdf("NETCDF4_CLASSIC", "i2", ["time"], compression="zlib"),
    "nc4_deflate": netcdf(compression="zlib", shuffle=False, chunksizes=PIECE),
    "nc4_shuffle": netcdf(compression="zlib", chunksizes=PIECE),
    "nc4_many_steps": netcdf(compression="zlib", chunksizes=(3, 100, 100)),
    "nc4_deep_index": netcdf(compression="zlib", chunksizes=(1, 5, 6)),
    "nc4_fletcher": netcdf(compression="zlib", fletcher32=True, chunksizes=PIECE),
    "nc4_big_endian": netcdf(dtype=">i4", endian="big", compression="zlib", chunksizes=PIECE),
    "nc4_lon_lat": netcdf(order=("time", "lon", "lat"), compression="zlib", chunksizes=PIECE),
    "nc4_szip": netcdf(compression="szip", chunksizes=PIECE),
    "h5_zstd": hdf5(chunks=PIECE, **hdf5plugin.Zstd()),
    "h5_blosc": hdf5(chunks=PIECE, **hdf5plugin.Blosc()),
    "h5_blosc_snappy": hdf5(chunks=PIECE, **hdf5plugin.Blosc("snappy")),
    "h5_scale_offset": hdf5("i4", chunks=PIECE, scaleoffset=0),
    "h5_half": hdf5("f2"),
    "h5_user_block": hdf5(file_options={"userblock_size": 512}, chunks=PIECE),
    "h5_fletcher_last": hdf5(chunks=PIECE, compression="gzip", shuffle=True, fletcher32=True),
    "h5_one_chunk": hdf5("f4", LATEST, chunks=(STEPS, HEIGHT, WIDTH), compression="gzip"),
    "h5_fixed_array": hdf5("f4", LATEST, chunks=(1, 8, 10), maxshape=(9, 300, 400)),
    "h5_extensible_array": hdf5(
        "f4", LATEST, chunks=(1, 16, 20), maxshape=(9, None, 400), compression="gzip"
    ),
    "h5_tree_2": hdf5("f4", LATEST, chunks=PIECE, maxshape=(None,) * 3, compression="gzip"),
    "zarr2_raw": store(2, ">f8", compressors=None),
    "zarr2_unconsolidated": store(2, consolidated=False),
    "zarr2_nested_keys": store(2, chunk_key_encoding={"name": "v2", "separator": "/"}),
    "zarr2_fortran": store(2, chunks=(2, 64, 80), order="F"),
    "zarr2_zlib": store(2, compressors=numcodecs.Zlib()),
    "zarr2_gzip": store(2, compressors=numcodecs.GZip()),
    "zarr2_lz4": store(2, compressors=numcodecs.LZ4()),
    "zarr2_lzma": store(2, compressors=numcodecs.LZMA()),
    "zarr2_delta": store(2, "i2", filters=[numcodecs.Delta("i2"), numcodecs.Shuffle(2)]),
    "zarr2_scaled": store(2, filters=[numcodecs.FixedScaleOffset(-8, 4, "f4", "u2")]),
    "blosc_lz4": blosc("lz4"),
    "blosc_lz4hc_plain": blosc("lz4hc", 0),
    "blosc_blosclz": blosc("blosclz"),
    "blosc_zlib": blosc("zlib"),
    "blosc_zstd_bits": blosc("zstd", 2, blocksize=3000),
    "blosc_lz4_bits": blosc("lz4", 2),
    "blosc_stored": store(2, compressors=numcodecs.Blosc("lz4", 0)),
    "zarr3_zstd": store(3),
    "zarr3_unconsolidated": store(3, "u1", consolidated=False),
    "zarr3_half": store(3, "f2"),
    "zarr3_tiny_chunks": store(3, chunks=(5, 20, 15)),
    "zarr3_checksum": store(3, compressors=[codecs.GzipCodec(), codecs.Crc32cCodec()]),
    "zarr3_big_endian": store(3, serializer=codecs.BytesCodec(endian="big")),
    "zarr3_transposed": store(
        3, chunks=(2, 64, 80), filters=codecs.TransposeCodec(order=(2, 0, 1))
    ),
    "zarr3_sharded": store(3, compressors=codecs.BloscCodec(), **SHARDS),
    "zarr3_index_first": store(
        3, chunks=(1, 32, 32), shards={"shape": (2, 64, 128), "index_location": "start"}
    ),
    "zip": in_zip(store(3)),
    "zip_sharded": in_zip(store(3, **SHARDS)),
    "zip_deflated_folder": in_zip(
        store(2, consolidated=False), compression=zipfile.ZIP_DEFLATED, prefix="data/a.zarr/"
    ),
    "zip_deflated_shards": in_zip(store(3, **SHARDS), compression=zipfile.ZIP_DEFLATED),
}


def read_step(layer, step, shape=(STEPS, HEIGHT, WIDTH), cell=CELL):
    """A step on the cube's own grid, with NaN for nodata."""
    _, height, width = shape
    box = f"{WEST},{NORTH - height * cell},{WEST + width * cell},{NORTH}"
    reply = layer.get(f"/bbox/{box}/{width}x{height}.tif", crs="EPSG:4326", datetime=DATES[step])
    (pixels,), has_data = server.values(reply)
    return np.where(has_data, pixels, np.nan)


def check(layer, expected=None):
    """Two steps, which lie in different chunks, have all the expected values."""
    expected = field() if expected is None else expected
    for step in (1, STEPS - 1):
        np.testing.assert_array_equal(read_step(layer, step), expected[step])
