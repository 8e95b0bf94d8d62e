import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the expected output of golden tests")


@pytest.fixture
def golden(request):
    """Compares text with a file of expected output, or rewrites that file under --update-golden."""

    def compare(text, expected):
        if request.config.getoption("--update-golden"):
            expected.write_text(text)
        assert text == expected.read_text()

    return compare


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("BDTOOL_CORPUS"):
        pytest.skip("BDTOOL_CORPUS is not set")
    return Path(os.environ["BDTOOL_CORPUS"]).resolve()
