"""The result of `pool`."""

from dataclasses import dataclass, replace

from pymediate.results.estimates import pooled_estimates
from pymediate.results.mediation import MediationResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResult(MediationResult):
    """A `MediationResult` whose draws are those of `n_imputations` imputed data sets together."""

    _members: tuple[MediationResult, ...]

    @property
    def n_imputations(self) -> int:
        """The number of imputed data sets."""
        return len(self._members)

    def _on_scale(self, scale: str) -> MediationResult:
        members = [member._on_scale(scale)._estimates for member in self._members]
        return replace(self, _estimates=pooled_estimates(members, self.conf_level), _groups=None)

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Imputations": f"{self.n_imputations}"}
