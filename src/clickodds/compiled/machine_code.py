"""Kernels as object files: where they are kept, when they are stale, and linking them into the process."""

import ctypes
import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from clickodds.files import replacing

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"\nfrom clickodds\.([\w.]+) import (.*)")
_SUMMED = hashlib.sha256().digest_size
_TAKES_A_TUPLE = 1  # METH_VARARGS


class _Method(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_Method), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def stamp_of(function: Callable[..., Any]) -> bytes:
    """Changes with any source that the function's machine code is made from."""
    sources = Path(function.__code__.co_filename), Path(__file__).with_name("compiler.py")
    return "".join(map(_digest, sources)).encode()


def load(
    function: Callable[..., Any], stamp: bytes, form: str, compile_as: Callable[[str], bytes]
) -> Callable[..., Any]:
    """A built-in function for one `form` of arguments. `compile_as` gives an object file that exports it by a name."""
    source, variant = Path(function.__code__.co_filename), hashlib.sha256(f"{form} {_machine()}".encode())
    symbol = f"{function.__module__}.{function.__qualname__}-{variant.hexdigest()[:16]}"
    paths = [folder / f"{symbol}.o" for folder in _folders(source)]
    if (code := _read(paths, stamp)) is None:
        _write(paths, stamp, code := compile_as(symbol))
    engine = _engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    method = _Method(function.__name__.encode(), engine.get_function_address(symbol), _TAKES_A_TUPLE, None)
    built_in: Callable[..., Any] = _new_function(method, method, None)  # as its `self`, which keeps it alive
    return built_in


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    addressing = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*_processor(), opt=3, reloc=addressing, jit=True)


@cache
def _processor() -> tuple[str, str]:
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES", "")
    return (
        (name, features) if name else (binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
    )


def _machine() -> str:
    """All but the source that decides what code is right here."""
    versions = sys.implementation.cache_tag, sys.abiflags, llvmlite.__version__
    return f"{_processor()} {sys.platform} {versions} {os.environ.get('NUMBA_BOUNDSCHECK')}"


@cache
def _engine() -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # a thread may still be in a kernel as Python exits
    return engine


def _folders(source: Path) -> list[Path]:
    """In order of choice. Never a temporary folder that others can write to, since what is in it is run."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    folders = [source.parent / "__pycache__"]
    with suppress(RuntimeError):  # there is no home
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "clickodds"))
    return folders


def _read(paths: list[Path], stamp: bytes) -> bytes | None:
    for path in paths:
        with suppress(OSError):
            content = path.read_bytes()
            if (
                hashlib.sha256(stamp + content[_SUMMED:]).digest() == content[:_SUMMED]
            ):  # neither stale nor damaged
                return content[_SUMMED:]
    return None


def _write(paths: list[Path], stamp: bytes, code: bytes) -> None:
    """Where no folder is writable, each process compiles."""
    for path in paths:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=False) as draft:
                draft.write_bytes(hashlib.sha256(stamp + code).digest() + code)
            return


@cache
def _digest(path: Path) -> str:
    """Of a file and all that it imports from this package, however indirectly."""
    digests: dict[str, bytes] = {}
    waiting = [str(path)]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imports = _survey(file)
            waiting += imports
    return hashlib.sha256(b"".join(digests.values())).hexdigest()


@cache
def _survey(file: str) -> tuple[bytes, list[str]]:
    source, imports = Path(file).read_bytes(), []
    for module, names in _IMPORT.findall(source):
        imports += _files_of(module.decode(), names.decode())
    return hashlib.sha256(source).digest(), imports


@cache
def _files_of(module: str, names: str) -> list[str]:
    """Without pathlib, which would add 15 ms to each start."""
    stem = f"{_PACKAGE}/{module.replace('.', '/')}"
    if not os.path.isdir(stem):  # noqa: PTH112
        return [f"{stem}.py"]
    return list(filter(os.path.exists, (f"{stem}/{name}.py" for name in ["__init__", *names.split(", ")])))
