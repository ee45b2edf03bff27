"""Band names and wavelengths, for display. The tags that hold them are written back unchanged."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tifffile
from defusedxml.ElementTree import fromstring

from rigatino.imaging.image import Band

_PAGE_NAME_TAG, _GDAL_METADATA_TAG = 285, 42112
_WAVELENGTH = re.compile(r"(?<![\d.])(\d{3,5}(?:\.\d+)?)\s?nm", re.IGNORECASE)
_MAX_NAME_LENGTH = 64
_MAX_XML_LENGTH = 2**20


def read_bands(tiff: tifffile.TiffFile, pages: list[tifffile.TiffPage], band_count: int) -> tuple[Band, ...]:
    """Read OME, ImageJ, GDAL, tifffile or per-page tags. A name such as "IR 940nm" also gives the wavelength."""
    names: dict[int, Any] = {}
    wavelengths: dict[int, Any] = {}
    with suppress(Exception):  # a description in another dialect must not prevent inpainting
        for index, name, wavelength in _iterate_descriptions(tiff, pages):
            names[index] = names.get(index) or name
            wavelengths[index] = wavelengths.get(index) or wavelength
    return tuple(_create_band(names.get(index), wavelengths.get(index)) for index in range(band_count))


def _iterate_descriptions(tiff: tifffile.TiffFile, pages: list[tifffile.TiffPage]) -> Iterator[tuple[int, Any, Any]]:
    """Yield (band index, name or None, wavelength or None)."""
    if len(pages) > 1:
        has_plain_descriptions = not (tiff.is_ome or tiff.is_imagej or tiff.is_shaped)
        for index, page in enumerate(pages):
            yield index, page.tags.valueof(_PAGE_NAME_TAG) or (has_plain_descriptions and page.description), None
    if tiff.ome_metadata:
        for index, channel in enumerate(fromstring(tiff.ome_metadata[:_MAX_XML_LENGTH]).iterfind(".//{*}Channel")):
            yield index, channel.get("Name"), channel.get("EmissionWavelength")
    if gdal_metadata := pages[0].tags.valueof(_GDAL_METADATA_TAG):
        for item in fromstring(gdal_metadata[:_MAX_XML_LENGTH]).iterfind("Item[@sample]"):
            key = item.get("name", "").lower()
            yield int(item.get("sample")), key == "description" and item.text, "wavelength" in key and item.text
    for metadata in (tiff.imagej_metadata or {}, *(tiff.shaped_metadata or ())[:1]):
        for key, values in metadata.items():
            for index, value in enumerate(values if isinstance(values, list) else ()):
                is_name = key == "Labels" or "name" in key.lower() or key.lower() == "bands"
                yield index, is_name and value, "wavelength" in key.lower() and value


def _create_band(name: Any, wavelength: Any) -> Band:
    name = str(name).strip()[:_MAX_NAME_LENGTH] if name else None
    if not wavelength and name and (match := _WAVELENGTH.search(name)):
        wavelength = match[1]
    with suppress(TypeError, ValueError):
        if 0 < (value := float(wavelength)) < math.inf:
            return Band(name, value * 1000 if value < 20 else value)  # a small value is in micrometers
    return Band(name)
