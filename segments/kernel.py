"""Loops compiled by numba on first use, and the raw memory operations that they may call.

numba's cache does not notice a change to a callee in another file, so a kernel calls only kernels
of its own module and the operations defined here. Signed overflow is undefined in a kernel, and
the compiler does exploit it: arithmetic that may wrap must be done in uint64.
"""

import fcntl
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, ParamSpec, TypeAlias, TypeVar

from numpy.typing import NDArray

Vector: TypeAlias = NDArray[Any]
_P = ParamSpec("_P")
_R = TypeVar("_R")

_compiling = threading.RLock()
_locked_files: set[str] = set()


class kernel(Generic[_P, _R]):
    """Marks a function as a cached, GIL-free numba kernel. numba is imported at the first call."""

    _options: ClassVar[Mapping[str, bool]] = {"cache": True}

    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self._compiled(*args, **kwargs)
        return result

    @property
    def _numba_type_(self) -> Any:
        """How numba types this object when another kernel calls it."""
        return self._compiled._numba_type_

    @cached_property
    def _compiled(self) -> Any:
        import numba

        jit = numba.njit(nogil=True, error_model="numpy", **self._options)
        compiled = jit(self._function)
        compiled.compile = _one_at_a_time(compiled.compile, self._function.__code__.co_filename)
        return compiled


class leaf_kernel(kernel[_P, _R]):
    """A kernel that makes no array, and so need not count references at each call of a helper."""

    _options: ClassVar[Mapping[str, bool]] = {"cache": True, "_nrt": False}


class inline_kernel(kernel[_P, _R]):
    """A small helper that makes no array, and is compiled into the kernels that call it."""

    _options: ClassVar[Mapping[str, bool]] = {
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        raise TypeError(f"{self._function.__name__} can only be called from a kernel")


def read_only(values: Vector) -> Vector:
    """As columns' values are, so that numba compiles a kernel once for both."""
    view = values.view()
    view.setflags(write=False)
    return view


def _one_at_a_time(compile_for: Callable[[Any], Any], path: str) -> Callable[[Any], Any]:
    """Two processes that cache variants of one kernel at once can mix up numba's index."""

    def locked(signature: Any) -> Any:
        with _compiling:
            if path in _locked_files:
                return compile_for(signature)
            with open(path, "rb") as source:
                fcntl.flock(source, fcntl.LOCK_EX)
                _locked_files.add(path)
                try:
                    return compile_for(signature)
                finally:
                    _locked_files.remove(path)

    return locked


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
