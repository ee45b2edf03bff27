"""Wavefront OBJ, as the container of a texture. The OBJ, its MTL files and their textures travel as one ZIP."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from rigatino.errors import InvalidInputError, TooLargeError, UnsupportedPictureError
from rigatino.imaging.codecs.base import select_texture
from rigatino.imaging.metadata import limits

_LIBRARY_STATEMENT = re.compile(r"^[ \t]*mtllib[ \t]+([^\r\n]+)", re.MULTILINE)
_STATEMENT = re.compile(
    r"^[ \t]*(newmtl|map_\w+|bump|disp|decal|norm|refl)[ \t]+([^\r\n]+)", re.MULTILINE | re.IGNORECASE
)
_MAX_ENTRIES = 1000
_MAX_LIBRARY_BYTES = 2**18
_MAX_EXPANDED_BYTES = 2**31
_MAX_EXPANSION_RATIO = 50
_MAX_OPTION_WORDS = 24


class MeshFile:
    """Implements `TexturedMesh`. References are resolved only among the archive's entries."""

    format: Literal["glb", "obj"] = "obj"

    def __init__(self, content: bytes, texture_index: int | None) -> None:
        self._content, self._archive = content, _Archive(content)
        materials_by_texture: dict[str, list[str]] = {}
        for library_name, text in self._archive.libraries.items():
            material = ""
            for keyword, arguments in _STATEMENT.findall(text):
                if keyword.lower() == "newmtl":
                    material = arguments.strip()
                elif keyword.lower() == "map_kd":
                    texture_name = self._find_color_texture(arguments, library_name)
                    materials_by_texture.setdefault(texture_name, []).append(material)
        names = list(materials_by_texture)
        self._texture_name = names[select_texture(names, texture_index)]
        self.materials = materials_by_texture[self._texture_name]

    def read_geometry(self) -> str:
        return _decode_text(self._archive.read(self._archive.geometry_name))

    def read_texture(self) -> bytes:
        return self._archive.read(self._texture_name)

    def replace_texture(self, texture: bytes) -> bytes:
        names = self._archive.names
        return _create_zip(
            {name: texture if name == self._texture_name else self._archive.read(name) for name in names}
        )

    def _find_color_texture(self, arguments: str, library_name: str) -> str:
        options, name = self._archive.resolve(arguments, library_name)
        if name is None:
            raise InvalidInputError(
                f"The color texture {arguments.strip()[:200]!r} is not among the mesh's files, and other paths and "
                "URLs are never followed. Put it next to the OBJ, or into the ZIP."
            )
        if re.search(r"-s\s+(?!1(\.0*)?\s+1(\.0*)?\s)|-o\s+(?!0(\.0*)?\s+0(\.0*)?\s)", options):
            raise UnsupportedPictureError(f"The MTL scales or offsets {name}. Export the mesh with that applied.")
        return name


class _Archive:
    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        entries = self._zip.infolist()
        limits.check_limit("archive", len(entries), _MAX_ENTRIES, "entries")
        expanded_bytes = sum(entry.file_size for entry in entries)
        max_bytes = min(_MAX_EXPANDED_BYTES, limits.MAX_BLOCK_BYTES + _MAX_EXPANSION_RATIO * len(content))
        if expanded_bytes > max_bytes:
            raise TooLargeError(f"The ZIP expands to {expanded_bytes:,} bytes and its limit is {max_bytes:,}.")
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise UnsupportedPictureError("The ZIP uses a compression other than Deflate. Create it with defaults.")
        # macOS adds a hidden "._" entry for each file.
        self.names = [
            entry.filename
            for entry in entries
            if not entry.is_dir() and not posixpath.basename(entry.filename).startswith("._")
        ]
        self._names_by_key = {name.replace("\\", "/").casefold(): name for name in self.names}
        geometry_names = [name for name in self.names if name.lower().endswith(".obj")]
        library_names = [name for name in self.names if name.lower().endswith(".mtl")]
        if len(geometry_names) != 1 or not library_names:
            raise UnsupportedPictureError(
                f"The mesh has {len(geometry_names)} OBJ and {len(library_names)} MTL files. "
                "Send one OBJ with its MTL and textures, in one directory or ZIP."
            )
        (self.geometry_name,) = geometry_names
        library_bytes = sum(self._zip.getinfo(name).file_size for name in library_names)
        limits.check_limit("MTL text", library_bytes, _MAX_LIBRARY_BYTES)
        self.libraries = {name: _decode_text(self.read(name)) for name in library_names}

    def read(self, name: str) -> bytes:
        with self._zip.open(name) as stream:
            return stream.read(self._zip.getinfo(name).file_size)

    def resolve(self, arguments: str, library_name: str) -> tuple[str, str | None]:
        return _resolve_reference(arguments, library_name, lambda path: self._names_by_key.get(path.casefold()))


def pack_archive(path: Path) -> bytes:
    """Return a ZIP of the OBJ at `path` and the files that it references in its own directory tree."""
    directory = path.parent.resolve()

    def find_file(name: str) -> str | None:
        is_inside = (
            "\0" not in name
            and not name.startswith(("/", "../"))
            and (directory / name).resolve().is_relative_to(directory)
        )
        return name if is_inside and posixpath.isfile(directory / name) else None

    files = {path.name: path.read_bytes()}
    for arguments in _LIBRARY_STATEMENT.findall(_decode_text(files[path.name])):
        for reference in (arguments, *arguments.split()):  # one name with spaces, or several names
            if library_name := _resolve_reference(reference, path.name, find_file)[1]:
                files[library_name] = (directory / library_name).read_bytes()
                for keyword, texture in _STATEMENT.findall(_decode_text(files[library_name])):
                    if keyword.lower() != "newmtl" and (
                        name := _resolve_reference(texture, library_name, find_file)[1]
                    ):
                        files[name] = (directory / name).read_bytes()
    return _create_zip(files)


def unpack_archive(content: bytes, path: Path) -> dict[Path, bytes]:
    """Return the contents of NAME.texture-N.EXT, NAME.mtl and NAME.obj for the `path` NAME.obj, in that order."""
    archive, texture_paths, library_texts = _Archive(content), dict[str, Path](), []
    for library_name, text in archive.libraries.items():
        for match in reversed(list(_STATEMENT.finditer(text))):
            options, name = archive.resolve(match[2], library_name)
            if name and match[1].lower() != "newmtl":
                suffix = re.sub(r"[^\w.]", "", PurePosixPath(name).suffix)
                texture_paths.setdefault(name, path.with_suffix(f".texture-{len(texture_paths)}{suffix}"))
                text = text[: match.start(2)] + options + texture_paths[name].name + text[match.end(2) :]
        library_texts.append(text)
    library_path = path.with_suffix(".mtl")
    geometry = _decode_text(archive.read(archive.geometry_name))
    geometry = _LIBRARY_STATEMENT.sub(lambda _: f"mtllib {library_path.name}", geometry)
    files = {texture_path: archive.read(name) for name, texture_path in texture_paths.items()}
    return files | {library_path: _encode_text("\n".join(library_texts)), path: _encode_text(geometry)}


def _resolve_reference(arguments: str, referrer: str, find: Callable[[str], str | None]) -> tuple[str, str | None]:
    """Split a statement's `arguments` into its options and the name that `find` gives for its file."""
    for options, candidate in _iterate_candidates(arguments.rstrip()):
        if name := find(posixpath.normpath(posixpath.join(posixpath.dirname(referrer), candidate))):
            return options, name
    return "", None


def _iterate_candidates(arguments: str) -> Iterator[tuple[str, str]]:
    """File names can contain spaces, and exporters often write an absolute path of the author's machine."""
    starts = [word.start() for word in re.finditer(r"\S+", arguments)][:_MAX_OPTION_WORDS]
    references = [(arguments[:start], arguments[start:].strip('"').replace("\\", "/")) for start in starts]
    references = references if arguments.startswith("-") else references[:1]
    yield from references
    yield from ((options, posixpath.basename(reference)) for options, reference in reversed(references))


def _decode_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "surrogateescape")


def _encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _create_zip(files: dict[str, bytes]) -> bytes:
    """The entries have a fixed date, so that equal files give equal bytes."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            method = zipfile.ZIP_DEFLATED if name.lower().endswith(".obj") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
    return stream.getvalue()
