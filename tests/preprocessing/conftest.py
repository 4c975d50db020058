import pytest
from support.preprocessing import Probe


@pytest.fixture
def probe():
    """Fails the test if anything is printed on standard error."""
    with Probe() as running:
        yield running
