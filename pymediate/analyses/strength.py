"""Refuse an instrument that is too weak for its estimates to mean anything."""

from numbers import Real
from typing import Any

from pymediate.errors import ArgumentError, EstimationError

# The usual rule of thumb for a first-stage F statistic.
LEAST_F = 10.0


def check_strength(f: float, min_f: Any, instrument: str, moved: str) -> tuple[str, ...]:
    """Raise if `f` is below `min_f`, and return a note if it is weak all the same."""
    if not (isinstance(min_f, Real) and float(min_f) >= 0):
        raise ArgumentError(f"min_f must be a number from zero up; got {min_f!r}.")
    if not f > 1e-12:
        raise EstimationError(
            f"{instrument} does not move {moved} at all, so as an instrument it is too weak to "
            "identify any effect."
        )
    weak = (
        f"{instrument} is a weak instrument for {moved}: its F statistic is {f:.3g}. The "
        "estimates may be badly biased, and their intervals may not cover."
    )
    if f < float(min_f):
        raise EstimationError(
            f"{weak} Use a stronger instrument or more rows, or lower min_f from {min_f:g} to "
            "see them anyway."
        )
    return (weak,) if f < LEAST_F else ()
