"""Search by meaning: the messages' vectors, and a second look at the best results."""

import asyncio
import logging
from collections.abc import Sequence

from famulus.core.errors import BadInput, NotFound
from famulus.engine.engine import Engine
from famulus.features.memory.recall.encoders import Embedder, Reranker, folder_of
from famulus.journal.records import NOBODYS, Space
from famulus.journal.search_index import SearchIndex
from famulus.support.extras import MissingExtra

logger = logging.getLogger(__name__)

BATCH, BLOCK, NEAREST = 128, 8192, 200
_INDEXED = Space("search", str, NOBODYS)
_OUT_OF_ORDER = (NotFound, BadInput, MissingExtra)


class Meaning:
    """Holds the models and the vectors, from the first search on."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._index = engine, SearchIndex(engine.journal.db)
        self._lock = asyncio.Lock()
        self._model = ""
        self._embedder: Embedder | None = None
        self._seqs: list[int] = []
        self._vectors = bytearray()
        self._background: asyncio.Task[None] | None = None
        self._reranker: tuple[str, Reranker] | None = None
        self._is_caught_up = False

    @property
    def is_ready(self) -> bool:
        """Whether a search with both models would answer at once."""
        settings = self._engine.config.settings.memory
        loaded = (self._model, self._reranker and self._reranker[0]) == (settings.embeddings, settings.reranker)
        return loaded and self._is_caught_up

    async def catch_up(self) -> None:
        while await self._advance():
            pass

    async def odds(self, question: str, texts: Sequence[str]) -> list[float]:
        """The log odds that each text answers the question. Empty without a reranker that works."""
        try:
            reranker = await self.load_reranker()
        except _OUT_OF_ORDER as error:
            logger.warning("Searching without the reranker: %s", error)
            return []
        return await asyncio.to_thread(reranker.scores, question, texts) if reranker else []

    async def load_reranker(self) -> Reranker | None:
        async with self._lock:
            config = self._engine.config
            if not (model := config.settings.memory.reranker):
                return None
            if not self._reranker or self._reranker[0] != model:
                self._reranker = model, await asyncio.to_thread(Reranker, folder_of(config, model))
            return self._reranker[1]

    async def similar(self, text: str) -> dict[int, float]:
        """The nearest messages, scored up to 1. If the model is out of order, search goes on by words alone."""
        try:
            if await self._advance() and (not self._background or self._background.done()):
                self._background = self._engine.spawn(self.catch_up(), "embedding messages")
        except _OUT_OF_ORDER as error:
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
            self._is_caught_up = len(messages) < BATCH
            return not self._is_caught_up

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
        floor = max(embedder.unrelated, float(cosines[nearest[-1]]) if len(nearest) == NEAREST else 0)
        span = float(cosines[nearest[0]]) - floor
        return {self._seqs[row]: (float(cosines[row]) - floor) / span for row in nearest if cosines[row] > floor}
