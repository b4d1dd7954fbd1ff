"""PNG and JPEG tiles from /cog are encoded by the back end that draws them."""

import numpy as np
import pytest
from sides import IN_GAP, gap, pixels, tile, waves, write
from support.server import wait_until

HEIGHTS = {"rescale": "0,900", "colormap_name": "gray_r"}
INSIDE, EDGE, AROUND_GAP = tile(14), tile(10), tile(13, IN_GAP)
# Each with the media type and the number of bands that it must have.
TILES = [
    ("rgb", INSIDE, {}, "jpeg", 3),
    ("rgb", EDGE, {}, "png", 4),
    ("rgb", f"{INSIDE}.png", {}, "png", 4),
    ("rgb", f"{INSIDE}.png", {"bidx": 1}, "png", 2),
    ("rgb", f"{EDGE}.png", {"return_mask": "false"}, "png", 3),
    ("rgb", f"{EDGE}.jpg", {"rescale": "-100,200"}, "jpg", 3),
    ("palette", INSIDE, {}, "png", 4),
    # With nodata, only the pixels tell whether a tile is opaque.
    ("dem", INSIDE, HEIGHTS, "jpeg", 3),
    ("dem", AROUND_GAP, HEIGHTS, "png", 4),
    ("dem", f"{INSIDE}.png", {"rescale": "0,900"}, "png", 2),
    ("dem", f"{AROUND_GAP}.png", {"rescale": "0,900"}, "png", 2),
    ("dem", f"{AROUND_GAP}.jpg", HEIGHTS, "jpg", 3),
    ("dem", f"{INSIDE}.png", {"algorithm": "hillshade"}, "png", 2),
]


@pytest.mark.usefixtures("gpu")
def test_the_gpu_encodes_png_and_jpeg_tiles(start, files):
    settings = ["--allow", files["rgb"].parent, "--tile-cache", "0", "--gpu-memory", "2GiB"]
    on_cpu = start(*settings)
    from_cpu = [on_cpu.get(path, url=files[name], **params) for name, path, params, *_ in TILES]
    on_gpu = start(*settings, backend="gpu")

    def encodings():
        name = "stage_duration_seconds_count"
        return np.array([on_gpu.metric(name, stage="encode", backend=b) for b in ["cpu", "gpu"]])

    for (name, path, params, media_type, bands), expected in zip(TILES, from_cpu, strict=True):
        before = encodings()
        reply = on_gpu.get(path, url=files[name], **params)
        # A batch is counted just after its replies are sent.
        wait_until(lambda before=before: (encodings() - before).any())
        assert list(encodings() - before) == [0, 1], (name, path, params)
        assert reply.headers["X-Tilery-Backend"] == "gpu"
        assert reply.headers["Content-Type"] == f"image/{media_type}"
        assert len(pixels(reply)) == bands
        np.testing.assert_equal(pixels(reply), pixels(expected))
    # An array has no encoder on the GPU, which shows that the count would notice.
    before = encodings()
    on_gpu.get(f"{INSIDE}.npy", url=files["rgb"])
    assert (encodings() - before)[0] == 1


@pytest.mark.parametrize("nodata", [0, 65535])
@pytest.mark.parametrize("rescale", ["0,9000", "-9000,9000"])
def test_without_a_mask_rescaled_nodata_has_the_lowest_colour(both, tmp_path, nodata, rescale):
    values = np.where(gap(), nodata, waves(1) * 9000).astype("uint16")
    path = write(tmp_path / "gap.tif", values, nodata=nodata)
    style = {"rescale": rescale, "colormap_name": "viridis", "return_mask": "false"}
    ours, theirs = both.images("/cog/preview.png", path, **style)
    np.testing.assert_equal(ours[:, gap()], theirs[:, gap()])
