import pytest
from monitored import *  # noqa: F403

from servers import PASSWORD


@pytest.fixture
def shop(postgres):
    postgres.env = {"PGPASSWORD": PASSWORD}
    return postgres
