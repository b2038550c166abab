"""What can go wrong. Each kind of failure in a record has a subclass of `Failure`."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._record import Record


class Error(Exception):
    """The base of all errors of this package."""


class UsageError(Error, ValueError):
    """A bad option, or a file or store that one names cannot be used."""


class LocalError(Error, OSError):
    """A fault of this machine, such as a full disk."""


class InternalError(Error):
    """A bug in this package."""


class Failure(Error):
    """A request did not succeed. Its message holds no secret."""

    kind: str = ""
    """The name that records have for it."""
    status: int | None = None
    """What the server answered, if it did."""
    retry_at: datetime | None = None
    """When a site that has put us off may be asked again."""
    checks: Mapping[str, str] = {}
    """The checks that rejected the response."""
    record: Record | None = None
    """The request's record, with any body of the error. A stream, or another library's request, has none."""

    _is_unsent_timeout = False
    _is_put_off = False
    _foreign: tuple[type[Exception], ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _new, (self.kind, self._foreign, str(self)), self.__dict__

    def _also_in(self, by_kind: Mapping[str, type[Exception]], usual: type[Exception]) -> Any:
        """This failure, as an instance of another library's exception too. That may have one for `unsent_timeout`."""
        foreign = by_kind.get("unsent_timeout") if self._is_unsent_timeout else None
        both = _new(self.kind, (foreign or by_kind.get(self.kind, usual),), str(self))
        both.__dict__.update(self.__dict__)
        return both


class HTTPError(Failure):
    """The status is no success."""

    kind = "http"


class RobotsDisallowed(Failure):
    """robots.txt forbids the URL."""

    kind = "robots"


class RobotsUnreachable(Failure):
    """robots.txt answered 429 or 5xx, so nothing is allowed."""

    kind = "robots_unreachable"


class DNSError(Failure):
    """The name could not be looked up."""

    kind = "dns"


class ConnectError(Failure):
    """The connection could not be made, or broke before an answer."""

    kind = "connect"


class TLSError(Failure):
    """The certificate or the TLS negotiation is unacceptable."""

    kind = "tls"


class Timeout(Failure):
    """A try took longer than one of its time limits."""

    kind = "timeout"


class DeadlineExceeded(Failure):
    """The request could not end by its deadline."""

    kind = "deadline"


class ProtocolError(Failure):
    """The answer is not valid HTTP."""

    kind = "protocol"


class Incomplete(Failure):
    """The answer stopped before it was complete."""

    kind = "incomplete"


class TooLarge(Failure):
    """The head or the body is over its limit."""

    kind = "too_large"


class RedirectError(Failure):
    """Too many redirects, or one that cannot be followed."""

    kind = "redirect"


class Rejected(Failure):
    """A verdict, such as `expect`, was against the response."""

    kind = "rejected"


class Blocked(Failure):
    """The site set a challenge for programs, or has banned us."""

    kind = "blocked"


class LoginRequired(Failure):
    """The site wants a login, or no longer accepts ours."""

    kind = "login"


class Deferred(Failure):
    """The wait would be longer than `max_wait`."""

    kind = "deferred"


class SiteDown(Failure):
    """The site kept failing, also after a rest."""

    kind = "site_down"


class CacheMiss(Failure):
    """The cache is the only source allowed, and does not have it."""

    kind = "cache_miss"


class PrivateAddress(Failure):
    """A public server or an untrusted URL pointed at a private address."""

    kind = "private_address"


class InvalidRequest(Failure):
    """The request cannot be sent as it is."""

    kind = "invalid_request"


class Cancelled(Failure):
    """Its client or stream was closed, or its run stopped after it may have acted."""

    kind = "cancelled"


class Stopped(Failure):
    """A limit such as `max_requests` was reached, or a store failed. It is work left."""

    kind = "stopped"


_BY_KIND = {own.kind: own for own in Failure.__subclasses__()}


@functools.cache
def _class_of(kind: str, foreign: tuple[type[Exception], ...]) -> type[Failure]:
    own = _BY_KIND.get(kind, Failure)
    return type(own.__name__, (own, *foreign), {"_foreign": foreign, "__module__": __name__}) if foreign else own


def _new(kind: str, foreign: tuple[type[Exception], ...], message: str) -> Failure:
    failure = _class_of(kind, foreign)(message)  # type: ignore[arg-type]
    failure.kind = kind
    return failure


def _of_fields(fields: Mapping[str, Any], status: int | None) -> Failure:
    failure = _new(fields["kind"], (), fields["message"])
    failure.status, failure.checks = status, fields.get("checks", {})
    if "retry_at" in fields:
        failure.retry_at = datetime.fromisoformat(fields["retry_at"].replace("Z", "+00:00"))
    return failure


def _of_json(fields: str, status: int | None, is_unsent: bool, is_put_off: bool) -> Failure:
    failure = _of_fields(json.loads(fields), status)
    failure._is_put_off = is_put_off
    failure._is_unsent_timeout = is_unsent and isinstance(failure, Timeout)
    return failure


def _of_usage(message: str) -> UsageError:
    """The library calls an option by its flag."""
    return UsageError(re.sub(r"(?<![^ (])--([a-z][a-z-]+)", lambda flag: flag[1].replace("-", "_"), message))
