import pytest
from harness import SANITIZED


@pytest.fixture(scope="session", autouse=True)
def plain_build():
    if SANITIZED:
        pytest.skip("other people's programs cannot load a sanitized library")
