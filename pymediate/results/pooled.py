"""The result of `pool`."""

from dataclasses import dataclass

from pymediate.results.mediation import MediationResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResult(MediationResult):
    """A `MediationResult` whose draws are those of `n_imputations` imputed data sets together."""

    n_imputations: int

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Imputations": f"{self.n_imputations}"}
