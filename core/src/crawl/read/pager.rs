//! Guesses which links only turn the page of a list.

use std::borrow::Cow;

use url::{Position, Url};

const NAMES: &str = "p pg page paged pagenum pagenumber pageno pageindex pagina seite strona \
    start offset skip limitstart";

/// Whether `url` has a parameter that may be the number of a page.
pub(in crate::crawl) fn is_numbered(url: &Url) -> bool {
    url.query_pairs().any(|pair| is_number(&pair))
}

/// Whether `url` adds nothing to the address of `page` but such a number.
pub(in crate::crawl) fn turns(page: &Url, url: &Url) -> bool {
    let is_kept = |pair| page.query_pairs().any(|own| own == pair);
    url[..Position::AfterPath] == page[..Position::AfterPath]
        && is_numbered(url)
        && url.query_pairs().all(|pair| is_number(&pair) || is_kept(pair))
}

fn is_number((name, value): &(Cow<'_, str>, Cow<'_, str>)) -> bool {
    let letters = || name.bytes().filter(u8::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase());
    value.parse::<u32>().is_ok() && NAMES.split(' ').any(|known| letters().eq(known.bytes()))
}
