import json
import os
from statistics import mean

import pytest

from benchmarks.recall import shares_found
from famulus.features.memory.recall import meaning
from famulus.features.memory.recall.questions import recall
from famulus.journal.search import Query

SAID = ["The physician prescribed antibiotics.", "Our flight leaves at noon.", "The compiler reports a type error."]


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    """The real model, through the hub's own cache."""
    pytest.importorskip("onnxruntime", reason="needs the embeddings extra")
    hub = pytest.importorskip("huggingface_hub", reason="needs the embeddings extra")
    folder = tmp_path_factory.mktemp("minilm")
    for name in meaning.FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(hub.hf_hub_download(meaning.DEFAULT_MODEL, name))
    return folder


async def test_a_missing_model_is_never_downloaded_and_words_still_work(setup, model, engine, session, caplog):
    model.script("ok")
    await setup.apply(engine, memory={"embeddings": meaning.DEFAULT_MODEL})
    await session.run("apples")
    assert await recall(engine, Query("apple"))
    assert "words only" in caplog.text and not (setup.home / "cache" / "embeddings").exists()


@pytest.mark.slow
def test_setup_downloads_the_model_and_search_finds_other_words(famulus, setup):
    pytest.importorskip("onnxruntime", reason="needs the embeddings extra")
    setup.env |= {
        name: value for name, value in os.environ.items() if name.startswith("HF_") or "PROXY" in name.upper()
    }
    lines = (json.dumps({"session": f"s{n}", "role": "user", "content": text}) for n, text in enumerate(SAID))
    famulus("sessions", "import", "-", stdin="\n".join(lines))

    def search():
        return [hit["content"] for hit in json.loads(famulus("sessions", "search", "--json", "doctor medicine").stdout)]

    assert search() == []
    famulus("memory", "setup", "embeddings")
    assert search() == SAID[:1]
    famulus("sessions", "delete", "s0", "--yes")
    assert search() == []


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_recall_on_locomo(eval_data, minilm, setup, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", setup.env["PYTHONPATH"])
    files = eval_data.glob("recall/*.messages.jsonl")
    assert mean(share for file in files for share in shares_found(file, minilm)) >= 0.76
