from tests.gateway.conftest import telegram  # noqa: F401
from tests.upkeep.conftest import cli  # noqa: F401
