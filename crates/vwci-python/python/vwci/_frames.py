"""What data frames add to arrays: headings, columns that are no scores, and pandas' index."""

import contextlib
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Values, array, floats, is_instance, texts

ROWS_FOR_A_PATTERN = 8
SAMPLED_CELLS = 2**16
MOST_FAMILY_COLUMNS = 8

Cells: TypeAlias = NDArray[np.float32] | list[str]
"""A column, as rows × the numbers in each cell, or as text."""
Matrix: TypeAlias = NDArray[np.float32] | list[tuple[str, Cells]]
"""Rows × features, or a frame's headings and columns."""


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


def means_none(groups: Values) -> bool:
    """Whether `groups` asks that every row stand alone."""
    return isinstance(groups, str) and groups == "none"


def beside(name: str, values: Values, columns: dict[str, Values]) -> tuple[dict[str, Values], list[str]]:
    """`values` and the `columns` that go with its rows, in one order; and the headings of those that are its own."""
    found = {
        role: named_column(values, given, role) if isinstance(given, str) else given
        for role, given in columns.items()
        if given is not None
    }
    return aligned({name: values, **found}), [given for given in columns.values() if isinstance(given, str)]


def matrix(values: Values, role: str, aside: Collection[str] = ()) -> Matrix:
    """Rows × features, or all the columns of a frame but those `aside`."""
    if is_frame(values):
        return [(str(name), _cells(array(values[name], role))) for name in _names(values, role, aside)]
    found = floats(array(values, role), role)
    if found.ndim != 2:
        raise ValueError(f"{role} has the shape {found.shape}, but must be rows × features")
    with np.errstate(over="ignore"):
        return found.astype(np.float32, copy=False)


def _names(frame: Values, role: str, aside: Collection[str]) -> list[Any]:
    names = [name for name in frame.columns if name not in aside]
    headings = [str(name) for name in names]
    if not names or len(set(headings)) < len(headings):
        raise ValueError(f"{role} must have columns with headings of their own, and has {headings[:8]}")
    return names


def _cells(column: NDArray[Any]) -> Cells:
    """Numbers or vectors where all the cells are such, and else their text."""
    # A float may not hold a long identifier exactly.
    is_long = column.dtype.kind in "iu" and column.size > 0 and np.abs(column).max() >= 2**24
    has_text = column.dtype.kind == "O" and any(isinstance(cell, str | bytes) for cell in column.flat)
    if not is_long and not has_text:
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            numbers = floats(column, "")
            return np.ascontiguousarray(numbers.reshape(len(numbers), -1), np.float32)
    return [str(cell) for cell in column]


def other_columns(frame: Values, role: str, aside: Collection[str], labels: Values) -> list[str]:
    """Those of a frame's columns that would be left out of the scores if it were a file, by a sample of its rows."""
    names = _names(frame, role, aside)
    if len(names) == 1 or len(frame) == 0 or (labels is not None and len(labels) != len(frame)):
        return []
    rows = slice(None, None, 1 + len(frame) * len(names) // SAMPLED_CELLS)
    sample = frame.iloc[rows] if index_of(frame) is not None else frame[rows]
    columns = [(str(name), _cells(array(sample[name], role))) for name in names]
    if labels is not None:
        columns.insert(0, ("", texts(labels[rows], "labels")))
    chosen = _native.score_columns(columns, role, labels is not None)
    kept = {*chosen, *(heading.rpartition("[")[0] for heading in chosen)}
    return [name for name in names if str(name) not in kept]


def possible_groups(frame: Values, names: list[Any]) -> list[tuple[str, list[str]]]:
    """The headings and cells of those of the columns `names` that hold words or whole numbers."""
    columns = [(str(name), array(frame[name], "groups")) for name in names]
    whole = [(name, cells) for name, cells in columns if cells.dtype.kind != "f" or _is_count(cells)]
    return [(name, [str(cell) for cell in cells]) for name, cells in whole[:MOST_FAMILY_COLUMNS]]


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
    names = _names(frame, role, aside)
    headings = [str(name) for name in names]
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
