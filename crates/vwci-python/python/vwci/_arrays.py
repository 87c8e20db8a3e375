"""Lists, tensors and columns as NumPy arrays of the few types that the native part takes."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = Any
"""A NumPy array, a list, a pandas or polars object, a PyTorch tensor, or anything else that NumPy converts."""


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for a library that may not be installed. Its objects can't exist until it is imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))


def array(values: Values, role: str) -> NDArray[Any]:
    """`values` as an array of one or more dimensions, without a copy where that is possible."""
    if hasattr(values, "mask") and isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise ValueError(f"{role} has masked values; leave those rows out")
    try:
        if is_instance(values, "torch", "Tensor"):
            values = values.detach().cpu()
            # NumPy has no bfloat16.
            values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
        found = np.asarray(values)
        if found.dtype.kind in "US" and isinstance(values, list | tuple):
            # NumPy has spelt any NaN among the names as "nan".
            found = np.asarray(values, dtype=object)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{role} can't be made into an array: {error}") from error
    if found.ndim == 0:
        raise ValueError(f"{role} must be an array, a list or a column, and is of type {type(values).__name__}")
    return found


def column(values: Values, role: str) -> NDArray[Any]:
    """`values` as an array of one dimension."""
    found = array(values, role)
    if found.shape[1:] not in ((), (1,)):
        advice = "; if they are one-hot, give their argmax" if role == "labels" else ""
        raise ValueError(f"{role} has the shape {found.shape}, but must be one column{advice}")
    return found.reshape(len(found))


def floats(found: NDArray[Any], role: str) -> NDArray[Any]:
    """The same numbers as aligned float32 or float64, in any layout."""
    if found.dtype.kind not in "fiubO" and found.dtype.name != "bfloat16":
        raise ValueError(f"{role} must hold real numbers, and holds {found.dtype.name}")
    is_single = found.dtype.kind in "fV" and found.dtype.itemsize <= 4
    try:
        # A column of objects may hold a vector in each cell.
        cells = found.tolist() if found.dtype.kind == "O" else found
        return np.require(np.asarray(cells, dtype=np.float32 if is_single else np.float64), requirements="A")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ValueError(f"{role} must hold a number in every place, in rows of one length: {error}") from error


def codes(values: Values, role: str) -> tuple[NDArray[np.int64], list[str]]:
    """Whole numbers as they are, with no names. Anything else as places among the names that come with them."""
    found = column(values, role)
    is_whole = found.dtype.kind == "f" and bool(np.all((found == np.floor(found)) & (np.abs(found) < 2.0**15)))
    if is_whole or np.can_cast(found.dtype, np.int64):
        return np.require(found, np.int64, ["A", "C"]), []
    places: dict[object, int] = {}
    try:
        numbered = np.array([places.setdefault(cell, len(places)) for cell in found.tolist()], dtype=np.int64)
    except TypeError as error:
        raise ValueError(f"{role} must hold one number or name for each row: {error}") from error
    for cell, place in places.items():
        if _is_missing(cell):
            row = np.argmax(numbered == place)
            raise ValueError(f"{role}: row index {row} is missing ({cell!r}); leave that row out")
    return numbered, [_spell(cell) for cell in places]


def texts(values: Values, role: str) -> list[str]:
    """Each value as text."""
    numbered, names = codes(values, role)
    return [names[place] if names else str(place) for place in numbered.tolist()]


def _is_missing(cell: object) -> bool:
    # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
    return cell is None or (cell == cell) is False or type(cell).__name__ == "NAType"  # noqa: PLR0124


def _spell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
