import struct

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag

from rigatino.imaging.decoder import decode_image
from rigatino.imaging.metadata import iptc
from tests.helpers.codecs import transcode
from tests.helpers.images import create_photo, encode_image

PHOTO = create_photo(100, 200)
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg": "http://www.metadataworkinggroup.com/schemas/regions/",
    "area": "http://ns.adobe.com/xmp/sType/Area#",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
}
MWG_LIST = '<mwg:Regions rdf:parseType="Resource"><mwg:RegionList>{}</mwg:RegionList></mwg:Regions>'
# Each region is 20 % of the image's width and height, with its left edge at {left} and its top edge at 10 %.
SCHEMAS = {
    "mwg-attributes": (
        MWG_LIST,
        '<rdf:Description mwg:Name="{name}"><mwg:Area area:x="{center}" area:y="0.2" area:w="0.2" area:h="0.2" '
        'area:unit="normalized"/></rdf:Description>',
    ),
    "mwg-elements": (
        MWG_LIST,
        "<rdf:Description><mwg:Name>{name}</mwg:Name><mwg:Area><area:x>{center}</area:x><area:y>0.2</area:y>"
        "<area:d>0.2</area:d></mwg:Area></rdf:Description>",
    ),
    "microsoft": (
        '<MP:RegionInfo rdf:parseType="Resource"><MPRI:Regions>{}</MPRI:Regions></MP:RegionInfo>',
        '<rdf:Description MPReg:Rectangle="{left}, 0.1, 0.2, 0.2" MPReg:PersonDisplayName="{name}"/>',
    ),
    "iptc-pixels": (
        "<ext:ImageRegion>{}</ext:ImageRegion>",
        '<rdf:Description><ext:RegionBoundary ext:rbUnit="pixel" ext:rbX="{pixel}" ext:rbY="10" ext:rbW="40" '
        'ext:rbH="20"/><ext:PersonInImage><rdf:Bag><rdf:li>{name}</rdf:li></rdf:Bag></ext:PersonInImage>'
        "</rdf:Description>",
    ),
}


def create_bag(items):
    return "<rdf:Bag>" + "".join(f"<rdf:li>{item}</rdf:li>" for item in items) + "</rdf:Bag>"


def create_xmp(schema, keywords=""):
    container, region = SCHEMAS[schema]
    regions = [
        region.format(name=name, left=left, center=left + 0.1, pixel=left * 200)
        for name, left in (("Alice", 0.1), ("Bob", 0.7))
    ]
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    properties = container.format(create_bag(regions)) + keywords
    return f"<rdf:RDF {declarations}><rdf:Description>{properties}</rdf:Description></rdf:RDF>".encode()


def create_mask(rows, columns, shape=(100, 200)):
    mask = np.zeros(shape, bool)
    mask[rows, columns] = True
    return mask


ALICE_MASK = create_mask(slice(5, 40), slice(15, 70))
KEYWORDS = (
    f"<dc:subject>{create_bag(['Alice', 'Bob', 'Beach'])}</dc:subject>"
    f"<lr:hierarchicalSubject>{create_bag(['People|Alice'])}</lr:hierarchicalSubject>"
    f"<ext:PersonInImage>{create_bag(['Alice', 'Bob'])}</ext:PersonInImage>"
)


@pytest.mark.parametrize("schema", SCHEMAS)
def test_only_the_overlapping_region_is_removed(schema):
    output = transcode(encode_image(PHOTO, "JPEG", xmp=create_xmp(schema)), mask=ALICE_MASK)
    assert (b"Alice" in output.content, b"Bob" in output.content) == (False, True)
    assert "face tags" in output.warnings[0]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_mask_beside_the_regions_removes_nothing(schema):
    output = transcode(
        encode_image(PHOTO, "JPEG", xmp=create_xmp(schema)), mask=create_mask(slice(100), slice(60, 140))
    )
    assert (b"Alice" in output.content, b"Bob" in output.content, output.warnings) == (True, True, [])


def test_the_name_of_a_removed_person_leaves_the_keywords():
    exif = Image.Exif()
    exif[Tag.XPKeywords] = "Alice;Bob\0".encode("utf-16le")
    block = b"Photoshop 3.0\0" + iptc.pack_resource(b"\x1c\x02\x19\0\5Alice\x1c\x02\x19\0\3Bob")
    segment = b"\xff\xed" + struct.pack(">H", len(block) + 2) + block
    source = encode_image(PHOTO, "JPEG", xmp=create_xmp("microsoft", KEYWORDS), exif=exif, extra=segment)
    content = transcode(source, mask=ALICE_MASK).content
    metadata = decode_image(content).metadata
    assert b"Alice" not in content and "Alice".encode("utf-16le") not in content
    assert (metadata.xmp.count(b"Bob"), metadata.xmp.count(b"Beach")) == (3, 1)
    assert metadata.iptc == b"\x1c\x02\x19\0\3Bob"


def test_a_retouched_face_loses_its_region_but_not_its_keywords():
    source = encode_image(PHOTO, "JPEG", xmp=create_xmp("microsoft", KEYWORDS))
    assert transcode(source, mask=create_mask(20, slice(30, 33))).content.count(b"Alice") == 3


def test_regions_of_a_rotated_image_refer_to_the_stored_pixels():
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    source = encode_image(PHOTO, "JPEG", xmp=create_xmp("mwg-attributes"), exif=exif)
    assert b"Alice" not in transcode(source, mask=np.rot90(ALICE_MASK, -1)).content
