import matplotlib
import pytest
from hypothesis import settings

from r_reference import reference

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--store-r", action="store_true", help="store the answers of live R")


def pytest_report_header():
    return "R: live" if reference.IS_LIVE else "R: stored outputs"


def pytest_ignore_collect(collection_path):
    # These tests are about R itself, and there is nothing to store of them.
    return True if collection_path.name.startswith("test_live_") and not reference.IS_LIVE else None


@pytest.fixture(scope="module")
def r(request):
    answers = reference.Reference(request.path.stem)
    yield answers
    if request.config.getoption("--store-r"):
        answers.store()


@pytest.fixture(scope="module")
def client():
    """A real Dask cluster of two processes, on the loopback interface."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected
