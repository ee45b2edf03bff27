"""Binary glTF, as the container of a texture. Every other byte of its buffer is copied."""

import base64
import copy
import json
import struct
from typing import Any, Literal

from rigatino.errors import InvalidInputError, UnsupportedPictureError
from rigatino.imaging.codecs.base import select_texture
from rigatino.imaging.metadata import limits

type JsonObject = dict[str, Any]

_JSON_OFFSET = 20
_COMPRESSION_EXTENSIONS = (
    *("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression", "KHR_texture_basisu"),
)


class MeshFile:
    """Implements `TexturedMesh`. `document` is the glTF JSON and `buffer` the binary chunk."""

    format: Literal["glb", "obj"] = "glb"

    def __init__(self, content: bytes, texture_index: int | None) -> None:
        total_length, json_length = struct.unpack_from("<II", content, 8)
        if total_length > len(content):
            raise ValueError(f"it has {len(content):,} of {total_length:,} bytes")
        limits.check_limit("JSON chunk", json_length)
        buffer_offset = _JSON_OFFSET + json_length + 8
        self.document: JsonObject = json.loads(content[_JSON_OFFSET : _JSON_OFFSET + json_length])
        buffer_length = int.from_bytes(content[buffer_offset - 8 : buffer_offset - 4], "little")
        self.buffer = content[buffer_offset : buffer_offset + buffer_length]
        self._trailing_chunks = content[buffer_offset + buffer_length : total_length]
        for extension in _COMPRESSION_EXTENSIONS:
            if extension in self.document.get("extensionsUsed", ()):
                raise UnsupportedPictureError(f"The GLB uses {extension}. Export it without compression.")
        for index, buffer in enumerate(self.document.get("buffers", ())):
            if index or "uri" in buffer:
                raise _create_external_error("buffer", buffer.get("uri"))
        color_textures = [
            (index, reference, self._find_image_index(reference))
            for index, material in enumerate(self.document.get("materials", ()))
            if (reference := _find_color_texture(material))
        ]
        image_indices = sorted({image_index for *_, image_index in color_textures})
        names = [str(self.document["images"][index].get("name", f"image {index}")) for index in image_indices]
        self._image_index = image_indices[select_texture(names, texture_index)]
        # Material index -> its textureInfo, for the materials that show the selected texture.
        self.references = {index: info for index, info, image in color_textures if image == self._image_index}

    def read_texture(self) -> bytes:
        image = self.document["images"][self._image_index]
        if "bufferView" in image:
            return self.buffer[self._get_byte_range(image["bufferView"])]
        if not image["uri"].startswith("data:"):
            raise _create_external_error("color texture", image["uri"])
        return base64.b64decode(image["uri"].partition(",")[2])

    def replace_texture(self, texture: bytes) -> bytes:
        document, buffer = copy.deepcopy(self.document), self.buffer
        image = document["images"][self._image_index]
        if "bufferView" in image:
            replaced = self._get_byte_range(image["bufferView"])
            # The later views must keep their alignment.
            padded = texture + bytes((replaced.stop - replaced.start - len(texture)) % 4)
            buffer = b"".join([buffer[: replaced.start], padded, buffer[replaced.stop :]])
            growth = len(buffer) - len(self.buffer)
            for view in document["bufferViews"]:
                if view.get("byteOffset", 0) >= replaced.stop:
                    view["byteOffset"] += growth
                elif view.get("byteOffset", 0) == replaced.start:
                    view["byteLength"] = len(texture)
            document["buffers"][0]["byteLength"] = len(buffer)
        else:
            image["uri"] = f"{image['uri'].partition(',')[0]},{base64.b64encode(texture).decode()}"
        return pack_chunks(document, buffer, self._trailing_chunks)

    def _find_image_index(self, reference: JsonObject) -> int:
        texture = self.document["textures"][reference["index"]]
        sources = {
            holder["source"] for holder in (texture, *texture.get("extensions", {}).values()) if "source" in holder
        }
        if len(sources) != 1:
            raise UnsupportedPictureError(
                f"The GLB stores a color texture in {len(sources)} formats. Export it with one PNG or JPEG each."
            )
        return sources.pop()

    def _get_byte_range(self, view_index: int) -> slice:
        view = self.document["bufferViews"][view_index]
        start = view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(self.buffer):
            raise ValueError(f"buffer view {view_index} is outside the buffer")
        return slice(start, start + view["byteLength"])


def pack_chunks(document: JsonObject, buffer: bytes, trailing_chunks: bytes = b"") -> bytes:
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    padding = bytes(-len(buffer) % 4)
    parts = [struct.pack("<I4s", len(text), b"JSON"), text]
    parts += [struct.pack("<I4s", len(buffer) + len(padding), b"BIN\0"), buffer, padding, trailing_chunks]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, parts))), *parts])


def _find_color_texture(material: JsonObject) -> JsonObject | None:
    specular_glossiness = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    return (
        specular_glossiness.get("diffuseTexture")
        or material.get("pbrMetallicRoughness", {}).get("baseColorTexture")
        or material.get("emissiveTexture")
    )


def _create_external_error(description: str, uri: object) -> InvalidInputError:
    return InvalidInputError(
        f"The GLB's {description} is outside its binary chunk ({str(uri)[:80]!r}), and paths and URLs are never "
        "followed. Export the mesh with its buffers and textures embedded."
    )
