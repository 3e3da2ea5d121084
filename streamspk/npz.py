"""Dataclasses of arrays as .npz files: plain arrays and one JSON header, never a pickle."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
_HEADER = "header"


def to_npz(value: object, version: int) -> bytes:
    """A dataclass's file. Arrays are kept in half precision if that loses nothing; see `halved`."""
    arrays: dict[str, Any] = {}

    def keep(array: NDArray[Any]) -> list[str]:
        name = f"a{len(arrays)}"
        arrays[name] = np.ascontiguousarray(array, np.float16 if fits_half(array) else None)
        return [name, array.dtype.name]

    header = msgspec.json.encode({"version": version, "value": value}, enc_hook=keep)
    file = io.BytesIO()
    np.savez(file, **arrays, **{_HEADER: np.frombuffer(header, np.uint8)})  # type: ignore[arg-type]
    return file.getvalue()


def from_npz(content: bytes, kind: type[T], version: int) -> T:
    """Reads what `to_npz` wrote. Raises ValueError for anything else, or for a later version."""
    try:
        arrays: Mapping[str, NDArray[Any]] = np.load(io.BytesIO(content), allow_pickle=False)
        header = msgspec.json.decode(arrays[_HEADER].tobytes())
        found = header["version"]
        if 1 <= found <= version:

            def fetch(_: type, reference: list[str]) -> NDArray[Any]:
                name, dtype = reference
                return arrays[name].astype(dtype)

            return msgspec.convert(header["value"], kind, dec_hook=fetch)
    except Exception as error:  # zipfile, NumPy and msgspec each have their own
        raise ValueError("it is damaged, or not a file of this kind") from error
    raise ValueError(f"it has format version {found}, and this release reads up to {version}")


def fits_half(array: NDArray[Any]) -> bool:
    """Whether these are single-precision numbers that half precision holds exactly."""
    with np.errstate(over="ignore"):
        return array.dtype == np.float32 and np.array_equal(array, array.astype(np.float16))


def halved(array: NDArray[np.floating]) -> NDArray[np.float32]:
    """Rounded to half precision, so that it takes half the room in a file."""
    return array.astype(np.float16).astype(np.float32)


def digest(*values: object) -> str:
    """An id for numbers, text and arrays, and for dataclasses of them.

    It depends on the values and their order alone: not on field names, file formats or Python.
    """
    running = hashlib.sha256()

    def add(value: object) -> None:
        if isinstance(value, dict):
            add(list(value.values()))
        elif isinstance(value, list | tuple):
            running.update(f"[{len(value)}".encode())
            for item in value:
                add(item)
        else:
            running.update(f" {float(value) if isinstance(value, int) else value}".encode())

    def add_array(array: NDArray[Any]) -> list[object]:
        return [*array.shape, hashlib.sha256(array.astype("<f4").tobytes()).hexdigest()]

    add(msgspec.to_builtins(values, enc_hook=add_array))
    return running.hexdigest()[:16]
