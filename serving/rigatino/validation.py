"""Converts pydantic validation errors to messages for users."""

from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from rigatino.errors import InvalidInputError

_MAX_REPORTED_ERRORS = 10


def validate_fields[Model: BaseModel](schema: type[Model], fields: Mapping[str, object]) -> Model:
    """Raises InvalidInputError, which names each invalid field."""
    try:
        return schema.model_validate(dict(fields))
    except ValidationError as error:
        raise InvalidInputError(format_validation_error(error, schema)) from None


def format_validation_error(error: ValidationError, schema: type[BaseModel]) -> str:
    sentences = []
    for detail in error.errors()[:_MAX_REPORTED_ERRORS]:
        name = str(detail["loc"][0])[:80] if detail["loc"] else ""
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            sentences.append(f"Unknown field '{name}'. The options are {', '.join(schema.model_fields)}.")
        elif not name:
            sentences.append(f"{message}.")
        elif detail["type"] == "missing" and isinstance(detail["loc"][-1], int):
            sentences.append(f"Invalid {name}: an entry has too few comma-separated numbers.")
        elif isinstance(detail["input"], str | int | float):
            sentences.append(f"Invalid {name} {detail['input']!r:.80}: {message}.")
        else:
            sentences.append(f"Invalid {name}: {message}.")
    return " ".join(dict.fromkeys(sentences))
