"""Pair the rows of a mixed outcome with those of a mediator model that has one for each group."""

import numpy as np
import pandas as pd

from pymediate.analyses.alignment import Pairing, first_disagreement
from pymediate.arrays import Array
from pymediate.errors import DataError, ModelError
from pymediate.models.base import Fit
from pymediate.models.mixed.model import MixedFit
from pymediate.sampling import Sample, is_within


class _GroupPairing(Pairing):
    def sample(self) -> Sample:
        """Return the members, who count equally. Any weights of groups only shape model_m."""
        return Sample(*np.ones((2, len(self.rows[1]))))


def pair_groups(mediator: Fit, outcome: Fit, name: str, dropobs: bool) -> Pairing | None:
    """Give each member its group's row of `mediator`, or return None if that is of members."""
    if not isinstance(outcome, MixedFit) or isinstance(mediator, MixedFit):
        return None
    grouping, formula = outcome.grouping, mediator.formula
    values = pd.factorize(outcome.formula.design.data[name])[0]
    if len(formula.rows) == len(values) or not is_within(grouping.codes, values):
        return None
    is_named = grouping.name in formula.frame.names
    names = [grouping.name] if is_named else sorted(formula.frame.names, key=str)
    keys = [pd.Index(formula.frame.values(column, formula.rows)) for column in names]
    if is_named and not keys[0].is_unique:
        return None
    rows = _by_label(
        mediator, outcome, keys if is_named else [*keys, formula.frame.index[formula.rows]]
    )
    notes: tuple[str, ...] = ()
    if rows is None:
        rows = _by_value(mediator, outcome)
        notes = is_named * (
            f"The two data sets disagree on what each {grouping.name} holds, but have the same "
            "values in another order, so the groups were matched by value. Check the labels.",
        )
    if rows is None:
        raise DataError(
            f"{name!r} is constant within the groups of model_y, but the rows of model_m cannot "
            "be matched to those groups. Fit model_m on one row for each group, with the column "
            f"{grouping.name!r} in its data, and the same values as the group's members have."
        )
    shared = len(np.unique(rows[0]))
    if not dropobs and not shared == len(formula.rows) == len(grouping.labels):
        raise DataError(
            f"The models were fitted on different groups: model_m on {len(formula.rows)} and "
            f"model_y on {len(grouping.labels)}, with {shared} in common. Pass dropobs=True to "
            "refit both on the groups they share."
        )
    if mediator.covariance.kind == "fitted" and shared < len(formula.rows):
        raise ModelError(
            f"model_m has a {mediator.covariance.name} covariance, which dropobs cannot compute "
            "again on fewer groups. Fit both models on the same groups."
        )
    if (mediator.repeats != 1).any() or not (mediator.weights > 0).all():
        raise DataError(
            "model_m has a row for each group, so it can have no freq_weights, nor weights of "
            "zero or less. Use weights= or var_weights=, and drop the groups that do not count."
        )
    if mediator.weights.max() > mediator.weights.min():
        notes += (
            "The weights of model_m were used only to fit it. The effects average over the rows "
            "of model_y, which count equally.",
        )
    return _GroupPairing((mediator, outcome), rows, is_group_level=True, notes=notes)


def _by_label(mediator: Fit, outcome: MixedFit, keys: list[pd.Index]) -> tuple[Array, Array] | None:
    """Match by whichever key holds the groups' labels, as the fits' shared variables confirm."""
    grouping, found = outcome.grouping, []
    for key in (key for key in keys if key.is_unique and key.nlevels == 1):
        at = key.get_indexer(pd.Index(grouping.labels))
        if 2 * (at >= 0).sum() >= min(len(key), len(at)):
            members = np.flatnonzero(at[grouping.codes] >= 0)
            rows = at[grouping.codes[members]], members
            found += [rows] if first_disagreement((mediator, outcome), rows) is None else []
    return found[0] if found and all(np.array_equal(r[0], found[0][0]) for r in found) else None


def _by_value(mediator: Fit, outcome: MixedFit) -> tuple[Array, Array] | None:
    """Match by every variable of the mediator's model, which makes tied rows interchangeable.

    R's `school` and `student` need this: they number the same schools differently.
    """
    own = mediator.formula.response.data | dict(mediator.formula.design.data)
    formula, grouping = outcome.formula, outcome.grouping
    n_groups = len(grouping.labels)
    if (
        len(mediator.formula.rows) != n_groups
        or not set(own) <= formula.frame.names
        or mediator.covariance.allows_dependence
        or mediator.read_offset().any()
    ):
        return None
    codes = []
    for name, column in own.items():
        members = formula.frame.values(name, formula.rows)
        both = pd.factorize(
            np.concatenate([np.asarray(x, dtype=object) for x in (column, members)])
        )
        if not is_within(grouping.codes, both[0][n_groups:]):
            return None
        codes.append([both[0][:n_groups], both[0][n_groups:][grouping.first_rows]])
    ours, theirs = np.swapaxes(codes, 0, 1)
    at = np.empty(n_groups, dtype=int)
    at[np.lexsort(theirs)] = np.lexsort(ours)
    is_same = np.array_equal(ours[:, at], theirs)
    return (at[grouping.codes], np.arange(len(grouping.codes))) if is_same else None
