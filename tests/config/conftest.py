import pytest

from famulus.config import load_config
from famulus.core.home import Home


@pytest.fixture
def place(tmp_path):
    (tmp_path / "place").mkdir()
    return Home(tmp_path / "place")


@pytest.fixture
def load(place):
    def load(config=None, env=None, **environ):
        for path, content in ((place.config, config), (place.env, env)):
            if content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(place.root, environ=environ)

    return load
