import pytest
from hypothesis import HealthCheck, settings

from tests.support import IS_RECENT

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
settings.load_profile("seeded")


# By the words of the error. The manual's pages and the examples use these.
LACKING_IN_OLD_RUNTIMES = {
    "Could not find an implementation for Cos(": "onnxruntime has no Cos of float64",
    "no attribute 'add_external_initializers_from_files_in_memory'": "it takes no data in memory",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        for words, reason in LACKING_IN_OLD_RUNTIMES.items():
            if not IS_RECENT and words in str(error):
                pytest.skip(reason)
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that may take gigabytes run one after another."""
    for item in items:
        is_heavy = item.path.parent.name in ("output", "project", "tables")
        if is_heavy and item.get_closest_marker("large"):
            item.add_marker(pytest.mark.xdist_group("gigabytes"))
