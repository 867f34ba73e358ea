import pytest

from famulus.core.errors import FamulusError
from famulus.models.embedded.choice import downloaded, model_file
from famulus.models.embedded.download import download
from tests.fakes.hub import FakeHub

DATA = b"GGUF" + bytes(range(256)) * 40
NAMES = (
    "mmproj-Q4_K_M.gguf",
    "m-Q8_0.gguf",
    "m-Q4_K_M.gguf",
    "big/m-F16-00001-of-00002.gguf",
    "big/m-F16-00002-of-00002.gguf",
)


@pytest.fixture
def hub(serve):
    return serve(FakeHub(dict.fromkeys(NAMES, DATA)))


@pytest.fixture
def config(hub, configure):
    return configure({"HF_ENDPOINT": hub.origin})


def ignore(done, total):
    pass


@pytest.mark.parametrize(
    ("spec", "name", "files"),
    [
        ("owner/model-GGUF", "m-Q4_K_M", 1),
        ("owner/model-GGUF:q8_0", "m-Q8_0", 1),
        ("https://huggingface.co/owner/model-GGUF/blob/main/m-Q8_0.gguf?download=true", "m-Q8_0", 1),
        ("owner/model-GGUF:F16", "m-F16", 2),
    ],
)
async def test_the_right_files_are_fetched_once(hub, config, spec, name, files):
    seen = []
    path = await download(config, spec, lambda *sizes: seen.append(sizes))
    assert await download(config, spec, ignore) == path == model_file(config.home, name)
    assert (len(hub.starts), seen[-1]) == (files, (files * len(DATA),) * 2)


@pytest.mark.parametrize("ranges", [True, False])
async def test_a_broken_download_resumes(hub, config, ranges):
    def interrupt(done, total):
        raise InterruptedError

    hub.drops, hub.ranges = 1, ranges
    with pytest.raises(InterruptedError):
        await download(config, hub.REPOSITORY, interrupt)
    assert not downloaded(config.home)
    hub.drops = int(ranges)
    assert (await download(config, hub.REPOSITORY, ignore)).read_bytes() == DATA
    assert hub.starts[1] == len(DATA) // 2


async def test_a_damaged_download_is_not_kept(hub, config):
    hub.files["m-Q4_K_M.gguf"] = DATA[::-1]
    with pytest.raises(FamulusError, match="damaged"):
        await download(config, hub.REPOSITORY, ignore)
    assert not list(config.home.cache.rglob("m-*"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("owner/other", r"401.*HF_TOKEN.*HF_ENDPOINT.*path of a GGUF file"),
        ("owner/model-GGUF:Q2", r"It has: m-Q8_0\.gguf"),
        ("../..", "neither a GGUF file nor"),
    ],
)
async def test_a_failure_says_what_else_to_do(config, spec, message):
    with pytest.raises(FamulusError, match=message):
        await download(config, spec, ignore)
