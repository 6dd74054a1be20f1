"""The one way to compile a kernel, and where its machine code is kept."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.core.caching import UserProvidedCacheLocator

Function = TypeVar("Function", bound=Callable[..., Any])

# These let sums vectorise. NaN and infinity keep their meaning, unlike under `fastmath=True`.
_VECTORISING_FLAGS = {"reassoc", "contract", "nsz", "arcp"}

_thread = threading.local()


def kernel(function: Function) -> Function:
    """Compile `function`, cached on disk, to run without the GIL.

    A kernel may call only kernels, and read only constants, from kernel files of its own folder:
    those are the sources that the cache is keyed on.
    """
    return _compile(function, fastmath=_VECTORISING_FLAGS)


def exact_kernel(function: Function) -> Function:
    """A `kernel` whose floating-point operations keep the order in which they are written."""
    return _compile(function, fastmath=False)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that cannot allocate, so it has no reference counts for threads to fight over."""
    return _compile(function, fastmath=_VECTORISING_FLAGS, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A `lean_kernel` that only kernels can call. With no Python entry it compiles much faster."""
    return _compile(function, fastmath=_VECTORISING_FLAGS, _nrt=False, no_cpython_wrapper=True)


def inlined_kernel(function: Function) -> Function:
    """An `inner_kernel` for the innermost loop, where passing its arguments would be the cost."""
    return _compile(
        function, fastmath=_VECTORISING_FLAGS, _nrt=False, no_cpython_wrapper=True, forceinline=True
    )


def _compile(function: Function, **options: Any) -> Function:
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Function, jit(function))


class NotCached(Exception):
    """Raised in place of compiling, under `from_cache_only`."""


@contextmanager
def from_cache_only() -> Iterator[None]:
    """Let this thread load kernels and tables, but not make them."""
    _thread.cache_only = True
    try:
        yield
    finally:
        _thread.cache_only = False


def cached_table(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """A constant that is kept beside the kernels. Like them, it is made once."""
    path = Path(numba.config.CACHE_DIR) / f"{name}.npy"
    if not path.exists():
        _refuse_if_cache_only()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            np.save(draft := Path(folder) / path.name, make())
            draft.replace(path)
    return np.load(path)


def _refuse_if_cache_only() -> None:
    if getattr(_thread, "cache_only", False):
        raise NotCached


class _CompilationGuard(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _refuse_if_cache_only()

    def on_end(self, _: event.Event) -> None:
        """numba requires this method."""


@cache
def _kernel_sources_digest(folder: Path) -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(folder.glob("*.py")):
        if f"from {__name__} import".encode() in (source := path.read_bytes()):
            digest.update(source)
    return digest.hexdigest()[:16]


class SourceDigestLocator(UserProvidedCacheLocator):
    """Names the cache folder by all the kernel sources beside a kernel.

    numba watches only a kernel's own file, so it would run stale code after a callee changed.
    """

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._folder = Path(py_file).parent

    def get_cache_path(self) -> str:
        name = f"{self._folder.name}-{_kernel_sources_digest(self._folder)}"
        return str(Path(numba.config.CACHE_DIR) / name)


# numba rereads its environment before each compilation, so the settings go there.
os.environ["NUMBA_CACHE_DIR"] = os.environ.get("RIATA_KERNEL_CACHE") or str(
    platformdirs.user_cache_path("riata") / "kernels"
)
os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = f"{__name__}.{SourceDigestLocator.__name__}"
numba.config.reload_config()
event.register("numba:compile", _CompilationGuard())
