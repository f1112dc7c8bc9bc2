"""Choose the quickest method of integration that applies to a problem."""

from pymediate.engine.affine import affine_rung, straight_between
from pymediate.engine.atom import atom_rung
from pymediate.engine.chains.linear import linear_chain_rung
from pymediate.engine.chains.nested import nested_rung
from pymediate.engine.finite import finite_rung
from pymediate.engine.grid import check_not_two_valued, grid_rung
from pymediate.engine.integrand import Rung
from pymediate.engine.joint.normal import normal_rung
from pymediate.engine.joint.sampled import sampled_rung
from pymediate.engine.joint.summed import sum_rung
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem
from pymediate.engine.quantiles import quantile_rung
from pymediate.engine.table import with_tables
from pymediate.errors import ModelError, listing
from pymediate.models.laws import Atom
from pymediate.models.links import Identity


def choose_rung(problem: Problem) -> Rung:
    """Return the method for a whole problem."""
    paths = [Path.of(problem, k) for k in range(len(problem.mediators))]
    if len(paths) == 1:
        return _path_rung(paths[0])
    if problem.is_chain:
        return linear_chain_rung(problem) or _nested(problem)
    if problem.is_sum:
        return sum_rung(problem, _path_rung)
    ends = [
        straight_between(path) if path.mediator.law.support == "real" else None for path in paths
    ]
    for path, own in zip(paths, ends, strict=True):
        path.mediator.check_law()
        if own is None:
            check_not_two_valued(path)
    straight = [own for own in ends if own is not None]
    is_joined = problem.outcome.design.joins(problem.names)
    if len(straight) < len(paths) or is_joined or problem.outcome.n_indices:
        return sampled_rung(problem, paths, ends)
    return normal_rung(problem, paths, straight)


def _nested(problem: Problem) -> Rung:
    if len(problem.correlations.params):
        raise ModelError(
            f"Some of {listing(dict.fromkeys(problem.names))} are in a chain and others are "
            "parallel, whose correlation only a chain of linear models can allow for. Put each in "
            "the models of all that come after it, or pass correlated=False."
        )
    return nested_rung(problem, _rest_of_chain)


def _rest_of_chain(problem: Problem) -> Rung:
    if len(problem.mediators) == 1:
        return _path_rung(Path.of(problem))
    return linear_chain_rung(problem) or nested_rung(problem, _rest_of_chain)


def _path_rung(path: Path) -> Rung:
    law = path.mediator.law
    if isinstance(law, Atom):
        return atom_rung(path, law, _path_rung)
    if law.support == "finite":
        return finite_rung(path)
    straight = affine_rung(path)
    if straight is None or not isinstance(path.outcome.link, Identity):
        path.mediator.check_law()
    if law.support == "quantiles":
        return straight or quantile_rung(path)
    if straight is None:
        check_not_two_valued(path)
    return with_tables(path, straight or grid_rung(path))
