"""How every kernel is compiled and cached."""

import contextlib
import copy
import dis
import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import binding

from lazyctl.kernels.compiler.notice import announce_at_a_terminal
from lazyctl.kernels.compiler.struct import numba_type

Function = TypeVar("Function", bound=Callable[..., Any])

announce_at_a_terminal()


def kernel(function: Function) -> Function:
    """Compile on first call. The kernel releases the GIL and cannot allocate arrays."""
    return _compiled(function, nogil=True)


def exclusive_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, so that threads can share its scratch space."""
    return _compiled(function, nogil=False)


def shared_kernel(function: Function) -> Function:
    """A large kernel that others call by its address.

    Numba would copy it into each caller, and each caller's caller, and optimise it again there.
    """
    dispatcher = _compiled(function, nogil=True)
    dispatcher.shared = True
    return dispatcher


@functools.cache
def unchecked(function: Any) -> Callable[..., Any]:
    """A kernel compiled for its annotated types, which the caller must guarantee.

    Numba takes a microsecond to work out the types of a call's arguments.
    """
    return function.compile(_annotated(function)) if hasattr(function, "compile") else function


def precompile(function: Any, *arguments: Any) -> None:
    """Make a kernel ready for arguments of these types, without running it."""
    if hasattr(function, "compile"):
        function.compile(tuple(map(numba.typeof, arguments)))


def _compiled(function: Any, nogil: bool) -> Any:
    # Numba names cache files after the function, and notices neither a changed callee in another
    # file nor bounds checking. Putting both in the name keeps stale code from loading.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""  # type: ignore[attr-defined]
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}{checked}"
    # Without reference counting (_nrt), passing an array costs no atomic operations.
    options: Any = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher: Any = numba.njit(nogil=nogil, **options)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT
        return function
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher.enable_caching()
    # Otherwise each constant passed by another kernel compiles its own copy of the callee.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(
        tuple(map(numba.types.unliteral, args)), kws
    )
    compile_or_load = dispatcher.compile

    def compile_after_callees(signature: Any) -> Any:
        _share_callees(function)
        return compile_or_load(signature)

    dispatcher.compile = compile_after_callees
    return dispatcher


def _annotated(dispatcher: Any) -> tuple[Any, ...]:
    parameters = inspect.signature(dispatcher.py_func).parameters.values()
    return tuple(numba_type(parameter.annotation) for parameter in parameters)


@functools.cache
def _share_callees(function: Any) -> None:
    """Give an address to each shared kernel that a function reaches, before its code loads."""
    for step in dis.get_instructions(function):
        callee = function.__globals__.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        if isinstance(callee, numba.core.dispatcher.Dispatcher):
            _share(callee) if hasattr(callee, "shared") else _share_callees(callee.py_func)


@functools.cache
def _share(dispatcher: Any) -> None:
    signature = _annotated(dispatcher)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    description = copy.copy(result.fndesc)
    # Numba's own name for it depends on the order in which a process compiled things.
    description.mangled_name = f"lazyctl_{dispatcher.py_func.__qualname__}"
    address = result.library.get_pointer_to_function(result.fndesc.mangled_name)
    binding.add_symbol(description.mangled_name, address)
    result.target_context.remove_user_function(result.entry_point)
    result.target_context.insert_user_function(result.entry_point, description, libs=())


@functools.cache
def _digest(path: Path) -> str:
    """A hash of a module and of every kernel module that it draws on."""
    source = path.read_bytes()
    imported = re.findall(rb"^from lazyctl\.kernels\.([\w.]+) import", source, re.MULTILINE)
    folder = Path(__file__).parents[1]
    digests = [_digest(folder / f"{name.decode().replace('.', '/')}.py") for name in imported]
    return hashlib.sha256(source + "".join(digests).encode()).hexdigest()[:10]
