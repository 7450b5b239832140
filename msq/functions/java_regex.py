"""Java's regular expressions in the syntax of RE2, which matches in linear time."""

import re
from dataclasses import dataclass
from functools import lru_cache
from string import punctuation

import pyarrow as pa
import pyarrow.compute as pc

from msq.functions.operands import invalid
from segments import columns
from segments.errors import Error
from segments.types import VARCHAR

_ESCAPE = r"\\Q.*?(?:\\E|$)|\\[pP]\{\w+\}|\\u[0-9a-fA-F]{4}|\\."
_CLASS = rf"\[\^?\]?(?:{_ESCAPE}|[^\]\\])*+\]"
_GROUP = r"\(\?<\w+>|\(\?<?[=!]|\(\?>|\(\??"
_TOKEN = re.compile(rf"{_ESCAPE}|{_CLASS}|{_GROUP}|[*+?}}]\+|.", re.DOTALL)
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|&&|.", re.DOTALL)
_REFERENCE = re.compile(r"\\(.)|\$\{(\w+)\}|\$(\d?)|(.)", re.DOTALL)
_POSIX = "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit"
_SETS = {
    **{rf"\p{{{name}}}": f"[:{name.lower()}:]" for name in _POSIX.split()},
    **{rf"\P{{{name}}}": f"[:^{name.lower()}:]" for name in _POSIX.split()},
    r"\s": "[:space:]",
    r"\S": "[:^space:]",
    r"\h": r"\t\p{Zs}",
}
_NOT_LINEAR = {
    **dict.fromkeys(["(?=", "(?!", "(?<=", "(?<!"], "look-ahead or look-behind"),
    **dict.fromkeys([*(rf"\{digit}" for digit in range(1, 10)), r"\k"], "a back-reference"),
    **dict.fromkeys(["(?>", "*+", "++", "?+", "}+"], "possessive matching"),
}


@dataclass(frozen=True, slots=True)
class Regex:
    tokens: tuple[str, ...]
    groups: tuple[tuple[int, str], ...]  # Each capturing group's token, and its name if any.

    @property
    def pattern(self) -> str:
        return "".join(self.tokens)

    @property
    def required(self) -> tuple[str, ...]:
        """Texts that every match holds, in this order. They are found far sooner than it is."""
        runs, depth = [""], 0
        for token, following in zip(self.tokens, (*self.tokens[1:], ""), strict=False):
            if (
                token == "{"
                or (token == "(?" and following != ":")
                or token.startswith(r"\Q")
                or (token == "|" and not depth)
            ):
                return ()  # Flags, counts and quotes are not worth reading.
            if token.startswith("\\") and token[1:] not in [*punctuation, *"dDwWbB"]:
                return ()  # The tokens after it, as in \x41, may be part of it.
            depth += (token in ("(", "(?")) - (token == ")")
            if not depth and len(token) == 1 and token not in ".^$*+?)[]}":
                runs[-1] += token
            elif not depth and token.startswith("\\") and token[1:] in list(punctuation):
                runs[-1] += token[1]
            else:
                runs[-1:] = [runs[-1][:-1] if token in ("*", "?") else runs[-1], ""]
        return tuple(run for run in runs if run)

    def capturing_only(self, group: int) -> str:
        """The pattern with one group, named as Arrow needs. Group 0 is the whole match."""
        if not 0 <= group <= len(self.groups):
            raise invalid(f"The regular expression has no group {group}.")
        tokens = list(self.tokens)
        for number, (at, _) in enumerate(self.groups, 1):
            tokens[at] = "(?P<only>" if number == group else "(?:"
        return "".join(tokens) if group else f"(?P<only>{''.join(tokens)})"

    def replacement(self, java: str) -> str:
        """A replacement that says `$1` or `${name}`, as RE2 writes it."""
        names = [name for _, name in self.groups]

        def translated(match: re.Match[str]) -> str:
            escaped, name, digit, plain = match.groups()
            if escaped or plain:
                return (escaped or plain).replace("\\", "\\\\")
            group = names.index(name) + 1 if name in names else int(digit or -1)
            if not 0 <= group <= min(len(names), 9):
                raise invalid(
                    f"{match[0]} in the replacement {java!r} is not one of the first nine groups. "
                    r"Write \$ for a dollar sign."
                )
            return f"\\{group}"

        return _REFERENCE.sub(translated, java)


@lru_cache(maxsize=256)
def java_regex(source: str) -> Regex:
    tokens: list[str] = []
    groups = []
    for token in _TOKEN.findall(source):
        if token in _NOT_LINEAR:
            raise _unsupported(source, _NOT_LINEAR[token])
        if token == "(" or token.startswith("(?<"):
            groups.append((len(tokens), token[3:-1]))
            tokens.append("(")
        elif token.startswith("[") and len(token) > 1:
            members = _CLASS_TOKEN.findall(token[1:-1])
            if "&&" in members or "[" in members:
                raise _unsupported(source, r"a class within a class (write \[ for a bracket)")
            tokens.append(f"[{''.join(_SETS.get(each, _escape(each)) for each in members)}]")
        else:
            tokens.append(f"[{_SETS[token]}]" if token in _SETS else _escape(token))
    regex = Regex(tuple(tokens), tuple(groups))
    try:
        pc.match_substring_regex(columns.from_values([""], VARCHAR), regex.pattern)
    except pa.ArrowInvalid as error:
        raise invalid(f"{source!r} cannot be used. {error}") from None
    return regex


def _escape(token: str) -> str:
    if token.startswith(r"\u") and len(token) > 2:
        return rf"\x{{{token[2:]}}}"
    if token.startswith(r"\Q"):
        return token.removesuffix(r"\E") + r"\E"
    if token.startswith("\\") and not token.isascii():
        return token[1:]
    return re.sub(r"^(\\[pP]\{)Is", r"\1", token)


def _unsupported(source: str, feature: str) -> Error:
    return Error(
        "QueryNotSupported",
        f"The regular expression {source!r} uses {feature}, which is not supported. "
        "Write it without, or combine several tests with AND and NOT.",
    )
