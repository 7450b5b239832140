"""Functions of IP addresses."""

import ipaddress

import numpy as np
import pyarrow as pa

from msq.functions.operands import both, column_of, invalid, only_where
from msq.functions.parameters import NUMBER, Constant, Kind
from msq.functions.registry import scalar
from segments import columns
from segments.kernel import Vector, kernel, leaf_kernel
from segments.types import BIGINT, BOOLEAN, VARCHAR

TOPIC = "ip"

_ADDRESS = Kind(
    "VARCHAR or BIGINT",
    lambda given: given if given == VARCHAR else NUMBER.choose(given) and BIGINT,
)
_DOT, _COLON, _ZERO = b".:0"


def _subnet4(text: str) -> ipaddress.IPv4Network:
    try:
        return ipaddress.IPv4Network(text, strict=False)
    except ValueError:
        raise invalid(f"{text!r} is not an IPv4 subnet such as '192.168.0.0/16'.") from None


def _subnet6(text: str) -> ipaddress.IPv6Network:
    try:
        return ipaddress.IPv6Network(text, strict=False)
    except ValueError:
        raise invalid(f"{text!r} is not an IPv6 subnet such as '2001:db8::/32'.") from None


@scalar("IPV4_PARSE", _ADDRESS, BIGINT)
def ipv4_parse(address: pa.Array) -> pa.Array:
    """The address as an integer; NULL unless it is dotted text or an integer that fits 32 bits."""
    if columns.is_text(address):
        address = column_of(_parse4(*columns.text_parts(address)), address)
    return only_where(address, columns.numbers(address) >> 32 == 0)


@scalar("IPV4_STRINGIFY", _ADDRESS, VARCHAR)
def ipv4_stringify(address: pa.Array) -> pa.Array:
    """The address as dotted text; NULL if it is not one."""
    number = ipv4_parse(address)
    return columns.from_text_parts(*_dotted(columns.numbers(number)), columns.validity(number))


@scalar("IPV4_MATCH", (_ADDRESS, Constant(VARCHAR, _subnet4)), BOOLEAN)
def ipv4_match(address: pa.Array, subnet: ipaddress.IPv4Network) -> pa.Array:
    """Whether the address is in a subnet such as `'192.168.0.0/16'`; false if it is not one."""
    number = ipv4_parse(address)
    inside = columns.numbers(number) & int(subnet.netmask) == int(subnet.network_address)
    return column_of(np.asarray(both(inside, columns.validity(number))), address)


@scalar("IPV6_MATCH", (VARCHAR, Constant(VARCHAR, _subnet6)), BOOLEAN)
def ipv6_match(address: pa.Array, subnet: ipaddress.IPv6Network) -> pa.Array:
    """Whether the address is in a subnet such as `'2001:db8::/32'`; false if it is not one."""
    groups, inside = _parse6(*columns.text_parts(address))
    mask, network = (
        np.frombuffer(part.packed, ">u2").astype(np.uint16).view(np.uint64)
        for part in (subnet.netmask, subnet.network_address)
    )
    for half in range(2):
        inside &= groups.view(np.uint64)[:, half] & mask[half] == network[half]
    return column_of(inside, address)


@leaf_kernel
def _dotted_number(data: Vector, start: int, stop: int) -> int:
    """-1 unless the bytes are four numbers up to 255 with dots between."""
    address, part, digits, dots = 0, 0, 0, 0
    for at in range(start, stop):
        digit = data[np.uint64(at)] - _ZERO
        if 0 <= digit <= 9 and digits < 3 and part * 10 + digit <= 255:
            part, digits = part * 10 + digit, digits + 1
        elif digit == _DOT - _ZERO and digits and dots < 3:
            address, part, digits, dots = address << 8 | part, 0, 0, dots + 1
        else:
            return -1
    return address << 8 | part if digits and dots == 3 else -1


@kernel
def _parse4(offsets: Vector, data: Vector) -> Vector:
    addresses = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(addresses)):
        addresses[row] = _dotted_number(data, offsets[row], offsets[row + 1])
    return addresses


@kernel
def _dotted(addresses: Vector) -> tuple[Vector, Vector]:
    ends = np.zeros(len(addresses) + 1, np.int64)
    out = np.empty(16 * len(addresses), np.uint8)
    to = 0
    for row in range(len(addresses)):
        for shift in (24, 16, 8, 0):
            part = addresses[row] >> shift & 255
            for unit in (100, 10, 1):
                out[to] = _ZERO + part // unit % 10
                to += part >= unit or unit == 1
            out[to] = _DOT
            to += shift > 0
        ends[row + 1] = to
    return ends, out[:to]


@kernel
def _parse6(offsets: Vector, data: Vector) -> tuple[Vector, Vector]:
    """The eight groups of each row, and whether it is an address."""
    groups = np.zeros((len(offsets) - 1, 8), np.uint16)
    parsed = np.zeros(len(groups), np.bool_)
    for row in range(len(groups)):
        at, stop = offsets[row], offsets[row + 1]
        count, gap = 0, -1  # The gap is where "::" stands for zeros.
        if at + 1 < stop and data[at] == _COLON and data[at + 1] == _COLON:
            at, gap = at + 2, 0
        while at < stop and count < 8:
            start, group = at, 0
            while at < stop and at < start + 4 and _hex_digit(data[at]) >= 0:
                group = group << 4 | _hex_digit(data[at])
                at += 1
            if at < stop and data[at] == _DOT and count < 7:
                group = _dotted_number(data, start, stop)
                groups[row, count] = group >> 16
                count, at = count + 1, start if group < 0 else stop
            if at == start:
                break
            groups[row, count] = group
            count += 1
            if at + 1 >= stop or data[at] != _COLON:
                break
            at += 1
            if data[at] == _COLON and gap < 0:
                at, gap = at + 1, count
        parsed[row] = at == stop and (count == 8) == (gap < 0)
        for moved in range(count - gap if gap >= 0 and count < 8 else 0):
            groups[row, 7 - moved] = groups[row, count - 1 - moved]
            groups[row, count - 1 - moved] = 0
    return groups, parsed


@leaf_kernel
def _hex_digit(byte: int) -> int:
    if _ZERO <= byte <= ord("9"):
        return byte - _ZERO
    return (byte | 32) - ord("a") + 10 if ord("a") <= byte | 32 <= ord("f") else -1
