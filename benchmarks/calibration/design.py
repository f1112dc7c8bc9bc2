"""A generating model: its data sets, and its true effects from potential outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.calibration.families import Family
from pymediate import mediate

ROWS, POPULATION = 1000, 1_000_000
OURS = ("quasi-bayes", "bootstrap")
IN_R = ("R quasi-bayes", "R bootstrap")


@dataclass(frozen=True)
class Equation:
    """A variable's family, the formula that is fitted, and its true linear predictor."""

    family: Family
    formula: str
    predictor: Callable[[pd.DataFrame], pd.Series]

    @property
    def name(self) -> str:
        return self.formula.split()[0]

    def draw(self, rows: pd.DataFrame, rng: np.random.Generator):
        return self.family.draw(self.predictor(rows).to_numpy(), rng)

    def fit(self, rows: pd.DataFrame):
        # patsy reads bare arrays in a third of the time.
        return self.family.fit(self.formula, {name: own.to_numpy() for name, own in rows.items()})


def mediated(design: "Design", rows: pd.DataFrame) -> Callable[..., pd.DataFrame]:
    """Fit the models, and return a function from a method's arguments to its table."""
    fits = design.fit(rows)
    return lambda call=mediate, **method: call(*fits, **design.arguments, **method).tidy()


@dataclass(frozen=True)
class Design:
    """One row of the study.

    Equations can use the treatment `t`, a uniform covariate `x`, a standard normal `z` of each row,
    and standard normals `u`, `v` and `s` of each group `g`. Only `t`, `x` and `g` are fitted.

    Attributes
    ----------
    groups, treats_groups
        The number of groups, and whether half of them are treated whole.
    selection
        Each row's chance of entering the sample. The column `w` is its inverse.
    is_chain
        Whether a mediator is in another's equation. Only the joint effects are then studied.
    """

    name: str
    mediators: list[Equation]
    outcome: Equation
    methods: tuple[str, ...] = OURS
    options: dict = field(default_factory=dict)
    groups: int = ROWS
    treats_groups: bool = False
    selection: Callable[[pd.DataFrame], pd.Series] | None = None
    is_chain: bool = False
    values_of_x: int = 4
    analysis: Callable = mediated

    @property
    def arguments(self) -> dict:
        return {"treat": "t", "n_jobs": 1, **self.outcome.family.options, **self.options}

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        size = ROWS if self.selection is None else 5 * ROWS
        rows = self._with_mediators(self._baseline(size, self.groups, rng), rng)
        y = self.outcome.draw(rows, rng)
        rows = rows.assign(y=y[0], event=1 * y[1]) if isinstance(y, tuple) else rows.assign(y=y)
        if self.selection is not None:
            chance = self.selection(rows)
            rows = rows.assign(w=1 / chance)[rng.uniform(size=size) < chance][:ROWS]
            rows = rows.assign(w=rows["w"] / rows["w"].mean()).reset_index(drop=True)
        return rows.drop(columns=["z", "u", "v", "s"])

    def fit(self, rows: pd.DataFrame) -> tuple:
        *mediators, outcome = (equation.fit(rows) for equation in [*self.mediators, self.outcome])
        return mediators if len(mediators) > 1 else mediators[0], outcome

    def truth(self, size: int = POPULATION) -> pd.Series:
        """Return each effect in a large population, by effect, arm, mediator and category."""
        rows = self._baseline(size, size, np.random.default_rng(0))
        rows = rows.assign(**self.options.get("covariates", {}))
        # Both arms take the same random numbers, so that little noise is left in their contrast.
        arms = [self._with_mediators(rows.assign(t=t), np.random.default_rng(1)) for t in (0, 1)]
        names = [equation.name for equation in self.mediators]

        def mean(t, s, moved=names):
            world = arms[t].assign(**{name: arms[s][name] for name in moved})
            means = self.outcome.family.mean(self.outcome.predictor(world).to_numpy())
            return np.atleast_1d(means.mean(axis=0))

        psi = {(t, s): mean(t, s) for t, s in product((0, 1), repeat=2)}
        effects = {("total", "average", "joint"): psi[1, 1] - psi[0, 0]}
        for t, arm in enumerate(["control", "treated"]):
            effects["acme", arm, "joint"] = psi[t, 1] - psi[t, 0]
            effects["ade", arm, "joint"] = psi[1, t] - psi[0, t]
            for name in names if len(names) > 1 and not self.is_chain else []:
                effects["acme", arm, name] = mean(t, 1, [name]) - mean(t, 0, [name])
        by_category = {(*key, k): v for key, own in effects.items() for k, v in enumerate(own)}
        return pd.Series(by_category).rename_axis(["effect", "arm", "mediator", "category"])

    def _baseline(self, size: int, groups: int, rng: np.random.Generator) -> pd.DataFrame:
        g = np.arange(size) * groups // size
        u, v, s = rng.normal(size=(3, groups))[:, g]
        t = g % 2 if self.treats_groups else rng.integers(2, size=size)
        x, z = rng.choice(np.linspace(-1.5, 1.5, self.values_of_x), size), rng.normal(size=size)
        return pd.DataFrame({"t": t, "x": x, "z": z, "g": g, "u": u, "v": v, "s": s})

    def _with_mediators(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        for equation in self.mediators:
            rows = rows.assign(**{equation.name: equation.draw(rows, rng)})
        return rows
