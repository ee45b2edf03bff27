import io

import numpy as np
import pytest
import tifffile

import rigatino
from rigatino.context import RequestContext
from rigatino.imaging import encoder
from rigatino.imaging.composite import create_composite, select_display_bands
from rigatino.imaging.decoder import EncodedImage, decode_image
from rigatino.imaging.image import Band, extend_canvas
from tests.helpers.codecs import encode_tiff, transcode
from tests.helpers.images import create_photo
from tests.helpers.stacks import create_stack, quantize

STACK = create_stack(create_photo(), 6)
PLANES = np.moveaxis(quantize(STACK), 2, 0)
NAMES = ["UV 365nm", "blue 450 nm", "green 550 nm", "red 630 nm", "IR 850nm", "IR 1050nm"]
WAVELENGTHS = [365, 450, 550, 630, 850, 1050]
GDAL_METADATA = "".join(
    f'<Item name="DESCRIPTION" sample="{index}" role="description">{name}</Item>' for index, name in enumerate(NAMES)
)


def encode_pages(pages, names=None):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        for index, page in enumerate(pages):
            writer.write(page, metadata=None, extratags=[(285, "s", 0, names[index], True)] if names else [])
    return stream.getvalue()


DESCRIBED_FILES = {
    "page-names": encode_pages(PLANES, NAMES),
    "imagej": encode_tiff(PLANES, imagej=True, byteorder=">", metadata={"axes": "CYX", "Labels": NAMES}),
    "ome": encode_tiff(PLANES, ome=True, metadata={"axes": "CYX", "Channel": {"Name": NAMES}}),
    "tifffile": encode_tiff(PLANES, metadata={"band_names": NAMES, "wavelengths": WAVELENGTHS}, compression="lzw"),
    "gdal": encode_tiff(
        PLANES,
        planarconfig="separate",
        metadata=None,
        extratags=[(42112, "s", 0, f"<GDALMetadata>{GDAL_METADATA}</GDALMetadata>", True), (65001, "d", 1, 0.5, True)],
    ),
}


def read_structure(content):
    """Return the samples, and each page's tags except XMP and those that depend on the compression."""
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        ignored = (254, 259, 273, 278, 279, 317, 700)
        pages = [page.aspage() for page in tiff.pages]
        tags = [{tag.code: str(tag.value) for tag in page.tags if tag.code not in ignored} for page in pages]
        return np.stack([page.asarray() for page in pages]), tags


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("arrangement", ["interleaved", "planar", "pages", "rows", "rgb-and-extra"])
def test_a_stack_is_written_as_it_was_stored(arrangement, compression, dtype):
    pixels = STACK if dtype == np.float32 else quantize(STACK, dtype)
    stored = np.moveaxis(pixels, 2, 0) if arrangement in ("planar", "pages") else pixels
    options = {
        "interleaved": {"planarconfig": "contig"},
        "planar": {"planarconfig": "separate"},
        "rgb-and-extra": {"planarconfig": "contig", "photometric": "rgb"},
    }.get(arrangement, {})
    content = encode_tiff(stored, compression=compression, predictor=bool(compression), **options)
    image = decode_image(content)
    assert image.layout.is_multispectral
    assert np.array_equal(image.pixels, pixels)
    expected_samples, expected_tags = read_structure(content)
    samples, tags = read_structure(transcode(content).content)
    assert samples.dtype == dtype and np.array_equal(samples, expected_samples)
    assert tags == expected_tags


@pytest.mark.parametrize("name", DESCRIBED_FILES)
def test_band_names_wavelengths_and_tags_are_kept(name):
    content = transcode(DESCRIBED_FILES[name]).content
    assert decode_image(content).bands == tuple(map(Band, NAMES, WAVELENGTHS, strict=True))
    assert read_structure(content)[1] == read_structure(DESCRIBED_FILES[name])[1]


@pytest.mark.parametrize("name", DESCRIBED_FILES)
def test_strip_removes_the_tags_and_keeps_the_bands(name):
    content = transcode(DESCRIBED_FILES[name], keep_metadata=False).content
    assert decode_image(content).bands == (Band(),) * 6
    assert np.array_equal(decode_image(content).pixels, quantize(STACK))


@pytest.mark.parametrize("name", ["ome", "tifffile"])
def test_descriptions_follow_an_extended_canvas(name):
    image = extend_canvas(decode_image(DESCRIBED_FILES[name]), 0, 0, 2, 4)
    assert tifffile.imread(io.BytesIO(encoder.encode_image(image, "tiff", RequestContext()))).shape == (6, 100, 130)


@pytest.mark.parametrize("band_count", [2, 3, 4, 64])
def test_gray_samples_are_bands_whatever_their_count(band_count):
    pixels = quantize(create_stack(create_photo(), band_count))
    image = decode_image(encode_tiff(pixels, photometric="minisblack", planarconfig="contig"))
    assert (image.layout.color_space, image.layout.color_count) == ("multispectral", band_count)


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda: encode_pages([PLANES[0], PLANES[1, :50]]), "differ in size"),
        (lambda: encode_pages([PLANES[0] > 9000, PLANES[1] > 9000]), "bilevel"),
        (lambda: encode_pages([create_photo(name=name)[..., 0] for name in ("coffee", "astronaut")]), "different"),
        (lambda: encode_tiff(PLANES, imagej=True, metadata={"axes": "TYX"}), "time series"),
        (lambda: encode_tiff(PLANES.reshape(2, 3, 96, 128), imagej=True, metadata={"axes": "ZCYX"}), "ZCYX"),
        (lambda: encode_tiff(np.zeros((8, 8, 65), np.uint8), planarconfig="contig"), "65 bands"),
    ],
)
def test_pages_that_are_not_bands_are_rejected(create_file, cause):
    with pytest.raises(rigatino.UnsupportedPictureError, match=cause):
        decode_image(create_file())


def test_a_stack_is_rejected_as_a_mask_and_in_other_formats():
    with pytest.raises(rigatino.UnsupportedPictureError, match="mask is a TIFF with 6"):
        EncodedImage(DESCRIBED_FILES["ome"], "mask")
    with pytest.raises(rigatino.InvalidInputError, match="6 bands"):
        transcode(DESCRIBED_FILES["ome"], "png")


def test_bands_count_against_max_pixels():
    with pytest.raises(rigatino.TooLargeError, match="bands count 2 times"):
        EncodedImage(DESCRIBED_FILES["ome"], max_pixels=96 * 128)


def test_the_composite_shows_the_visible_bands():
    image = decode_image(DESCRIBED_FILES["ome"])
    assert select_display_bands(image) == (3, 2, 1)
    assert np.corrcoef(create_composite(image).pixels.ravel(), STACK[..., [3, 2, 1]].ravel())[0, 1] > 0.99
