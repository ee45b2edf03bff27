"""JSON and multipart encodings of a result. The service writes them and the client reads them."""

import base64
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from python_multipart.multipart import MultipartParser, parse_options_header

from rigatino.schemas.result import Result, Summary

WARNINGS_HEADER = "Rigatino-Warnings"
_CHUNK_SIZE = 3 * 2**18  # a multiple of 3, so that base64 chunks concatenate
_VARIANT_FILES = ("image", "uncertainty")
_SUMMARY_FIELDS: dict[str, Any] = dict.fromkeys(Summary.model_fields, True)


def split_chunks(content: bytes) -> Iterator[memoryview]:
    view = memoryview(content)
    return (view[start : start + _CHUNK_SIZE] for start in range(0, len(view), _CHUNK_SIZE))


def encode_json(result: Result) -> Iterator[bytes]:
    """Yields chunks, so that a large file is never held in memory as base64."""
    files = {"image": result.image, "uncertainty": result.uncertainty}
    if result.report:
        files["report"] = result.report
    yield result.model_dump_json(include=_SUMMARY_FIELDS).encode().removesuffix(b"}") + b","
    yield from _encode_members(files)
    yield b',"maps":{'
    yield from _encode_members(result.maps)
    yield b'},"variants":['
    for index, variant in enumerate(result.variants):
        if index:
            yield b","
        yield variant.model_dump_json(exclude=set(_VARIANT_FILES)).encode().removesuffix(b"}") + b","
        yield from _encode_members({name: getattr(variant, name) for name in _VARIANT_FILES})
        yield b"}"
    yield b"]}"


def _encode_members(files: dict[str, bytes]) -> Iterator[bytes]:
    for index, (name, content) in enumerate(files.items()):
        if index:
            yield b","
        yield json.dumps(name).encode() + b':"'
        yield from map(base64.b64encode, split_chunks(content))
        yield b'"'


def encode_multipart(result: Result) -> tuple[str, Iterator[bytes | memoryview]]:
    """Returns the content type and the body, whose parts are `result` (JSON) and those of `Result.get_files`."""
    summary = result.model_dump_json(include=_SUMMARY_FIELDS | {"variants": {"__all__": {"seed", "regions"}}})
    parts = {"result": ("application/json", summary.encode()), **result.get_files()}
    boundary = uuid.uuid4().hex

    def generate_body() -> Iterator[bytes | memoryview]:
        for name, (media_type, content) in parts.items():
            headers = f'Content-Disposition: inline; name="{name}"\r\nContent-Type: {media_type}'
            yield f"--{boundary}\r\n{headers}\r\nContent-Length: {len(content)}\r\n\r\n".encode()
            yield from split_chunks(content)
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    return f"multipart/mixed; boundary={boundary}", generate_body()


def decode_multipart(content_type: str, body: Iterable[bytes]) -> Result:
    headers: list[bytearray] = []
    contents: list[list[bytes]] = []

    def begin_part() -> None:
        headers.append(bytearray())
        contents.append([])

    parser = MultipartParser(
        parse_options_header(content_type)[1][b"boundary"],
        {
            "on_part_begin": begin_part,
            "on_header_value": lambda data, start, end: headers[-1].extend(data[start:end]),
            "on_header_end": lambda: headers[-1].extend(b";"),
            "on_part_data": lambda data, start, end: contents[-1].append(data[start:end]),
        },
    )
    for chunk in body:
        parser.write(chunk)
    files = {parse_options_header(bytes(header))[1][b"name"].decode(): b"".join(contents.pop(0)) for header in headers}
    summary = json.loads(files.pop("result"))
    for index, variant in enumerate(summary["variants"]):
        variant |= {name: files.pop(f"{name}_{index}") for name in _VARIANT_FILES}
    primary_files = {name: files.pop(name, None) for name in ("image", "uncertainty", "report")}
    return Result.model_validate(summary | primary_files | {"maps": files})
