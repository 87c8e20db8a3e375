"""From the keywords that give one model's predictions to what the native part reads."""

import dataclasses
from collections import Counter
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _frames, _native
from ._arrays import Values
from ._settings import whole
from ._warnings import warn_all


class Reading(TypedDict, total=False):
    """The rarer keywords of every function that takes predictions.

    class_names: The class of each column of scores, as the labels spell it. By default, a frame's headings.
    ignore_label: Leaves out the rows with this label, such as -100.
    insist: Goes on with a warning where the input shows signs of being misread.
    name: What tables and plots call the model.
    confidences: In place of logits or probabilities, the probability of each row's `predicted` class.
    predicted: Each row's predicted class, for `confidences`.
    """

    class_names: Values
    ignore_label: int | None
    insist: bool
    name: str
    confidences: Values
    predicted: Values


@dataclasses.dataclass
class Arrays:
    """The fields of `Arrays` in `arrays.rs`."""

    scores: NDArray[Any]
    headings: list[str]
    are_logits: bool
    name: str
    insist: bool
    ignore_label: int | None = None
    class_names: list[str] | None = None
    expected_classes: list[str] | None = None
    labels: NDArray[np.int64] | None = None
    label_names: list[str] = dataclasses.field(default_factory=list)
    predicted: NDArray[np.int64] | None = None
    groups: list[str] | None = None
    weights: NDArray[np.float64] | None = None
    row_names: tuple[str, list[str]] | None = None
    others: list[tuple[str, list[str]]] = dataclasses.field(default_factory=list)
    is_independent: bool = False


class Source:
    """One model's scores, with the `columns` that go with their rows: labels, groups and weights."""

    def __init__(self, logits: Values, probabilities: Values, reading: Reading, **columns: Values) -> None:
        if unknown := reading.keys() - Reading.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        kinds = {"logits": logits, "probabilities": probabilities, "confidences": reading.get("confidences")}
        given = [kind for kind, scores in kinds.items() if scores is not None]
        if len(given) != 1:
            raise ValueError("give the scores once: as logits=, as probabilities=, or as confidences= with predicted=")
        if (given == ["confidences"]) != (reading.get("predicted") is not None):
            raise ValueError("confidences= and predicted= go together, in place of logits= or probabilities=")
        if "labels" in columns and columns["labels"] is None:
            raise ValueError("labels is None; give each row's true class")
        self.kind, self.scores, self.reading = given[0], kinds[given[0]], reading
        columns = {**columns, "predicted": reading.get("predicted")}
        self.is_independent = _frames.means_none(columns.get("groups"))
        if self.is_independent:
            columns["groups"] = None
        self.others: list[Any] = []
        self.columns, self.aside = _frames.beside(self.kind, self.scores, columns)

    def arrays(self) -> Arrays:
        """Everything as NumPy arrays, which share the caller's memory where they can."""
        given = {role: values for role, values in self.columns.items() if role != self.kind}
        columns = {role: _arrays.column(values, role) for role, values in given.items()}
        if _frames.is_frame(self.scores) and self.kind != "confidences":
            self._leave_out_others(columns.get("labels"))
        scores, headings = _frames.scores(self.scores, self.kind, self.aside)
        name, insist = str(self.reading.get("name", "model")), bool(self.reading.get("insist"))
        arrays = Arrays(scores, headings, self.kind == "logits", name, insist)
        if (ignored := self.reading.get("ignore_label")) is not None:
            arrays.ignore_label = whole("ignore_label", ignored, -(2**63))
        if (names := self.reading.get("class_names")) is not None:
            arrays.class_names = _class_names(names)
        for role, cells in columns.items():
            if len(cells) != len(scores):
                raise ValueError(
                    f"found {len(scores)} rows of {self.kind} but {len(cells)} of {role}; they must match one for one"
                )
        if "predicted" in columns:
            _number_top_labels(arrays, columns["predicted"], columns.get("labels"))
        elif "labels" in columns:
            arrays.labels, arrays.label_names = _arrays.codes(columns["labels"], "labels")
        if "groups" in columns:
            arrays.groups = _arrays.texts(columns["groups"], "groups")
        if "weights" in columns:
            weights = _arrays.column(_arrays.floats(columns["weights"], "weights"), "weights")
            arrays.weights = np.require(weights, np.float64, ["A", "C"])
        return arrays

    def _leave_out_others(self, labels: Values) -> None:
        others = _frames.other_columns(self.scores, self.kind, self.aside, labels)
        if others:
            warn_all([f"left out of the {self.kind}: column {', '.join(repr(name) for name in others[:8])}"])
        self.aside = [*self.aside, *others]
        self.others += others

    def read(self, expected_classes: list[str] | None = None, *, seeks_groups: bool = False) -> _native.Rows:
        """The checked predictions, in a copy of their own. With `seeks_groups`, a frame's other columns go along."""
        arrays, index = self.arrays(), _frames.index_of(self.scores)
        arrays.expected_classes = expected_classes
        arrays.is_independent = self.is_independent
        if seeks_groups:
            arrays.others = _frames.possible_groups(self.scores, self.others)
        if "labels" in self.columns and index is not None and not _frames.is_counting(index):
            arrays.row_names = (str(index.name or ""), [str(name) for name in index])
        rows = _native.read(arrays)
        warn_all(rows.warnings)
        return rows

    def read_further(self, scores: Values, name: str, known: _native.Rows) -> _native.Rows:
        """More scores of the same model and kind as those `known`, which need no labels."""
        if self.kind == "confidences":
            raise ValueError(f"{name} needs a score for every class, as logits or probabilities")
        if scores is None:
            raise ValueError(f"{name} is None; give the model's scores on those rows")
        logits, probabilities = (scores, None) if self.kind == "logits" else (None, scores)
        further = Source(logits, probabilities, {**self.reading, "name": name})
        further.aside = self.aside
        # Names that were given for the first scores must not hide that these have another order.
        if _frames.is_frame(scores) and _frames.is_frame(self.scores):
            ours, theirs = ([at for at in frame.columns if at not in self.aside] for frame in (self.scores, scores))
            further.scores = scores[ours] if Counter(ours) == Counter(theirs) else scores
        return further.read(known.class_names)


def _class_names(given: Values) -> list[str]:
    names = _arrays.texts(given, "class_names")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"class_names has {repeated[0]!r} more than once")
    return names


def _number_top_labels(arrays: Arrays, predicted: NDArray[Any], labels: NDArray[Any] | None) -> None:
    """With no columns to go by, named classes are numbered in alphabetical order."""
    arrays.scores = _arrays.column(arrays.scores, "confidences").astype(np.float64).reshape(-1, 1)
    given = {role: cells for role, cells in [("predicted", predicted), ("labels", labels)] if cells is not None}
    coded = {role: _arrays.codes(cells, role) for role, cells in given.items()}
    numbers = {role: values for role, (values, _) in coded.items()}
    if any(names for _, names in coded.values()) or any(name.isdigit() for name in arrays.class_names or []):
        spelt = {role: _arrays.texts(cells, role) for role, cells in given.items()}
        ignored = {} if arrays.ignore_label is None else {str(arrays.ignore_label): -1}
        seen = [set(cells) - ignored.keys() for cells in spelt.values()]
        if not set.intersection(*seen):
            raise ValueError("no predicted class is among the labels; spell the classes alike in both")
        names = arrays.class_names or sorted(set.union(*seen), key=lambda name: (name.casefold(), name))
        if unknown := set.union(*seen) - set(names):
            raise ValueError(f"the class {min(unknown)!r} is not among class_names")
        places = {name: place for place, name in enumerate(names)} | ignored
        numbers = {role: np.array([places[name] for name in cells], dtype=np.int64) for role, cells in spelt.items()}
        arrays.class_names, arrays.ignore_label = names, -1 if ignored else None
    arrays.predicted, arrays.labels = numbers["predicted"], numbers.get("labels")
