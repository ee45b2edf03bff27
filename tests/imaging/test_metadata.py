import base64
import io
import json
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from rigatino.imaging.decoder import decode_image
from rigatino.imaging.image import to_vips
from tests.helpers.codecs import encode_heic, transcode
from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image

MASK = create_box_mask()
PHOTO = create_photo()
FORMATS = ["png", "jpeg", "webp", "tiff"]
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmlns:g="http://ns.adobe.com/xap/1.0/g/img/" xmlns:d="http://ns.google.com/photos/1.0/depthmap/" d:Data="SECRET-DEPTH">
<dc:title>Café</dc:title><xmp:Thumbnails><g:image>SECRET-THUMBNAIL</g:image></xmp:Thumbnails>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def encode_with_metadata(format, xmp=XMP):
    exif = Image.Exif()
    exif.update({Tag.Artist: "A. Painter", Tag.XResolution: 300.0, Tag.YResolution: 300.0, Tag.ResolutionUnit: 2})
    exif[IFD.Exif] = {Tag.DateTimeOriginal: "2020:01:02 03:04:05", Tag.MakerNote: b"SECRET-PREVIEW"}
    exif[IFD.GPSInfo] = {1: "N"}
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp.decode(), zip=True)
    if format == "tiff":
        exif[Tag.XMLPacket] = xmp
    return encode_image(
        PHOTO, format, exif=exif.tobytes(), icc_profile=ICC_PROFILE, dpi=(300, 300), xmp=xmp, pnginfo=chunks
    )


def get_dpi(image):
    return round(float(image.info["dpi"][0] if "dpi" in image.info else image.getexif()[Tag.XResolution]))


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("input_format", FORMATS)
def test_metadata_is_kept_without_embedded_images(input_format, output_format):
    output = transcode(encode_with_metadata(input_format), output_format, MASK)
    actual = open_image(output.content)
    exif = actual.getexif()
    assert (actual.info["icc_profile"], get_dpi(actual), exif[Tag.Artist]) == (ICC_PROFILE, 300, "A. Painter")
    assert exif.get_ifd(IFD.Exif) == {Tag.DateTimeOriginal: "2020:01:02 03:04:05"}
    assert exif.get_ifd(IFD.GPSInfo) == {1: "N"}
    assert "<dc:title>Café</dc:title>" in actual.info["xmp"].decode()
    assert b"SECRET" not in output.content
    assert output.warnings == []


@pytest.mark.parametrize("format", FORMATS)
def test_strip_keeps_only_the_profile_and_resolution(format):
    content = transcode(encode_with_metadata(format), mask=MASK, keep_metadata=False).content
    actual = open_image(content)
    assert (actual.info["icc_profile"], get_dpi(actual)) == (ICC_PROFILE, 300)
    assert not any(text in content for text in (b"Painter", b"2020:01", b"xmpmeta"))


def test_inpainting_twice_leaves_one_provenance_record(inpainter):
    result = inpainter.inpaint(inpainter.inpaint(encode_with_metadata("png"), MASK).image, MASK)
    assert result.image.count(b"rigatino:ModelVersion") == 1
    assert f'rigatino:ModelVersion="{result.model_version}"'.encode() in result.image


def test_jpeg_thumbnails_secondary_images_and_trailers_are_dropped():
    thumbnail = encode_image(create_photo(12, 16), "JPEG")
    entries = struct.pack("<HHHIIHHII", 2, 0x201, 4, 1, 56, 0x202, 4, 1, len(thumbnail)) + bytes(4)
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHII", 8, 1, 0x112, 3, 1, 1) + struct.pack("<I", 26) + entries + thumbnail
    multi_image = encode_image(PHOTO, "MPO", exif=exif, save_all=True, append_images=[Image.fromarray(PHOTO)])
    for source in (multi_image + b"ftypmp42 SECRET", encode_image(PHOTO, "JPEG", exif=exif)):
        content = transcode(source, mask=MASK).content
        assert source.count(b"\xff\xd8\xff") > 1
        assert content.count(b"\xff\xd8\xff") == 1
        assert b"SECRET" not in content


def test_iptc_is_kept_without_photoshop_thumbnails():
    def pack_resource(resource_id, data):
        return b"8BIM" + struct.pack(">HHI", resource_id, 0, len(data)) + data

    block = b"Photoshop 3.0\0" + pack_resource(0x404, b"\x1c\x02\x78\x00\x07Caption") + pack_resource(0x40C, b"SECRET")
    source = encode_image(PHOTO, "JPEG", extra=b"\xff\xed" + struct.pack(">H", len(block) + 2) + block, comment=b"Note")
    content = transcode(source, mask=MASK).content
    assert IptcImagePlugin.getiptcinfo(open_image(content)) == {(2, 120): b"Caption"}
    assert open_image(content).info["comment"] == b"Note"
    assert b"SECRET" not in content
    assert decode_image(transcode(source, "png").content).metadata.iptc == b"\x1c\x02\x78\x00\x07Caption"
    assert "IPTC" in transcode(source, "webp").warnings[0]


def test_tiff_previews_and_layers_are_dropped():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(PHOTO, extratags=[(37724, 7, 12, b"SECRET-LAYER", True)])
        writer.write(create_photo(24, 32), subfiletype=1)
    content = transcode(stream.getvalue()).content
    assert open_image(content).n_frames == 1
    assert b"SECRET" not in content


def test_png_gamma_and_text_are_kept():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    chunks.add_text("Title", "Coffee", zip=True)
    actual = open_image(transcode(encode_image(PHOTO, pnginfo=chunks)).content)
    assert (actual.info["gamma"], actual.info["Title"]) == (1.0, "Coffee")
    assert "dpi" not in actual.info


def encode_with_text(keyword, text, chunk_type="zTXt"):
    chunks = PngImagePlugin.PngInfo()
    add_chunk = chunks.add_itxt if chunk_type.startswith("iTXt") else chunks.add_text
    add_chunk(keyword, text, zip=chunk_type in ("zTXt", "iTXt-compressed"))
    return encode_image(PHOTO, pnginfo=chunks)


def encode_with_raw_profile(name, block, chunk_type="zTXt"):
    return encode_with_text(
        f"Raw profile type {name}", f"\n{name}\n{len(block):8}\n{block.hex('\n', -36)}\n", chunk_type
    )


@pytest.mark.parametrize("chunk_type", ["tEXt", "zTXt", "iTXt"])
@pytest.mark.parametrize(("name", "prefix"), [("exif", b"Exif\0\0"), ("exif", b""), ("APP1", b"Exif\0\0")])
def test_raw_profile_exif_is_cleaned_and_applied(name, prefix, chunk_type):
    exif = Image.Exif()
    exif.update({Tag.Make: "Example", Tag.Orientation: 6, IFD.Exif: {Tag.MakerNote: b"SECRET"}})
    output = transcode(encode_with_raw_profile(name, prefix + exif.tobytes()[6:], chunk_type))
    actual = open_image(output.content)
    assert (dict(actual.getexif()), actual.size) == ({Tag.Make: "Example", Tag.Orientation: 1}, (96, 128))
    assert not any(key.startswith("Raw profile") for key in actual.info)
    assert output.warnings == []


@pytest.mark.parametrize(
    ("name", "field_name", "block"),
    [("xmp", "xmp", XMP), ("icc", "icc_profile", ICC_PROFILE), ("iptc", "iptc", b"\x1c\x02\x78\x00\x05Caf\xc3\xa9")],
    ids=["xmp", "icc", "iptc"],
)
def test_other_raw_profiles_are_kept(name, field_name, block):
    metadata = decode_image(transcode(encode_with_raw_profile(name, block)).content).metadata
    assert (ICC_PROFILE if name == "icc" else "Café".encode()) in getattr(metadata, field_name)


@pytest.mark.parametrize("chunk_type", ["tEXt", "zTXt", "iTXt", "iTXt-compressed"])
@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_png_text_is_kept_without_its_image_data_urls(chunk_type, slash):
    workflow = {"prompt": "about data:image/ URLs", "seed": 7}
    urls = {
        "input": "data:image/png;base64," + base64.b64encode(encode_image(create_photo(8, 8))).decode(),
        "icon": 'data:image/svg+xml;charset=utf-8,<svg id="a"/>',
    }
    text = json.dumps(urls | workflow).replace("/", slash)
    actual = open_image(transcode(encode_with_text("workflow", text, chunk_type)).content)
    assert json.loads(actual.info["workflow"]) == workflow | dict.fromkeys(urls, "data:,")


@pytest.mark.parametrize("format", FORMATS)
def test_utf8_exif_text_is_kept(format):
    exif = Image.Exif()
    exif[Tag.Artist] = "José 山田".encode()
    assert "José 山田".encode() in transcode(encode_image(PHOTO, exif=exif), format, MASK).content


GAIN_MAP_XMP = XMP.replace(b"d:Data", b'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version')
APPLE_GAIN_MAP_XMP = XMP.replace(b"d:Data", b'xmlns:a="http://ns.apple.com/HDRGainMap/1.0/" a:HDRGainMapVersion')


@pytest.mark.parametrize(
    "create_file",
    [
        lambda: encode_image(PHOTO, "JPEG", xmp=GAIN_MAP_XMP),
        lambda: encode_image(PHOTO, "JPEG") + encode_image(PHOTO[..., 0], "JPEG", xmp=APPLE_GAIN_MAP_XMP),
        lambda: encode_image(PHOTO, "JPEG", extra=b"\xff\xe2\0\x22urn:iso:std:iso:ts:21496:-1" + bytes(5)),
        lambda: encode_heic(PHOTO, xmp=GAIN_MAP_XMP),
        lambda: imagecodecs.ultrahdr_encode(np.dstack([PHOTO / 64, np.ones(MASK.shape)]).astype(np.float16)),
    ],
    ids=["adobe", "apple", "iso", "heic", "ultrahdr"],
)
def test_dropping_a_gain_map_warns_once(create_file):
    output = transcode(create_file(), mask=MASK)
    assert ["gain map" in warning for warning in output.warnings] == [True]
    assert transcode(output.content, mask=MASK).warnings == []


def test_a_cmyk_profile_is_kept():
    image = to_vips(PHOTO).icc_transform("cmyk", input_profile="srgb")
    assert open_image(transcode(image.tiffsave_buffer()).content).info["icc_profile"] == image.get("icc-profile-data")


def test_a_corrupt_block_is_dropped_and_the_others_are_kept():
    output = transcode(encode_image(PHOTO, "JPEG", xmp=b"<not xml", icc_profile=ICC_PROFILE))
    assert "XMP" in output.warnings[0]
    assert open_image(output.content).info["icc_profile"] == ICC_PROFILE


def test_an_empty_mask_returns_a_jpeg_unchanged(inpainter):
    content = encode_image(PHOTO, "JPEG")
    result = inpainter.inpaint(content, np.zeros_like(MASK))
    assert (result.image, result.regions, result.uncertainty_array().any()) == (content, [], False)
    assert "unchanged" in result.warnings[0]
