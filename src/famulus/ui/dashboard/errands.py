"""A step that outlasts its request, such as a download or the scanning of a QR code. Its page shows how it stands."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial

from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.models.sign_in import Paste, Show
from famulus.ui.dashboard.language import Language

BUG = "That failed because of a bug in Famulus. logs/errors.log has the details."


class Errand:
    def __init__(self, engine: Engine, work: Callable[["Errand"], Awaitable[str]]) -> None:
        """`work` gives the words for its success."""
        self.id = secrets.token_hex(8)
        self.text = self.link = self.question = self.outcome = self.error = ""
        self.done = self.total = 0
        self._engine, self._loop = engine, asyncio.get_running_loop()
        self._answers: asyncio.Queue[str] = asyncio.Queue()
        self._asking: Future[str] | None = None
        self._has_news = asyncio.Event()
        self.task = engine.spawn(self._run(work), "a step on the Connections page")
        self.task.add_done_callback(lambda _: self._has_news.set())

    def show(self, text: str, link: str = "") -> None:
        """From any thread."""
        self.text, self.link = text, link
        self._loop.call_soon_threadsafe(self._has_news.set)

    def progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    async def ask(self, question: str) -> str:
        self.question = question
        try:
            return await self._answers.get()
        finally:
            self.question = ""

    def ways_to_sign_in(self, _: Language, notice: str = "") -> tuple[Show, Paste]:
        def show(url: str, code: str) -> None:
            words = _("Sign in there with the code {code}.", code=code) if code else _("Sign in there.")
            self.show(f"{notice}\n{words}".strip(), url)

        return show, partial(self.ask, _("If it ends at a page that does not load, paste that page's address"))

    def ask_from_thread(self, question: str) -> str:
        self._asking = asyncio.run_coroutine_threadsafe(self.ask(question), self._loop)
        return self._asking.result()

    def stop_asking(self) -> None:
        """Frees the thread that waits for an answer."""
        if self._asking:
            self._asking.cancel()

    def answer(self, text: str) -> None:
        if self.question:
            self.question = ""
            self._answers.put_nowait(text)

    async def first_news(self) -> None:
        """Returns once it has ended or has something to show."""
        await self._has_news.wait()

    async def _run(self, work: Callable[["Errand"], Awaitable[str]]) -> None:
        try:
            self.outcome = await work(self)
        except (FamulusError, OSError) as error:
            self.error = self._engine.redactor.redact(str(error))
        except Exception:
            self.error = BUG
            raise
