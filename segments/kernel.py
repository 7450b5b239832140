"""Loops compiled by numba on first use.

numba's cache does not notice a change to a callee in another file, so a kernel calls only kernels
of its own module, and `segments.instructions`. Signed overflow is undefined in a kernel, and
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
