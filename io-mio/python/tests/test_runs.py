"""Lists, crawls and jobs."""

import csv
import itertools
import pickle
import sqlite3

import pytest

from politeness_http import errors, write_results

from sites import NEVER, assert_paced, links, reply


def by_id(records):
    return {record.id: record.text if record.ok else record.failure.kind for record in records}


def echo(hit):
    return reply(body=hit.path.encode() + hit.body)


def test_each_entry_has_one_record_and_a_bad_one_spoils_only_itself(site, client):
    a = site({"*": echo, "/gone": reply(404)})
    entries = [
        a.url("/a"),
        float("nan"),
        {"url": a.url("/b"), "id": "mine", "params": {"q": 1}, "data": {"r": 2}},
        a.url("/gone"),
        "http://",
        {"url": a.url(), "json": object()},
    ]
    records = list(client().fetch_all(entries))
    assert by_id(records) == {1: "/a", "mine": "/b?q=1r=2", 4: "http", **dict.fromkeys([2, 5, 6], "invalid_request")}
    assert by_id(pickle.loads(pickle.dumps(records))) == by_id(records)


def test_sites_go_side_by_side_and_leaving_the_loop_cancels_the_rest(site, client):
    slow, quick, door = site(robots=NEVER), site(), client(pause=0.02)
    records = door.fetch_all(slow.urls(2000) + quick.urls(5))
    assert {record.url for record in itertools.islice(records, 5)} == set(quick.urls(5))
    assert_paced(quick.hits, 0.02, 6)
    records.close()
    assert slow.pages == []


def test_entries_are_read_on_the_callers_thread_as_they_are_needed(site, client):
    a, door = site(), client()
    rows = sqlite3.connect(":memory:").execute("SELECT ? UNION SELECT ?", a.urls(2))
    assert len(list(door.fetch_all(url for (url,) in rows))) == 2
    assert next(door.fetch_all(a.url(f"/{number}") for number in itertools.count())).ok
    with pytest.raises(ZeroDivisionError):
        list(door.fetch_all(1 / 0 for _ in "a"))


def test_a_rerun_gives_the_whole_result_and_fetches_only_the_rest(site, client):
    a, door = site({"*": echo, "/2": reply(404)}), client()
    first = by_id(door.fetch_all([*a.urls(3), "http://"], job="survey"))
    assert first == {1: "/0", 2: "/1", 3: "http", 4: "invalid_request"}
    assert by_id(door.fetch_all([*a.urls(3), "http://"], job="survey")) == first
    changed = [a.url("/new"), a.url("/1"), a.url("/1"), a.url("/2")]
    a.routes["/2"] = echo
    assert by_id(door.fetch_all(changed, job="survey", retry_failed=True)) == {1: "/new", 2: "/1", 3: "/1", 4: "/2"}
    assert sorted(a.paths) == ["/0", "/1", "/2", "/2", "/new"]


def test_the_body_of_an_error_comes_again_from_the_job(site, client):
    a = site({"*": reply(404, body=b"no such owl")})
    for _ in range(2):
        assert [record.text for record in client().fetch_all([a.url()], job="job")] == ["no such owl"]
    assert len(a.pages) == 1


def test_a_job_that_is_left_halfway_is_free_and_sends_no_post_twice(site, client):
    a, door = site({"*": echo}), client(pause=0.02)
    posts = [{"url": a.url(), "body": str(number)} for number in range(8)]
    for _ in door.fetch_all(posts, job="posts"):
        break
    assert sorted(record.id for record in door.fetch_all(posts, job="posts")) == list(range(1, 9))
    bodies = [hit.body for hit in a.pages]
    assert len(bodies) == len(set(bodies)) >= 7


def test_pages_of_an_api_come_again_from_the_job(site, client):
    a, door = site({"/": reply(body="[1]", link='</2>; rel="next"'), "/2": reply(body="[2]")}), client()
    for _ in range(2):
        pages = door.fetch_all([a.url()], follow_next=True, job="api")
        assert [(page["page"], page.json()) for page in pages] == [(1, [1]), (2, [2])]
    assert a.paths == ["/", "/2"]


def test_a_table_is_read_and_its_bodies_are_saved(site, client, home):
    a = site({"*": echo})
    (home / "list.csv").write_text(f"\ufeffid;page\r\nx;{a.url('/x')}\r\ny;{a.url('/y')}\r\n")
    records = client().fetch_all(home / "list.csv", output_dir="pages")
    assert {record.id: (record.path.read_text(), "body" in record) for record in records} == {
        "x": ("/x", False),
        "y": ("/y", False),
    }


def test_rows_keep_their_keys_and_come_out_as_a_sheet(site, client, home):
    a, door = site({"*": echo}), client()
    rows = [{"case": "007", "fee": 1.5, "tags": ["a"]}, {"case": "8", "fee": float("nan")}]
    records = door.fetch_all(rows, url_template=a.url("/{case}"), id_column="case", job="cases")
    assert {record.id: (record.text, record.row) for record in records} == {
        "007": ("/007", {"fee": 1.5, "tags": ["a"]}),
        "8": ("/8", {"fee": None}),
    }
    write_results("cases", home / "cases.csv")
    with open(home / "cases.csv", encoding="utf-8-sig", newline="") as sheet:
        assert [(row["case"], row["fee"], row["ok"]) for row in csv.DictReader(sheet)] == [
            ("007", "1.5", "TRUE"),
            ("8", "", "TRUE"),
        ]
    with pytest.raises(errors.Failure, match="colour: there is no such option"):
        door.get(a.url(), colour="red")


def test_items_come_once_in_each_run_and_a_failure_is_raised(site, client):
    pages = {"/?p=1": reply(body='{"a": [1, 2]}'), "/?p=2": reply(body='{"a": [10000000000000000000001]}')}
    a, door = site({"*": reply(404), **pages}), client()
    for _ in range(2):
        items = door.items([a.url("/?p=1")] * 2, "/a", page_param="p", job="api")
        assert list(items) == [1, 2, 10000000000000000000001]
    assert len(a.pages) == 3
    with pytest.raises(errors.Rejected, match="no array at /b"):
        list(door.items(a.url("/?p=1"), "/b"))


def test_a_run_that_leaves_requests_says_so(site, client):
    records = client(max_requests=2).fetch_all(site().urls(3))
    assert next(records).ok
    with pytest.raises(errors.Stopped, match="requests left"):
        next(records)


def test_what_a_run_cannot_do_is_refused(site, client):
    a, door = site(), client()
    with pytest.raises(TypeError, match="list of URLs"):
        door.fetch_all(a.url())
    with pytest.raises(errors.UsageError, match="pause holds for a whole client"):
        list(door.fetch_all([a.url()], pause=1))
    with pytest.raises(errors.UsageError, match="retry_failed needs job"):
        list(door.fetch_all([a.url()], retry_failed=True))
    assert a.hits == []


def test_a_crawl_goes_on_in_its_job_and_gives_the_earlier_pages_too(site, client):
    a, door = site({"/": links("/a", "/b", "/skip"), "/a": links("/c")}), client()
    assert len(list(door.crawl(a.url(), exclude="skip", max_pages=2, job="site"))) == 2
    depths = [(page.url, page["depth"]) for page in door.crawl(a.url(), exclude="skip", job="site")]
    assert sorted(depths) == [(a.url(), 0), (a.url("/a"), 1), (a.url("/b"), 1), (a.url("/c"), 2)]
    assert sorted(a.paths) == ["/", "/a", "/b", "/c"]


def test_a_job_is_taken_over_from_a_generator_that_a_failed_cell_has_left(site, client):
    urls = site().urls(5)
    left = client().fetch_all(urls, job="job")
    next(left)
    assert sorted(record.url for record in client().fetch_all(urls, job="job")) == urls
