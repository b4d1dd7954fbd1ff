"""NetCDF, HDF5 and Zarr in each encoding that their libraries write, and damaged."""

import json
import random
import shutil
import zipfile

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr
from support import arrays
from support.arrays import CASES, DATES, PIECE, check, field, read_step
from support.cubes import point, source
from support.server import wait_until

CORNER = (0.01, 59.99)


def refusal(server, path, status=422):
    return server.problem("PUT", "/layers/refused", status, data=path.read_bytes())


def refusal_in_place(server, path, status=422):
    definition = {"type": "Source", "url": str(path)}
    return server.problem("PUT", "/layers/refused", status, json=definition)


@pytest.mark.parametrize("name", CASES)
def test_every_encoding_gives_the_values_that_were_written(server, tmp_path, name):
    path = CASES[name](tmp_path / name)
    check(source(server, path) if path.is_dir() else server.upload(path))


@pytest.mark.parametrize(
    "options", [{"chunks": PIECE}, {"chunks": (2, 20, 20)}, arrays.SHARDS], ids=str
)
def test_chunks_that_were_never_written_hold_the_fill_value(server, tmp_path, options):
    path, expected = arrays.store(3, fill_value=9, **options)(tmp_path / "sparse"), field()
    expected[:, :128, :160] = 9
    zarr.open_array(path / "v")[:] = expected
    assert not (path / "v/c/0/0/0").exists()
    check(source(server, path), expected)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_variable_that_lags_behind_its_unlimited_dimension(server, tmp_path, format):
    path = arrays.netcdf(format, unlimited=["time"], fill_value=-1)(tmp_path / "lagging")
    with netCDF4.Dataset(path, "a") as file:
        file["time"][5] = 5
    layer = server.upload(path)
    check(layer)
    assert point(layer, *CORNER, datetime="2020-01-06") == [None]


def test_a_classic_file_that_was_written_as_a_stream(server, tmp_path):
    content = CASES["cdf2_records"](tmp_path / "stream").read_bytes()
    check(server.send(content[:4] + b"\xff" * 4 + content[8:]))


def test_a_zip_that_zarr_python_wrote_in_place_has_members_twice(server, tmp_path):
    path = tmp_path / "twice.zip"
    with pytest.warns(UserWarning, match="Duplicate"), zarr.storage.ZipStore(path, mode="w") as zip:
        (arrays.dataset() * 0).to_zarr(zip, zarr_format=2)
        zarr.open_array(zip, path="v", mode="r+")[:] = field()
    check(server.upload(path))


def test_a_store_without_a_root_group_with_nan_and_a_byte_order_mark(server, tmp_path):
    path = CASES["zarr2_unconsolidated"](tmp_path / "odd")
    (path / ".zgroup").unlink()
    attributes = {"_ARRAY_DIMENSIONS": ["time", "lat", "lon"], "actual_range": [np.nan, -np.inf]}
    (path / "v/.zattrs").write_text(json.dumps(attributes | {"note": 'a "NaN"'}), "utf-8-sig")
    check(source(server, path))
    check(server.upload(arrays.zipped(path)))


@pytest.mark.parametrize("options", [{}, arrays.SHARDS], ids=["chunks", "shards"])
def test_values_that_are_rewritten_in_place_are_noticed(server, tmp_path, options):
    path = arrays.store(3, **options)(tmp_path / "rewritten")
    layer = source(server, path)
    check(layer)
    zarr.open_array(path / "v")[:] = field() + 1
    # A step that is cached changes only once the store's change is noticed.
    wait_until(lambda: np.array_equal(arrays.read_step(layer, 1), field()[1] + 1))
    check(layer, field() + 1)


@pytest.mark.parametrize("name", ["cdf1", "cdf5", "nc4_shuffle", "h5_tree_2"])
def test_a_file_that_is_cut_short_says_so(cpu_server, tmp_path, name):
    path = CASES[name](tmp_path / name)
    content = path.read_bytes()
    for size in (100, len(content) // 2, len(content) - 4):
        path.write_bytes(content[:size])
        assert "cut short" in refusal(cpu_server, path)


@pytest.mark.parametrize("name", ["nc4_shuffle", "nc4_fletcher", "h5_fletcher_last"])
def test_an_upload_with_one_corrupt_chunk_is_refused(cpu_server, tmp_path, name):
    path = CASES[name](tmp_path / name)
    with h5py.File(path) as file:
        chunk = file["v"].id.get_chunk_info_by_coord((2, 64, 80))
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 4
    path.write_bytes(content)
    assert 'chunk [2, 1, 1] of variable "v" is corrupt' in refusal(cpu_server, path)


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("blosc_lz4", "2.0.0", "ends too soon"),
        ("zarr2_lz4", "2.0.0", "corrupt"),
        ("zarr2_raw", "2.0.0", "corrupt"),
        ("zarr3_checksum", "c/2/0/0", "checksum"),
        ("zarr3_sharded", "c/1/0/0", "index of shard"),
    ],
)
def test_a_corrupt_object_spoils_only_its_own_step(server, tmp_path, name, key, message):
    path = CASES[name](tmp_path / name)
    (path / "v" / key).write_bytes((path / "v" / key).read_bytes()[:-9])
    layer = source(server, path)
    check(layer)
    assert message in layer.problem("/point/0.01,59.99", 422, datetime=DATES[2])


@pytest.mark.parametrize("name", ["cdf1_records", "nc4_shuffle", "h5_blosc", "zip_sharded"])
def test_random_damage_is_served_or_refused(start, tmp_path, name):
    server, content = start(), CASES[name](tmp_path / name).read_bytes()
    statuses, choose = set(), random.Random(0).randrange
    for _ in range(25):
        damaged = bytearray(content)
        for _ in range(4):
            # Metadata lies at the ends.
            damaged[choose(-1500, 600 if name.startswith("cdf") else 6000)] = choose(256)
        reply = server.session.put(f"{server.url}/layers/damaged", bytes(damaged))
        statuses.add(reply.status_code)
    assert 422 in statuses and statuses <= {200, 201, 413, 415, 422}


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"chunks": [5, 100_000, 100_000]}, 413, "smaller chunks"),
        ({"chunks": [0, 64, 80]}, 422, "in chunks of [0, 64, 80]"),
        ({"shape": [5, "150", 200]}, 422, "no valid shape"),
        ({"dtype": "<c8"}, 422, "<c8"),
        ({"compressor": {"id": "pcodec"}}, 422, 'the codec "pcodec"'),
    ],
    ids=str,
)
def test_metadata_that_cannot_be_followed_is_named(cpu_server, tmp_path, changes, status, message):
    path = CASES["zarr2_unconsolidated"](tmp_path / "claims")
    arrays.edit_json(path / "v/.zarray", **changes)
    assert message in refusal(cpu_server, arrays.zipped(path), status)


@pytest.mark.parametrize(("length", "status"), [(2**24, 422), (2**40, 413)])
def test_a_coordinate_that_is_only_claimed_takes_no_memory(start, tmp_path, length, status):
    server, path = start(), CASES["zarr2_unconsolidated"](tmp_path / "claims")
    arrays.edit_json(path / "v/.zarray", shape=[5, 150, length])
    arrays.edit_json(path / "lon/.zarray", shape=[length], chunks=[2**20])
    (path / "lon/0").unlink()
    assert '"lon"' in refusal(server, arrays.zipped(path), status)
    with open(f"/proc/{server.process.pid}/status") as file:  # noqa: PTH123
        assert int(file.read().split("VmHWM:")[1].split()[0]) < 200 * 1024


def test_a_chunk_that_unpacks_to_more_than_it_should_is_refused(cpu_server, tmp_path):
    path = CASES["zarr2_zlib"](tmp_path / "bomb")
    (path / "v/0.0.0").write_bytes(numcodecs.Zlib().encode(bytes(20 << 20)))
    assert "more bytes" in refusal(cpu_server, arrays.zipped(path, zipfile.ZIP_DEFLATED))


def test_a_filter_that_is_not_read_is_named(cpu_server, tmp_path):
    path = arrays.hdf5(chunks=PIECE, compression="lzf")(tmp_path / "lzf")
    assert "filter 32000 (lzf)" in refusal(cpu_server, path)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_values_in_other_files_are_never_read(cpu_server, tmp_path, kind):
    other, path = (arrays.hdf5()(tmp_path / name) for name in ("other", "referring"))
    with h5py.File(path, "a") as file:
        del file["v"]
        if kind == "link":
            file["v"] = h5py.ExternalLink(str(other), "/v")
        elif kind == "storage":
            file.create_dataset("v", field().shape, "u1", external=[(str(other), 0, field().size)])
        else:
            layout = h5py.VirtualLayout(field().shape, "f4")
            layout[:] = h5py.VirtualSource(str(other), "v", field().shape)
            file.create_virtual_dataset("v", layout)
        for index, name in enumerate([] if kind == "link" else arrays.axes()):
            file["v"].dims[index].attach_scale(file[name])
    # A link is left out, and nothing else in the file is a map.
    assert ("variable" if kind == "link" else "other files") in refusal(cpu_server, path)


def test_links_within_a_file_may_form_a_cycle(cpu_server, tmp_path):
    path = arrays.hdf5()(tmp_path / "cycle")
    with h5py.File(path, "a") as file:
        file.create_group("group")["parent"] = file["/"]
        file["nowhere"], file["self"] = h5py.SoftLink("/none"), h5py.SoftLink("/self")
    check(cpu_server.upload(path))


def test_a_store_reads_nothing_outside_what_is_allowed(start, tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    path, outside = (CASES["zarr2_zlib"](folder / "store") for folder in (allowed, tmp_path))
    server = start("--allow", allowed)
    (path / "v/4.0.0").unlink()
    (path / "v/4.0.0").symlink_to(outside / "v/4.0.0")
    reply = server.session.put(f"{server.url}/layers/a", json={"type": "Source", "url": str(path)})
    reply = server.session.get(f"{server.url}/layers/a/point/0.01,59.99") if reply.ok else reply
    assert reply.status_code in (403, 422) and "--allow" in reply.text

    shutil.copytree(outside, path := allowed / "escaping.zarr")
    documents = json.loads((path / ".zmetadata").read_text())["metadata"]
    documents["../../store.zarr/v/.zarray"] = documents["v/.zarray"]
    arrays.edit_json(path / ".zmetadata", metadata=documents)
    assert "invalid path" in refusal_in_place(server, path)


def test_a_field_in_one_large_chunk_is_cut_into_blocks(start, tmp_path):
    shape, path = (1, 1500, 3000), tmp_path / "large.nc"
    data = arrays.dataset(shape=shape, cell=1 / 128)
    data.to_netcdf(path, encoding={"v": {"zlib": True, "complevel": 1, "chunksizes": shape}})
    # The chunk is larger than all the caches.
    layer = start("--block-cache", "16MiB").upload(path)
    np.testing.assert_array_equal(read_step(layer, 0, shape, 1 / 128), data.v[0])
