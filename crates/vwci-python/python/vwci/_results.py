"""What all results share: the JSON's keys as attributes, the command's text, and the page."""

import base64
import html
import json
import os
from typing import Any, TypeAlias

from . import _native
from ._warnings import warn_all

StrPath: TypeAlias = str | os.PathLike[str]


class Record(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r} among {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Result(Record):
    """The JSON of a command. It prints as the command does, and shows its plots in a notebook.

    A pickled result keeps its figures and its text, but not the scores from which plots are drawn.
    """

    _answer: _native.Answer | None = None

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(json.loads(answer.json, object_hook=Record))
        self._answer, self._text = answer, answer.text
        warn_all(answer.warnings)

    def __repr__(self) -> str:
        return self._text

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_answer"}

    def plots(self) -> dict[str, str]:
        """The page's plots as SVG, by name. Only `evaluate`, `calibrate`, `compare` and `fit` have any."""
        return dict(self._answer.plots()) if self._answer else {}

    def to_html(self) -> str:
        """The page that the command's `--report` saves."""
        if page := self._answer and self._answer.page():
            return page
        raise ValueError("only a result of evaluate, calibrate, compare or fit has a page, and pickling drops it")

    def save_report(self, path: StrPath) -> None:
        """Saves that page."""
        _native.save(path, self.to_html())

    def _repr_html_(self) -> str:
        # The page's own styles would spread to the whole notebook, so its plots are shown as images.
        images = "".join(
            f'<img alt="{name}" src="data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}" '
            'style="max-width:100%;background:#fff;margin:0">'
            for name, svg in self.plots().items()
        )
        return (
            '<pre style="font-family:monospace;font-size:13px;line-height:1.3;white-space:pre;overflow-x:auto">'
            f"{html.escape(self._text)}</pre>"
            f'<div style="display:flex;flex-wrap:wrap;align-items:flex-start;gap:12px;margin-top:12px">{images}</div>'
        )
