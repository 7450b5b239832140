"""Druid's JSON descriptions of sources and formats, checked against typed structures."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ingest.errors import invalid
from segments.errors import suggestion

T = TypeVar("T")


class Spec(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # Fields may hold secrets.


def checked(description: object, spec: type[T], what: str) -> T:
    try:
        return msgspec.convert(description, spec, strict=False)
    except msgspec.ValidationError as error:
        unknown = re.search("unknown field `(.*?)`", str(error))
        fields = _field_names(msgspec.inspect.type_info(spec))
        hint = suggestion(unknown[1], fields) if unknown else ""
        raise invalid(f"The {what} is not valid: {error}.{hint}") from None


def _field_names(info: Any) -> Iterator[str]:
    for field in getattr(info, "fields", ()):
        yield field.encode_name
        yield from _field_names(field.type)
    for choice in getattr(info, "types", ()):
        yield from _field_names(choice)
