"""The result of `mediations`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymediate.errors import ArgumentError, suggestion
from pymediate.results import canvas
from pymediate.results.mediation import MediationResult
from pymediate.summary import Summarized, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 2


class _NoSuchResultError(ArgumentError, KeyError):
    """A mapping must raise KeyError, whose own message would be quoted."""

    __str__ = ArgumentError.__str__


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Summarized, Mapping[str, MediationResult]):
    """Results by label, or by position. It prints as all their summaries."""

    _members: dict[str, tuple[Any, MediationResult]]

    def tidy(self) -> pd.DataFrame:
        """Return every result's rows, with its label, data set, outcome, treatment and mediator."""
        tables = [
            (table := one.tidy()).assign(
                label=label,
                dataset=[source] * len(table),
                outcome=one.outcome,
                treatment=one.treat,
                mediator=one.mediator,
            )
            for label, (source, one) in self._members.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def summary(self) -> Summary:
        """Return each result's summary under its label."""
        parts = {f"Specification {label}": one.summary() for label, one in self.items()}
        return Summary.of(
            "\n\n".join(f"{k}\n{'=' * len(k)}\n{part}" for k, part in parts.items()),
            "".join(f"<h4>{escape(title)}</h4>{part.html}" for title, part in parts.items()),
        )

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        which: str | int | Sequence[str | int] | None = None,
        **options: Any,
    ) -> Any:
        """Plot each result in a panel, and return the Axes, or an array of them if several.

        Parameters
        ----------
        ax
            One Axes for each panel. By default, those of a new figure.
        which
            The labels or positions of the results to plot. By default, all.
        options
            Passed to `MediationResult.plot`.
        """
        keys: Any = (
            [which]
            if isinstance(which, str | int | np.integer)
            else self
            if which is None
            else which
        )
        if not (labels := [self._label(key) for key in keys]):
            raise ArgumentError("which is empty. Leave it out to plot every result.")
        height = 3.4 + 0.17 * max(canvas.wrapped(label).count("\n") for label in labels)
        axes = canvas.new_panels(ax, len(labels), _MOST_COLUMNS, 6, height)
        for panel, label in zip(axes, labels, strict=True):
            self[label].plot(panel, **options)
            title, pad = canvas.wrapped(label), 24 if panel.get_legend() else None
            panel.set_title(title, loc="left", pad=pad, fontsize="medium", **canvas.PLAIN)
        return np.array(axes) if len(axes) > 1 else axes[0]

    def __getitem__(self, key: str | int) -> MediationResult:
        return self._members[self._label(key)][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _label(self, key: Any) -> str:
        if isinstance(key, Integral) and -len(self) <= int(key) < len(self):
            return list(self)[int(key)]
        if not isinstance(key, str) or key not in self._members:
            raise _NoSuchResultError(f"There is no result {key!r}. {suggestion(key, self)}")
        return key
