from tests.dashboard.conftest import origin, owner, visitor

__all__ = ["origin", "owner", "visitor"]
