import struct
import tracemalloc
import zlib

import pytest

import rigatino
from rigatino.imaging.decoder import decode_image
from tests.helpers.codecs import encode_tiff, transcode
from tests.helpers.images import create_photo, encode_image

PHOTO = create_photo(16, 16)
PNG, JPEG = encode_image(PHOTO), encode_image(PHOTO, "JPEG")
MEGABYTE = zlib.compress(b"a" * 2**20)
OVERSIZED = zlib.compress(b"a" * 2**26, 1)


def insert_chunks(chunk_type, data, count=1):
    chunk = struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", zlib.crc32(chunk_type + data))
    return PNG[:33] + chunk * count + PNG[33:]


def insert_xmp(properties):
    packet = b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:photoshop="p">%b</rdf:RDF>'
    return insert_chunks(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet % properties)


def create_exif(entry_count, data_type, value_count, value_bytes):
    """Return EXIF whose entries all share one value."""
    entries = b"".join(struct.pack("<HHII", 270 + index, data_type, value_count, 8) for index in range(entry_count))
    return b"II*\0" + struct.pack("<I", 8 + value_bytes) + b"a" * value_bytes + struct.pack("<H", entry_count) + entries


def repeat_last_scan(count):
    content = encode_image(PHOTO, "JPEG", progressive=True)
    return content[:-2] + content[content.rindex(b"\xff\xda") : -2] * count + content[-2:]


OVERSIZED_FILES = {
    "many-ztxt": (lambda: insert_chunks(b"zTXt", b"key\0\0" + MEGABYTE, 300), "text"),
    "one-ztxt": (lambda: insert_chunks(b"zTXt", b"key\0\0" + OVERSIZED), "text"),
    "itxt": (lambda: insert_chunks(b"iTXt", b"key\0\1\0\0\0" + OVERSIZED), "text"),
    "iccp": (lambda: insert_chunks(b"iCCP", b"name\0\0" + OVERSIZED), "ICC profile"),
    "chunk-count": (lambda: insert_chunks(b"tEXt", b"key\0", 20_000), "10,000 chunks"),
    "xmp-nodes": (lambda: insert_xmp(b"<a/>" * 60_000), "XMP"),
    "exif-shared-values": (lambda: insert_chunks(b"eXIf", create_exif(5000, 2, 2**20, 2**20)), "EXIF"),
    "exif-numbers": (lambda: insert_chunks(b"eXIf", create_exif(1, 5, 2**17, 2**20)), "EXIF"),
    "segment-count": (lambda: JPEG[:2] + b"\xff\xfe\0\3a" * 20_000 + JPEG[2:], "10,000 segments"),
    "scan-count": (lambda: repeat_last_scan(300), "256 scans"),
    "tiff-tag": (lambda: encode_tiff(PHOTO, extratags=[(700, 1, 2**24 + 1, bytes(2**24 + 1), True)]), "700"),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_metadata_is_rejected_with_bounded_memory(name):
    create_file, cause = OVERSIZED_FILES[name]
    content = create_file()
    tracemalloc.start()
    try:
        with pytest.raises(rigatino.TooLargeError, match=cause):
            decode_image(content)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


def test_a_workflow_of_several_megabytes_is_kept():
    assert transcode(insert_chunks(b"zTXt", b"key\0\0" + MEGABYTE, 8)).content.count(MEGABYTE) == 8


def test_photoshop_document_ancestors_do_not_count_against_the_limit():
    ancestors = b"<photoshop:DocumentAncestors>%b</photoshop:DocumentAncestors>" % (b"<rdf:li>1</rdf:li>" * 60_000)
    assert b"Studio" in transcode(insert_xmp(ancestors + b"<photoshop:Credit>Studio</photoshop:Credit>")).content


def test_a_tile_far_larger_than_the_image_is_rejected():
    with pytest.raises(rigatino.MalformedError, match="4096×4096"):
        decode_image(encode_tiff(PHOTO[..., 0], tile=(4096, 4096), compression="zlib"))
