import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that may take gigabytes run one after another."""
    for item in items:
        is_heavy = item.path.parent.name in ("output", "project", "tables")
        if is_heavy and item.get_closest_marker("large"):
            item.add_marker(pytest.mark.xdist_group("gigabytes"))
