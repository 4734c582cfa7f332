"""The decorators that make a function a numba kernel.

numba is imported when a kernel is first called, so a command that calls none starts sooner.
"""

import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable)

_KERNEL = {"nogil": True, "error_model": "numpy", "cache": True}
_handing_over = threading.Lock()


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
    """Stands for a kernel until any kernel of its module is called.

    Then all of them are replaced with numba's own, since one kernel can only call those.
    """

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options
        self._compiled: Callable | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._compiled or self._hand_over())(*arguments, **keywords)

    def _hand_over(self) -> Callable:
        module = self._function.__globals__
        with _handing_over:
            deferred = {name: v for name, v in module.copy().items() if isinstance(v, _Deferred)}
            own = {name: v for name, v in deferred.items() if v._function.__globals__ is module}
            compiled = {each: each._compiled or each._wrap() for each in {self, *own.values()}}
            module.update({name: compiled[each] for name, each in own.items()})
            for each, function in compiled.items():  # only now may another thread call them
                each._compiled = function
        return compiled[self]

    def _wrap(self) -> Callable:
        import numba

        try:
            return numba.njit(**self._options)(self._function)
        except RuntimeError:  # neither the install nor the home folder can hold a cache
            uncached: dict[str, Any] = self._options | {"cache": False}
            return numba.njit(**uncached)(self._function)
