import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, JpegImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

import rigatino
from rigatino.imaging.decoder import EncodedImage, decode_image
from rigatino.imaging.image import to_vips
from tests.helpers.codecs import create_pixels, encode_heic, encode_tiff, transcode
from tests.helpers.images import compute_psnr, create_box_mask, create_photo, encode_image, open_image

MASK = create_box_mask()
PHOTO = create_photo()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("format", "color_space", "channel_count"),
    [(format, *layout) for format in ("png", "tiff") for layout in (("gray", 1), ("gray", 2), ("rgb", 3), ("rgb", 4))]
    + [("tiff", "cmyk", 4), ("tiff", "cmyk", 5)],
)
def test_every_layout_is_inpainted_losslessly(inpainter, format, color_space, channel_count, dtype):
    pixels = create_pixels(channel_count, dtype)
    thin_mask = np.zeros_like(MASK)
    thin_mask[10:12] = True
    mask = MASK | thin_mask
    result = inpainter.inpaint(to_vips(pixels, color_space).write_to_buffer(f".{format}"), mask, grow_mask=0)
    actual = np.atleast_3d(result.image_array())
    assert (result.media_type, actual.dtype, actual.shape) == (f"image/{format}", dtype, pixels.shape)
    assert np.array_equal(actual[~mask], pixels[~mask])
    assert np.abs(actual[thin_mask].astype(int) - pixels[thin_mask]).mean(0).max() < 0.04 * np.iinfo(dtype).max
    if dtype == np.uint16:
        assert len(np.unique(actual[MASK] % 256)) > 200, "the inpainted pixels have only 8 bits"


@pytest.mark.parametrize(("height", "width"), [(1, 2), (2, 1), (3, 3), (1, 700), (700, 2), (9, 3000)])
def test_extreme_sizes_are_inpainted(inpainter, height, width):
    pixels, mask = create_photo(height, width), create_box_mask(height, width)
    result = inpainter.inpaint(pixels, mask, maps="heatmap,iterations", grow_mask=0)
    assert np.array_equal(np.array(open_image(result.image))[~mask], pixels[~mask])
    assert np.array_equal(result.uncertainty_array() > 0, mask)


def test_a_single_pixel_is_returned(inpainter):
    result = inpainter.inpaint(create_photo(1, 1), np.zeros((1, 1), bool))
    assert np.array_equal(np.array(open_image(result.image)), create_photo(1, 1))


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("1", "PNG", {}),
        ("P", "PNG", {"bits": 4}),
        ("P", "PNG", {"transparency": 3}),
        ("P", "TIFF", {}),
        ("1", "TIFF", {"compression": "group4"}),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}),
    ],
)
def test_palette_and_low_bit_depth_images_expand_to_8_bits(mode, format, options):
    image = Image.fromarray(PHOTO)
    content = encode_image(image.quantize(16) if mode == "P" else image.convert(mode), format, **options)
    assert np.array_equal(open_image(transcode(content).content).convert("RGBA"), open_image(content).convert("RGBA"))


@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "separate"},
        {"tile": (32, 32)},
        {"bigtiff": True},
        {"byteorder": ">"},
        {"compression": "zstd", "predictor": True},
        {"compression": "lzma"},
        {"compression": "lzw", "predictor": True, "byteorder": ">"},
        {"planarconfig": "separate", "tile": (32, 48), "compression": "zlib"},
    ],
    ids=str,
)
def test_tiff_storage_options_decode_identically(options):
    pixels = create_pixels(3, np.uint16)
    stored = pixels.transpose(2, 0, 1) if "planarconfig" in options else pixels
    assert np.array_equal(decode_image(encode_tiff(stored, photometric="rgb", **options)).pixels, pixels)


@pytest.mark.parametrize("options", [{"compression": "zstd"}, {"compression": "lzma", "tile": (32, 32)}], ids=str)
@pytest.mark.parametrize(
    ("pixels", "layout"),
    [
        (PHOTO[..., 0] > 128, {"photometric": "miniswhite"}),
        (PHOTO[..., 0], {"photometric": "miniswhite"}),
        (PHOTO[..., 0], {"photometric": "palette", "colormap": np.arange(768, dtype=np.uint16).reshape(3, 256) * 85}),
        (create_pixels(4, np.uint8), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
    ],
    ids=["bilevel", "inverted", "palette", "premultiplied"],
)
def test_tiff_compression_does_not_affect_converted_samples(pixels, layout, options):
    expected = decode_image(encode_tiff(pixels, **layout)).pixels
    assert np.array_equal(decode_image(encode_tiff(pixels, **layout, **options)).pixels, expected)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_strip_above_50_mib_is_decoded(compression, photometric):
    pixels = np.broadcast_to(np.arange(7400).astype(np.uint8), (7400, 7400))
    content = encode_tiff(pixels, rowsperstrip=7400, compression=compression, photometric=photometric)
    expected_row = pixels[-1] if photometric == "minisblack" else 255 - pixels[-1]
    assert np.array_equal(decode_image(content).pixels[-1, :, 0], expected_row)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_releasing_the_pixels_does_not_change_the_file(compression):
    pixels = np.tile(create_pixels(3, np.uint16), (16, 16, 1))
    output = transcode(encode_tiff(pixels, photometric="rgb", compression=compression), release_pixels=True)
    assert np.array_equal(tifffile.imread(io.BytesIO(output.content)), pixels)


def test_an_unspecified_extra_channel_does_not_become_alpha():
    content = encode_tiff(create_pixels(4, np.uint8), photometric="rgb", extrasamples=["unspecified"])
    assert tifffile.TiffFile(io.BytesIO(transcode(content).content)).pages[0].extrasamples == (0,)


def test_lossless_webp_keeps_colors_under_transparent_pixels():
    pixels = create_pixels(4, np.uint8)
    pixels[:8, :, 3] = 0
    output = transcode(encode_image(pixels, "WEBP", lossless=True, exact=True))
    assert output.format == "webp"
    assert np.array_equal(open_image(output.content), pixels)


def test_lossy_webp_stays_lossy():
    content = encode_image(PHOTO, "WEBP", quality=80)
    output = transcode(content).content
    assert b"VP8L" not in output
    assert compute_psnr(np.array(open_image(output)), np.array(open_image(content))) > 35


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_jpeg_keeps_its_subsampling_and_tables(subsampling):
    content = encode_image(PHOTO, "JPEG", quality=83, subsampling=subsampling, progressive=True)
    expected, actual = open_image(content), open_image(transcode(content).content)
    assert JpegImagePlugin.get_sampling(actual) == subsampling
    assert actual.quantization == expected.quantization
    assert compute_psnr(np.array(actual), np.array(expected)) > 42


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_jpeg_keeps_its_color_space(mode):
    content = encode_image(Image.fromarray(PHOTO).convert(mode), "JPEG", quality=90)
    actual = open_image(transcode(content).content)
    assert actual.mode == mode
    assert compute_psnr(np.array(actual), np.array(open_image(content))) > 42


def create_exif(orientation):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    return exif


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(orientation, format):
    options = {} if format == "TIFF" else {"quality": 98, "lossless": True}
    content = encode_image(PHOTO, format, exif=create_exif(orientation), **options)
    expected = np.array(ImageOps.exif_transpose(open_image(content)))
    actual = open_image(transcode(content).content)
    assert actual.getexif().get(Tag.Orientation, 1) == 1
    assert np.abs(np.array(actual).astype(int) - expected).mean() < 2


def encode_avif(pixels, bit_depth):
    return to_vips(pixels).heifsave_buffer(compression="av1", Q=90, bitdepth=bit_depth, effort=0)


@pytest.mark.parametrize(
    ("create_file", "format", "dtype"),
    [
        (lambda: encode_heic(PHOTO), "jpeg", np.uint8),
        (lambda: encode_heic(np.dstack([PHOTO, np.full(MASK.shape, 200, np.uint8)]), "RGBA"), "png", np.uint8),
        (lambda: encode_heic(PHOTO.astype(np.uint16) * 257, "RGB;16"), "png", np.uint16),
        (lambda: encode_avif(PHOTO, 8), "jpeg", np.uint8),
        (lambda: encode_avif(PHOTO.astype(np.uint16) * 257, 10), "png", np.uint16),
    ],
    ids=["heic", "heic-alpha", "heic-10-bit", "avif", "avif-10-bit"],
)
def test_heic_and_avif_are_converted(create_file, format, dtype):
    output = transcode(create_file())
    actual = decode_image(output.content)
    assert (output.format, actual.pixels.dtype) == (format, dtype)
    assert compute_psnr(actual.pixels[..., :3] / (actual.max_value / 255), PHOTO) > 30


@pytest.mark.parametrize("format", ["heic", "avif"])
def test_heic_and_avif_orientation_is_applied_once(format):
    exif = create_exif(6).tobytes()
    content = encode_heic(PHOTO, exif=exif) if format == "heic" else encode_image(PHOTO, "AVIF", exif=exif, quality=95)
    actual = open_image(transcode(content).content)
    assert actual.getexif().get(Tag.Orientation, 1) == 1
    assert compute_psnr(np.array(actual), np.rot90(PHOTO, -1)) > 28


def encode_two_frames(format):
    return encode_image(PHOTO, format, save_all=True, append_images=[Image.fromarray(create_photo(name="chelsea"))])


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda: encode_two_frames("WEBP"), "animated"),
        (lambda: encode_two_frames("PNG"), "animated"),
        (lambda: encode_two_frames("AVIF"), "animated"),
        (lambda: encode_two_frames("TIFF"), "2 pages"),
        (lambda: encode_tiff(PHOTO.astype(np.float64), photometric="rgb"), "float64"),
        (lambda: encode_tiff(PHOTO[..., 0].astype(np.int16)), "signed"),
        (lambda: encode_tiff(PHOTO, photometric="cielab"), "Lab"),
        (lambda: encode_tiff(create_pixels(6, np.uint8), photometric="separated", planarconfig="contig"), "6 channels"),
        (lambda: encode_image(PHOTO, "GIF"), "not an image"),
        (lambda: b"<svg xmlns='http://www.w3.org/2000/svg' width='128' height='96'/>", "not an image"),
        (lambda: b"", "empty"),
    ],
)
def test_unsupported_files_are_rejected_with_the_cause(create_file, cause):
    with pytest.raises(rigatino.UnsupportedPictureError, match=cause):
        decode_image(create_file())


@pytest.mark.parametrize(
    ("source", "format", "cause"),
    [
        (create_pixels(3, np.uint16), "jpeg", "16 bits"),
        (create_pixels(3, np.uint16), "webp", "16 bits"),
        (create_pixels(4, np.uint8), "jpeg", "transparency"),
        (Image.fromarray(PHOTO).convert("CMYK"), "png", "CMYK"),
    ],
)
def test_an_output_format_that_cannot_store_the_image_is_rejected(source, format, cause):
    with pytest.raises(rigatino.InvalidInputError, match=cause):
        transcode(source, format)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_a_truncated_file_is_rejected(format):
    content = encode_image(PHOTO, format)
    with pytest.raises(rigatino.MalformedError):
        decode_image(content[: len(content) * 2 // 3])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
def test_random_corruption_gives_a_result_or_a_client_error(format):
    exif = Image.Exif()
    exif.update({Tag.Artist: "A. Painter", Tag.XResolution: 300.0, IFD.Exif: {Tag.DateTimeOriginal: "2020:01:02"}})
    xmp = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'/>"
    content = encode_image(create_photo(24, 32), format, exif=exif.tobytes(), xmp=xmp)
    generator, statuses = np.random.default_rng(0), set()
    for _ in range(60):
        corrupt = np.frombuffer(content, np.uint8).copy()
        corrupt[generator.integers(min(len(content), 500), size=2)] = generator.integers(256, size=2)
        try:
            EncodedImage(corrupt.tobytes(), max_pixels=10**6)
            transcode(corrupt.tobytes(), "tiff")
            statuses.add(200)
        except rigatino.RigatinoError as error:
            statuses.add(error.status)
    assert statuses <= {200, 400, 413, 415}


def test_too_many_pixels_are_rejected_from_the_header():
    content = bytearray(encode_image(PHOTO))
    content[16:24] = struct.pack(">II", 30_000, 30_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(rigatino.TooLargeError, match="30000×30000"):
        EncodedImage(bytes(content), max_pixels=400_000_000)
