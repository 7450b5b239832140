"""Small random changes to bytes, text and decoded documents."""

import copy
import re

NUMBERS = [0, 1, -1, 2, 7, 63, 64, 255, 8192, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63)]
# No slash or tilde, so that a changed path stays within the case's folder.
CHARACTERS = "'\"\\()[]{},;:.*?$%+-=<>|_ \t\n\0" + "019azAZé日\U0001f600\u0663\u00b2\ud800"
_WORD = re.compile(r"(?:U&)?'(?:[^']|'')*'|[\w.]+|[<=>]+|\S")
_ODD_VALUES = [None, True, 1.5, float("nan"), "", "x", "é\0", [], [None], [[]], {}, {"x": 1}]


def of_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([8, 48, len(data)])) or 1)  # Headers most.
        width = rng.choice([1, 2, 4, 8])
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1:
                data[at : at + rng.choice([0, width])] = rng.randbytes(rng.choice([0, width]))
            case 2 | 3 | 4:
                data[at : at + 1] = bytes(
                    byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]
                )
            case _:
                data[at : at + width] = (rng.choice(NUMBERS) % 256**width).to_bytes(width, "little")
    return bytes(data)


def of_text(rng, text):
    return "".join(_of_pieces(rng, list(text), [*CHARACTERS, *text, *map(str, NUMBERS)]))


def of_words(rng, text, others):
    """Words are dropped, repeated, misspelt, or replaced by those of the other texts."""
    words = _WORD.findall(text)
    stock = [*_WORD.findall(rng.choice(others)), *map(str, NUMBERS), "NULL", "''", "1e999"]
    choice, at = rng.random(), rng.randrange(len(words))
    values = [at for at, word in enumerate(words) if re.match(r"['\da-z]", word)]
    if choice < 0.5 and values:  # The grammar still holds, so that the binder is reached.
        at = rng.choice(values)
        if words[at].startswith("'"):
            words[at] = "'" + of_text(rng, words[at][1:-1]).replace("'", "''") + "'"
        else:
            words[at] = rng.choice([word for word in stock if re.match(r"['\w-]", word)])
    elif choice < 0.6:
        words[at] = of_text(rng, words[at])
    else:
        words = _of_pieces(rng, words, stock)
    return " ".join(words)


def _of_pieces(rng, pieces, stock):
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(len(pieces) or 1)
        span = slice(at, at + rng.randint(1, 3))
        match rng.randrange(7):
            case 0:
                del pieces[at:]
            case 1:
                del pieces[span]
            case 2:
                pieces[span] *= rng.choice([2, 2, 30, 5000])
            case 3:
                pieces.insert(at, rng.choice(stock))
            case _:
                pieces[at : at + 1] = [rng.choice(stock)]
    return pieces


def of_document(rng, document):
    """One value of nested lists and dicts is changed, dropped, or replaced by another."""
    holder = [copy.deepcopy(document)]
    places = list(_places(holder))
    parent, key = rng.choice(places)
    value, choice = parent[key], rng.random()
    if choice < 0.1 and parent is not holder:
        del parent[key]
    elif choice < 0.25:
        other, other_key = rng.choice(places)
        parent[key] = copy.deepcopy(other[other_key])
    elif choice < 0.4:
        parent[key] = rng.choice([*_ODD_VALUES, *NUMBERS])
    elif isinstance(value, bool):
        parent[key] = not value
    elif isinstance(value, int):
        parent[key] = rng.choice([rng.choice(NUMBERS), value // 2, min(value + 1, 2**64 - 1)])
    elif isinstance(value, str):
        parent[key] = of_text(rng, value).encode(errors="replace").decode()
    elif isinstance(value, bytes):
        parent[key] = of_bytes(rng, value)
    elif isinstance(value, list):
        parent[key] = rng.choice([value[1:], value[::-1], value * 2])
    else:
        parent[key] = rng.choice([*_ODD_VALUES, *NUMBERS])
    return holder[0]


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])
