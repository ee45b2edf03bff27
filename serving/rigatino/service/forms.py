"""Reads request bodies in memory, within the byte limit and the idle timeout."""

import asyncio
from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header
from starlette.requests import ClientDisconnect, Request

from rigatino.errors import CanceledError, InvalidInputError, MalformedError, RequestTimeoutError, TooLargeError
from rigatino.schemas.options import FILE_FIELDS, PreviewOptions
from rigatino.service.data_plane import Session, Upload

_MAX_FIELDS = 64
_PARSER_LIMITS = {"MAX_FIELDS": _MAX_FIELDS, "MAX_FIELD_SIZE": 2**20, "MAX_MEMORY_FILE_SIZE": float("inf")}


async def stream_body(request: Request, session: Session, max_bytes: int) -> AsyncIterator[bytes]:
    """Yields the chunks of the body, and reserves their bytes in `session`."""
    content_length = int(request.headers.get("content-length", 0))
    _check_size(content_length, max_bytes)
    session.reservation.expect_bytes(content_length)
    idle_timeout = session.data_plane.settings.idle_timeout_seconds
    chunks, byte_count = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(min(idle_timeout, session.context.remaining_seconds)):
                chunk = await anext(chunks)
        except StopAsyncIteration:
            return
        except ClientDisconnect:
            raise CanceledError("The client disconnected.") from None
        except TimeoutError:
            session.context.raise_if_stopped()
            raise RequestTimeoutError(f"The upload sent no data for {idle_timeout:g} s. Send it again.") from None
        byte_count += len(chunk)
        _check_size(byte_count, max_bytes)
        session.reservation.resize(byte_count)
        yield chunk


def _check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise TooLargeError(
            f"The request exceeds the limit of {max_bytes:,} bytes. "
            "Compress or crop the image, or raise RIGATINO_MAX_BYTES."
        )


def read_query(request: Request) -> dict[str, str]:
    """Returns the options in the query string."""
    form = _Form()
    for name, value in request.query_params.multi_items():
        form.add_text(name, value)
    return form.fields


async def read_form(request: Request, session: Session) -> Upload:
    """Returns the files and options of a multipart form, with the options of the query string."""
    max_bytes = session.data_plane.settings.max_bytes
    _check_size(int(request.headers.get("content-length", 0)), max_bytes)
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data":
        raise MalformedError("The body must be multipart/form-data, with the files `image` and `mask`.")
    form, parser = _Form(), None
    form.fields = read_query(request)
    try:
        callbacks = form.add_field, form.add_file, form.mark_complete
        parser = FormParser("multipart/form-data", *callbacks, parameters.get(b"boundary"), config=_PARSER_LIMITS)
        async for chunk in stream_body(request, session, max_bytes):
            parser.write(chunk)
    except FormParserError as error:
        raise MalformedError(f"The form cannot be parsed ({error}). Send images as file parts.") from error
    finally:
        if parser:
            parser.parser = None  # breaks a reference cycle, which would retain the files
    if not form.is_complete:
        raise MalformedError("The form is truncated: it has no closing boundary.")
    if "image" not in form.files:
        raise InvalidInputError("The form has no `image` file. With curl, add -F image=@PATH.")
    # An HTML form sends an empty field to select the default.
    fields = {name: value for name, value in form.fields.items() if value or name not in PreviewOptions.model_fields}
    return Upload(form.files, fields)


class _Form:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.fields: dict[str, str] = {}
        self.is_complete = False
        self._file_count = 0

    def mark_complete(self) -> None:
        self.is_complete = True

    def add_field(self, field: Field) -> None:
        self.add_text(_decode_text(field.field_name), _decode_text(field.value))

    def add_text(self, name: str, value: str) -> None:
        if name == "maps" and name in self.fields:
            self.fields[name] += f",{value}"
        elif name not in FILE_FIELDS:
            self._check_unique(name)
            self.fields[name] = value
        elif value:
            raise InvalidInputError(f"`{name}` must be a file, not text. With curl, write -F {name}=@PATH.")

    def add_file(self, file: File) -> None:
        name = _decode_text(file.field_name)
        self._check_unique(name)
        self._file_count += 1
        if self._file_count > _MAX_FIELDS:
            raise MalformedError(f"The form has more than {_MAX_FIELDS} file parts.")
        if name not in FILE_FIELDS:
            raise InvalidInputError(f"Unknown file field '{name[:80]}'. The files are {', '.join(FILE_FIELDS)}.")
        if file.size or file.file_name:  # an empty file input in a browser has neither
            self.files[name] = file.file_object.getvalue()  # type: ignore[union-attr]  # shares the buffer
        file.close()

    def _check_unique(self, name: str) -> None:
        if name in self.files or name in self.fields:
            raise InvalidInputError(f"The field '{name[:80]}' was sent twice. Send it once.")


def _decode_text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
