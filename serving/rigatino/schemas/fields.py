"""Converts list-valued options from form text or Python sequences, and back to text."""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field


class FieldLimit(NamedTuple):
    max_characters: int = 256
    max_rows: int = 256

    def check_value(self, name: str, value: object) -> None:
        """Runs before the value is split, so that rejecting it takes no time."""
        if isinstance(value, str) and len(value) > self.max_characters:
            raise ValueError(f"{name} has {len(value):,} characters, and the limit is {self.max_characters:,}")
        if isinstance(value, str):
            row_count = value.rstrip("; ").count(";") + 1
        else:
            row_count = len(rows) if isinstance(rows := _convert_array(value), list | tuple) else 1
        if row_count > self.max_rows:
            raise ValueError(f"{name} has {row_count:,} entries, and the limit is {self.max_rows:,}")


def split_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in map(str.strip, text.split(",")) if name not in ("", "none")))


def format_field(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    separator = ";" if value and isinstance(value[0], tuple) else ","
    return separator.join(map(format_field, value))


def _parse_numbers(value: Any) -> Any:
    """Accepts "1,2,3", one number, or a sequence or array of numbers or of (x, y) pairs."""
    if isinstance(value, str):
        return value.split(",")
    value = _convert_array(value)
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, list | tuple):
        items = map(_convert_array, value)
        return [number for item in items for number in (item if isinstance(item, list | tuple) else [item])]
    return value


def _parse_rows(value: Any) -> Any:
    """Accepts "1,2;3,4", a sequence or array of rows, or a single row."""
    rows = [row for row in value.split(";") if row.strip()] if isinstance(value, str) else _convert_array(value)
    if not isinstance(rows, list | tuple):
        return rows
    if rows and isinstance(_convert_array(rows[0]), int | float):
        rows = [rows]
    return [_parse_numbers(row) for row in rows]


def _convert_array(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


type Numbers[Value] = Annotated[Value, BeforeValidator(_parse_numbers)]
type Rows[Row] = Annotated[tuple[Row, ...], Field(fail_fast=True), BeforeValidator(_parse_rows)]
