"""The decorators that make a function a numba kernel.

numba is imported when a kernel is first called, so a command that calls none starts sooner.
"""

import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable)

_KERNEL = {"nogil": True, "error_model": "numpy", "cache": True}
_replacing = threading.Lock()


def kernel(function: F) -> F:
    """Compile a function, whose sums may be taken in any order."""
    # The full set of fast-math flags would assume that there are no NaNs.
    return cast(F, _Deferred(function, _KERNEL | {"fastmath": {"reassoc", "contract"}}))


def exact_kernel(function: F) -> F:
    """Compile a function that rounds just as it is written, and so alike on every processor."""
    return cast(F, _Deferred(function, _KERNEL | {"fastmath": False}))


def inlined(function: F) -> F:
    """Compile a function as a part of each kernel that calls it."""
    return cast(F, _Deferred(function, {"inline": "always"}))


class _Deferred:
    """A placeholder for a kernel, until any kernel of its module is called.

    All the module's placeholders are then replaced with numba's functions, since a kernel can call
    only those.
    """

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options
        self._compiled: Callable | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        compiled = self._compiled or self._replace_all()
        return compiled(*arguments, **keywords)

    def _replace_all(self) -> Callable:
        """Replace each placeholder that this module defines, and return this one's replacement."""
        module = self._function.__globals__
        with _replacing:
            own = {
                name: value
                for name, value in module.copy().items()
                if isinstance(value, _Deferred) and value._function.__globals__ is module
            }
            compiled = {}
            for placeholder in {self, *own.values()}:
                compiled[placeholder] = placeholder._compiled or placeholder._wrap()
            for name, placeholder in own.items():
                module[name] = compiled[placeholder]
            # Only now that the module is complete may another thread call any of them.
            for placeholder, function in compiled.items():
                placeholder._compiled = function
        return compiled[self]

    def _wrap(self) -> Callable:
        """Hand the function to numba, which compiles it at its first call."""
        import numba

        try:
            return numba.njit(**self._options)(self._function)
        except RuntimeError:  # neither the install nor the home folder can hold a cache
            uncached: dict[str, Any] = self._options | {"cache": False}
            return numba.njit(**uncached)(self._function)
