"""XMP: removal of embedded images, and the provenance record of an edit."""

import re
from xml.dom.minidom import Document, Element

from defusedxml.expatbuilder import parseString

from rigatino.imaging.metadata import limits
from rigatino.imaging.metadata.data_urls import remove_image_urls

JPEG_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
IPTC_EXTENSION = "http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
_RIGATINO = "urn:rigatino:xmp:1"
_SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
_EMPTY_PACKET = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'.encode()

_GAIN_MAP_NAMESPACES = ("http://ns.adobe.com/hdr-gain-map/", "http://ns.apple.com/HDRGainMap/")
# These contain or reference thumbnails, originals, depth and gain maps, and motion video.
_EMBEDDING_NAMESPACES = (
    *_GAIN_MAP_NAMESPACES,
    "http://ns.adobe.com/xap/1.0/g/img/",
    "http://ns.adobe.com/xmp/note/",
    *(f"http://ns.google.com/photos/1.0/{name}/" for name in ("image", "depthmap", "container", "camera", "audio")),
    "http://ns.google.com/photos/dd/",
)
_STALE_PROPERTIES = {("http://ns.adobe.com/xap/1.0/", "Thumbnails"), ("http://ns.adobe.com/tiff/1.0/", "Orientation")}


def declares_gain_map(content: bytes) -> bool:
    return any(namespace.encode() in content for namespace in _GAIN_MAP_NAMESPACES)


def parse_packet(packet: bytes) -> Element:
    """Raises ExpatError or ValueError if `packet` is not XMP."""
    document: Document = parseString(packet.rstrip(b"\0"))
    if document.documentElement is None or not document.getElementsByTagNameNS(RDF, "RDF"):
        raise ValueError("no RDF element")
    return document.documentElement


def clean_packet(packet: bytes) -> bytes:
    """Remove embedded images and the orientation."""
    if _count_nodes(packet) > limits.MAX_XMP_NODES:
        packet = _remove_document_ancestors(packet)
    limits.check_limit("XMP", _count_nodes(packet), limits.MAX_XMP_NODES, "elements and attributes")
    root = parse_packet(packet)
    _remove_properties(root, _STALE_PROPERTIES, _EMBEDDING_NAMESPACES)
    # Every URL in this serialization ends at a quotation mark or a tag.
    return b"<".join(remove_image_urls(part) for part in root.toxml("utf-8").split(b"<"))


def add_provenance(packet: bytes | None, model_version: str) -> bytes:
    root = parse_packet(packet or _EMPTY_PACKET)
    document = root.ownerDocument
    assert document is not None
    _remove_properties(root, {(IPTC_EXTENSION, "DigitalSourceType")}, (_RIGATINO,))
    rdf = document.getElementsByTagNameNS(RDF, "RDF")[0]
    descriptions = rdf.getElementsByTagNameNS(RDF, "Description")
    record = document.createElementNS(RDF, "rdf:Description")
    attributes = {
        "xmlns:rdf": RDF,
        "rdf:about": descriptions[0].getAttributeNS(RDF, "about") if descriptions else "",
        "xmlns:rigatino": _RIGATINO,
        "xmlns:Iptc4xmpExt": IPTC_EXTENSION,
        "rigatino:Inpainted": "True",
        "rigatino:ModelVersion": model_version,
        "Iptc4xmpExt:DigitalSourceType": _SOURCE_TYPE,
    }
    for name, value in attributes.items():
        record.setAttribute(name, value)
    rdf.appendChild(record)
    return f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{root.toxml()}<?xpacket end="w"?>'.encode()


def _count_nodes(packet: bytes) -> int:
    return packet.count(b"<") - packet.count(b"</") + packet.count(b"=")


def _remove_document_ancestors(packet: bytes) -> bytes:
    """Photoshop lists the ID of every document that was ever pasted in, which can reach many megabytes."""
    parts = re.split(rb"</?photoshop:DocumentAncestors>", packet, maxsplit=2)
    return parts[0] + parts[2] if len(parts) == 3 else packet


def _remove_properties(element: Element, names: set[tuple[str, str]], namespaces: tuple[str, ...]) -> None:
    def is_removed(namespace: str | None, name: str | None) -> bool:
        return (namespace, name) in names or (namespace or "").startswith(namespaces)

    for attribute in list(element.attributes.values()):
        # Without its declaration, a later edit does not mistake the namespace for a gain map.
        if is_removed(attribute.namespaceURI, attribute.localName) or (
            attribute.prefix == "xmlns" and attribute.value.startswith(namespaces)
        ):
            element.removeAttribute(attribute.name)
    for child in list(element.childNodes):
        if isinstance(child, Element):
            if is_removed(child.namespaceURI, child.localName):
                element.removeChild(child)
            else:
                _remove_properties(child, names, namespaces)
