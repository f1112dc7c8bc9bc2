"""How often each link and path is selected in random halves of the data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from pymediate.engine.mmm.study import Study
from pymediate.results.mmm.tables import arrows, labelled, labels
from pymediate.summary import Summarized, Summary, lay_out, number_cells

_ROLES = ("exposure", "mediator", "outcome")
_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Summarized):
    """The share of half-samples in which each entry of the fit's tables is nonzero."""

    alpha: pd.DataFrame
    beta: pd.DataFrame
    gamma: pd.DataFrame
    indirect: pd.DataFrame
    resamples: int
    _paths: pd.DataFrame

    @classmethod
    def count(
        cls, study: Study, selections: list[list["sparse.csr_array"]], paths: pd.DataFrame
    ) -> "Stability":
        """Tally the selections of alpha, beta and gamma, and of the fit's `paths`."""
        j, k, t = (labels(study, role).get_indexer(pd.Index(paths[role])) for role in _ROLES)
        q, p, outcomes = len(study.exposures), len(study.mediators), len(study.outcomes)
        counts = [
            np.zeros(s) for s in [(q, p), (p, outcomes), (q, outcomes), (q, outcomes), len(j)]
        ]
        for selection in selections:
            alpha, beta, gamma = (links.toarray() for links in selection)
            found = alpha, beta, gamma, selection[0] @ beta, alpha[j, k] & beta[k, t]
            for count, is_selected in zip(counts, found, strict=True):
                count += is_selected
        of_alpha, of_beta, of_gamma, of_indirect, of_paths = (c / len(selections) for c in counts)
        ranked = paths.assign(frequency=of_paths).sort_values(
            "frequency", ascending=False, kind="stable", ignore_index=True
        )
        return cls(
            labelled(of_alpha, study, "exposure", "mediator"),
            labelled(of_beta, study, "mediator", "outcome"),
            labelled(of_gamma, study, "exposure", "outcome"),
            labelled(of_indirect, study, "exposure", "outcome"),
            len(selections),
            ranked,
        )

    def tidy(self) -> pd.DataFrame:
        """Return the fit's paths with the `frequency` of both links together, highest first."""
        return self._paths.copy()

    def summary(self) -> Summary:
        """Return the most stable paths."""
        shown = self._paths.head(_SHOWN)
        table = pd.DataFrame(
            shown[["estimate", "frequency"]].to_numpy(),
            arrows(*(shown[role].tolist() for role in _ROLES)),
            ["Estimate", "Frequency"],
        )
        stable = (self._paths["frequency"] >= 0.9).sum()
        facts = {
            "Half-samples": f"{self.resamples:,}",
            "Paths": f"{stable:,} of {len(self._paths):,} are selected in at least 90%",
        }
        return lay_out("Selection Stability", {"Most stable paths": number_cells(table)}, facts, [])
