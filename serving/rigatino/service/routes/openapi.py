"""OpenAPI fragments for the routes that parse their own forms and stream their own responses."""

from typing import Any

from rigatino.errors import ERRORS_BY_STATUS, CanceledError
from rigatino.schemas.options import FILE_FIELDS, Options
from rigatino.schemas.result import Result

FILE = {"type": "string", "format": "binary"}
_FILE_RESPONSE_TYPES = ("image/*", "model/gltf-binary", "application/zip", "multipart/mixed")
_TEXT = {"type": "string"}
PROBLEM = {
    "type": "object",
    "properties": {"type": _TEXT, "title": _TEXT, "status": {"type": "integer"}, "detail": _TEXT},
}


def describe_form(options: type[Options] = Options) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(FILE_FIELDS, FILE)
    for name, schema in options.model_json_schema()["properties"].items():
        schema = _remove_null(schema)
        is_list = schema.get("type") == "array" or "$ref" in schema  # the list types are named aliases
        fields[name] = {"type": "string", "description": schema["description"]} if is_list else schema
    form = {"type": "object", "required": ["image"], "properties": fields, "additionalProperties": False}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}}, "security": [{}]}


def describe_headers(descriptions: dict[str, str]) -> dict[str, Any]:
    headers = [{"name": name, "in": "header", "description": text} for name, text in descriptions.items()]
    return {"parameters": [header | {"schema": _TEXT} for header in headers]}


def describe_image(description: str) -> dict[str, Any]:
    size = {"schema": {"type": "integer"}, "description": "of the upright image at full size"}
    headers = {"Rigatino-Width": size, "Rigatino-Height": size}
    return {"description": description, "headers": headers, "content": {"image/*": {"schema": FILE}}}


def describe_result() -> dict[str, Any]:
    result = Result.model_json_schema()
    fields, definitions = result["properties"], result.pop("$defs")
    variant_fields = definitions["Variant"]["properties"]
    fields["regions"]["items"] = variant_fields["regions"]["items"] = definitions["Region"]
    fields["variants"]["items"] = definitions["Variant"]
    box = definitions["Region"]["properties"]["box"]
    box["items"] = box.pop("prefixItems")[0]  # many client generators do not support prefixItems
    fields["report"] = _remove_null(fields["report"])
    images = [owner[name] for owner in (fields, variant_fields) for name in ("image", "uncertainty")]
    for file in (*images, fields["report"], fields["maps"]["additionalProperties"]):
        file |= {"format": "byte", "contentEncoding": "base64"}
    schemas = {"application/json": result, **dict.fromkeys(_FILE_RESPONSE_TYPES, FILE)}
    return {"description": "The result", "content": {name: {"schema": schema} for name, schema in schemas.items()}}


def describe_errors() -> dict[int | str, dict[str, Any]]:
    content = {"application/problem+json": {"schema": PROBLEM}}
    errors = [error for error in ERRORS_BY_STATUS.values() if error is not CanceledError]
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def _remove_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A form has no null value; the field is omitted instead."""
    alternatives = [alternative for alternative in schema.get("anyOf", []) if alternative.get("type") != "null"]
    return alternatives[0] | {"description": schema["description"]} if len(alternatives) == 1 else schema
