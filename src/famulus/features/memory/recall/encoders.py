"""The two small local models of search. They need the `embeddings` extra."""

import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.support.extras import needs_extra
from famulus.support.text import well_formed

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_EMBEDDER = "ibm-granite/granite-embedding-107m-multilingual"
DEFAULT_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
MAX_TOKENS = 256
_TOKENIZER, _MODEL = "tokenizer.json", "onnx/model.onnx"
_POOLING, _WEIGHTS = "1_Pooling/config.json", "model.safetensors"
_UNRELATED = ("The train was late again.", "Add two eggs to the flour.", "She plays the violin.", "Prices fell in May.")


def folder_of(config: Config, model: str) -> Path:
    """A model is a folder, or a name on huggingface.co that was downloaded."""
    if model.startswith(("/", "~")):
        return Path(model).expanduser()
    return config.home.cache / "embeddings" / model.replace("/", "--")


def fetch(config: Config, model: str) -> str:
    """Download a model unless it is a folder, or is here already. Returns the value for its setting."""
    if model.startswith(("/", "~", ".")) or Path(model).is_dir():
        return str(Path(model).expanduser().resolve())
    if ((folder := folder_of(config, model)) / _MODEL).exists():
        return model
    with needs_extra("embeddings"):
        from huggingface_hub import HfApi

        from famulus.features.memory.recall.conversion import convert

    hub = HfApi(config.env.get("HF_ENDPOINT"), config.env.get("HF_TOKEN", False))
    try:
        offered = hub.list_repo_files(model)
        pooling = [_POOLING] if _POOLING in offered else []
        for name in (_TOKENIZER, *pooling, *(("config.json", _WEIGHTS) if _WEIGHTS in offered else (_MODEL,))):
            hub.hf_hub_download(model, name, local_dir=folder)
    except Exception as error:  # the hub's own, and those of whichever HTTP library it uses
        raise NotFound(f"{model} could not be downloaded: {error}") from error
    if _WEIGHTS in offered:
        convert(folder / "config.json", folder / _WEIGHTS, folder / _MODEL)
        (folder / _WEIGHTS).unlink()
    return model


class _Encoder:
    def __init__(self, folder: Path) -> None:
        with needs_extra("embeddings"):
            import onnxruntime
            from tokenizers import Tokenizer

        if missing := [name for name in (_TOKENIZER, _MODEL) if not (folder / name).exists()]:
            raise NotFound(f"{folder / missing[0]} is missing. Run `famulus memory setup embeddings`.")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        try:
            tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
            self._tokenizer: Any = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
            self._model = onnxruntime.InferenceSession(folder / _MODEL, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a narrower class
            raise BadInput(
                f"The model in {folder} cannot be loaded: {error}. Delete it and set it up again."
            ) from error

    def _run(self, *texts: str) -> "NDArray[Any]":
        """On one text, or on a pair."""
        import numpy as np

        encoded = self._tokenizer.encode(*(well_formed(text[: MAX_TOKENS * 8]) for text in texts))
        # The calls that switch padding off differ between versions of the tokenizer, so it is cut off here.
        length = sum(encoded.attention_mask)
        kept = [*range(min(length, MAX_TOKENS) - 1), length - 1]
        ids, kinds = (np.array([values], np.int64)[:, kept] for values in (encoded.ids, encoded.type_ids))
        given = {"input_ids": ids, "token_type_ids": kinds, "attention_mask": np.ones_like(ids)}
        outputs = self._model.run(None, {input.name: given[input.name] for input in self._model.get_inputs()})
        return np.asarray(outputs[0][0])


class Embedder(_Encoder):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if self._run("A test.").ndim != 2:
            raise BadInput(f"The model in {folder} is not an embedding model.")
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
        self._by_first_token = bool(pooling.get("pooling_mode_cls_token"))
        scores = [float(one @ other) for one, other in combinations(map(self.embed, _UNRELATED), 2)]
        usual = sum(scores) / len(scores)
        self.unrelated = usual + (1 - usual) / 5
        """The cosine below which two texts have nothing in common. It differs widely between models."""

    def embed(self, text: str) -> "NDArray[Any]":
        """Of length 1."""
        states = self._run(text)
        vector: NDArray[Any] = states[0] if self._by_first_token else states.mean(axis=0)
        vector /= (vector @ vector) ** 0.5
        return vector

    def pack(self, messages: Sequence[tuple[int, str]]) -> list[tuple[int, bytes]]:
        """A byte for each dimension. Few exceed a half, so that is the scale."""
        return [(seq, bytes((self.embed(text) * 254).clip(-127, 127).round().astype("int8"))) for seq, text in messages]


class Reranker(_Encoder):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if self._run("A test?", "A test.").shape != (1,):
            raise BadInput(f"The model in {folder} is not a reranker.")

    def scores(self, question: str, texts: Sequence[str]) -> list[float]:
        """The log odds that each text answers the question."""
        return [float(self._run(question[:MAX_TOKENS], text)[0]) for text in texts]
