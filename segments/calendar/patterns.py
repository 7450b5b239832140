"""Joda-Time patterns, cut into fields and the text between them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from segments.errors import Error

MAX_PATTERN = 200
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
ERAS = ("BC", "AD")
HALF_DAYS = ("AM", "PM")

_LETTERS = "GCYxwyDMdEeaKhHkmsSzZ"
_TOKEN = re.compile(r"(?P<letter>[A-Za-z])(?P=letter)*|''|'(?P<quoted>(?:[^']|'')*)'?|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Field:
    """A run of one letter, and the literal text after it. Text that comes first has no letter."""

    letter: str
    width: int
    suffix: str = ""

    @property
    def is_number(self) -> bool:
        return self.letter not in ("", *"GEazZ") and not (self.letter == "M" and self.width > 2)


@lru_cache(maxsize=256)
def fields_of(pattern: str) -> tuple[Field, ...]:
    if not 0 < len(pattern) <= MAX_PATTERN:
        raise Error("InvalidInput", f"A time pattern must have 1 to {MAX_PATTERN} characters.")
    fields: list[Field] = []
    for token in _TOKEN.finditer(pattern):
        letter = token["letter"]
        if letter is None:
            text = token[0] if token["quoted"] is None else token["quoted"]
            last = fields.pop() if fields else Field("", 0)
            fields.append(Field(last.letter, last.width, last.suffix + text.replace("''", "'")))
        elif letter in _LETTERS:
            fields.append(Field(letter, len(token[0])))
        else:
            raise Error(
                "InvalidInput",
                f"The letter {letter} means nothing in the time pattern '{pattern}'. Patterns are "
                "Joda-Time's, such as yyyy-MM-dd HH:mm:ss; put other letters in single quotes.",
            )
    return tuple(fields)
