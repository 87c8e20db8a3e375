"""What data frames add to arrays: headings, columns that are no scores, and pandas' index."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arrays import Values, array, floats, is_instance

ROWS_FOR_A_PATTERN = 8

Matrix: TypeAlias = tuple[NDArray[np.float32], list[str] | None]
"""Rows × features, and their headings if they have any."""


def is_frame(values: Values) -> bool:
    """Whether `values` has named columns."""
    return is_instance(values, "pandas", "DataFrame") or is_instance(values, "polars", "DataFrame")


def named_column(frame: Values, name: str, role: str) -> Values:
    """The column that was given as `role="name"`."""
    if not is_frame(frame):
        raise ValueError(f"{role}={name!r} names a column, but there is no data frame to hold it; give the values")
    if name not in frame.columns:
        raise ValueError(f"{role}={name!r} is none of the frame's columns, which begin {list(frame.columns)[:8]}")
    return frame[name]


def beside(name: str, values: Values, columns: dict[str, Values]) -> tuple[dict[str, Values], list[str]]:
    """`values` and the `columns` that go with its rows, in one order; and the headings of those that are its own."""
    found = {
        role: named_column(values, given, role) if isinstance(given, str) else given
        for role, given in columns.items()
        if given is not None
    }
    return aligned({name: values, **found}), [given for given in columns.values() if isinstance(given, str)]


def matrix(values: Values, role: str, aside: Collection[str] = (), wanted: list[str] | None = None) -> Matrix:
    """Rows × features. A frame gives the columns that are `wanted`, or else all but those `aside`."""
    headings = None
    if is_frame(values):
        names = [name for name in values.columns if name not in aside and (wanted is None or str(name) in wanted)]
        headings = [str(name) for name in names]
        if absent := [name for name in wanted or [] if name not in headings]:
            raise ValueError(f"{role} has no column {absent[0]!r}, which is one of the classifier's features")
        if not names or len(set(headings)) < len(headings):
            raise ValueError(f"{role} must have columns with headings of their own, and has {headings[:8]}")
        columns = [floats(array(values[name], role), f"{role}: column {name!r}") for name in names]
        if any(cells.ndim > 1 for cells in columns) and len(columns) > 1:
            raise ValueError(f"{role} has a column of vectors among others; give only that column")
        found, headings = np.column_stack(columns), headings if columns[0].ndim == 1 else None
    else:
        found = floats(array(values, role), role)
    if found.ndim != 2:
        raise ValueError(f"{role} has the shape {found.shape}, but must be rows × features")
    with np.errstate(over="ignore"):
        return found.astype(np.float32, copy=False), headings


def scores(values: Values, role: str, aside: Collection[str]) -> tuple[NDArray[Any], list[str]]:
    """Rows × columns of scores, and the columns' headings. The columns `aside` have other roles."""
    if is_frame(values):
        found, headings = _gather(values, role, aside)
    elif hasattr(type(values), "columns"):
        raise ValueError(f"{role} is a {type(values).__name__}; give a DataFrame of pandas or polars, or an array")
    else:
        found, name = array(values, role), getattr(values, "name", None)
        headings = [name] if isinstance(name, str) else []
    if found.dtype.kind in "iub" and found.shape[1:] in ((), (1,)):
        raise ValueError(f"{role} is one column of whole numbers, like labels; give the model's scores, as floats")
    found = floats(found, role)
    found = found.reshape(-1, 1) if found.ndim == 1 else found
    if found.ndim != 2:
        raise ValueError(f"{role} has the shape {found.shape}, but must be rows × classes")
    return found, headings if len(headings) == found.shape[1] else [""] * found.shape[1]


def _gather(frame: Values, role: str, aside: Collection[str]) -> tuple[NDArray[Any], list[str]]:
    names = [name for name in frame.columns if name not in aside]
    headings = [str(name) for name in names]
    if not names or len(set(headings)) < len(headings):
        raise ValueError(f"{role} must have a column for each class, under its own heading, and has {headings[:8]}")
    columns = [array(frame[name], role) for name in names]
    if len(columns) == 1:
        return columns[0], headings
    has_floats = any(cells.dtype.kind == "f" for cells in columns)
    is_whole = [cells.dtype.kind == "f" and _is_count(cells) for cells in columns]
    for heading, cells, looks_whole in zip(headings, columns, is_whole, strict=True):
        is_stray = cells.dtype.kind not in ("f" if has_floats else "iu")
        # A stray among probabilities spoils their sum, but among logits it would pass every check.
        if is_stray or (role == "logits" and looks_whole and not all(is_whole)):
            holds = "only whole numbers" if looks_whole or cells.dtype.kind in "iu" else f"{cells.dtype.name} values"
            raise ValueError(
                f"{role}: column {heading!r} holds {holds}, so it seems not to be a score; "
                f"leave it out, or name its role, as in labels={heading!r}"
            )
    return np.stack(columns).T, headings


def _is_count(cells: NDArray[Any]) -> bool:
    # The first few rows settle it for nearly every column of scores.
    parts = (cells[:ROWS_FOR_A_PATTERN], cells)
    is_whole = all(np.all(np.isnan(part) | (part == np.floor(part))) for part in parts)
    return len(cells) >= ROWS_FOR_A_PATTERN and is_whole and len(np.unique(cells[np.isfinite(cells)])) > 1


def index_of(values: Values) -> Any:
    """pandas' index of `values`, if it has one."""
    return values.index if is_instance(values, "pandas", "DataFrame", "Series") else None


def is_counting(index: Any) -> bool:
    """Whether an index is 0, 1, 2, …, which pandas gives to rows that it knows nothing about."""
    return bool(index.dtype.kind in "iu" and not index.hasnans and np.array_equal(index, np.arange(len(index))))


def aligned(columns: dict[str, Values]) -> dict[str, Values]:
    """The same, with every pandas object in the order of the first one's index."""
    first, known, ordered = "", None, dict(columns)
    for role, values in columns.items():
        index = index_of(values)
        if index is None or (known is not None and (len(index) != len(known) or index.equals(known))):
            continue
        if known is None:
            first, known = role, index
            continue
        may_join = index.is_unique and known.is_unique and index.nlevels == known.nlevels
        is_shuffle = may_join and (index.get_indexer(known) >= 0).all()
        is_fresh = is_counting(known) or is_counting(index)
        if is_shuffle and not is_fresh:
            ordered[role] = values.iloc[index.get_indexer(known)]
        elif is_fresh and not is_shuffle:
            # After a shuffled split, a frame of scores is numbered afresh and the labels keep their old numbers.
            first, known = (role, index) if is_counting(known) else (first, known)
        else:
            raise ValueError(
                f"{first} and {role} have different indexes, so their rows can't be paired safely; reindex one "
                f"like the other or, if they are in the same order, give {role} with .to_numpy()"
            )
    return ordered
