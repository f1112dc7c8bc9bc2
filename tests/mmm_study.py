"""Simulated many-to-many-to-many data, and a study of the intervals and the error.

uv run python -m tests.mmm_study [data sets per design, by default 40]
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymediate import mediate_mmm


@dataclass(frozen=True)
class Simulated:
    data: pd.DataFrame
    roles: dict
    alpha: np.ndarray
    beta: np.ndarray

    @property
    def indirect(self) -> np.ndarray:
        return self.alpha @ self.beta

    def fit(self, **options):
        return mediate_mmm(self.data, **{"rng": 1, **self.roles, **options})

    def matrices(self) -> list[np.ndarray]:
        return [self.data[self.roles[r]].to_numpy() for r in ("exposures", "mediators", "outcomes")]


def simulate(
    seed,
    n=400,
    q=600,
    p=200,
    t=10,
    *,
    sizes=(0.4, 0.8),
    linkage=0.0,
    shared=0.0,
    confounding=0.0,
    family=1,
) -> Simulated:
    """Each mediator has 3 of the first 40 exposures, and each outcome 4 mediators and one exposure.

    `linkage` correlates neighbouring exposures, `shared` all the mediators' errors, and `family`
    rows have half of their variance in common. Age confounds everything by `confounding`.
    """
    rng = np.random.default_rng(seed)

    def links(height, width, count, among):
        matrix = np.zeros((height, width))
        for column in matrix.T:
            rows = rng.choice(among, min(count, among), replace=False)
            column[rows] = rng.uniform(*sizes, len(rows)) * rng.choice([-1, 1], len(rows))
        return matrix

    def noise(width):
        own = rng.normal(size=(n, width))
        if family == 1:
            return own
        return (own + rng.normal(size=(n, width))[np.arange(n) // family]) / np.sqrt(2)

    alpha, beta = links(q, p, 3, min(q, 40)), links(p, t, 4, p)
    gamma = 0.5 * (links(q, t, 1, q) != 0)
    age, x = rng.normal(size=(n, 1)), noise(q)
    for j in range(1, q if linkage else 0):
        x[:, j] = linkage * x[:, j - 1] + np.sqrt(1 - linkage**2) * x[:, j]
    x += confounding * age
    m = x @ alpha + confounding * age + np.sqrt(1 - shared) * noise(p) + np.sqrt(shared) * noise(1)
    y = m @ beta + x @ gamma + confounding * age + noise(t)
    roles = {
        role: [f"{letter}{k}" for k in range(count)]
        for role, letter, count in [
            ("exposures", "x", q),
            ("mediators", "m", p),
            ("outcomes", "y", t),
        ]
    }
    names = [name for names in roles.values() for name in names]
    columns = np.hstack([x, m, y, age, np.arange(n)[:, None] // family])
    roles |= {"adjust": ["age"]} if confounding else {}
    roles |= {"groups": "family"} if family > 1 else {}
    return Simulated(pd.DataFrame(columns, columns=[*names, "age", "family"]), roles, alpha, beta)


def calibration(size: int, **design) -> dict[str, float]:
    """Return the coverage of 95% intervals, and the false discovery rate and power at 5%."""
    rows = []
    for seed in range(size):
        simulated = simulate(seed, **design)
        # tidy() does not depend on the strength, so the quickest one will do.
        table = simulated.fit(strength=10).tidy()
        truth = simulated.indirect.ravel()
        covers = ((table["conf_low"] <= truth) & (truth <= table["conf_high"])).to_numpy()
        is_found, is_null = (table["p_adjusted"] <= 0.05).to_numpy(), truth == 0
        is_linked = np.repeat(simulated.alpha.any(axis=1), simulated.beta.shape[1])
        rows.append(
            {
                "nonzero": covers[~is_null].mean(),
                "null": covers[is_null].mean(),
                "null, linked": covers[is_null & is_linked].mean(),
                "fdr": (is_found & is_null).sum() / max(is_found.sum(), 1),
                "power": is_found[~is_null].mean(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict()


def accuracy(size: int, **design) -> dict[str, float]:
    """Return the tuned fit's correlation with the true indirect effects, and its relative error."""
    rows = []
    for seed in range(size):
        simulated = simulate(seed, **design)
        found, truth = simulated.fit().indirect.to_numpy().ravel(), simulated.indirect.ravel()
        error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
        rows.append({"correlation": np.corrcoef(found, truth)[0, 1], "error": error})
    return pd.DataFrame(rows).mean().to_dict()


DESIGNS = {
    "base": {},
    "more mediators than rows": {"n": 200, "q": 300, "p": 300},
    "correlated and confounded": {"linkage": 0.7, "shared": 0.4, "confounding": 0.5},
    "weak links": {"sizes": (0.1, 0.4)},
    "families of four": {"family": 4},
    "twenty sites": {"family": 20},
    "few columns": {"q": 40, "p": 20},
}


def main(size: int) -> None:
    rates = {name: calibration(size, **design) for name, design in DESIGNS.items()}
    print((100 * pd.DataFrame(rates).T).round(1).to_string(), end="\n\n")
    errors = {n: accuracy(max(size // 10, 1), n=n) for n in (100, 200, 400, 800, 1600)}
    print(pd.DataFrame(errors).T.rename_axis("n").round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
