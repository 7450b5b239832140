"""Seeded JSON values, their many spellings, and what Python's parser makes of them."""

import json

KEYS = ["a", "b", "id", "", "a.b", "é", "日本", 'q"', "tab\t", "it's", "a long key of many words"]
STRINGS = [
    *KEYS,
    "😀",
    "\\",
    "/",
    "\x00\x1f\x7f",
    "x" * 70,
    " padded ",
    "12",
    "2.5",
    "true",
    "\uffff",
]
NUMBERS = [0, -1, 7, 2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 10**30, 0.1, -2.5e-300, 1e22, 3.0]


def random_value(rng, depth=3):
    match rng.randrange(7 if depth else 4):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice([*NUMBERS, rng.random(), rng.randrange(-(10**6), 10**6)])
        case 2 | 3:
            return rng.choice(STRINGS)
        case 4:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return random_object(rng, depth)


def random_object(rng, depth=3):
    return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(6))}


def spelled(rng, value, multiline=False):
    return json.dumps(
        value,
        ensure_ascii=rng.random() < 0.5,
        separators=rng.choice([(",", ":"), (", ", ": "), (" ,", "\t:")]),
        indent=rng.choice([None, 2]) if multiline else None,
    )


def compact(value):
    """The text of a JSON column."""
    return None if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def damaged(rng, data):
    at = rng.randrange(len(data) + 1)
    extra = rng.choice(
        [b"", *(bytes([byte]) for byte in b'{}[]",:\\0-+.eEu \t\x01\x80\xc3\xed\xff')]
    )
    return data[:at] + extra + data[at + rng.randrange(2) :]


def is_valid(data):
    """Python's verdict, less its leniency about NaN and half a surrogate pair."""

    def refuse(word):
        raise ValueError(word)

    try:
        value = json.loads(data.decode(), parse_constant=refuse, object_pairs_hook=list)
        json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True
