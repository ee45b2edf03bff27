"""Removal of XMP regions (face tags) that describe inpainted pixels."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.dom.minidom import Element, Text

import numpy as np

from rigatino.context import RequestContext
from rigatino.imaging.image import DecodedImage, Metadata
from rigatino.imaging.metadata import iptc
from rigatino.imaging.metadata.orientation import undo_orientation
from rigatino.imaging.metadata.xmp import RDF, parse_packet

# The region lists of MWG and ACDSee, of Microsoft Photo, and of IPTC.
_REGION_LISTS = ("RegionList", "Regions", "ImageRegion")
_NAME_PROPERTIES = ("Name", "PersonDisplayName", "PersonInImage", "PersonName")
# Photo managers copy a region's name into these lists, alone or as the last level of a hierarchy.
_KEYWORD_LISTS = (
    *("PersonInImage", "PersonInImageWDetails", "subject", "hierarchicalSubject", "weightedFlatSubject"),
    *("TagsList", "LastKeywordXMP", "LastKeywordIPTC", "CatalogSets", "People", "keywords"),
)
# A smaller fraction of a region is a retouch, after which the person is still in the image.
_MIN_REMOVED_FRACTION = 0.25


class _Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    is_relative: bool


def remove_overlapping_regions(
    metadata: Metadata, image: DecodedImage, modified: np.ndarray, context: RequestContext
) -> None:
    """Remove from `metadata` each region that overlaps the nonzero pixels of the (H, W) array `modified`."""
    if not metadata.xmp or b"Region" not in metadata.xmp:
        return
    root = parse_packet(metadata.xmp)
    (top, left), (height, width) = image.encoding.origin, image.encoding.shape or image.shape
    modified, is_resized = modified[top : top + height, left : left + width], (height, width) != image.shape
    # The standards refer to the stored pixels, but some programs refer to the upright ones.
    masks = [modified, undo_orientation(modified, image.encoding.orientation)]
    removed_count, absent_names, present_names = 0, set[str](), set[str]()
    for region in list(_iterate_items(root, _REGION_LISTS)):
        context.raise_if_stopped()
        try:
            rectangle = _read_rectangle(region)
            overlap = max(_compute_overlap(rectangle, mask) for mask in masks) if rectangle else 0
        except ValueError, OverflowError:
            rectangle, overlap = None, 1
        names = {name for property_name in _NAME_PROPERTIES for name in _read_values(region, property_name)}
        (absent_names if overlap >= _MIN_REMOVED_FRACTION else present_names).update(names)
        if overlap or (rectangle and is_resized):
            _remove_element(region)
            removed_count += 1
    if not removed_count:
        return
    absent_names -= present_names
    for item in list(_iterate_items(root, _KEYWORD_LISTS)):
        if any(re.split(r"[|/]", text)[-1].strip() in absent_names for text in _iterate_text(item)):
            _remove_element(item)
    metadata.xmp = root.toxml("utf-8")
    if metadata.iptc:
        metadata.iptc = iptc.remove_keywords(metadata.iptc, absent_names)
    if metadata.exif:
        from rigatino.imaging.metadata import exif  # imports Pillow

        metadata.exif = exif.remove_keywords(metadata.exif, absent_names)
    cause = "the canvas was extended" if is_resized else "they overlap the mask"
    context.add_warning(f"{removed_count} of the XMP regions (face tags) were removed, because {cause}.")


def _iterate_items(root: Element, list_names: tuple[str, ...]) -> Iterator[Element]:
    """Yield the items of the RDF arrays whose property has one of the `list_names`."""
    for item in root.getElementsByTagNameNS(RDF, "li"):
        array = item.parentNode
        if array and array.parentNode and array.parentNode.localName in list_names:
            yield item


def _iterate_text(element: Element) -> Iterator[str]:
    for child in element.childNodes:
        if isinstance(child, Element):
            yield from _iterate_text(child)
        elif isinstance(child, Text) and child.data.strip():
            yield child.data.strip()


def _read_values(region: Element, name: str) -> list[str]:
    """Return the values of the fields called `name`, which XMP stores as attributes or as elements."""
    values = []
    for element in (region, *region.getElementsByTagName("*")):
        values += [attribute.value.strip() for attribute in element.attributes.values() if attribute.localName == name]
        if element.localName == name:
            values += _iterate_text(element)
    return values


def _read_rectangle(region: Element) -> _Rectangle | None:
    """Return the region's bounding box, or None if it has no position. Raises ValueError for an invalid number."""

    def read_numbers(name: str) -> list[float]:
        return [float(value.replace(",", ".")) for value in _read_values(region, name)]

    def read_number(name: str) -> float:
        return next(iter(read_numbers(name)), 0)

    is_relative = "pixel" not in _read_values(region, "unit") + _read_values(region, "rbUnit")
    if rectangles := _read_values(region, "Rectangle"):  # Microsoft Photo
        left, top, width, height = map(float, rectangles[0].split(","))
        return _Rectangle(left, top, left + width, top + height, True)
    if xs := read_numbers("rbX"):  # IPTC: a rectangle's corner, a circle's center or a polygon's vertices
        ys, radius = read_numbers("rbY"), read_number("rbRx")
        right, bottom = max(xs) + read_number("rbW") + radius, max(ys) + read_number("rbH") + radius
        return _Rectangle(min(xs) - radius, min(ys) - radius, right, bottom, is_relative)
    if read_numbers("x"):  # MWG: the center of a rectangle, a circle or a point
        x, y, diameter = read_number("x"), read_number("y"), read_number("d")
        half_width, half_height = (read_number("w") or diameter) / 2, (read_number("h") or diameter) / 2
        return _Rectangle(x - half_width, y - half_height, x + half_width, y + half_height, is_relative)
    return None


def _compute_overlap(rectangle: _Rectangle, mask: np.ndarray) -> float:
    """Return the fraction of `rectangle` in which `mask` is nonzero."""
    height, width = mask.shape if rectangle.is_relative else (1, 1)
    top, left = max(0, math.floor(rectangle.top * height + 1e-3)), max(0, math.floor(rectangle.left * width + 1e-3))
    bottom = max(top + 1, math.ceil(rectangle.bottom * height - 1e-3))
    right = max(left + 1, math.ceil(rectangle.right * width - 1e-3))
    window = mask[top:bottom, left:right]
    return np.count_nonzero(window) / max(1, window.size)


def _remove_element(element: Element) -> None:
    assert element.parentNode is not None
    element.parentNode.removeChild(element)
