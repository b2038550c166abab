"""requests and httpx's two clients, which must all do the same."""

import asyncio
import gzip
import hashlib
import io
import pickle
import re
import shutil
import socket
import threading
from dataclasses import dataclass
from typing import Any

import httpx
import pytest
import requests
import trio

from politeness_http import errors

from sites import AGENT, NEVER, assert_paced, cut, redirect, reply, wait_until

LARGE = bytes(range(256)) * (1 << 16)


@dataclass
class Library:
    """A session, with one way to call it."""

    session: Any
    base: type
    status_error: type
    read_timeout: type
    digest: type

    def __call__(self, method, url, **arguments):
        response = self.session.request(method, url, **arguments)
        return asyncio.run(response) if asyncio.iscoroutine(response) else response


@pytest.fixture(params=["requests", "httpx_client", "httpx_async_client"])
def behind(request):
    def make(door):
        if request.param == "requests":
            errors = requests.RequestException, requests.HTTPError, requests.ReadTimeout
            return Library(door.requests_session(), *errors, requests.auth.HTTPDigestAuth)
        session = getattr(door, request.param)(follow_redirects=True)
        return Library(session, httpx.RequestError, httpx.HTTPStatusError, httpx.ReadTimeout, httpx.DigestAuth)

    return make


def test_queries_bodies_files_and_auth_go_out_under_our_name(site, client, behind):
    a, send = site(), behind(client(headers={"Accept": "text/html"}))
    send("GET", a.url(), params={"q": "a b"}, auth=("me", "pw"))
    send("POST", a.url(), data={"q": "é"})
    send("PUT", a.url(), json=[1])
    send("POST", a.url(), files={"f": ("a.txt", io.BytesIO(b"in a file"))})
    query, form, json, files = a.pages
    assert (query.path, query.headers["authorization"]) == ("/?q=a+b", "Basic bWU6cHc=")
    assert (form.body, json.method, json.body) == (b"q=%C3%A9", "PUT", b"[1]")
    assert b"in a file" in files.body and files.headers["content-type"].startswith("multipart/form-data")
    assert {(hit.headers["user-agent"], hit.headers["accept"]) for hit in a.pages} == {(AGENT, "text/html")}


def test_each_hop_is_made_once_and_paced_and_the_library_keeps_history_and_cookies(site, client, behind):
    moved = reply(
        302, "moved", "set-cookie: a=1", "set-cookie: b=2; Expires=Fri, 01 Jan 2100 00:00:00 GMT", location="/1"
    )
    a = site({"/0": [reply(503), moved], "/1": redirect("/2")})
    door = client(pause=0.03)
    send = behind(door)
    page = send("GET", a.url("/0"))
    assert (str(page.url), [(hop.status_code, hop.text) for hop in page.history]) == (a.url("/2"), [(302, "moved")] * 2)
    assert dict(send.session.cookies) == {"a": "1", "b": "2"}
    behind(door)("GET", a.url("/stranger"))
    assert a.sent("cookie") == [None, None, "a=1; b=2", "a=1; b=2", None]
    assert_paced(a.hits, 0.03, 6)


def test_a_key_stays_with_its_origin_and_robots_txt_holds_for_a_redirect(site, client, behind):
    b = site({"/": redirect("/more"), "/more": redirect("/private")}, robots="User-agent: *\nDisallow: /private")
    a, send = site({"/": redirect(b.url())}), behind(client())
    with pytest.raises(errors.RobotsDisallowed) as raised:
        send("GET", a.url(), headers={"X-Api-Key": "canary"})
    assert (a.sent("x-api-key"), b.sent("x-api-key")) == (["canary"], [None, None])
    assert isinstance(raised.value, send.base) and str(raised.value.request.url) == b.url("/private")
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), send.base)


def test_an_error_is_a_response_after_the_doors_tries_and_a_challenge_is_none(site, client, behind):
    a = site({"/": reply(500, "broken"), "/wall": reply(200, cf_mitigated="challenge")})
    send = behind(client())
    for method in ("GET", "POST"):
        response = send(method, a.url())
        assert (response.status_code, response.text) == (500, "broken")
        with pytest.raises(send.status_error):
            response.raise_for_status()
    assert [hit.method for hit in a.pages] == ["GET"] * 3 + ["POST"]
    with pytest.raises(errors.Blocked):
        send("GET", a.url("/wall"))


def test_a_body_is_decoded_once_and_a_cut_one_is_fetched_again(site, client, behind):
    packed = gzip.compress(b"packed")
    a = site(
        {"/": reply(body=gzip.compress(packed), content_encoding="gzip"), "/cut": [cut("whole"), reply(body="whole")]}
    )
    send = behind(client())
    assert (send("GET", a.url()).content, send("GET", a.url("/cut")).text) == (packed, "whole")


def test_a_timeout_counts_silence_and_not_the_wait_for_a_turn(site, client, behind):
    assert behind(client(pause=1.5))("GET", site().url(), timeout=1).text == "ok"
    send = behind(client(max_tries=1, robots=False))
    with pytest.raises(send.read_timeout) as raised:
        send("GET", site({"/": (30.0,)}).url(), timeout=0.2)
    assert isinstance(raised.value, errors.Timeout)


def test_a_timeout_before_anything_is_sent_is_one_of_connecting(client, behind):
    send = behind(client(max_tries=1, robots=False))
    # It never answers the TLS handshake.
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises((requests.ConnectTimeout, httpx.ConnectTimeout)):
        send("GET", f"https://127.0.0.1:{mute.getsockname()[1]}/", timeout=0.2)


def test_the_library_can_answer_a_digest_challenge_again_and_again(site, client, behind):
    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    def guard(hit):
        expected = md5(f"{md5('me:r:pw')}:n:{md5('GET:' + hit.path)}")
        given = re.search('response="(.*?)"', hit.headers["authorization"] or "")
        return reply() if given and given[1] == expected else reply(401, www_authenticate='Digest realm="r", nonce="n"')

    a, send = site({"*": guard}), behind(client())
    assert [send("GET", url, auth=send.digest("me", "pw")).status_code for url in a.urls(12)] == [200] * 12
    assert len(a.pages) == 24


def test_the_cache_keeps_logins_apart(site, client, behind):
    a = site({"/": lambda hit: reply(body=hit.headers["cookie"])})
    send = behind(client(cache="use"))
    assert [send("GET", a.url(), headers={"Cookie": f"u={name}"}).text for name in "aba"] == ["u=a", "u=b", "u=a"]
    assert len(a.pages) == 2


def in_two_parts(gate):
    return reply(body=b"first\nsecond\n", content_type="text/plain")[:-7], gate, b"second\n"


def test_requests_streams(site, client):
    gate = threading.Event()
    a, session = site({"/": in_two_parts(gate), "/cut": cut("cut short")}), client().requests_session()
    lines = session.get(a.url(), stream=True).iter_lines()
    assert next(lines) == b"first"
    gate.set()
    assert list(lines) == [b"second"]
    shutil.copyfileobj(session.get(a.url(), stream=True).raw, copy := io.BytesIO())
    assert copy.getvalue() == b"first\nsecond\n"
    assert list(io.TextIOWrapper(session.get(a.url(), stream=True).raw)) == ["first\n", "second\n"]
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        list(session.get(a.url("/cut"), stream=True).iter_content())


def test_requests_sends_files_and_generators_and_takes_a_proxy(site, client):
    a, proxy, session = site(), site(), client().requests_session()
    session.post(a.url(), data=io.BytesIO(b"a file"))
    session.post(a.url(), data=(piece for piece in (b"in ", b"pieces")))
    session.get("http://far.test/", proxies={"http": proxy.url("").replace("//", "//me:pw@")})
    assert [hit.body for hit in a.pages] == [b"a file", b"in pieces"]
    assert (proxy.paths, proxy.sent("proxy-authorization")) == (["http://far.test/"], ["Basic bWU6cHc="])


def test_nothing_leads_round_the_door(site, client):
    a, door = site(robots="User-agent: *\nDisallow: /"), client()
    session = door.requests_session()
    with pytest.warns(UserWarning, match="not used"):
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=5))
    for each in (session, pickle.loads(pickle.dumps(session))):
        with pytest.raises(errors.RobotsDisallowed):
            each.get(a.url())
    with pytest.raises(errors.UsageError, match="cacert"):
        session.get(a.url(), verify="ca.pem")
    with pytest.raises(errors.UsageError, match="mounts"):
        door.httpx_client(mounts={"all://": httpx.HTTPTransport()})
    assert a.pages == []


def test_verify_false_takes_any_certificate_for_that_caller_alone(untrusted_site, client):
    door = client()
    assert door.get(untrusted_site, insecure=True)["insecure"] is True
    assert door.requests_session().get(untrusted_site, verify=False).text == "ok"
    assert door.httpx_client(verify=False).get(untrusted_site).text == "ok"
    for each in (door, door.requests_session(), door.httpx_client()):
        with pytest.raises(errors.Failure, match="certificate"):
            each.get(untrusted_site)


def test_httpx_streams(site, client):
    gate = threading.Event()
    a, session = site({"/": in_two_parts(gate), "/cut": cut("cut short")}), client().httpx_client()
    with session.stream("GET", a.url()) as response:
        lines = response.iter_lines()
        assert next(lines) == "first"
        gate.set()
        assert list(lines) == ["second"]
    with pytest.raises(httpx.RemoteProtocolError), session.stream("GET", a.url("/cut")) as response:
        response.read()


def test_an_unread_stream_does_not_keep_its_own_reader_from_the_site(site, client):
    a, session = site({"/large": reply(body=LARGE)}), client().requests_session()
    large = session.get(a.url("/large"), stream=True)
    start = large.raw.read(10)
    assert session.get(a.url()).text == "ok"
    assert start + large.content == LARGE


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"])
def test_async_streams_work_on_both_runtimes(site, client, run):
    a = site({"/": reply(body=LARGE)})

    async def main():
        async with client().httpx_async_client() as session, session.stream("GET", a.url()) as response:
            return b"".join([piece async for piece in response.aiter_bytes()])

    assert run(main) == LARGE


def test_waiting_tasks_cost_no_threads_and_cancelled_ones_send_nothing(site, client):
    never, gate = site(robots=NEVER), threading.Event()
    held, session = site({"/robots.txt": (gate, reply(body=""))}), client().httpx_async_client()

    async def main():
        threads = threading.active_count()
        tasks = [asyncio.create_task(session.get(url)) for url in never.urls(500) + held.urls(5)]
        await asyncio.to_thread(wait_until, lambda: never.hits and held.hits)
        assert threading.active_count() < threads + 10
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        gate.set()
        await session.get(held.url("/last"))

    asyncio.run(main())
    assert (never.paths, held.paths) == ([], ["/last"])


def test_a_body_that_is_shorter_than_declared_is_not_sent(site, client):
    a = site()
    with pytest.raises(httpx.LocalProtocolError, match="Content-Length"):
        client().httpx_client().put(a.url(), content=iter([b"abc"]), headers={"Content-Length": "100"})
    assert a.hits == []


def test_a_request_inside_an_endless_stream_is_refused_with_the_way_out(site, client):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n"
    a = site({"/events": (head, threading.Event())})
    session = client().requests_session()
    with session.get(a.url("/events"), stream=True), pytest.raises(errors.UsageError, match="per_host=2"):
        session.get(a.url())
    session = client(per_host=2).requests_session()
    with session.get(a.url("/events"), stream=True):
        assert session.get(a.url()).ok


def test_the_proxy_variables_can_be_declined(site, client, monkeypatch):
    a, proxy = site(), site()
    monkeypatch.setenv("http_proxy", proxy.url(""))
    door = client(robots=False)
    session = door.requests_session()
    session.get(a.url("/proxied"))
    session.get(a.url("/1"), proxies={"http": None})
    session.get(a.url("/2"), proxies={"no_proxy": a.host})
    session.trust_env = False
    session.get(a.url("/3"))
    door.httpx_client(trust_env=False).get(a.url("/4"))
    assert (a.paths, proxy.paths) == (["/1", "/2", "/3", "/4"], [a.url("/proxied")])
