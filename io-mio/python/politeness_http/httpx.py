"""httpx behind the door. Make its clients with `Client.httpx_client` and `Client.httpx_async_client`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from . import _native
from ._client import Client, unsaid
from ._door import Body, Hop, running_latch
from .errors import Failure, UsageError

_EXCEPTIONS: dict[str, type[Exception]] = {
    "dns": httpx.ConnectError,
    "connect": httpx.ConnectError,
    "tls": httpx.ConnectError,
    "site_down": httpx.ConnectError,
    "timeout": httpx.ReadTimeout,
    "unsent_timeout": httpx.ConnectTimeout,
    "protocol": httpx.RemoteProtocolError,
    "incomplete": httpx.RemoteProtocolError,
    "invalid_request": httpx.LocalProtocolError,
}

# Arguments that would go round the door, or that it would have to ignore.
_INSTEAD = {
    "transport": "its retries are the Client's max_tries",
    "mounts": "give each host its proxy in Client(hosts=...)",
    "proxy": "give it as Client(proxy=...)",
    "cert": "the client sends no certificates of its own",
    "verify": "give the certificates as Client(cacert=...)",
}

# httpx copies a request's extensions to the next hop.
_TRAIL, _WHOLE = "politeness_trail", "politeness_whole"


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise failure._also_in(_EXCEPTIONS, httpx.RequestError) from None


class _Stream(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, body: Body) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        with _translating():
            yield from iter(self._body.read, b"")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _translating():
            while piece := await self._body.read_async(running_latch):
                yield piece

    def close(self) -> None:
        self._body.close()

    async def aclose(self) -> None:
        self._body.close()


class Transport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Sends each hop through the door. Redirects and cookies stay with httpx; retries and decoding do not."""

    def __init__(self, client: Client, *, verify: bool = True, trust_env: bool = True) -> None:
        self._client, self._insecure = client, verify is False or None
        self._proxy = None if trust_env or client._options.names_proxy else ""
        self._unsaid = unsaid(client, httpx.Client(transport=self).headers.items())

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """Makes one hop. Its timeouts limit connecting and silence, and not the wait for a turn."""
        hop = self._hop(request, request.read())
        with _translating():
            return _response(request, *self._client._door.relay(hop, self._client))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """As `handle_request`. Cancelling the task cancels the request."""
        hop = self._hop(request, await request.aread())
        with _translating():
            return _response(request, *await self._client._door.relay_async(hop, self._client, running_latch))

    def _hop(self, request: httpx.Request, body: bytes) -> Hop:
        timeout = request.extensions.get("timeout", {})
        return Hop(
            request.method,
            str(request.url),
            headers=request.headers.raw,
            unsaid={*self._unsaid, (b"host", request.url.netloc)},
            body=body,
            options={
                "connect_timeout": timeout.get("connect"),
                "stall_timeout": timeout.get("read"),
                "insecure": self._insecure,
                "proxy": self._proxy,
            },
            trail=request.extensions.get(_TRAIL),
            streams=not request.extensions.get(_WHOLE),
        )


def _response(request: httpx.Request, head: _native.Head, body: Body) -> httpx.Response:
    if httpx.codes.is_redirect(head.status):
        request.extensions = {**request.extensions, _TRAIL: head.trail}
    extensions = {"http_version": f"HTTP/{head.http_version}".encode(), "reason_phrase": head.reason.encode()}
    return httpx.Response(head.status, headers=head.headers, stream=_Stream(body), extensions=extensions)


def _behind(client: Client, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an httpx client that has the door as its transport, name and time limits."""
    for name, instead in _INSTEAD.items():
        if not isinstance(arguments.get(name), (bool, type(None))):
            raise UsageError(f"{name}: the Client makes the connections; {instead}")
    headers = httpx.Headers([(b"User-Agent", client._options.user_agent)])
    headers.update(arguments.get("headers"))
    transport = Transport(
        client, verify=arguments.get("verify") is not False, trust_env=arguments.get("trust_env", True)
    )
    return {"timeout": None, **arguments, "headers": headers, "transport": transport}


class SyncClient(httpx.Client):
    """An `httpx.Client` behind the door."""

    def __init__(self, client: Client, **arguments: Any) -> None:
        super().__init__(**_behind(client, arguments))

    def send(self, request: httpx.Request, *, stream: bool = False, **arguments: Any) -> httpx.Response:
        """Tells the door whether the body is wanted whole, since a cut one can then be tried again."""
        request.extensions = {**request.extensions, _WHOLE: not stream}
        return super().send(request, stream=stream, **arguments)


class AsyncClient(httpx.AsyncClient):
    """An `httpx.AsyncClient` behind the door."""

    def __init__(self, client: Client, **arguments: Any) -> None:
        super().__init__(**_behind(client, arguments))

    async def send(self, request: httpx.Request, *, stream: bool = False, **arguments: Any) -> httpx.Response:
        """As `SyncClient.send`."""
        request.extensions = {**request.extensions, _WHOLE: not stream}
        return await super().send(request, stream=stream, **arguments)
