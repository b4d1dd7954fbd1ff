"""NetCDF and Zarr on HTTP servers and in buckets: the values, and the requests that they take."""

import re

import pytest
import zarr
from support import arrays
from support.arrays import CASES, DATES, check, field
from support.cubes import point, source
from support.origin import Answer, web_server
from support.server import Layer, wait_until

CORNER = (0.01, 59.99)
# A step has 2 MB, in 32 chunks of 128 by 128.
LARGE = (5, 512, 1024)


@pytest.fixture
def origin(tmp_path):
    (tmp_path / "www").mkdir()
    with web_server(tmp_path / "www") as origin:
        origin.folder = tmp_path / "www"
        yield origin


@pytest.fixture
def remote(start, origin, backend):
    """Defines the layer of a path in the origin's folder."""
    server = start("--allow", origin.url, backend=backend)
    return lambda path: source(server, f"{origin.url}/{path.relative_to(origin.folder)}")


def put_folder(bucket, folder, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            bucket.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
    return f"{bucket.url}/{prefix}"


def ranges(origin):
    """The length of each range that was asked for since the last call, but for revalidations."""
    asked = (request.headers.get("Range", "") for request in origin.requests)
    pairs = [re.findall(r"\d+", text) for text in asked if text and not text.startswith("bytes=0-")]
    origin.take_paths()
    return [int(last) - int(first) + 1 for first, last in pairs]


def chunk_keys(origin):
    return [path.split("/v/")[1] for path in origin.take_paths() if "/v/" in path]


def test_every_kind_of_file_and_store(origin, remote):
    for name in [
        *["cdf2_records", "nc4_deep_index", "nc4_many_steps", "h5_fixed_array", "blosc_lz4"],
        *["zarr3_zstd", "zarr3_checksum", "zarr3_sharded", "zarr3_index_first", "zip_sharded"],
        "zip_deflated_folder",
    ]:
        check(remote(CASES[name](origin.folder / name)))


def test_a_store_takes_one_request_for_its_metadata_and_one_for_each_chunk(origin, remote):
    layer = remote(CASES["zarr3_zstd"](origin.folder / "store"))
    documents = [path for path in origin.take_paths() if "/c/" not in path]
    assert documents == ["/store.zarr/zarr.json"]
    for _ in range(2):
        assert point(layer, *CORNER, datetime=DATES[1]) == [field()[1, 0, 0]]
    assert [key for key in chunk_keys(origin) if key.startswith("c/1/")] == ["c/1/0/0"]


def test_a_chunk_of_many_steps_is_fetched_once_for_them_all(origin, remote):
    layer = remote(arrays.store(3, chunks=(5, 150, 100))(origin.folder / "series"))
    for step in range(5):
        assert (arrays.read_step(layer, step) == field()[step]).all()
    assert chunk_keys(origin) == ["c/0/0/0", "c/0/0/1"]


@pytest.mark.parametrize("kind", ["shards", "zip", "netcdf4", "classic"])
def test_only_the_bytes_of_a_chunk_are_read_of_a_large_file(origin, remote, kind):
    data, path = arrays.dataset(shape=LARGE, cell=1 / 16), origin.folder / "large.zarr"
    chunks, max_bytes = (1, 128, 128), 4 * 128 * 128 + 2048
    if kind == "classic":
        data.to_netcdf(path := path.with_suffix(".nc"), format="NETCDF3_64BIT")
        max_bytes = 512 << 10
    elif kind == "netcdf4":
        data.to_netcdf(path := path.with_suffix(".nc"), encoding={"v": {"chunksizes": chunks}})
    else:
        shards = LARGE if kind == "shards" else None
        data.to_zarr(
            path, encoding={"v": {"chunks": chunks, "shards": shards, "compressors": None}}
        )
        path = arrays.zipped(path) if kind == "zip" else path
    layer = remote(path)
    assert sum(ranges(origin)) < data.v.nbytes / 3
    assert point(layer, *CORNER, datetime=DATES[1]) == [data.v[1, 0, 0]]
    lengths = ranges(origin)
    # One more request may read a node of HDF5's index, or a shard's index.
    assert 1 <= len(lengths) <= 2 and max(lengths) <= max_bytes


def test_only_a_404_means_that_a_chunk_was_never_written(origin, remote):
    path = arrays.store(3, fill_value=9)(origin.folder / "sparse")
    (path / "v/c/1/0/0").unlink()
    origin.put("/sparse.zarr/v/c/2/0/0", lambda _: Answer(403))
    layer = remote(path)
    assert point(layer, *CORNER, datetime=DATES[1]) == [9]
    assert "403" in layer.problem("/point/0.01,59.99", 502, datetime=DATES[2])
    origin.files.clear()
    assert point(layer, *CORNER, datetime=DATES[2]) == [field()[2, 0, 0]]


def test_a_store_is_found_under_any_name_or_by_its_document(origin, remote):
    path = CASES["blosc_lz4"](origin.folder / "store").rename(origin.folder / "latest")
    check(remote(path))
    check(remote(path / ".zmetadata"))


def test_a_store_that_cannot_be_listed_says_what_to_do(origin, start):
    CASES["zarr3_unconsolidated"](origin.folder / "plain")
    server = start("--allow", origin.url)
    for name, message in [("plain", "consolidate_metadata"), ("absent", "no Zarr store")]:
        definition = {"type": "Source", "url": f"{origin.url}/{name}.zarr"}
        assert message in server.problem("PUT", "/layers/a", 422, json=definition)


def test_a_chunk_may_not_redirect_to_what_is_not_allowed(origin, start):
    CASES["zarr3_zstd"](origin.folder / "store")
    elsewhere = {"Location": f"{origin.url}/private"}
    origin.put("/store.zarr/v/c/1/0/0", lambda _: Answer(302, headers=elsewhere))
    url = f"{origin.url}/store.zarr"
    layer = source(start("--allow", url), url)
    assert "--allow" in layer.problem("/point/0.01,59.99", 502, datetime=DATES[1])
    assert origin.count("/private") == 0


def test_steps_that_are_appended_to_a_store_appear(origin, remote):
    data, path = arrays.dataset(), origin.folder / "growing.zarr"
    data.isel(time=slice(3)).to_zarr(path, encoding={"v": {"chunks": arrays.PIECE}})
    layer = remote(path)
    group = zarr.open_group(path, use_consolidated=False)
    group["time"].append(data.time.values[3:])
    group["v"].append(data.v.values[3:])
    zarr.consolidate_metadata(path)
    wait_until(lambda: point(layer, *CORNER) == [field()[-1, 0, 0]])
    check(layer)


def test_stores_in_a_bucket_need_no_consolidated_metadata(start, bucket, tmp_path):
    options = {"chunks": (1, 150, 200), "consolidated": False}
    urls = [
        put_folder(bucket, arrays.store(version, **options)(tmp_path / name), name)
        for version, name in [(2, "old.zarr"), (3, "new")]
    ]
    server = start(bucket.url, "--allow", bucket.url, env=bucket.env)
    assert sorted(layer["id"] for layer in server.get("/layers").json()["layers"]) == ["new", "old"]
    check(Layer(server, "new"))
    for url in urls:
        check(source(server, url))
        check(server.define({"type": "Mosaic", "url": f"{url}/"}))
    check(Layer(start(urls[1], env=bucket.env), "new"))


def test_the_files_and_stores_under_a_prefix_are_one_cube(start, bucket, tmp_path):
    data = arrays.dataset()
    for step in range(3):
        data.isel(time=[step]).to_netcdf(path := tmp_path / f"{step}.nc")
        bucket.put(f"run/{path.name}", path.read_bytes())
    data.isel(time=slice(3, None)).to_zarr(tmp_path / "rest.zarr", zarr_format=2)
    put_folder(bucket, tmp_path / "rest.zarr", "run/rest.zarr")
    server = start("--allow", bucket.url, env=bucket.env)
    for kind in ("Source", "Mosaic"):
        layer = server.define({"type": kind, "url": f"{bucket.url}/run/"})
        assert len(layer.get().json()["datetimes"]) == 5
        check(layer)
