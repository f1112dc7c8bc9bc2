"""What both instrumental analyses ask of their fits."""

from typing import Any

from pymediate.analyses.arms import Arms
from pymediate.errors import ModelError
from pymediate.models.base import Fit
from pymediate.models.exponential.fit import MODEL_CLASSES
from pymediate.models.registry import read_fit
from pymediate.sampling import Sample


def read_glm(fit: Any, role: str, supported: str) -> Fit:
    """Adapt a linear or generalized linear fit. `supported` says what the analysis takes."""
    adapted, kind = read_fit(fit, role), type(getattr(fit, "model", fit))
    if kind not in MODEL_CLASSES:
        raise ModelError(f"{role} is a {kind.__name__} model, but {supported}.")
    return adapted


def describe(treat: str, arms: Arms, mediator: str, sample: Sample) -> dict[str, str]:
    """Return the facts that a summary states."""
    facts = {
        "Contrast": f"{treat} = {arms.treat_value} (treated) vs {arms.control_value} (control)",
        "Mediator": mediator,
        "Weights": "sampling weights" * sample.is_weighted,
        "Clusters": str(sample.n_clusters or ""),
    }
    return {name: text for name, text in facts.items() if text}
