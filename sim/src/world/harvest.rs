//! Worlds in which a job gathers the items of APIs that are paged by a cursor, a number or an offset,
//! or that scroll.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use http::Method;
use politeness::Request;
use politeness::paging::NextPage;

use super::job::HOSTS;
use super::{Line, Listing, Work, World, one_in, pick};
use crate::Due;
use crate::servers::ITEMS_A_PAGE;

impl World {
    /// A job whose lines are APIs of up to 20 items, some of them given twice.
    pub fn harvest(seed: u64) -> Self {
        Self::with_job(seed, |rng, _| harvest(rng))
    }

    /// A job whose lines are scrolls, which have one cursor for all their pages.
    pub fn scrolls(seed: u64) -> Self {
        Self::scrolls_of(seed, 1..=30)
    }

    /// The same, where each has so many `items`.
    pub fn scrolls_of(seed: u64, items: RangeInclusive<u32>) -> Self {
        Self::with_job(seed, |rng, _| scrolls(rng, items))
    }
}

fn cursor() -> NextPage {
    NextPage::Cursor { pointer: "/next".into(), param: "after".into() }
}

fn scrolls(rng: &mut Rng, items: RangeInclusive<u32>) -> (Work, Vec<Due>) {
    let (mut lines, mut due) = (Vec::new(), Vec::new());
    for number in 0..rng.u32(2..7) {
        let (id, items) = (number.to_string(), rng.u32(items.clone()));
        let api = format!("http://{}/scroll/{items}/{number}", pick(rng, &HOSTS));
        // How many pages come depends on what is lost, so only their items are demanded.
        let later = 2..=items.div_ceil(ITEMS_A_PAGE) + 1;
        due.extend(later.map(|page| Due::optional(format!("{id} {api}?after page {page}"))));
        due.push(Due::optional(format!("{id} {api} page 3")));
        due.push(Due { name: format!("{id} {api} page 1"), after: None });
        let mut request = Request::get(&api).expect("a valid URL");
        request.method = pick(rng, &[Method::GET, Method::POST]);
        Arc::make_mut(request.settings.get_or_insert_default()).idempotent = Some(true);
        lines.push(Line { id, request: Some(request), items, scrolls: true, path: None });
    }
    (Work::List(Listing { lines, paging: Some(cursor().items("/items")), edited: None }), due)
}

fn harvest(rng: &mut Rng) -> (Work, Vec<Due>) {
    let counts = [("page", NextPage::Number("page".into())), ("at", NextPage::Offset("at".into()))];
    let (param, next) = if one_in(rng, 3) { ("after", cursor()) } else { pick(rng, &counts) };
    let (mut lines, mut due) = (Vec::<Line>::new(), Vec::new());
    for number in 0..rng.u32(2..7) {
        if !lines.is_empty() && one_in(rng, 4) {
            lines.push(pick(rng, &lines));
            continue;
        }
        let (host, end, items) =
            (pick(rng, &HOSTS), pick(rng, &["empty", "gone", "stuck"]), rng.u32(1..=20));
        // One page that comes again and again is a failure.
        let items = if end == "stuck" { items.max(ITEMS_A_PAGE + 1) } else { items };
        let api = format!("http://{host}/items/{items}/{end}/{number}");
        let (id, pages) = (number.to_string(), items.div_ceil(ITEMS_A_PAGE));
        let query = |page: u32| match param {
            "page" => format!("{api}?page={page}"),
            _ if page == 0 => api.clone(),
            _ => format!("{api}?{param}={}", items.min(page * ITEMS_A_PAGE)),
        };
        // Only a cursor says which page is the last.
        let mut after = None;
        for url in (0..pages + u32::from(param != "after")).map(query) {
            let name = format!("{id} {url}");
            due.push(Due { after: after.replace(name.clone()), name });
        }
        let mut request = Request::get(&query(0)).expect("a valid URL");
        request.method = pick(rng, &[Method::GET, Method::POST]);
        Arc::make_mut(request.settings.get_or_insert_default()).idempotent = Some(!one_in(rng, 4));
        lines.push(Line { id, request: Some(request), items, ..Line::default() });
    }
    (Work::List(Listing { lines, paging: Some(next.items("/items")), edited: None }), due)
}
