import pytest

import typedtensor as tt
from tests.devices import OPENERS


@pytest.fixture(autouse=True)
def _seeded():
    tt.manual_seed(0)


@pytest.fixture(params=OPENERS)
def device(request):
    try:
        return OPENERS[request.param]()
    except tt.DeviceError as error:
        pytest.skip(str(error))
