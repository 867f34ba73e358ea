"""Search by meaning, with a small local model. It needs the `embeddings` extra."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.engine.engine import Engine
from famulus.journal.records import NOBODYS, Space
from famulus.journal.search_index import SearchIndex
from famulus.support.extras import MissingExtra, needs_extra
from famulus.support.text import well_formed

if TYPE_CHECKING:
    from numpy.typing import NDArray

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model.onnx")
BATCH, BLOCK, NEAREST, MAX_TOKENS = 128, 8192, 200, 256
TOGETHER = 4
"""Texts of like length that pass through the model at once, which is quicker than one by one."""
UNRELATED = 0.2
"""The cosine below which two texts have nothing in common."""
_INDEXED = Space("search", str, NOBODYS)


def folder_of(config: Config, model: str) -> Path:
    """A model is a folder, or a name on huggingface.co that was downloaded."""
    if model.startswith(("/", "~")):
        return Path(model).expanduser()
    return config.home.cache / "embeddings" / model.replace("/", "--")


def fetch(config: Config, model: str) -> str:
    """Download a model unless it is a folder, and try it. Returns the value for `memory.embeddings`."""
    if model.startswith(("/", "~", ".")) or Path(model).is_dir():
        model = str(Path(model).expanduser().resolve())
    else:
        with needs_extra("embeddings"):
            from huggingface_hub import hf_hub_download
        for name in FILES:
            try:
                hf_hub_download(
                    model,
                    name,
                    local_dir=folder_of(config, model),
                    endpoint=config.env.get("HF_ENDPOINT"),
                    token=config.env.get("HF_TOKEN", False),
                )
            except Exception as error:  # the hub's own, and those of whichever HTTP library it uses
                raise NotFound(f"{name} of {model} could not be downloaded: {error}") from error
    Embedder(folder_of(config, model)).embed("A test.")
    return model


class Embedder:
    def __init__(self, folder: Path) -> None:
        with needs_extra("embeddings"):
            import onnxruntime
            from tokenizers import Tokenizer

        if missing := [name for name in FILES if not (folder / name).exists()]:
            raise NotFound(f"{folder / missing[0]} is missing. Run `famulus memory setup embeddings`.")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        try:
            tokenizer = Tokenizer.from_file(str(folder / FILES[0]))
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
            self._model = onnxruntime.InferenceSession(folder / FILES[1], options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library has a narrower class
            raise BadInput(
                f"The model in {folder} cannot be loaded: {error}. Delete it and set it up again."
            ) from error

    def embed(self, text: str) -> "NDArray[Any]":
        """Of length 1."""
        vector: NDArray[Any] = self._vectors([self._tokens(text)])[0]
        return vector

    def pack(self, messages: Sequence[tuple[int, str]]) -> list[tuple[int, bytes]]:
        """A byte for each dimension. Few exceed a half, so that is the scale."""
        by_length = sorted(((seq, self._tokens(text)) for seq, text in messages), key=lambda pair: len(pair[1]))
        packed: list[tuple[int, bytes]] = []
        for start in range(0, len(by_length), TOGETHER):
            seqs, texts = zip(*by_length[start : start + TOGETHER], strict=True)
            packed += zip(
                seqs, map(bytes, (self._vectors(texts) * 254).clip(-127, 127).round().astype("int8")), strict=True
            )
        return sorted(packed)

    def _tokens(self, text: str) -> list[int]:
        # The calls that switch padding off differ between versions of the tokenizer, so it is cut off here.
        encoded = self._tokenizer.encode(well_formed(text[: MAX_TOKENS * 8]))
        return list(encoded.ids[: min(sum(encoded.attention_mask), MAX_TOKENS)])

    def _vectors(self, texts: Sequence[list[int]]) -> "NDArray[Any]":
        import numpy as np

        ids, mask = np.zeros((2, len(texts), max(map(len, texts))), dtype=np.int64)
        for row, text in enumerate(texts):
            ids[row, : len(text)], mask[row, : len(text)] = text, 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._model.run(None, {input.name: given[input.name] for input in self._model.get_inputs()})[0]
        totals = tokens.sum(axis=1, where=mask[..., None] > 0)
        vectors: NDArray[Any] = totals / np.linalg.norm(totals, axis=1, keepdims=True)
        return vectors


class Meaning:
    """Holds the model and the vectors, from the first search on."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._index = engine, SearchIndex(engine.journal.db)
        self._lock = asyncio.Lock()
        self._model = ""
        self._embedder: Embedder | None = None
        self._seqs: list[int] = []
        self._vectors = bytearray()
        self._background: asyncio.Task[None] | None = None

    async def catch_up(self) -> None:
        while await self._advance():
            pass

    async def similar(self, text: str) -> dict[int, float]:
        """The nearest messages, scored up to 1. If the model is out of order, search goes on by words alone."""
        try:
            if await self._advance() and (not self._background or self._background.done()):
                self._background = self._engine.spawn(self.catch_up(), "embedding messages")
        except (NotFound, BadInput, MissingExtra) as error:
            logger.warning("Searching by words only: %s", error)
            return {}
        async with self._lock:
            embedder = await self._load()
            while rows := await self._index.vectors(self._seqs[-1] if self._seqs else 0, BLOCK):
                self._seqs += [seq for seq, _ in rows]
                self._vectors += b"".join(vector for _, vector in rows)
            return await asyncio.to_thread(self._nearest, embedder, text) if self._seqs else {}

    async def _advance(self) -> bool:
        """Embed one batch. True if there may be more."""
        async with self._lock:
            embedder = await self._load()
            if messages := await self._index.without_vectors(BATCH):
                await self._index.add_vectors(await asyncio.to_thread(embedder.pack, messages))
            return len(messages) == BATCH

    async def _load(self) -> Embedder:
        config = self._engine.config
        model = config.settings.memory.embeddings
        if not self._embedder or model != self._model:
            self._embedder = await asyncio.to_thread(Embedder, folder_of(config, model))
            self._model, self._seqs, self._vectors = model, [], bytearray()
            indexed = self._engine.journal.space(_INDEXED)
            if await indexed.get("model") != model:
                await self._index.drop_vectors()
                await indexed.put("model", model)
        return self._embedder

    def _nearest(self, embedder: Embedder, text: str) -> dict[int, float]:
        import numpy as np

        query = embedder.embed(text) / 254
        matrix = np.frombuffer(self._vectors, dtype=np.int8).reshape(len(self._seqs), -1)
        cosines = np.concatenate([matrix[row : row + BLOCK] @ query for row in range(0, len(matrix), BLOCK)])
        nearest = np.argsort(-cosines)[:NEAREST]
        floor = max(UNRELATED, float(cosines[nearest[-1]])) if len(nearest) == NEAREST else UNRELATED
        span = float(cosines[nearest[0]]) - floor
        return {self._seqs[row]: (float(cosines[row]) - floor) / span for row in nearest if cosines[row] > floor}
