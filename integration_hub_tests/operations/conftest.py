import pytest

from integration_hub_tests.operations.listeners import listening


@pytest.fixture
def hook():
    with listening() as hook:
        yield hook
