"""One process's session, and the waiting for it: by threads, by tasks, and for bodies."""

from __future__ import annotations

import itertools
import logging
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any
from urllib.parse import urlsplit

from . import _native, _options
from .errors import LocalError, UsageError

log = logging.getLogger("politeness_http")

STEP_MS = 50
"""A thread waits so long at a time. Python handles signals in between."""

IDLE_SECONDS = 1
"""A body that has not been read for so long makes way for other requests to its site."""

ENDLESS_SECONDS = 120
"""One of no stated length that is still coming after so long is taken for endless, as a stream of events is at once."""

Latch = Callable[[], tuple[Callable[[], object], Awaitable[object]]]
"""Makes something to await, and a function with which any thread ends that wait."""


def running_latch() -> tuple[Callable[[], object], Awaitable[object]]:
    """The `Latch` of trio or asyncio, whichever runs this task."""
    if (trio := sys.modules.get("trio")) and trio.lowlevel.in_trio_task():
        event, token = trio.Event(), trio.lowlevel.current_trio_token()
        return lambda: token.run_sync_soon(event.set), event.wait()
    import asyncio

    loop = asyncio.get_running_loop()
    future = loop.create_future()
    return lambda: loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(None)), future


class Door:
    """A session, with the thread that passes its news on to tasks and to `logging`."""

    def __init__(self, options: _native.Options, cookies: _native.Cookies | None, home: str | None) -> None:
        self._bell = _native.Bell()
        self.session = _native.Session(options, self._bell, cookies, home)
        self._has_one_slot = options.most_per_host == 1
        self._tokens = itertools.count(1)
        self._wakers: dict[int, Callable[[], object]] = {}
        self.waiting: dict[_native.Call | _native.Run, str | None] = {}
        """The URLs of the calls that wait for a head; `None` for a run, which may want any."""
        self._bodies: dict[int, weakref.ref[Body]] = {}
        self._is_open = True
        threading.Thread(target=self._pass_news_on, name="politeness news", daemon=True).start()

    def close(self) -> None:
        """Cancels what is under way, and saves what is to be saved."""
        self._is_open = False
        try:
            for work in [*self.waiting.copy(), *self._open_bodies()]:
                work.close()
        finally:
            self._bell.ring(0)
            self.session.close()
            self._tell(0)
            for wake in self._wakers.copy().values():
                _call(wake)

    def wait(self, call: _native.Call) -> Any:
        """The next item of `call`."""
        while (item := call.wait(STEP_MS)) is None:
            pass
        return item

    async def wait_async(self, call: _native.Call, latch: Latch) -> Any:
        """As `wait`, for a task."""
        token = next(self._tokens)
        try:
            while (item := call.poll()) is None:
                self._wakers[token], woken = latch()
                if (item := call.poll(self._bell, token)) is not None:
                    # trio's is a coroutine, which complains if it is only dropped.
                    getattr(woken, "close", bool)()
                    break
                await woken
            return item
        finally:
            self._wakers.pop(token, None)

    @contextmanager
    def _beginning(self, call: _native.Call, url: str) -> Iterator[None]:
        """Around the wait for the first item of `call`, which is cancelled if the wait is."""
        self.waiting[call] = url
        try:
            yield
        except BaseException:
            call.close()
            raise
        finally:
            del self.waiting[call]

    def begin(self, call: _native.Call, url: str) -> Any:
        """The first item of `call`."""
        with self._beginning(call, url):
            while (item := call.wait(STEP_MS)) is None:
                self._refuse_to_wait_for_ever(url)
            return item

    def _refuse_to_wait_for_ever(self, url: str) -> None:
        now = time.monotonic()
        for body in self._open_bodies() if self._has_one_slot else ():
            if body.reader == threading.get_ident() and body.is_endless(now) and _host(body.url) == _host(url):
                raise UsageError(
                    f"{_host(url)} gets one request at a time, and this thread's stream from it does not end; "
                    "give Client(per_host=2), or close the stream first"
                )

    def watch(self, body: Body) -> None:
        """Has `body` spooled if it gets in the way, and closed with the session."""
        token, bodies = next(self._tokens), self._bodies
        bodies[token] = weakref.ref(body, lambda _: bodies.pop(token, None))

    def relay(self, hop: Hop, owner: object) -> tuple[_native.Head, Body]:
        """Makes one request for another library. `owner` is kept alive until its body is read."""
        call = hop.start(self.session)
        head = self.begin(call, hop.url)
        return head, Body(self, call, head, owner)

    async def relay_async(self, hop: Hop, owner: object, latch: Latch) -> tuple[_native.Head, Body]:
        """As `relay`, for a task."""
        call = hop.start(self.session)
        with self._beginning(call, hop.url):
            head = await self.wait_async(call, latch)
        return head, Body(self, call, head, owner)

    def _open_bodies(self) -> list[Body]:
        return [body for ref in self._bodies.copy().values() if (body := ref())]

    def _tell(self, milliseconds: int) -> None:
        tokens, lines = self._bell.wait(milliseconds)
        for token in tokens:
            _call(self._wakers.get(token))
        for level, line in lines:
            log.log(level, "%s", line)

    def _pass_news_on(self) -> None:
        look_at = 0.0
        while self._is_open:
            self._tell(max(0, round((look_at - time.monotonic()) * 1000)))
            if (now := time.monotonic()) >= look_at:
                look_at = now + (0.002 if self._make_way(now) else IDLE_SECONDS / 2)

    def _make_way(self, now: float) -> bool:
        """An unread body keeps its site's slot, for which its own reader may be waiting. Says whether any moved."""
        idle = [body for body in self._open_bodies() if body.is_idle(now)]
        wanted = {url and _host(url) for url in self.waiting.copy().values()} if idle else set()
        return sum(body.spool() for body in idle if None in wanted or _host(body.url) in wanted) > 0


def _call(wake: Callable[[], object] | None) -> None:
    # The task's event loop may have been closed.
    with suppress(RuntimeError):
        if wake:
            wake()


def _host(url: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(url).hostname
    return ""


class Hop:
    """One request of a library that follows redirects and keeps cookies itself."""

    __slots__ = ("_arguments", "url")

    def __init__(
        self,
        method: str,
        url: str,
        *,
        headers: Iterable[tuple[bytes, bytes]],
        unsaid: Container[tuple[bytes, bytes]],
        body: bytes,
        options: Mapping[str, object],
        trail: str | None,
        streams: bool,
    ) -> None:
        self.url = url
        said = [(name, value) for name, value in headers if (name.lower(), value) not in unsaid]
        self._arguments = _options.line({"url": url, **options}), method, said, body, trail, streams

    def start(self, session: _native.Session) -> _native.Call:
        """The call that makes it."""
        return session.relay(*self._arguments)


class Body:
    """A body, read in pieces by one reader at a time."""

    def __init__(self, door: Door, call: _native.Call, head: _native.Head, owner: object) -> None:
        self.url, self.reader, self._head = head.url, threading.get_ident(), head
        self._door, self._call, self._owner = door, call, owner
        self._reading = threading.Lock()
        self._last_read: float | None = time.monotonic()
        """`None` once the call has given all."""
        self._file: IO[bytes] | None = None
        self._spooled = self._unspooled = 0
        self._fault: Exception | None = None
        door.watch(self)

    def read(self) -> bytes:
        """The next piece, which is empty at the end."""
        with self._reading:
            return self._unspool() or self._note(self._door.wait(self._call))

    async def read_async(self, latch: Latch) -> bytes:
        """As `read`, for a task."""
        if not self._reading.acquire(timeout=10):
            raise RuntimeError("two tasks are reading one body")
        try:
            return self._unspool() or self._note(await self._door.wait_async(self._call, latch))
        finally:
            self._reading.release()

    def close(self) -> None:
        """Cancels the rest."""
        self._last_read = None
        self._call.close()
        if file := self._file:
            self._file = None
            file.close()

    def is_idle(self, now: float) -> bool:
        """Whether more is to come, and nobody seems to be reading."""
        return self._last_read is not None and now - self._last_read > IDLE_SECONDS

    def is_endless(self, now: float) -> bool:
        """Whether it lies unread, and its end is not to be waited for."""
        if not self.is_idle(now):
            return False
        headers = dict(self._head.headers)
        is_events = headers.get(b"content-type", b"").startswith(b"text/event-stream")
        return b"content-length" not in headers and (is_events or self.is_idle(now - ENDLESS_SECONDS))

    def spool(self) -> bool:
        """Moves some of what has come to a temporary file, and says whether there was any."""
        if not self._reading.acquire(blocking=False):
            return False
        start, piece = self._spooled, None
        try:
            while self._spooled - start < 4 << 20 and (piece := self._call.poll()):
                self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                file.seek(self._spooled)
                file.write(piece)
                file.flush()
                self._spooled += len(piece)
            if piece == b"":
                self._last_read = None
        except Exception as error:
            is_local = isinstance(error, OSError)
            self._fault = LocalError(f"cannot set an unread body aside: {error}; check TMPDIR") if is_local else error
            self._last_read = None
            self._call.close()
        finally:
            self._reading.release()
        return self._spooled > start

    def _unspool(self) -> bytes:
        if (file := self._file) and self._unspooled < self._spooled:
            file.seek(self._unspooled)
            piece = file.read(min(self._spooled - self._unspooled, 1 << 17))
            self._unspooled += len(piece)
            return piece
        if self._fault:
            raise self._fault
        return b""

    def _note(self, piece: bytes) -> bytes:
        self._last_read = time.monotonic() if piece else None
        return piece
