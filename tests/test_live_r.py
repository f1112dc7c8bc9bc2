"""What can only be checked with R running. These are collected under with_r.py alone."""

import numpy as np
import pandas as pd
import pytest

from pymediate import datasets
from r_reference import session
from r_reference.reference import Reference
from tests.kinds import IN_R, OLS, formulas


def test_the_pinned_versions_run():
    versions = session.versions()
    assert versions["R"].startswith("4.4.")
    assert versions["mediation"] == "4.5.1"


@pytest.mark.parametrize("name", datasets.FROM_R)
def test_data_sets_equal_those_of_r(name):
    ours, theirs = datasets.load(name), session.dataset(name)
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("kind", IN_R, ids=str)
def test_stored_fits_are_what_r_gives(kind):
    r = Reference("test_against_r")
    live = r.about("oracle_covariances", "glm", kind.in_r(formulas(OLS, kind)[1]), "school")
    (stored,) = (r.stored[key] for key in r.answers)
    np.testing.assert_allclose(live["coefficients"], stored["coefficients"], rtol=1e-6)
    np.testing.assert_allclose(live["HC3"], stored["HC3"], rtol=1e-5)
