import os
import subprocess
import sys
from statistics import mean

import pytest

from benchmarks.recall import shares_found
from famulus.config import load_config
from famulus.core.errors import BadInput
from famulus.features.memory.recall import encoders
from famulus.features.memory.recall.meaning import Meaning
from famulus.features.memory.recall.questions import recall
from famulus.journal.search import Query
from tests.helpers import said

SAID = ["The physician prescribed antibiotics.", "Our flight leaves at noon.", "The compiler reports a type error."]
HUB = {name: value for name, value in os.environ.items() if name.startswith("HF_") or "PROXY" in name.upper()}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The real ones, as the command sets them up."""
    pytest.importorskip("onnx", reason="needs the embeddings extra")
    home = tmp_path_factory.mktemp("models")
    command = [sys.executable, "-m", "famulus", "memory", "setup", "embeddings"]
    subprocess.run(command, env=os.environ | HUB | {"FAMULUS_HOME": str(home)}, check=True)
    config = load_config(home, environ={})
    return {
        key: str(encoders.folder_of(config, getattr(config.settings.memory, key))) for key in ("embeddings", "reranker")
    }


async def test_a_missing_model_is_never_downloaded_and_words_still_work(setup, model, engine, session, caplog):
    model.script("ok")
    await setup.apply(engine, memory={"embeddings": encoders.DEFAULT_EMBEDDER, "reranker": encoders.DEFAULT_RERANKER})
    await session.run("apples")
    assert await recall(engine, Query("apple"))
    assert "words only" in caplog.text and not (setup.home / "cache" / "embeddings").exists()


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_other_words_and_languages_are_found_and_recalled(models, setup, engine, model):
    await setup.apply(engine, memory=models)
    model.always("ok")
    for text in SAID:
        await (await engine.new_session()).run(text)
    for question, answer in zip(("doctor medicine", "Wann geht unser Flug?", "编译器报了什么错？"), SAID, strict=True):
        assert (await recall(engine, Query(question)))[0].message.content == answer

    assert engine.shared(Meaning).is_ready
    for question in ("When does our plane depart?", "How tall is Mont Blanc?"):
        await (await engine.new_session()).run(question)
    assert SAID[1] in said(model.requests[-2]) and "earlier conversations" not in said(model.requests[-1])


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_converted_model_agrees_with_its_own_onnx_file(tmp_path):
    pytest.importorskip("onnx", reason="needs the embeddings extra")
    config = load_config(tmp_path, environ=HUB)
    names = ("sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2")
    ours, theirs = (encoders.Embedder(encoders.folder_of(config, encoders.fetch(config, name))) for name in names)
    assert all(ours.embed(text) @ theirs.embed(text) > 0.98 for text in (*SAID, "long " * 900))
    with pytest.raises(BadInput, match="not a reranker"):
        encoders.Reranker(encoders.folder_of(config, names[0]))


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_recall_on_the_shortest_conversation_of_locomo(eval_data, models, setup, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", setup.env["PYTHONPATH"])
    file = eval_data / "recall/conv-30.messages.jsonl"
    assert mean(shares_found(file, **models)) > mean(shares_found(file))
