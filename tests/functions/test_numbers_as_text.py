"""Rounding, spelling and parsing, against Python's exact decimals and its address parser."""

import ipaddress
import random
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

import pyarrow as pa
from support import load, rows

WIDE = Context(prec=400)


def results(db, values, *exprs):
    load(db, "t", pa.table({"id": range(len(values)), "x": values}))
    return rows(db, f"SELECT {', '.join(exprs)} FROM t ORDER BY id")


def decimals():
    rng = random.Random(0)
    return [
        float(f"{rng.randint(-(10 ** rng.randint(1, 11)), 10**3)}{rng.choice('059')}e{power}")
        for power in range(-12, 1)
        for _ in range(100)
    ]


def to_places(number, places, mode):
    return Decimal(repr(number)).quantize(Decimal(1).scaleb(-places), mode, WIDE)


def test_rounding_goes_by_the_shortest_decimal(db):
    modes = {"ROUND": ROUND_HALF_UP, "TRUNCATE": ROUND_DOWN}
    tests = [(name, places) for name in modes for places in (-2, 0, 1, 2, 5)]
    values = decimals()
    assert results(db, values, *(f"{name}(x, {places})" for name, places in tests)) == [
        tuple(float(to_places(x, places, modes[name])) for name, places in tests) for x in values
    ]


def test_doubles_are_spelled_as_java_does(db):
    def java(number):
        if number == 0 or 1e-3 <= abs(number) < 1e7:
            return repr(number)
        digits, power = f"{Decimal(repr(number)).normalize():e}".split("e")
        return f"{digits if '.' in digits else digits + '.0'}E{int(power)}"

    values = [*decimals(), 1e7, 1e-3, 9999999.0, 1e21, 1.5e300, -2.5e-300, 123456789012345680.0]
    assert results(
        db, values, "CAST(x AS VARCHAR)", "STRING_FORMAT('%,.2f', x)", "STRING_FORMAT('%.0f', x)"
    ) == [
        (java(x), f"{to_places(x, 2, ROUND_HALF_UP):,f}", f"{to_places(x, 0, ROUND_HALF_UP):f}")
        for x in values
    ]


def test_text_is_read_as_the_nearest_double(db):
    rng = random.Random(1)
    texts = [f"{rng.uniform(-1, 1) * 10 ** rng.randint(0, 18):.{n % 20}f}" for n in range(2000)]
    assert results(db, texts, "CAST(x AS DOUBLE)", "CAST(x AS BIGINT)") == [
        (float(text), int(Decimal(text))) for text in texts
    ]


def test_ipv6_addresses(db):
    def is_in(text, subnet):
        try:
            return ipaddress.IPv6Address(text) in ipaddress.IPv6Network(subnet)
        except ValueError:
            return False

    rng = random.Random(2)
    groups = ["0", "1", "a", "FFFF", "0", "1", "a", "FFFF", "", "1.2.3.4", "12345", "g"]
    texts = [":".join(rng.choices(groups, k=rng.randint(1, 9))) for _ in range(4000)]
    texts += ["::", "::1", "1::", "1:2:3:4:5:6:7::", "::2:3:4:5:6:7:8", "1::2:3:4:5:6:7:8"]
    subnets = ["::/0", "1::/16", "::/96", "::1/128", "8000::/1"]
    assert results(db, texts, *(f"IPV6_MATCH(x, '{subnet}')" for subnet in subnets)) == [
        tuple(is_in(text, subnet) for subnet in subnets) for text in texts
    ]
