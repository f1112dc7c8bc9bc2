"""Binomial and Poisson mixed models, through the optional mixedlm package."""

from typing import Any

from pymediate.errors import ArgumentError, ModelError, suggestion

_FAMILIES = {"binomial": "Binomial", "poisson": "Poisson"}


def glmer(
    formula: str, data: Any, family: str = "binomial", link: str | None = None, **options: Any
) -> Any:
    """Fit a binomial or Poisson mixed model. It needs the extra `glmm`.

    Parameters
    ----------
    formula
        In lme4's notation, as in "y ~ t * m + (1 + m | school)".
    family, link
        "binomial" or "poisson", and a link's name. The default link is logit or log.
    options
        Passed to `mixedlm.glmer`, whose result is returned.
    """
    if not isinstance(family, str) or family not in _FAMILIES:
        raise ArgumentError(f"family={family!r} is not supported. {suggestion(family, _FAMILIES)}")
    try:
        import mixedlm
    except ImportError as error:
        raise ModelError(
            "Binomial and Poisson mixed models need the extra 'glmm', which is not installed. "
            'Run pip install "/path/to/pymediate[glmm]", with the path of your copy of pymediate.'
        ) from error
    kind = getattr(mixedlm.families, _FAMILIES[family])
    try:
        mixedlm.parse_formula(formula)
    except ValueError as error:
        raise ModelError(
            f"mixedlm cannot read the formula ({error}). It takes columns, products and I(x**2), "
            "and no functions. Store a transformed covariate as a column."
        ) from error
    return mixedlm.glmer(formula, data, family=kind(link=link), **options)
