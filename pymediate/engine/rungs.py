"""Choose the quickest method of integration that applies to a problem."""

from pymediate.engine.affine import affine_rung
from pymediate.engine.atom import atom_rung
from pymediate.engine.finite import finite_rung
from pymediate.engine.grid import grid_rung
from pymediate.engine.integrand import Rung
from pymediate.engine.path import Path
from pymediate.engine.problem import Problem
from pymediate.engine.quantiles import quantile_rung
from pymediate.engine.table import with_tables
from pymediate.models.atom import Atom
from pymediate.models.links import Identity


def choose_rung(problem: Problem) -> Rung:
    """Return the method for a whole problem."""
    return _path_rung(Path.of(problem))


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
    return with_tables(path, straight or grid_rung(path))
