use std::sync::Arc;

use http::{HeaderMap, Method};

use super::*;
use crate::{Reach, Request};

fn pointer() -> NextPage {
    NextPage::Pointer("/next".into())
}

fn cursor(pointer: &str, param: &str) -> NextPage {
    NextPage::Cursor { pointer: pointer.into(), param: param.into() }
}

fn answer(status: u16, body: impl Into<Vec<u8>>) -> Response {
    let (url, status) = (crate::parse_url("https://a.test/v1/1").unwrap(), status.try_into());
    Response::new(url, status.unwrap(), HeaderMap::new(), body.into().into())
}

/// The requests that follow `first` while the server gives these `bodies`, and all the items. Those
/// end in "failure" if the walk does.
fn walk(first: Request, paging: impl Into<Paging>, bodies: &[&str]) -> (Vec<Request>, String) {
    let mut pager = Pager::new(first, Arc::new(paging.into()));
    let (mut requests, mut items) = (Vec::new(), String::new());
    for body in bodies {
        let response = answer(200, *body);
        let page = pager.read(&response).unwrap();
        items += page.items.unwrap_or_default().as_lines();
        let Ok(next) = page.next else { return (requests, items + "failure") };
        match pager.turn(&response.url, next, response.reach, page.prints) {
            Next::Page(request) => requests.push(*request),
            _ => break,
        }
    }
    (requests, items)
}

/// The query and body of each request after one with this `query` and `body`.
fn sent(query: &str, body: &str, paging: impl Into<Paging>, bodies: &[&str]) -> Vec<String> {
    let first = Request::post(&format!("https://a.test/?{query}"), body.to_owned()).unwrap();
    let show = |it: Request| {
        assert_eq!((&it.method, it.reach), (&Method::POST, Reach::Anywhere));
        format!("{} {}", it.url.query().unwrap(), str::from_utf8(&it.body).unwrap())
    };
    walk(first, paging, bodies).0.into_iter().map(show).collect()
}

fn search() -> Request {
    Request::post("https://u:p@a.test/v1/1", "q=1").unwrap().header("x-customer", "7").unwrap()
}

#[test]
fn a_named_page_keeps_the_method_within_the_reach_of_the_page_before() {
    let next = &walk(search(), pointer(), &[r#"{"next": "2"}"#]).0[0];
    assert_eq!((next.url.path(), &next.method, &*next.body), ("/v1/2", &Method::POST, &b"q=1"[..]));
    assert_eq!((next.reach, next.headers.len()), (Reach::PublicOnly, 1));
    assert!(next.credentials.is_some());
    let by_get = Paging { gets_next: true, ..pointer().into() };
    let next = &walk(search(), by_get, &[r#"{"next": "2"}"#]).0[0];
    assert_eq!((&next.method, next.body.len(), next.headers.len()), (&Method::GET, 0, 1));
}

#[test]
fn another_origin_inherits_no_body_no_header_and_no_password() {
    for body in [r#"{"next": "//b.test/"}"#, r#"{"next": "http://a.test/2"}"#] {
        let next = &walk(search(), pointer(), &[body]).0[0];
        assert!(next.headers.is_empty() && next.credentials.is_none(), "{body}");
        assert_eq!((&next.method, next.body.len()), (&Method::GET, 0));
    }
}

#[test]
fn only_an_empty_value_is_the_end() {
    let next =
        |body| Pager::new(search(), Arc::new(pointer().into())).read(&answer(200, body))?.next;
    for end in ["null", "\" \"", "false", "{ }"] {
        assert_eq!(next(format!(r#"{{"next": {end}}}"#)).unwrap(), None, "{end}");
    }
    assert_eq!(next("{}".into()).unwrap(), None);
    for (body, way_out) in [
        ("<html>", "not JSON"),
        (r#"{"next": 2}"#, "--next-param"),
        (r#"{"next": {"href": "/2"}}"#, "give /next/href"),
        (r#"{"next": "file:///x"}"#, "http"),
    ] {
        assert!(next(body.into()).unwrap_err().message.contains(way_out), "{body}");
    }
}

#[test]
fn a_cursor_goes_where_its_parameter_is_and_nothing_else_changes() {
    let page = [r#"{"next": "a+b &\u00e9"}"#];
    let encoded = "a%2Bb%20%26%C3%A9";
    for (query, body, name, expected) in [
        ("q=x+y,z&flag", "", "p[c]", format!("q=x+y,z&flag&p%5Bc%5D={encoded} ")),
        ("p[c]=*&z=1", "q=1", "p[c]", format!("p[c]={encoded}&z=1 q=1")),
        ("z=1", "c&q=%7e", "c", format!("z=1 c={encoded}&q=%7e")),
        ("", "<q a='1'/>", "c", format!("c={encoded} <q a='1'/>")),
        ("", r#"{"z": 1.50, "c": null }"#, "c", r#" {"z": 1.50, "c": "a+b &\u00e9" }"#.into()),
        ("", "{ }", "c", r#" {"c":"a+b &\u00e9"}"#.into()),
        ("", r#"{"v": {"n": 1}}"#, "/v/a/c", r#" {"v": {"n": 1,"a":{"c":"a+b &\u00e9"}}}"#.into()),
    ] {
        assert_eq!(sent(query, body, cursor("/next", name), &page), [expected]);
    }
}

#[test]
fn a_cursor_may_be_any_value_of_the_last_item() {
    let page = [r#"[{"sort": [1]}, {"sort": [123456789012345678901, "b"]}]"#, "[]"];
    let after = sent("", "{}", cursor("/-1/sort", "after"), &page);
    assert_eq!(after, [r#" {"after":[123456789012345678901, "b"]}"#]);
    assert_eq!(sent("", "", cursor("/-1/sort/0", "id"), &page), ["id=123456789012345678901 "]);
}

#[test]
fn an_object_of_parameters_replaces_the_one_before() {
    let pages = [r#"{"next": {"a": "x|y", "b": 1}}"#, r#"{"next": {"b": 2}}"#, "{}"];
    assert_eq!(sent("q=1", "", pointer(), &pages), ["q=1&a=x%7Cy&b=1 ", "q=1&b=2 "]);
}

#[test]
fn counting_starts_at_the_first_request_and_ends_at_a_page_without_items() {
    let pages = [r#"{"of": {"rows": [1, 2, 3]}}"#, "[4]", "[ ]", "[5]"];
    let (number, offset) = (|| NextPage::Number("n".into()), || NextPage::Offset("n".into()));
    assert_eq!(sent("n=0", "", number(), &pages), ["n=1 ", "n=2 "]);
    assert_eq!(sent("n=10", "", offset(), &pages), ["n=13 ", "n=14 "]);
    assert_eq!(sent("", "q=1", offset(), &pages), [" q=1&n=3", " q=1&n=4"]);
    assert_eq!(sent("", r#"{"n": "1"}"#, number(), &pages), [r#" {"n": "2"}"#, r#" {"n": "3"}"#]);
}

#[test]
fn a_first_page_without_a_number_may_be_page_0_or_page_1() {
    for pages in [&["[0]", "[1]", "[]"][..], &["[0]", "[0]", "[1]", "[]"]] {
        let (requests, items) = walk(search(), NextPage::Number("n".into()).items(""), pages);
        assert_eq!((&*items, requests.len()), ("0\n1\n", pages.len() - 1));
        assert_eq!(requests[0].body, "q=1&n=1");
    }
}

#[test]
fn a_repeat_of_the_page_before_or_of_the_first_is_the_end() {
    for last in ["[1]", "[3]"] {
        let pages = ["[1]", "[2]", "[3]", last, "[4]"];
        let (requests, items) = walk(search(), NextPage::Offset("n".into()).items(""), &pages);
        assert_eq!((&*items, requests.len()), ("1\n2\n3\n", 3));
    }
    let pages = [r#"{"a": [], "next": 1}"#, r#"{"a": [], "next": 2}"#, r#"{"a": [7, 7]}"#];
    assert_eq!(walk(search(), cursor("/next", "c").items("/a"), &pages).1, "7\n7\n");
}

/// The items of a walk by a cursor through `pages`, each of which is its items and its cursor.
fn by_cursor(pages: &[(&str, &str)]) -> String {
    let body = |(items, next): &(_, _)| format!(r#"{{"a": [{items}], "next": "{next}"}}"#);
    let bodies = Vec::from_iter(pages.iter().map(body));
    let bodies = Vec::from_iter(bodies.iter().map(String::as_str));
    walk(search(), cursor("/next", "c").items("/a"), &bodies).1.replace('\n', " ")
}

#[test]
fn a_page_that_names_itself_is_asked_for_until_it_brings_nothing_new() {
    for last in [("", "x"), ("4", "x"), ("", "")] {
        let pages = [("1", "x"), ("2", "x"), ("3", "x"), ("4", "x"), last, ("9", "")];
        assert_eq!(by_cursor(&pages), "1 2 3 4 ");
    }
    assert_eq!(by_cursor(&[("1", "x"), ("2", "x"), ("2", "x"), ("9", "")]), "1 2 ");
    let pages = [r#"{"a": [1], "next": "x"}"#, r#"{"a": [2], "next": "x"}"#];
    let (requests, _) = walk(search(), cursor("/next", "c").items("/a"), &pages);
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.scrolls)), [false, true]);
    // Without the items, only a page that lists nothing is known to be the last.
    assert_eq!(walk(search(), cursor("/next", "c"), &pages).1, "failure");
    assert_eq!(
        walk(search(), cursor("/next", "c"), &[pages[0], r#"{"a": [], "next": "x"}"#]).1,
        ""
    );
}

#[test]
fn a_repeat_that_may_hide_further_items_is_a_failure() {
    assert_eq!(by_cursor(&[("1", "x"), ("2", "y"), ("1", "z"), ("3", "")]), "1 2 failure");
    assert_eq!(by_cursor(&[("1", "x"), ("1", "x")]), "1 failure");
    assert_eq!(by_cursor(&[("1", "x"), ("2", "x"), ("1", "x")]), "1 2 failure");
    assert_eq!(by_cursor(&[("1", "x"), ("2", "y"), ("1", "")]), "1 2 1 ");
    assert_eq!(walk(search(), NextPage::Number("n".into()).items(""), &["[1]"; 3]).1, "1\nfailure");
}

#[test]
fn items_lose_only_their_line_breaks() {
    let body =
        "{\"a/b\": [\r\n {\r\n\t\"n\": 1.10,\n \"s\": \" \\n\\u00e9 \"\n },\n 1e999, \"é\" ]}";
    let lines = "{\"n\": 1.10,\"s\": \" \\n\\u00e9 \"}\n1e999\n\"é\"\n";
    assert_eq!(Items::at(body, "/a~1b").unwrap().as_lines(), lines);
}

#[test]
fn a_page_without_its_array_fails_and_is_tried_again_unless_the_pointer_is_to_blame() {
    let paging = NextPage::Number("n".into()).items("/a");
    let judged = |status, body: &[u8], is_first| match paging.judge(&answer(status, body), is_first)
    {
        Verdict::Reject(checks) => checks.into_keys().collect(),
        other => format!("{other:?}"),
    };
    for (body, verdict) in [
        (&br#"{"a": []}"#[..], "Pass"),
        (br#"{"a": [1], "error": "one is hidden"}"#, "Pass"),
        (br#"{"a": [], "error": "busy"}"#, "an error in place of a page"),
        (br#"{"a": null}"#, "no items"),
        (br#"{"b": [1]}"#, "no items"),
        (b"{\"a\": [\"\xE9\"]}", "not JSON"),
    ] {
        assert_eq!(judged(200, body, false), verdict);
    }
    assert_eq!([judged(404, b"", false), judged(404, b"", true)], ["Accept", "Pass"]);
    let misspelt = br#"{"b": {"c": [1]}}"#;
    assert_eq!(judged(200, misspelt, true), "Pass");
    let failure = Pager::new(search(), Arc::new(paging)).read(&answer(200, misspelt)).unwrap_err();
    assert_eq!(failure.message, "no items: there is no array at /a; the arrays there: /b/c");
}

#[test]
fn an_offset_that_may_count_from_1_is_not_guessed() {
    let mut pager = Pager::new(search(), Arc::new(NextPage::Offset("n".into()).items("")));
    let first = answer(200, "[1, 2, 3]");
    let page = pager.read(&first).unwrap();
    pager.turn(&first.url, page.next.unwrap(), first.reach, page.prints);
    let page = pager.read(&answer(200, "[3, 4, 5]")).unwrap();
    assert!(page.next.unwrap_err().message.contains("as in n=1"));
    assert_eq!(page.items, Some(Items::default()));
    assert_eq!(sent("n=0", "", NextPage::Offset("n".into()), &["[7]", "[7, 8]"]), ["n=1 ", "n=3 "]);
}
