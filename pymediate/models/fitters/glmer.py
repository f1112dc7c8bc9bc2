"""Binomial and Poisson mixed models, through the optional mixedlm package."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Model

from pymediate.arrays import Array
from pymediate.design.dialect.translation import Translation, as_pandas
from pymediate.design.writing import callers_names
from pymediate.errors import ArgumentError, ModelError, suggestion
from pymediate.models.fitters.inputs import from_formula, read_call
from pymediate.models.fitters.linear import identified, read_family
from pymediate.models.fitters.lmer import read_groups

_FAMILIES = {"binomial": "Binomial", "poisson": "Poisson"}
# Large counts need more than mixedlm's default.
_MOST_INNER_STEPS = 200
# The root of a larger column's variance is too small for mixedlm's finite differences.
_LARGEST_FOR_DIFFERENCES = 1000
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_READABLE = re.compile(rf"{_NAME}|I\({_NAME} ?\*\* ?\d+\)")


def glmer(
    formula: str, data: Any, family: str = "binomial", link: str | None = None, **options: Any
) -> Any:
    """Fit a binomial or Poisson mixed model from an R formula. It needs the extra `glmm`.

    Parameters
    ----------
    formula, data
        In R's dialect, with one grouping factor, as in "y ~ t * log(m) + (1 + t | school)".
        Random slopes are plain columns.
    family, link
        "binomial" or "poisson", and a link's name. The default link is logit or log.
    options
        Passed to `mixedlm.glmer`, whose result is returned. That package reads only columns,
        products and powers, so it is given any other formula as the columns of its design.
    """
    name, link = read_family(family, link)
    if name not in _FAMILIES:
        raise ArgumentError(f"family={family!r} is not supported. {suggestion(family, _FAMILIES)}")
    try:
        import mixedlm
    except ImportError as error:
        raise ModelError(
            "Binomial and Poisson mixed models need the extra 'glmm', which is not installed. "
            'Run pip install "/path/to/pymediate[glmm]", with the path of your copy of pymediate.'
        ) from error
    names, kind = callers_names(), getattr(mixedlm.families, _FAMILIES[name])(link=link)
    found, vectors = read_call(
        formula,
        data,
        names,
        {key: options.get(key) for key in ("weights", "offset")},
        response="event" if name == "binomial" else "number",
        allowed=["offset", "random"],
    )
    if _is_plain(formula, found):
        read_groups(found)
        return _fit(formula.replace("^", "**"), data, _slopes(found), family=kind, **options)
    if len(found.formula.response) > 1:
        raise ModelError("glmer() takes no cbind() response. Use one row for each trial.")
    written = identified(from_formula(Model, found.formula, found.frame, names))
    options |= {key: vector[found.rows] for key, vector in vectors.items()}
    fit = _fit(*_as_columns(found, written), _slopes(found), family=kind, **options)
    # mediate() sets the treatment and the mediator in this, and not in the stored columns.
    fit.written_model = written
    return fit


def _fit(formula: str, data: Any, slopes: set[str], **options: Any) -> Any:
    """Fit from where a rough search without bounds ends, unless the caller steers the search.

    mixedlm's own search can halt at a variance of zero far below the maximum, when a covariance
    has the wrong sign. It also takes time cubic in the columns.
    """
    import mixedlm

    if options.keys() & {"control", "method", "start"}:
        return mixedlm.glmer(formula, data, **options)

    def fit(rows: Any, optimizer: str, **changes: Any) -> Any:
        control = mixedlm.GlmerControl(
            optimizer, pirls_maxiter=_MOST_INNER_STEPS, nAGQ0initStep=False
        )
        return mixedlm.glmer(formula, rows, control=control, **options | changes)

    frame = as_pandas(data)
    numbers = frame.filter(list(slopes)).select_dtypes("number").astype(float)
    sizes = ((numbers**2).mean() ** 0.5).replace(0, 1)
    with warnings.catch_warnings(action="ignore"):
        rough = fit(frame.assign(**numbers / sizes), "BFGS", nAGQ=0)
    # L-BFGS-B takes the inner solver's noise for convergence.
    optimizer = "COBYQA" if sizes.max() > _LARGEST_FOR_DIFFERENCES else "SLSQP"
    return fit(data, optimizer, start=_start_from(rough, sizes))


def _start_from(rough: Any, sizes: "pd.Series[Any]") -> Array:
    """Return a fit's roots with no negative diagonal, for columns that are `sizes` times larger."""
    start, theta = [], iter(rough.theta)
    for own in rough.matrices.random_structures:
        free = np.nonzero(np.tri(own.n_terms) if own.correlated else np.eye(own.n_terms))
        root = np.zeros((own.n_terms, own.n_terms))
        root[free] = np.fromiter(theta, float, len(free[0]))
        for row, term in zip(root, own.term_names, strict=True):
            for name, power in re.findall(rf"({_NAME})(?: ?\*\* ?(\d+))?", term):
                row /= sizes.get(name, 1) ** int(power or 1)
        start.append((root * np.copysign(1, np.diag(root)))[free])
    return np.concatenate(start)


def _slopes(found: Translation) -> set[str]:
    return {name for own in found.parts.random for term in own.terms for name in term}


def _is_plain(formula: str, found: Translation) -> bool:
    """Whether mixedlm reads the formula as R does."""
    shown = [variable.shown for variable in (*found.formula.response, *found.variables.values())]
    has_unused = any(
        len(variable.levels) < len(getattr(found.frame[name].dtype, "categories", ()))
        or len(variable.levels) < found.frame[name].nunique()
        for name, variable in found.variables.items()
        if variable.levels is not None and name in found.frame
    )
    rest = re.sub(rf"I\({_NAME} ?(\*\*|\^) ?\d+\)", "", formula)
    is_simple = re.search(r"[^\w\s~+*:|()]|\*\*|\w\(", rest.replace("- 1", "")) is None
    return is_simple and not has_unused and all(map(_READABLE.fullmatch, shown))


def _as_columns(found: Translation, written: Any) -> tuple[str, pd.DataFrame]:
    """Return a formula of plain names, and the frame of complete rows that holds them."""
    group, labels = read_groups(found)
    slopes = _slopes(found)
    if odd := [name for name in slopes if not re.fullmatch(_NAME, name)]:
        raise ModelError(
            f"The random slope {odd[0]} must be a column with a plain name. Store it as one."
        )
    table = {name: found.frame[name].iloc[found.rows].array for name in slopes}

    def store(label: str, values: Any) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
        name = name if name[:1].isalpha() else f"x{name}"
        while name in table and not np.array_equal(np.asarray(table[name]), np.asarray(values)):
            name += "_"
        table[name] = values
        return name

    grouping, response = store(group, labels), store(written.endog_names, written.endog)
    terms = [str(int(() in found.parts.terms))]
    terms += [
        store(label, column)
        for label, column in zip(written.exog_names, written.exog.T, strict=True)
        if label != "Intercept"
    ]
    for own in found.parts.random:
        inside = " + ".join([str(int(() in own.terms)), *map(":".join, filter(None, own.terms))])
        terms.append(f"({inside} {'|' if own.is_correlated else '||'} {grouping})")
    written.group_name = group
    return f"{response} ~ {' + '.join(terms)}", pd.DataFrame(table)
