"""Multispectral TIFF stacks: detection, samples and tags."""

from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import tifffile

from rigatino.errors import UnsupportedPictureError
from rigatino.imaging.image import (
    MAX_BANDS,
    ChannelLayout,
    DecodedImage,
    Metadata,
    SourceEncoding,
    TiffStorage,
    TiffTag,
)
from rigatino.imaging.memory import allocate_pixels
from rigatino.imaging.metadata import limits
from rigatino.imaging.metadata.bands import read_bands
from rigatino.imaging.metadata.ifd import IfdReader

_GRAY, _RGB = 1, 2  # PhotometricInterpretation
_MAX_PAGES = 4 * MAX_BANDS  # including previews
_MAX_OVERSIZED_TILE_PIXELS = 2048**2
_READ_BUFFER_BYTES = 2**24
_PHOTOSHOP_TAG = 34377
_OMITTED_TAGS = {
    *tifffile.TIFF.TAG_FILTERED,  # the pixel layout and pointers to other IFDs
    *(254, 255, 274, 282, 283, 288, 289, 296, 347, 529, 530, 531, 532),  # layout, orientation and resolution
    *(700, 33723, 34675),  # XMP, IPTC and the ICC profile, which `Metadata` holds
    *(_PHOTOSHOP_TAG, 37500, 37724, 50740),  # these embed images
}
_IFD_DATA_TYPES = (13, 18)
_THUMBNAIL_SIDE = 128
_MIN_BAND_CORRELATION = 0.2


class Stack(NamedTuple):
    height: int
    width: int
    band_count: int
    dtype: np.dtype
    arrangement: Literal["interleaved", "planar", "pages", "rows"]
    pages: list[tifffile.TiffPage]


def find_stack(tiff: tifffile.TiffFile, role: str) -> Stack | None:
    """Return None for one page of ordinary colors. Raises UnsupportedPictureError for pages that are not bands."""
    first = tiff.pages.first
    assert first.dtype is not None
    if _is_stored_by_rows(tiff):
        height, width, band_count = tiff.series[0].shape
        stack = Stack(height, width, band_count, first.dtype, "rows", [first])
    elif len(pages := _list_full_pages(tiff)) > 1:
        _check_band_pages(tiff, pages, role)
        stack = Stack(first.imagelength, first.imagewidth, len(pages), first.dtype, "pages", pages)
    elif _has_band_samples(first, role):
        arrangement: Literal["planar", "interleaved"] = "planar" if first.planarconfig == 2 else "interleaved"
        stack = Stack(first.imagelength, first.imagewidth, first.samplesperpixel, first.dtype, arrangement, [first])
    else:
        return None
    if role != "image":
        raise UnsupportedPictureError(
            f"The {role} is a TIFF with {stack.band_count} pages or bands of {stack.dtype}. "
            "Save it as one gray or RGB page with 8 or 16 bits per channel."
        )
    if stack.band_count > MAX_BANDS:
        raise UnsupportedPictureError(f"The image has {stack.band_count} bands and the limit is {MAX_BANDS}.")
    return stack


def decode_stack(tiff: tifffile.TiffFile, stack: Stack, reader: IfdReader, role: str) -> DecodedImage:
    first = stack.pages[0]
    page_tags = _read_page_tags(stack.pages, reader)
    bands = read_bands(tiff, stack.pages, stack.band_count)
    if stack.arrangement == "rows":
        pixels = tiff.series[0].asarray()
    elif stack.arrangement == "pages":
        pixels = np.concatenate([read_samples(page) for page in stack.pages], axis=2)
        is_declared = "C" in tiff.series[0].axes or any(band.wavelength for band in bands)
        if not is_declared and _are_unrelated(pixels):
            raise _create_pages_error(stack.band_count, role, "show different images")
    else:
        pixels = read_samples(first)
    extra_count = first.samplesperpixel - (3 if first.photometric == _RGB else 1)
    # Writers often omit ExtraSamples, or list too few.
    extra_samples = [kind if kind in (1, 2) else 0 for kind in (*first.extrasamples, *[0] * extra_count)][:extra_count]
    storage = TiffStorage(stack.arrangement, int(first.photometric), tuple(extra_samples), tiff.byteorder)
    layout = ChannelLayout("multispectral", stack.band_count)
    return DecodedImage(
        pixels, layout, SourceEncoding("tiff", tiff_storage=storage), Metadata(page_tags=page_tags), bands
    )


def read_samples(page: tifffile.TiffPage) -> np.ndarray:
    """Return the page's (H, W, C) samples."""
    assert page.dtype is not None
    plane_count, _, height, width, _ = page.shaped
    samples = allocate_pixels((height, width, page.samplesperpixel), page.dtype)
    if plane_count == 1:
        page.asarray(out=samples.view(), buffersize=_READ_BUFFER_BYTES)
    else:
        samples[:] = np.moveaxis(page.asarray(buffersize=_READ_BUFFER_BYTES).reshape(-1, height, width), 0, 2)
    return samples


def check_tile_size(page: tifffile.TiffPage) -> None:
    """A decoder allocates a whole tile, however small the image is."""
    tile_pixels = page.tilewidth * page.tilelength * page.tiledepth
    if tile_pixels > max(_MAX_OVERSIZED_TILE_PIXELS, 2 * page.imagewidth * page.imagelength):
        raise ValueError(f"its tiles of {page.tilewidth}×{page.tilelength} are far larger than the image")


def _is_stored_by_rows(tiff: tifffile.TiffFile) -> bool:
    """`tifffile.imwrite` stores an (H, W, C) array as H pages of W×C unless it is told otherwise."""
    first = tiff.pages.first
    if not tiff.is_shaped or first.samplesperpixel > 1 or first.imagewidth > MAX_BANDS or not tiff.pages.is_multipage:
        return False
    series = tiff.series[0]
    return len(tiff.series) == 1 and series.axes == "QYX" and series.shape[2] < min(series.shape[:2])


def _list_full_pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    tiff.pages.useframes = False
    pages = [page.aspage() for page in islice(tiff.pages, _MAX_PAGES)]
    return pages[:1] + [page for page in pages[1:] if not (page.is_reduced or page.is_mask)]


def _has_band_samples(page: tifffile.TiffPage, role: str) -> bool:
    if page.photometric not in (_GRAY, _RGB) or page.bitspersample not in (8, 16, 32):
        return False
    extra_count = page.samplesperpixel - (3 if page.photometric == _RGB else 1)
    if extra_count < 0:
        raise ValueError(f"it is RGB with {page.samplesperpixel} samples per pixel")
    # Photoshop stores a gray image with a saved selection like two bands.
    is_second_band = page.photometric == _GRAY and page.extrasamples == (0,) and _PHOTOSHOP_TAG not in page.tags
    return page.dtype == np.float32 or extra_count > 1 or (is_second_band and role == "image")


def _check_band_pages(tiff: tifffile.TiffFile, pages: list[tifffile.TiffPage], role: str) -> None:
    if any(page.shape != pages[0].shape or page.dtype != pages[0].dtype for page in pages):
        raise _create_pages_error(len(pages), role, "differ in size or sample type")
    if any(page.photometric != _GRAY or page.samplesperpixel > 1 or page.bitspersample < 8 for page in pages):
        raise _create_pages_error(len(pages), role, "are color or bilevel images")
    if tiff.is_ome or tiff.is_imagej:
        axes = tiff.series[0].axes
        if len(tiff.series) > 1 or len(axes) > 3 or "T" in axes:
            raise _create_pages_error(len(pages), role, f"form a time series or several images (axes {axes})")
    for page in pages:
        check_tile_size(page)


def _create_pages_error(page_count: int, role: str, reason: str) -> UnsupportedPictureError:
    return UnsupportedPictureError(
        f"The {role} is a TIFF with {page_count} pages that {reason}, so they are not the bands of one image. "
        "Send one page at a time."
    )


def _are_unrelated(pixels: np.ndarray) -> bool:
    """Return whether the bands have structure and no two share it, as in a scanned document."""
    import cv2

    factor = max(2, max(pixels.shape[:2]) // _THUMBNAIL_SIDE)
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    if min(size) < 16:
        return False
    details, smoothness = [], []
    for index in range(pixels.shape[2]):
        band = np.nan_to_num(pixels[..., index].astype(np.float32), posinf=0, neginf=0)
        thumbnail = cv2.resize(band, size, interpolation=cv2.INTER_AREA)
        # The mixed derivative ignores the margins and line spacing that the pages of a document share.
        details.append(cv2.Sobel(thumbnail, cv2.CV_64F, 1, 1).ravel())
        smoothness.append(np.abs(np.diff(band[::factor])).mean() < 0.8 * band[::factor].std())
    structured = [detail for detail, is_smooth in zip(details, smoothness, strict=True) if is_smooth and detail.any()]
    if len(structured) < 2:
        return False
    correlations = np.abs(np.corrcoef(structured)) - np.eye(len(structured))
    return bool(correlations.max() < _MIN_BAND_CORRELATION)


def _read_page_tags(pages: list[tifffile.TiffPage], reader: IfdReader) -> list[list[TiffTag]]:
    page_entries = [
        [
            entry
            for entry in reader.read_entries(page.offset)
            if entry.code in page.tags and entry.code not in _OMITTED_TAGS and entry.data_type not in _IFD_DATA_TYPES
        ]
        for page in pages
    ]
    limits.check_limit("tag data", sum(entry.byte_count for entries in page_entries for entry in entries))
    return [
        [(entry.code, entry.data_type, entry.value_count, reader.read_value(entry)) for entry in entries]
        for entries in page_entries
    ]
