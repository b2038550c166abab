"""requests behind the door. Make the session with `Client.requests_session`."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Mapping
from http.client import HTTPMessage
from types import SimpleNamespace
from typing import Any, cast

import requests
import urllib3
from requests import exceptions
from requests.adapters import BaseAdapter
from requests.cookies import extract_cookies_to_jar
from requests.sessions import merge_setting
from requests.structures import CaseInsensitiveDict
from requests.utils import (
    DEFAULT_CA_BUNDLE_PATH,
    default_headers,
    get_encoding_from_headers,
    select_proxy,
    should_bypass_proxies,
)

from . import _native
from ._client import Client, unsaid
from ._door import Body, Hop
from ._record import joined
from .errors import Failure, UsageError

_EXCEPTIONS: dict[str, type[Exception]] = {
    "dns": exceptions.ConnectionError,
    "connect": exceptions.ConnectionError,
    "protocol": exceptions.ConnectionError,
    "site_down": exceptions.ConnectionError,
    "tls": exceptions.SSLError,
    "timeout": exceptions.ReadTimeout,
    "unsent_timeout": exceptions.ConnectTimeout,
    "incomplete": exceptions.ChunkedEncodingError,
    "invalid_request": exceptions.InvalidURL,
}


_TRAIL = "politeness_trail"
"""It is kept among a request's hooks, which pass to its copies, such as the answer to a password challenge."""


def _translated(failure: Failure, request: requests.PreparedRequest) -> Exception:
    error: exceptions.RequestException = failure._also_in(_EXCEPTIONS, exceptions.RequestException)
    error.request = request
    return error


def _bytes(text: str | bytes, encoding: str) -> bytes:
    return text.encode(encoding) if isinstance(text, str) else bytes(text)


def _whole(body: Any) -> bytes:
    if hasattr(body, "read"):
        return b"".join(_bytes(piece, "utf-8") for piece in iter(lambda: body.read(1 << 20) or None, None))
    if isinstance(body, (str, bytes, bytearray, memoryview)):
        return _bytes(body, "utf-8")  # type: ignore[arg-type]
    return b"".join(_bytes(piece, "utf-8") for piece in body or ())


class _Raw(io.RawIOBase):
    """`Response.raw`: the decoded body, with as much of urllib3's response as requests and its users read."""

    version = 11

    def __init__(self, head: _native.Head, body: Body, request: requests.PreparedRequest) -> None:
        self._body, self._request, self._unread, self._position = body, request, memoryview(b""), 0
        self.status, self.reason, self.head = head.status, head.reason, head
        lines = head.headers
        self.headers = CaseInsensitiveDict(joined(lines))
        self._original_response = None
        if "set-cookie" in self.headers:
            message = HTTPMessage()
            for name, value in lines:
                message[name.decode()] = value.decode("latin-1")
            self._original_response = SimpleNamespace(msg=message)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read1(self, amt: int | None = None, decode_content: bool = True) -> bytes:
        try:
            unread = self._unread or memoryview(self._body.read())
        except Failure as failure:
            raise _translated(failure, self._request) from None
        piece = unread if amt is None or amt < 0 else unread[:amt]
        self._unread, self._position = unread[len(piece) :], self._position + len(piece)
        return bytes(piece)

    def stream(self, amt: int | None = None, decode_content: bool = True) -> Iterator[bytes]:
        while piece := self.read1(amt):
            yield piece

    def read(self, amt: int | None = None, decode_content: bool = True) -> bytes:
        if amt is None or amt < 0:
            return b"".join(self.stream())
        pieces = []
        while amt and (piece := self.read1(amt)):
            pieces.append(piece)
            amt -= len(piece)
        return b"".join(pieces)

    def readinto(self, buffer: Any) -> int:
        piece = self.read1(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._body.close()
        super().close()

    def release_conn(self) -> None:
        pass


class Adapter(BaseAdapter):
    """Sends each hop through the door. Redirects and cookies stay with requests; retries and decoding do not."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self.names_proxy = client._options.names_proxy
        self._unsaid = unsaid(client, default_headers().items())

    def send(
        self,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: bool | str = True,
        cert: Any = None,
        proxies: Mapping[str, str] | None = None,
    ) -> requests.Response:
        """Makes one hop. `timeout` limits connecting and silence, and not the wait for a turn."""
        if cert:
            raise UsageError("cert: the client sends no certificates of its own")
        if not isinstance(verify, bool) and verify not in (None, DEFAULT_CA_BUNDLE_PATH):
            raise UsageError("verify: give the certificates to the client, as Client(cacert=...)")
        url = request.url or ""
        if isinstance(timeout, urllib3.Timeout):
            timer = timeout.clone()
            timer.start_connect()
            timeout = tuple(map(timer.resolve_default_timeout, (timer.connect_timeout, timer.read_timeout)))
        connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
        proxy = select_proxy(url, dict(proxies)) if proxies else None
        if proxies and (direct := proxies.get("no_proxy")) and not proxy and should_bypass_proxies(url, direct):
            proxy = ""
        hop = Hop(
            request.method or "GET",
            url,
            headers=((_bytes(name, "ascii"), _bytes(value, "latin-1")) for name, value in request.headers.items()),
            unsaid=self._unsaid,
            body=_whole(request.body),
            options={
                "connect_timeout": connect,
                "stall_timeout": read,
                "proxy": proxy,
                "insecure": verify is False or None,
            },
            trail=cast("str | None", request.hooks.get(_TRAIL)),
            streams=bool(stream),
        )
        try:
            head, body = self._client._door.relay(hop, self._client)
        except Failure as failure:
            raise _translated(failure, request) from None
        response = requests.Response()
        response.raw = raw = _Raw(head, body, request)
        response.status_code, response.reason, response.headers = raw.status, raw.reason, raw.headers
        response.encoding = get_encoding_from_headers(response.headers)
        response.url, response.request, response.connection = url, request, self  # type: ignore[assignment]
        extract_cookies_to_jar(response.cookies, request, raw)
        return response

    def close(self) -> None:
        """The connections are the client's."""


class Session(requests.Session):
    """A session that has no way out but the door."""

    __attrs__ = [*requests.Session.__attrs__, "_adapter"]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._adapter = Adapter(client)
        self.adapters.update({"https://": self._adapter, "http://": self._adapter})
        self.headers["User-Agent"] = client._options.user_agent.decode("latin-1")

    def mount(self, prefix: str, adapter: BaseAdapter) -> None:
        """Mounts an adapter for another scheme. One for HTTP would go round the door, and is left out."""
        if "https://".startswith(prefix.lower()) or prefix.lower().startswith(("http:", "https:")):
            if hasattr(self, "_adapter"):
                warnings.warn(f"the adapter for {prefix!r} is not used; set retries on the Client", stacklevel=2)
        else:
            super().mount(prefix, adapter)

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """The door reads the proxy variables itself, and has its own certificates."""
        given = {"stream": stream, "verify": verify, "cert": cert}
        unset = {} if self.trust_env or self._adapter.names_proxy else {"all": ""}
        # To the door, it is the empty name that means no proxy.
        proxies = {name: proxy or "" for name, proxy in {**unset, **self.proxies, **(proxies or {})}.items()}
        return {name: merge_setting(value, getattr(self, name)) for name, value in given.items()} | {"proxies": proxies}

    def rebuild_proxies(self, prepared_request: requests.PreparedRequest, proxies: Any) -> Any:
        """The door gives a proxy its password."""
        return proxies

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Tells the door where a redirect has come from, so that keys stay with their origin."""
        super().rebuild_auth(prepared_request, response)
        if isinstance(response.raw, _Raw):
            prepared_request.hooks = {**prepared_request.hooks, _TRAIL: cast(Any, response.raw.head.trail)}
