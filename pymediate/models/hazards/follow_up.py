"""Check that the rows of each stratum were followed well enough to give its curve up to a time."""

from typing import Any

import numpy as np

from pymediate.arrays import Array
from pymediate.errors import ArgumentError, DataError
from pymediate.models.hazards.risk_sets import RiskSets

_FEW_EVENTS = 10


def check_follow_up(
    time: float, sets: RiskSets, entry: Array | None, labels: list[Any]
) -> tuple[str, ...]:
    """Raise if the data say nothing of a curve up to `time`, and note if they say little."""
    if time <= (first := sets.times.min()):
        raise ArgumentError(
            f"time={time:g} is not after the first event, at {first:g}, so the data say next "
            "to nothing of the hazard up to it. Pass a later time."
        )
    places = [f" in the stratum {label!r}" if len(labels) > 1 else "" for label in labels]
    members = [sets.strata == k for k in range(len(labels))]
    ends = np.array([sets.time[rows].max() for rows in members])
    if time > ends.min():
        raise ArgumentError(
            f"time={time:g} is past the end of the follow-up{places[ends.argmin()]}, "
            f"{ends.min():g}, where a Cox model has no baseline hazard. Pass an earlier time, or "
            "extrapolate with pymediate.models.survreg."
        )
    n_events = np.bincount(sets.strata, sets.event * (sets.time <= time))
    n_left = np.bincount(sets.strata, sets.time >= time)
    thin, notes = np.minimum(n_events, n_left).argmin(), []
    if min(n_events[thin], n_left[thin]) < _FEW_EVENTS:
        notes.append(
            f"Few rows inform the baseline hazard at time {time:g}{places[thin]} (events by then: "
            f"{n_events[thin]:.0f}; rows still followed: {n_left[thin]:.0f}), so the intervals "
            "may be unreliable."
        )
    if entry is None:
        return tuple(notes)
    for rows, place in zip(members, places, strict=True):
        _check_no_gap(time, entry[rows], sets.time[rows], place)
    starts = np.array([entry[rows].min() for rows in members])
    if starts.max() > 0:
        notes.append(
            f"The effects are given survival to the earliest entry, {starts.max():g}"
            + (f"{places[starts.argmax()]}, and each stratum's own." if len(labels) > 1 else ".")
        )
    pairs = zip(members, sets.parts, strict=True)
    if any(np.isin(entry[rows], sets.times[part]).any() for rows, part in pairs):
        notes.append(
            "Rows that enter at the time of an event count as at risk of it, as in statsmodels. "
            "R's coxph leaves them out."
        )
    return tuple(notes)


def _check_no_gap(time: float, entry: Array, leaving: Array, place: str) -> None:
    if entry.min() >= time:
        raise DataError(
            f"No row{place} enters before {entry.min():g}, so the hazard up to time={time:g} is "
            "unknown. Pass a later time."
        )
    order = np.argsort(entry)
    starts, ends = entry[order][1:], np.maximum.accumulate(leaving[order])[:-1]
    if len(gaps := np.flatnonzero((starts > ends) & (ends < time))):
        raise DataError(
            f"No row{place} is at risk between {ends[gaps[0]]:g} and {starts[gaps[0]]:g}, so the "
            "hazard there is unknown. Pass an earlier time, or leave out the rows that end before "
            "the gap."
        )
