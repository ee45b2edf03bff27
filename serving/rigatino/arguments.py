"""Derives argparse flags from a pydantic model, so that each option is defined once."""

import argparse
from collections.abc import Collection
from typing import Literal, get_args, get_origin

from pydantic import BaseModel


def add_model_flags(parser: argparse.ArgumentParser, schema: type[BaseModel], exclude: Collection[str] = ()) -> None:
    """Adds one flag for each field. A field's alias, if it has one, is the flag's name."""
    for attribute, field in schema.model_fields.items():
        if attribute in exclude:
            continue
        flag = "--" + (field.alias or attribute).replace("_", "-")
        description = field.description or ""
        if field.annotation is bool:
            parser.add_argument(flag, action="store_true", default=argparse.SUPPRESS, help=description)
            continue
        if field.annotation == bool | None:
            parser.add_argument(
                flag, action=argparse.BooleanOptionalAction, default=argparse.SUPPRESS, help=description
            )
            continue
        if field.default not in (None, ()):
            description += f" (default: {field.default})"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        parser.add_argument(flag, default=argparse.SUPPRESS, help=description, metavar="|".join(choices) or None)


def get_model_arguments(arguments: argparse.Namespace, schema: type[BaseModel]) -> dict[str, object]:
    """Returns only the flags that were passed, keyed by alias, so that the schema's defaults apply to the rest."""
    names = {field.alias or attribute for attribute, field in schema.model_fields.items()}
    return {name: value for name, value in vars(arguments).items() if name in names}
