"""Scrapy behind the door: `ADDONS = {"politeness_http.scrapy.Addon": 0}`, with the client's keywords in `POLITE`."""

from __future__ import annotations

import base64
import io
import re
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import Any, cast
from urllib.parse import quote, urlsplit

from pydispatch import dispatcher  # type: ignore[import-untyped]
from scrapy import Request, exceptions, signals
from scrapy.core import downloader
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import BodyFileResponse, Headers, Response
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.responsetypes import responsetypes
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.asyncio import create_looping_call, is_asyncio_available
from twisted.internet.defer import Deferred

from . import _native
from ._client import Client, unsaid
from ._door import Body, Hop, log, running_latch
from .errors import Failure

_EXCEPTIONS: dict[str, type[Exception]] = {
    "robots": exceptions.IgnoreRequest,
    "dns": exceptions.CannotResolveHostError,
    "connect": exceptions.DownloadConnectionRefusedError,
    "timeout": exceptions.DownloadTimeoutError,
    "incomplete": exceptions.ResponseDataLossError,
    "too_large": exceptions.DownloadCancelledError,
    "cancelled": exceptions.DownloadCancelledError,
}

_OVER_ALL = max(SETTINGS_PRIORITIES.values()) + 1
_USUAL_PAUSE = 2
_WINDOW = 10_000
"""The most requests that wait at the door."""
_SPARE = 3
"""How many of a site's requests wait at the door beside those in flight. The rest keep their priorities, and their
place in a JOBDIR, in the scheduler."""
_STEP_SECONDS, _GRACE_STEPS = 0.25, 4
"""When the spider closes, requests that have no answer after so many steps go back to the scheduler."""
_TRAILS = "_politeness_trails"

_LIFTED = {
    "AUTOTHROTTLE_ENABLED": False,
    "CONCURRENT_REQUESTS_PER_DOMAIN": _WINDOW,
    "DOWNLOAD_DELAY": 0,
    "DOWNLOAD_SLOTS": {},
    "RETRY_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
}


def _is_own(settings: BaseSettings, name: str) -> bool:
    return bool(settings.get(name) != getattr(default_settings, name, None))


class Addon:
    """Sends a crawl's HTTP requests through one client, in place of Scrapy's delays, retries and limits."""

    client: Client

    def __init__(self, spiders_delay: float = 0) -> None:
        self._spiders_delay = spiders_delay

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Addon:
        """Scrapy reads a spider's `download_delay` only after its add-ons."""
        return cls(float(getattr(crawler.spider or crawler.spidercls, "download_delay", 0)))

    def update_settings(self, settings: BaseSettings) -> None:
        """Opens the client. Scrapy's settings fill the gaps that `POLITE`, the variables and the config file leave."""
        given, delay = settings.getdict("POLITE"), max(settings.getfloat("DOWNLOAD_DELAY"), self._spiders_delay)
        defaults = {
            "user_agent": settings["USER_AGENT"] if _is_own(settings, "USER_AGENT") else None,
            "robots_agent": next(iter(re.findall(r"[\w-]+", settings["ROBOTSTXT_USER_AGENT"] or "")), None),
            # A site may have asked for it.
            "pause": delay if delay > _USUAL_PAUSE and "rate" not in given else None,
            "timeout": settings.getfloat("DOWNLOAD_TIMEOUT") or None,
            "max_size": settings.getint("DOWNLOAD_MAXSIZE"),
        }
        self.client = Client._over(given, defaults)
        if slots := settings.getdict("DOWNLOAD_SLOTS"):
            log.warning('DOWNLOAD_SLOTS is lifted; give the pace of %s in POLITE["hosts"]', ", ".join(slots))

        changes = {**_LIFTED, "USER_AGENT": self.client.user_agent, "CONCURRENT_REQUESTS": 256}
        if settings.getint("CONCURRENT_REQUESTS_PER_IP"):
            changes["CONCURRENT_REQUESTS_PER_IP"] = 0
        if not any(_is_own(settings, name) for name in ("DOWNLOADER", "SCHEDULER", "SCHEDULER_PRIORITY_QUEUE")):
            changes.update(DOWNLOADER=Downloader, SCHEDULER_PRIORITY_QUEUE=PriorityQueue, CONCURRENT_REQUESTS=_WINDOW)
        settings.setdict(changes, _OVER_ALL)
        settings["DOWNLOAD_HANDLERS"].update({"http": DownloadHandler, "https": DownloadHandler}, _OVER_ALL)


def _client_of(crawler: Crawler) -> Client:
    return next(addon.client for addon in crawler.addons.addons if isinstance(addon, Addon))


class _Closing(exceptions.DownloadCancelledError):
    """The spider closes, so a request that is safe to repeat waits no longer."""


class Downloader(downloader.Downloader):
    """Counts each site's requests from the moment at which they leave the scheduler."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._most = _client_of(crawler)._options.most_per_host + _SPARE
        self._sites: dict[Request, str] = {}
        self._counts: Counter[str] = Counter()
        self.on_room: list[Callable[[str], object]] = []
        """Each is told of a site whose request has ended."""
        self._has_job = bool(crawler.settings["JOBDIR"])
        self.put_off: set[str] = set()
        """The sites whose requests are left to the next run of the JOBDIR."""
        crawler.signals.connect(self._close_unfinished, signals.spider_idle)

    def _close_unfinished(self) -> None:
        if self.put_off:
            log.warning("the requests for %s are put off; run the same JOBDIR again later", ", ".join(self.put_off))
            raise exceptions.CloseSpider("deferred")

    def has_room(self, site: str) -> bool:
        """Whether the door could soon use another request for `site`."""
        return self._counts[site] < self._most and site not in self.put_off

    def can_give_back(self, request: Request) -> bool:
        """Whether a request is the scheduler's, and safe to make again."""
        return request in self._sites and request.method in ("GET", "HEAD")

    def expect(self, request: Request, site: str) -> None:
        """Counts a request until its `fetch` has ended."""
        if request not in self._sites:
            self._sites[request] = site
            self._counts[site] += 1

    def fetch(self, request: Request, *rest: Any) -> Deferred[Response | Request]:
        """Downloads a request, through the middlewares."""
        return super().fetch(request, *rest).addBoth(self._forget, request)

    def _forget(self, result: Any, request: Request) -> Any:
        if (site := self._sites.pop(request, None)) is not None:
            self._counts[site] -= 1
            if not self._counts[site]:
                del self._counts[site]
            failure = getattr(result, "value", None)
            is_put_off = self._has_job and isinstance(failure, Failure) and failure._is_put_off
            if is_put_off:
                self.put_off.add(site)
            if is_put_off or isinstance(failure, _Closing):
                return request.replace(dont_filter=True)
            for tell in self.on_room:
                tell(site)
        return result


class PriorityQueue(DownloaderAwarePriorityQueue):
    """Takes sites in turn, and keeps a site's requests in the scheduler while the door has enough of them."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._downloader = cast(Downloader, self.crawler.engine.downloader)
        self._turns = OrderedDict.fromkeys(self.pqueues)
        """The sites that may have both a request and room for it."""
        self._downloader.on_room.append(self._give_turn)

    def __len__(self) -> int:
        """Without the requests that are put off, so that the spider can close. They are still saved."""
        put_off = (self.pqueues.get(site, ()) for site in self._downloader.put_off)
        return super().__len__() - sum(map(len, put_off))

    def _give_turn(self, site: str) -> None:
        if site in self.pqueues:
            self._turns[site] = None

    def push(self, request: Request) -> None:
        """Queues a request under its site."""
        super().push(request)
        self._give_turn(self._downloader.get_slot_key(request))

    def pop(self) -> Request | None:
        """The next request of the next site that has room."""
        while self._turns:
            site, _ = self._turns.popitem(last=False)
            if self._downloader.has_room(site) and (request := self._pop_from(site)) is not None:
                self._downloader.expect(request, site)
                self._give_turn(site)
                return request
        return None

    def _pop_from(self, site: str) -> Request | None:
        # Scrapy's own `pop` looks at every site that it has, so it is shown only this one.
        others = self.pqueues
        self.pqueues = {site: others.pop(site)}
        try:
            return super().pop()
        finally:
            others.update(self.pqueues)
            self.pqueues = others


def _twisted_latch() -> tuple[Callable[[], object], Awaitable[object]]:
    from twisted.internet import reactor

    woken: Deferred[None] = Deferred()
    return lambda: reactor.callFromThread(lambda: None if woken.called else woken.callback(None)), woken


class DownloadHandler(BaseDownloadHandler):
    """Sends each hop through the door. Redirects and cookies stay with Scrapy; retries and decoding do not."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._client = _client_of(crawler)
        self._unsaid = unsaid(self._client, [])
        self._latch = running_latch if is_asyncio_available() else _twisted_latch
        self._wakers: dict[Request, Callable[[], object]] = {}
        self._closing_steps = 0
        self._watch = create_looping_call(self._end_waits)

    def _end_waits(self) -> None:
        """Scrapy has no signal for the start of its closing, which waits for every download."""
        self._closing_steps += not self.crawler.engine.running
        for wake in [*self._wakers.values()] if self._closing_steps > _GRACE_STEPS else ():
            wake()

    def _head_latch(self, request: Request) -> tuple[Callable[[], object], Awaitable[object]]:
        ours = self.crawler.engine.downloader
        if self._closing_steps > _GRACE_STEPS and isinstance(ours, Downloader) and ours.can_give_back(request):
            raise _Closing
        if not self._watch.running and self.crawler.engine.running:
            self._watch.start(_STEP_SECONDS, now=False)
        self._wakers[request], woken = self._latch()
        return self._wakers[request], woken

    async def close(self) -> None:
        """Closes the client."""
        if self._watch.running:
            self._watch.stop()
        self._client.close()

    async def download_request(self, request: Request) -> Response:
        """Makes one hop."""
        start, redirects = time.monotonic(), request.meta.get("redirect_times", 0)
        # The next hop inherits `meta`, and so do a retry and whatever the spider gives it to.
        trails = request.meta.get(_TRAILS, {})
        trail = trails.get(request.url) or trails.get(redirects)
        try:
            head, body = await self._client._door.relay_async(
                self._hop(request, trail), self._client, partial(self._head_latch, request)
            )
            request.meta["download_latency"] = time.monotonic() - start
            request.meta[_TRAILS] = {request.url: trail, redirects + 1: head.trail}
            with closing(body):
                return await self._response(request, head, body)
        except Failure as failure:
            self.crawler.stats.inc_value(f"politeness/failure/{failure.kind}")
            raise failure._also_in(_EXCEPTIONS, exceptions.DownloadFailedError) from None
        finally:
            self._wakers.pop(request, None)

    def _hop(self, request: Request, trail: str | None) -> Hop:
        meta, settings = request.meta, self.crawler.settings
        retries = 0 if meta.get("dont_retry") else meta.get("max_retry_times")
        timeout = meta.get("download_timeout")
        options = {
            "max_tries": None if retries is None else retries + 1,
            "timeout": timeout if timeout and timeout != settings.getfloat("DOWNLOAD_TIMEOUT") else None,
            "max_size": meta.get("download_maxsize"),
            "robots": False if meta.get("dont_obey_robotstxt") else None,
            "cache": "off" if meta.get("dont_cache") else None,
            "proxy": self._proxy(request),
        }
        watched = (signals.headers_received, signals.bytes_received)
        return Hop(
            request.method,
            request.url,
            headers=((name, value) for name, values in request.headers.items() for value in values),
            unsaid=self._unsaid,
            body=request.body,
            options=options,
            trail=trail,
            streams=bool(meta.get("body_file")) or any(map(self._has_receivers, watched)),
        )

    def _proxy(self, request: Request) -> str | None:
        """The request's proxy, with the password that Scrapy has moved to a header. robots.txt needs it too."""
        if not (proxy := request.meta.get("proxy")):
            return "" if "proxy" in request.meta else None
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        scheme, _, token = (request.headers.get("Proxy-Authorization") or b"").partition(b" ")
        if scheme == b"Basic":
            parts = parts._replace(netloc=f"{quote(base64.urlsafe_b64decode(token), safe=':')}@{parts.netloc}")
        return parts.geturl()

    def _has_receivers(self, signal: object) -> bool:
        return any(True for _ in dispatcher.getAllReceivers(self.crawler, signal))

    def _stop_at(self, signal: object, request: Request, **arguments: Any) -> exceptions.StopDownload | None:
        results = self.crawler.signals.send_catch_log(signal, request=request, spider=self.crawler.spider, **arguments)
        raised = (getattr(result, "value", None) for _, result in results)
        return next((error for error in raised if isinstance(error, exceptions.StopDownload)), None)

    async def _response(self, request: Request, head: _native.Head, body: Body) -> Response:
        headers, path = Headers(), request.meta.get("body_file")
        for name, value in head.headers:
            headers.appendlist(name, value)
        length = headers.get("Content-Length") or b""
        stop = self._stop_at(
            signals.headers_received, request, headers=headers, body_length=int(length) if length.isdigit() else None
        )
        with open(path, "wb") if path else io.BytesIO() as out:
            while not stop and (piece := await body.read_async(self._latch)):
                out.write(piece)
                stop = self._stop_at(signals.bytes_received, request, data=piece)
            content = out.getvalue() if isinstance(out, io.BytesIO) else b""

        flags = ["download_stopped"] * bool(stop) + ["cached"] * (head.source == "cache")
        protocol = "h2" if head.http_version == "2" else f"HTTP/{head.http_version}"
        common: dict[str, Any] = {"status": head.status, "headers": headers, "flags": flags, "protocol": protocol}
        response: Response
        if path:
            response = BodyFileResponse(url=request.url, body_file=path, **common)
        else:
            kind = responsetypes.from_args(headers=headers, url=request.url, body=content)
            response = kind(request.url, body=content, **common)
        if stop and stop.fail:
            stop.response = response
            raise stop
        return response
