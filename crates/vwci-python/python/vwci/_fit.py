"""A calibrated classifier from photos or features."""

import dataclasses
import os
from collections.abc import Iterable

from . import _arrays, _frames, _native
from ._arrays import Values
from ._classifier import Classifier
from ._frames import Matrix
from ._results import Record, Result, StrPath
from ._settings import share


class FitResult(Result):
    """The JSON of `vwci fit`. Its figures are on the test photos if `tested`, and else on the held-out rows."""

    accuracy: float
    ece: float
    nll: float | None
    tested: bool
    held_out: Record | None
    rule: Record | None
    doubtful_labels: int
    _folder: str
    _digest: str | None = None

    def load(self) -> Classifier:
        """The classifier that was fitted. Raises a `ValueError` if its folder holds another by now."""
        classifier = Classifier(self._folder)
        classifier._check_is(self._digest)
        return classifier


@dataclasses.dataclass
class Request:
    """The fields of `Request` in `fit.rs`."""

    out: StrPath
    max_error: float | None
    per_class: bool
    other: str | None
    progress: bool
    backbones: list[str]
    precision: str | None
    replace: bool
    skip_unreadable: bool
    data_dir: StrPath | None
    columns: list[str | None]
    photos: StrPath | None = None
    like_photos: StrPath | None = None
    group_column: str | None = None
    features: Matrix | None = None
    like: Matrix | None = None
    labels: list[str] = dataclasses.field(default_factory=list)
    groups: list[str] | None = None


def fit(
    photos: StrPath | None = None,
    *,
    features: Values = None,
    labels: Values = None,
    out: StrPath,
    max_error: float | None = None,
    per_class: bool = False,
    other: str | int | None = None,
    like: Values = None,
    groups: Values = None,
    backbone: StrPath | Iterable[StrPath] = (),
    precision: str | None = None,
    replace: bool = False,
    skip_unreadable: bool = False,
    file_column: str | None = None,
    split_column: str | None = None,
    data_dir: StrPath | None = None,
    progress: bool = True,
) -> FitResult:
    """Makes a calibrated classifier that abstains, on the CPU, and saves it as a run folder.

    Args:
        photos: A folder for each class, perhaps inside train, val and test; or a table of files and classes.
        features: Rows × features, such as embeddings of text, in place of photos.
        labels: Each row's class, or the heading of such a column among the features or in the table of photos.
        out: The run folder. An earlier fit in it is replaced in one step, and other files are left alone.
        max_error: Adds a rule that abstains, so that at most this share of the answers are wrong. If the test
            photos break that promise, the fit is saved with a rule that answers nothing, and a `ValueError` says so.
        per_class: Makes the promise for each predicted class by itself, with a threshold of its own.
        other: The class whose examples are "none of these". The classifier abstains on what it takes for that class.
        like: A folder of unlabelled photos like those to come, or such rows of features.
        groups: What keeps rows in one fold, given as the labels are: by default any column such as patient, or "none".
        backbone: One or more of "hf:NAME" and files of weights, or "none" to train from scratch.
        precision: The backbones' arithmetic: "int8", "bf16" or "f32". By default it is the fastest.
        replace: Replaces an earlier fit with a sound rule even if the new rule answers nothing, or is broken on
            the test photos. Otherwise the earlier one stays, and a `ValueError` says so.
        skip_unreadable: Goes on without the photos that can't be read.
        file_column: The table's column of files.
        split_column: The column that says train, val or test, there or among the features; "none" ignores it.
        data_dir: Where features are cached, in place of `VWCI_DATA_DIR` or your cache folder.
        progress: Shows on standard error what is being done, and how long it will take.
    """
    if (photos is None) == (features is None):
        raise ValueError("give either a path of photos, or features= with labels=")
    backbones = [backbone] if isinstance(backbone, str | os.PathLike) else backbone
    request = Request(
        out=out,
        max_error=None if max_error is None else share("max_error", max_error),
        per_class=bool(per_class),
        other=None if other is None else _arrays.texts([other], "other")[0],
        progress=bool(progress),
        backbones=[os.fspath(name) for name in backbones],
        precision=precision,
        replace=bool(replace),
        skip_unreadable=bool(skip_unreadable),
        data_dir=data_dir,
        columns=[file_column, None, split_column],
    )
    if photos is not None:
        _add_photos(request, photos, labels, like, groups)
    elif request.backbones or precision or skip_unreadable or file_column:
        raise ValueError("backbone=, precision=, skip_unreadable= and file_column= are for photos, not features")
    else:
        _add_features(request, features, labels, like, groups)
    answer, digest = _native.fit(request)
    result = FitResult(answer)
    result._digest = digest
    result._folder = os.path.abspath(out)
    return result


def _add_photos(request: Request, photos: StrPath, labels: Values, like: Values, groups: Values) -> None:
    for name, given in {"photos": photos, "like": like}.items():
        if not isinstance(given, str | os.PathLike | None):
            raise ValueError(f"{name} must be the path of a folder or a table; rows of numbers go in features=")  # noqa: TRY004
    if not all(isinstance(given, str | None) for given in (labels, groups)):
        raise ValueError("with photos, labels= and groups= are headings of columns in the table that lists them")
    request.photos, request.like_photos, request.group_column, request.columns[1] = photos, like, groups, labels


def _add_features(request: Request, features: Values, labels: Values, like: Values, groups: Values) -> None:
    if labels is None:
        raise ValueError("labels is None; give each row's true class")
    if _frames.means_none(groups):
        request.group_column = groups
        groups = None
    columns, aside = _frames.beside("features", features, {"labels": labels, "groups": groups})
    request.features, request.labels = (
        _frames.matrix(features, "features", aside),
        _arrays.texts(columns["labels"], "labels"),
    )
    if groups is not None:
        request.groups = _arrays.texts(columns["groups"], "groups")
    if like is not None:
        request.like = _frames.matrix(like, "like", aside)
