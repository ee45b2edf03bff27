import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from rigatino.context import RequestContext
from rigatino.imaging import encoder
from rigatino.imaging.decoder import decode_image
from rigatino.imaging.image import extend_canvas
from tests.helpers.codecs import transcode
from tests.helpers.images import compute_psnr, create_photo, encode_image, open_image

# Saturated colors and a high quality, at which decoding and encoding again would change the coefficients.
PHOTO = (create_photo(101, 139).astype(int) * 2 - 60).clip(0, 255).astype(np.uint8)
CMYK = np.dstack([PHOTO, PHOTO[::-1, :, 0]])
MASK = np.zeros(PHOTO.shape[:2], bool)
MASK[35:60, 70:100] = MASK[-3:, -5:] = True
FILES = {
    "4:4:4": encode_image(PHOTO, "JPEG", quality=97, subsampling=0),
    "4:2:2": encode_image(PHOTO, "JPEG", quality=97, subsampling=1),
    "4:2:0": encode_image(PHOTO, "JPEG", quality=97, optimize=True),
    "4:4:0": imagecodecs.jpeg8_encode(PHOTO, subsampling="440"),
    "4:1:1": imagecodecs.jpeg8_encode(PHOTO, subsampling="411"),
    "progressive": encode_image(PHOTO, "JPEG", quality=97, progressive=True),
    "restart-markers": encode_image(PHOTO, "JPEG", quality=97, restart_marker_blocks=5),
    "arithmetic": imagecodecs.jpeg_transcode(encode_image(PHOTO, "JPEG", quality=97), arithmetic=True),
    "three-tables": encode_image(PHOTO, "JPEG", qtables=[[2] * 64, [3] * 64, [4] * 63 + [300]]),
    "gray": encode_image(PHOTO[..., 0], "JPEG", quality=97),
    "gray-subsampled": encode_image(PHOTO[..., 0], "JPEG", quality=97, subsampling=2),
    "rgb": encode_image(PHOTO, "JPEG", quality=97, keep_rgb=True),
    "cmyk": encode_image(Image.frombytes("CMYK", (139, 101), CMYK.tobytes()), "JPEG", quality=97),
    "ycck": imagecodecs.jpeg8_encode(CMYK, colorspace="CMYK", outcolorspace="YCCK", subsampling="420"),
}


def decode_components(content):
    """Return the stored components, in which each sample depends on one block."""
    color_space = imagecodecs.jpeg_info(content)["colorspace"]
    return np.atleast_3d(
        imagecodecs.jpeg8_decode(content, colorspace=color_space, outcolorspace=color_space, fancyupsampling=False)
    )


def expand_to_blocks(mask, block_height, block_width):
    rows, columns = np.indices(mask.shape)
    blocks = rows // block_height * mask.shape[1] + columns // block_width
    return np.isin(blocks, blocks[mask])


@pytest.mark.parametrize("name", FILES)
def test_unmodified_blocks_are_kept_and_modified_ones_are_encoded(name):
    source = FILES[name]
    output = transcode(source, mask=MASK)
    source_info, output_info = imagecodecs.jpeg_info(source), imagecodecs.jpeg_info(output.content)
    for key in ("shape", "colorspace", "progressive"):
        assert output_info[key] == source_info[key]
    x_factor, y_factor = (1, 1) if name.startswith("gray") else source_info["subsampling"] or (1, 1)
    changed = decode_components(output.content) != decode_components(source)
    assert not changed[~expand_to_blocks(MASK, 8 * y_factor, 8 * x_factor)].any()
    if name != "ycck":
        assert not changed[~expand_to_blocks(MASK, 8, 8), 0].any()
    actual, original = (np.array(open_image(content))[38:57, 73:97] for content in (output.content, source))
    assert compute_psnr(actual, 255 - original) > 30
    assert output.warnings == []


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 1, 2]), st.integers(0, 2**16))
def test_any_size_and_mask_keeps_the_other_luma_blocks(height, width, subsampling, seed):
    generator = np.random.default_rng(seed)
    pixels = generator.integers(256, size=(height, width, 3), dtype=np.uint8)
    mask = generator.random((height, width)) < 0.01
    source = encode_image(pixels, "JPEG", quality=100, subsampling=subsampling)
    changed = decode_components(transcode(source, mask=mask).content) != decode_components(source)
    assert not changed[~expand_to_blocks(mask, 8, 8), 0].any()


@pytest.mark.parametrize("keep_metadata", [True, False])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_rotated_jpeg_keeps_its_blocks_and_its_orientation_tag(orientation, keep_metadata):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    source = encode_image(PHOTO, "JPEG", quality=97, exif=exif, dpi=(100, 200))
    expected = np.array(ImageOps.exif_transpose(open_image(source)))
    mask = np.zeros(expected.shape[:2], bool)
    mask[5:25, 5:25] = True
    output = open_image(transcode(source, mask=mask, keep_metadata=keep_metadata).content)
    actual = np.array(ImageOps.exif_transpose(output))
    assert output.info["dpi"] == (100, 200)
    assert np.array_equal(actual[45:], expected[45:])
    assert compute_psnr(actual[8:22, 8:22], 255 - expected[8:22, 8:22]) > 30


@pytest.mark.parametrize(("left", "top", "is_aligned"), [(0, 0, True), (32, 16, True), (5, 16, False)])
def test_an_extended_canvas_keeps_blocks_that_stay_on_the_grid(left, top, is_aligned):
    image = extend_canvas(decode_image(FILES["4:2:0"]), left, top, 21, 7)
    margins = np.pad(np.zeros_like(MASK), ((top, 7), (left, 21)), constant_values=True)
    content = encoder.encode_image(image, "jpeg", RequestContext(), modified=margins)
    assert compute_psnr(decode_image(content).pixels, image.pixels) > 30
    actual = decode_components(content)[top : top + 96, left : left + 128]
    assert np.array_equal(actual, decode_components(FILES["4:2:0"])[:96, :128]) == is_aligned


def test_repeated_edits_do_not_degrade_the_rest(inpainter):
    content = FILES["4:2:0"]
    for seed in range(3):
        content = inpainter.inpaint(content, MASK, seed=seed, grow_mask=0).image
    assert np.array_equal(np.array(open_image(content))[:30], np.array(open_image(FILES["4:2:0"]))[:30])


def test_quality_encodes_every_block_again():
    content = transcode(FILES["4:2:0"], mask=MASK, quality=50).content
    assert open_image(content).quantization == open_image(encode_image(PHOTO, "JPEG", quality=50)).quantization
