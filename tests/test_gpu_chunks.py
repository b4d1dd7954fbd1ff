"""The GPU decodes the chunks that real writers make, the first time that it sees them."""

import numpy as np
import pytest
from support import arrays
from support.server import Server

ON_DEVICE = [
    *("nc4_deflate", "nc4_shuffle", "nc4_big_endian", "h5_zstd", "h5_blosc"),
    *("zarr2_raw", "zarr2_zlib", "zarr2_gzip", "zarr2_lz4"),
    *("blosc_lz4", "blosc_lz4hc_plain", "blosc_lz4_bits", "blosc_zstd_bits", "blosc_stored"),
    *("zarr3_zstd", "zarr3_big_endian", "zarr3_sharded"),
]
ON_CPU = ["blosc_blosclz", "blosc_zlib", "h5_blosc_snappy", "nc4_many_steps"]


@pytest.fixture(scope="module")
def gpu_server(binary, gpu, tmp_path_factory):
    flags = ["--backend", "gpu", "--gpu-memory", "1GiB", "--allow", tmp_path_factory.getbasetemp()]
    server = Server(binary, tmp_path_factory.mktemp("chunks") / "data", *flags)
    yield server
    server.stop()


def counts(server):
    """Blocks decoded by the CPU and by the GPU, transfers to the device, and fallbacks."""
    decoded = [server.metric("blocks_decoded_total", backend=name) for name in ("cpu", "gpu")]
    transfers = server.metric("gpu_transfers_total", direction="h2d")
    return np.array([*decoded, transfers, server.metric("gpu_fallbacks_total")])


@pytest.mark.parametrize("name", ON_DEVICE + ON_CPU)
def test_an_unseen_step_is_decoded_in_its_images_own_batch(gpu_server, tmp_path, name):
    path = arrays.CASES[name](tmp_path / name)
    layer, before = gpu_server.define({"type": "Source", "url": str(path)}), counts(gpu_server)
    np.testing.assert_array_equal(arrays.read_step(layer, 1), arrays.field()[1])
    on_cpu, on_gpu, transfers, fallbacks = counts(gpu_server) - before
    assert (on_cpu > 0, on_gpu > 0) == (name in ON_CPU, name in ON_DEVICE)
    # After a miss that the CPU decodes, the blocks around it are loaded too.
    assert fallbacks == 0 and (transfers == 1 or name in ON_CPU)
