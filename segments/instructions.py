"""Raw memory and vector operations that kernels may call, written as LLVM instructions."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any


class _Operation:
    """A few LLVM instructions that a kernel calls like a function. Bounds are not checked."""

    def __init__(self, define: Callable[..., Any]) -> None:
        self._define = define

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self._define.__name__} can only be called from a kernel")

    @cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        operation = intrinsic(self._define)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(operation)


def _address(context: Any, builder: Any, signature: Any, args: Any, at: int) -> Any:
    """A pointer to the byte that the arguments `at` (an array) and `at + 1` (an offset) name."""
    from llvmlite import ir

    data = context.make_array(signature.args[at])(context, builder, args[at]).data
    return builder.gep(builder.bitcast(data, ir.IntType(8).as_pointer()), [args[at + 1]])


def _vector(builder: Any, values: list[Any]) -> Any:
    """Eight 64-bit lanes, of which each value fills an equal run."""
    from llvmlite import ir

    vector = ir.Constant(ir.VectorType(ir.IntType(64), 8), None)
    for lane in range(8):
        value = values[lane * len(values) // 8]
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@_Operation
def load_word(typing: Any, array: Any, offset: Any) -> Any:
    """The little-endian uint64 at any byte offset of an array."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, 0)
        return builder.load(builder.bitcast(address, args[1].type.as_pointer()), align=1)

    return types.uint64(array, types.int64), emit


@_Operation
def store_word(typing: Any, array: Any, offset: Any, word: Any) -> Any:
    """Write a little-endian uint64 at any byte offset of an array."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, 0)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.int64, types.uint64), emit


@_Operation
def copy_bytes(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """memcpy between arrays, by byte offsets. A constant count compiles to a few moves."""
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ends = [_address(context, builder, signature, args, at) for at in (0, 2)]
        cgutils.raw_memcpy(builder, *ends, args[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@_Operation
def copy_eight(typing: Any, target: Any, to: Any, source: Any, start: Any, added: Any) -> Any:
    """`target[to : to + 8] = source[start : start + 8] + added`, for int64s, as one vector."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        eight = ir.VectorType(ir.IntType(64), 8)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, args[at]).data
            return builder.bitcast(builder.gep(data, [args[at + 1]]), eight.as_pointer())

        total = builder.add(builder.load(address(2), align=8), _vector(builder, [args[4]]))
        builder.store(total, address(0), align=8)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@_Operation
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring a byte offset of an array into the cache. Any offset is safe."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, int32 = _address(context, builder, signature, args, 0), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, int32(0), int32(2), int32(1)])

    return types.void(array, types.int64), emit


@_Operation
def swap_bytes(typing: Any, word: Any) -> Any:
    """A uint64 with its bytes reversed, so that loaded text compares as a number."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bswap(args[0])

    return types.uint64(types.uint64), emit


@_Operation
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The position of a uint64's lowest set bit; 64 for zero."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), emit


@_Operation
def count_ones(typing: Any, word: Any) -> Any:
    """How many bits of a uint64 are set."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


@_Operation
def leading_zeros(typing: Any, word: Any) -> Any:
    """How many of a uint64's highest bits are clear."""
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), emit


@_Operation
def folded_product(typing: Any, first: Any, second: Any) -> Any:
    """The high half of the product of two uint64s, exclusive-or the low half."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(arg, wide) for arg in args))
        high = builder.lshr(product, wide(64))
        return builder.xor(builder.trunc(high, word), builder.trunc(product, word))

    return types.uint64(types.uint64, types.uint64), emit


@_Operation
def equal_bytes(typing: Any, array: Any, offset: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from an offset: whether it is the given byte."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, int32 = ir.VectorType(ir.IntType(8), 64), ir.IntType(32)
        address = _address(context, builder, signature, args, 0)
        loaded = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
        one = builder.insert_element(ir.Constant(kind, None), args[2], int32(0))
        every = builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(int32, 64), None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, every), ir.IntType(64))

    return types.uint64(array, types.int64, types.uint8), emit


def _fields(builder: Any, words: Any, shifts: Any, mask: Any, low: Any, step: Any) -> Any:
    """`low + step * (word >> shifts[i] & mask)` for eight shifts, as one vector.

    `words` and `shifts` are tuples of uint64s. Each word serves an equal run of the shifts.
    """
    from numba.core import cgutils

    tuples = (cgutils.unpack_tuple(builder, arg) for arg in (words, shifts))
    fields = builder.lshr(*(_vector(builder, values) for values in tuples))
    for apply, operand in ((builder.and_, mask), (builder.mul, step), (builder.add, low)):
        fields = apply(fields, _vector(builder, [operand]))
    return fields


@_Operation
def store_fields(
    typing: Any, out: Any, at: Any, words: Any, shifts: Any, mask: Any, low: Any, step: Any
) -> Any:
    """Write eight `_fields` from `out[at]` on."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = _fields(builder, *args[2:])
        stored = ir.VectorType(ir.IntType(out.dtype.bitwidth), 8)
        fields = fields if stored == fields.type else builder.trunc(fields, stored)
        address = builder.gep(context.make_array(out)(context, builder, args[0]).data, [args[1]])
        builder.store(fields, builder.bitcast(address, stored.as_pointer()), align=1)

    word = types.uint64
    return types.void(out, types.int64, words, shifts, word, word, word), emit


@_Operation
def fields_within(
    typing: Any, words: Any, shifts: Any, mask: Any, low: Any, step: Any, top: Any, listed: Any
) -> Any:
    """A bit for each of eight `_fields`: whether it is at most `top`, and its bit in `listed` is
    set. That is an array of uint64s, or one uint64, whose bits are counted modulo 64."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields, int64 = _fields(builder, *args[:5]), ir.IntType(64)
        top, six, last = (_vector(builder, [each]) for each in (args[5], int64(6), int64(63)))
        within, held = builder.icmp_unsigned("<=", fields, top), [args[6]]
        if isinstance(listed, types.Array):  # Eight loads are quicker than a gather instruction.
            data = context.make_array(listed)(context, builder, args[6]).data
            places = builder.lshr(builder.select(within, fields, top), six)
            lanes = (builder.extract_element(places, int64(lane)) for lane in range(8))
            held = [builder.load(builder.gep(data, [lane])) for lane in lanes]
        shifted = builder.lshr(_vector(builder, held), builder.and_(fields, last))
        flags = builder.trunc(shifted, within.type)
        return builder.bitcast(builder.and_(within, flags), ir.IntType(8))

    word = types.uint64
    return types.uint8(words, shifts, word, word, word, word, listed), emit


NARROW_BITS = 16


@_Operation
def narrow_within(
    typing: Any, packed: Any, at: Any, bits: Any, first: Any, span: Any, listed: Any
) -> Any:
    """A bit for each of 64 packed values: whether, less `first`, it is at most `span`, and its bit
    in `listed` is set, all in 32 bits. It may read 14 bytes past them."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, int32, int64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
        lanes, start = ir.VectorType(int32, 16), _address(context, builder, signature, args, 0)

        def constant(values: Iterable[int]) -> Any:
            items = list(map(int32, values))
            return ir.Constant(ir.VectorType(int32, len(items)), items)

        def sixteen(part: int, width: int) -> Any:
            size = 16 if width <= 8 else 32
            address = builder.gep(start, [int64(2 * width * part)])
            loaded = builder.load(
                builder.bitcast(address, ir.VectorType(byte, size).as_pointer()), align=1
            )
            places = (min(lane * width // 8 + n, size - 1) for lane in range(16) for n in range(4))
            words = builder.bitcast(builder.shuffle_vector(loaded, loaded, constant(places)), lanes)
            words = builder.lshr(words, constant(lane * width % 8 for lane in range(16)))
            return builder.and_(words, constant([(1 << width) - 1] * 16))

        # A shuffle is quick on every processor only if it is a constant, so each width has its own.
        parts = [cgutils.alloca_once(builder, lanes) for _ in range(4)]
        done = builder.append_basic_block()
        switch = builder.switch(args[2], done)
        for width in range(1, NARROW_BITS + 1):
            switch.add_case(int64(width), block := builder.append_basic_block())
            builder.position_at_end(block)
            for part, slot in enumerate(parts):
                builder.store(sixteen(part, width), slot)
            builder.branch(done)
        builder.position_at_end(done)
        ones = (builder.insert_element(ir.Constant(lanes, None), arg, int32(0)) for arg in args[3:])
        first, span, listed = (builder.shuffle_vector(one, one, constant([0] * 16)) for one in ones)
        word = int64(0)
        for part, values in enumerate(map(builder.load, parts)):
            within = builder.icmp_unsigned("<=", builder.sub(values, first), span)
            flags = builder.lshr(listed, builder.and_(values, constant([31] * 16)))
            passed = builder.and_(within, builder.trunc(flags, within.type))
            passed = builder.zext(builder.bitcast(passed, ir.IntType(16)), int64)
            word = builder.or_(word, builder.shl(passed, int64(16 * part)))
        return word

    lane = types.uint32
    return types.uint64(packed, types.int64, types.int64, lane, lane, lane), emit
