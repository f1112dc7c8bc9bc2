"""R's default random numbers, on NumPy's Mersenne Twister."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from pymediate.arrays import Array
from pymediate.errors import ArgumentError
from pymediate.r.replaying import poisson
from pymediate.results.arguments import whole_number

_WORDS = 624
_SCRAMBLES = 50
_MOST = 2**31 - 1
# What stands in for a raw output of zero, as a uniform is never 0.
_LEAST_UNIFORM = 0.5 / (2**32 - 1)


class Stream:
    """R's random numbers after `set.seed(seed)`, in R 3.6 or later.

    Pass one as the `seed` of several `replay` calls, and each goes on where the last stopped.
    The methods take the numbers that a script's other calls would.

    Examples
    --------
    >>> stream = Stream(1)
    >>> stream.rnorm(2).round(7).tolist(), stream.sample_int(10, 3).tolist()
    ([-0.6264538, 0.1836433], [2, 7, 2])
    """

    def __init__(self, seed: int) -> None:
        if isinstance(seed, bool) or not (
            isinstance(seed, Real) and abs(float(seed)) < 2**31 and seed % 1 == 0
        ):
            raise ArgumentError(
                "seed must be the whole number given to R's set.seed(), under 2**31 in size, or "
                f"a pymediate.r.Stream; got {seed!r}."
            )
        words = [int(seed) % 2**32]
        for _ in range(_SCRAMBLES + 1 + _WORDS):
            words.append((69069 * words[-1] + 1) % 2**32)
        self._bits: np.random.MT19937 = np.random.MT19937(0)
        key = np.array(words[-_WORDS:], dtype=np.uint32)
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": _WORDS}}
        # Outputs that the generator has made, and no draw has used yet.
        self._ahead: Array = np.empty(0, dtype=np.int64)

    @property
    def state(self) -> Any:
        """The position in the stream. Assign an earlier one to go back."""
        return self._bits.state, self._ahead

    @state.setter
    def state(self, state: Any) -> None:
        self._bits.state, self._ahead = state

    def runif(self, n: int) -> Array:
        """Return `runif(n)`."""
        return _uniforms(self._raw(whole_number("n", n, 0, _MOST)))

    def rnorm(self, n: int) -> Array:
        """Return `rnorm(n)`."""
        raw = self._raw(2 * whole_number("n", n, 0, _MOST))
        # The top 27 bits of one output, and then all 32 of the next.
        return special.ndtri(((raw[::2] >> 5) + raw[1::2] * 2.0**-32) * 2.0**-27)

    def rbinom(self, prob: Any) -> Array:
        """Return `rbinom(length(prob), 1, prob)` as truth values, in the shape of `prob`."""
        prob = np.asarray(prob, dtype=float)
        least, most = prob.min(initial=0.5), prob.max(initial=0.5)
        if not 0 <= least <= most <= 1:
            raise ArgumentError("prob must lie between 0 and 1.")
        if least == 0 or most == 1:
            draws, is_open = np.array(prob == 1), (prob > 0) & (prob < 1)
            draws[is_open] = self.rbinom(prob[is_open])
            return draws
        is_rarer = self.runif(prob.size).reshape(prob.shape) >= np.maximum(prob, 1 - prob)
        return is_rarer != (prob > 0.5)

    def rpois(self, mean: Any) -> Array:
        """Return `rpois(length(mean), mean)`, in the shape of `mean`."""
        mean = np.asarray(mean, dtype=float)
        if not 0 <= mean.min(initial=0) <= mean.max(initial=0) < 2**30:
            raise ArgumentError("mean must lie between 0 and 2**30.")
        is_positive = mean > 0
        if is_positive.all():
            return poisson.draw(mean.ravel(), self.runif, self._peek).reshape(mean.shape)
        draws = np.zeros(mean.shape, dtype=np.int32)
        draws[is_positive] = self.rpois(mean[is_positive])
        return draws

    def sample_int(self, n: int, size: int) -> Array:
        """Return `sample.int(n, size, replace = TRUE)`, which counts from 1."""
        n, size = whole_number("n", n, 1, _MOST), whole_number("size", size, 0, _MOST)
        bits = (n - 1).bit_length()
        found, filled = np.empty(size, dtype=np.int32), 0
        while filled < size:
            # Never more tries than are still needed, so that no number is taken in vain.
            tries = self._raw((size - filled) * (1 + bits // 16)) >> 16
            tries = tries if bits < 16 else tries[::2] << 16 | tries[1::2]
            tries &= 2**bits - 1
            kept = tries.compress(tries < n)
            found[filled : (filled := filled + len(kept))] = kept
        return found + 1

    def _raw(self, count: int) -> Array:
        taken = self._look_ahead(count)
        self._ahead = self._ahead[count:]
        return taken

    def _peek(self, count: int) -> Array:
        return _uniforms(self._look_ahead(count))

    def _look_ahead(self, count: int) -> Array:
        if count > (held := len(self._ahead)):
            fresh = self._bits.random_raw(count - held).view(np.int64)
            self._ahead = np.concatenate([self._ahead, fresh]) if held else fresh
        return self._ahead[:count]


def _uniforms(raw: Array) -> Array:
    values = raw * 2.0**-32
    return np.maximum(values, _LEAST_UNIFORM, out=values)
