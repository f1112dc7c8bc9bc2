"""From frames and column names to arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pymediate import MediationError
from pymediate.design.binary import Binary
from pymediate.design.columns import read_columns

DATA = pd.DataFrame(
    {
        "y": [1.0, 2, 3, 4, 5, None],
        "my age": [20, 35, 41, 58, 63, 70],
        "site": ["b", "A", "b", "c", "A", "c"],
    },
    index=[5, 5, 3, 2, 9, 0],
)
EXPECTED = np.array([[1, 20, 1, 0], [1, 35, 0, 0], [1, 41, 1, 0], [1, 58, 0, 1], [1, 63, 0, 0]])


def forms():
    import polars as pl

    arrow = DATA.convert_dtypes(dtype_backend="pyarrow")
    plain = [DATA, DATA.convert_dtypes(), DATA.astype(object), DATA.to_dict("list")]
    return [*plain, arrow, DATA.astype({"site": "category"}), pl.from_pandas(DATA)]


@pytest.mark.parametrize("form", range(7))
def test_any_frame_gives_the_same_matrix(form):
    columns = read_columns(forms()[form], {"outcome": ["y"]}, ["my age", "site"])
    np.testing.assert_array_equal(columns.matrix, EXPECTED)
    assert columns.covariates.names == ("Intercept", "my age", "site[T.b]", "site[T.c]")
    assert columns.n_dropped == 1


def test_terms_keep_their_state_for_new_rows_and_in_a_pickle():
    columns = read_columns(DATA, {"outcome": ["y"]}, "center(Q('my age')) + C(site) - 1")
    assert columns.matrix.shape == (5, 4)
    covariates = pickle.loads(pickle.dumps(columns.covariates))
    np.testing.assert_allclose(covariates.matrix(columns.table[3:4]), columns.matrix[3:4])
    with pytest.raises(MediationError, match="'site' is 'z'"):
        covariates.matrix(columns.table.assign(site="z"))


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        (["sight"], "Did you mean 'site'"),
        ("sight + 1", "Did you mean 'site'"),
        ("np.log(y)", "used in outcome and again in adjust"),
        ("y ~ site", "has a response"),
        ("site +", "cannot be evaluated"),
        ("np.log(Q('my age') - 20)", "infinite or undefined"),
    ],
)
def test_bad_covariates_are_named(adjust, message):
    with pytest.raises(MediationError, match=message):
        read_columns(DATA, {"outcome": ["y"]}, adjust)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("absent", "present"),
    [("No", "yes"), ("unexposed", "exposed"), ("control", "case"), ("never", "ever"), (1, 2)],
)
def test_the_present_value_is_read_from_its_meaning(absent, present, dtype):
    column = pd.Series([present, absent, present], name="x", dtype=dtype)
    assert Binary.learn(column).codes(column).tolist() == [1, 0, 1]
    assert Binary.learn(column, absent).codes(column).tolist() == [0, 1, 0]


def test_text_without_a_meaning_is_refused():
    with pytest.raises(MediationError, match="not clear which means present"):
        Binary.learn(pd.Series(["ill", "well"], name="x"))
