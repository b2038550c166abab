use super::*;

/// Crawls with a fiftieth of the default limit, and gives the requests and what cut the crawl.
fn crawl(start: &str, mut web: impl FnMut(&str) -> Reply) -> (usize, Vec<Skip>) {
    let run = Run::new(Options { trap_limit: Some(100), ..Options::default() });
    let run = run.crawl(start, |path, _| web(path));
    (run.hits.len(), run.skipped().into_iter().map(|(skip, _)| skip).collect())
}

fn number(path: &str) -> usize {
    path.rsplit(['=', '/']).next().unwrap().parse().unwrap()
}

fn prose(n: usize) -> String {
    n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

#[track_caller]
fn assert_cut((hits, skips): (usize, Vec<Skip>), most: usize, by: Skip) {
    assert!(hits <= most && skips.contains(&by), "{hits} requests, cut by {skips:?}");
}

#[test]
fn paths_that_grow_for_ever_are_cut() {
    assert_cut(crawl("/", |path| page(&prose(path.len()), ["loop/"])), 7, Skip::Repeats);
    assert_cut(crawl("/", |path| page(path, ["a/", "b/", "c/"])), 2500, Skip::Variants);
}

#[test]
fn endless_queries_are_cut() {
    let month = |n: usize| page(&format!("Month {n}"), [format!("?m={}", n + 1)]);
    assert_cut(crawl("/cal?m=0", |path| month(number(path))), 160, Skip::Variants);
    assert_cut(crawl("/0", |path| page("", [number(path) + 1])), 160, Skip::Variants);
    let facets = |path: &str| page("", ["a", "b", "c"].map(|facet| format!("{path}&f={facet}")));
    assert_cut(crawl("/shop?q", facets), 150, Skip::Variants);
}

#[test]
fn session_ids_are_ignored_or_cut() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut session = |link: &str| {
        let link = link.replace('*', &format!("{:032x}", random.u128(..)));
        page("", ["a", "b"].map(|name| link.replace('%', name)))
    };
    assert_eq!(crawl("/", |_| session("/%?PHPSESSID=*")), (3, vec![]));
    assert_cut(crawl("/", |_| session("/%?visit=*")), 220, Skip::Variants);
    assert_cut(crawl("/", |_| session("/*/%")), 120, Skip::Variants);
}

#[test]
fn a_counter_is_no_series_of_pages() {
    let mut counter = 0..;
    let mut two = |name| page("", counter.by_ref().take(2).map(|n| format!("/p?{name}={n}")));
    assert_cut(crawl("/p", |_| two("sid")), 110, Skip::Variants);
    assert_cut(crawl("/p", |_| two("r")), 420, Skip::Variants);
}

#[test]
fn endless_trees_of_short_paths_are_cut() {
    let words = |path: &str| page("", ["a", "b"].map(|letter| format!("{path}{letter}")));
    assert_cut(crawl("/", words), 650, Skip::Variants);
    let numbers = |n: usize| page(&format!("Page {n}"), [n * 2, n * 2 + 1]);
    assert_cut(crawl("/1", |path| numbers(number(path))), 41_000, Skip::Variants);
}

#[test]
fn a_calendar_with_a_page_for_each_day_is_cut() {
    let calendar = |path: &str| match number(path) {
        n if path.starts_with("/month") => {
            let days = (n * 30..n * 30 + 30).map(|day| format!("/day?d={day}"));
            page(&format!("Month {n}"), days.chain([format!("/month?m={}", n + 1)]))
        }
        n => page(&format!("Day {n}"), [""]),
    };
    assert_cut(crawl("/month?m=0", calendar), 2400, Skip::Variants);
}

#[test]
fn sitemaps_and_listings_of_files_are_no_traps() {
    let urls = |n: usize, end: &'static str| {
        (0..500).map(move |item| format!("http://a.test/p/a/b/{n}/{}{end}", prose(item)))
    };
    let site = |listing: &dyn Fn(usize) -> Reply| {
        crawl("/", |path| match path {
            "/" => links("/list/1 /list/2 /list/3"),
            _ if path.starts_with("/list") => listing(number(path)),
            _ => links(""),
        })
    };
    let xml = |n| urls(n, "").map(|url| format!("<url><loc>{url}</loc></url>")).collect::<String>();
    assert_eq!(site(&|n| Reply::new(format!("<urlset>{}</urlset>", xml(n)))), (1504, vec![]));
    assert_eq!(site(&|n| Reply::new(urls(n, "\n").collect())), (1504, vec![]));
    assert_eq!(site(&|n| page("Index", urls(n, ".csv"))), (1504, vec![]));
}

#[test]
fn large_honest_sites_are_crawled_whole() {
    let ids = |from: usize, to: usize| (from..to.min(5001)).map(|id| format!("/item?id={id}"));
    let tree = |n: usize| page(&prose(n), ids(n * 2, n * 2 + 2));
    assert_eq!(crawl("/item?id=1", |path| tree(number(path))), (5000, vec![]));
    let bare = |n: usize| page("", (n * 2..n * 2 + 2).filter(|&n| n <= 22_000));
    assert_eq!(crawl("/1", |path| bare(number(path))), (22_000, vec![]));
    let chain = |n: usize| page(&prose(n), ids(n + 1, n + 2));
    assert_eq!(crawl("/item?id=1", |path| chain(number(path))), (5000, vec![]));
    let list = |path: &str| match number(path) {
        n if path.starts_with("/list") && n < 54 => {
            page("", ids(n * 50 + 1, n * 50 + 51).chain([format!("/list?page={}", n + 1)]))
        }
        _ => links(""),
    };
    assert_eq!(crawl("/list?page=0", list), (2755, vec![]));
}
