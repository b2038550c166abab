//! Sites that are endless, and sites that are only large.

use super::*;

/// The requests of a crawl with the default options, and what cut it.
fn crawl(start: &str, mut web: impl FnMut(&str) -> Reply) -> (usize, Vec<Skip>) {
    let run = Run::new(Options::default()).crawl(start, |path, _| web(path));
    (run.hits.len(), run.skipped().into_iter().map(|(skip, _)| skip).collect())
}

/// Crawls with answers in order and out of it, and holds it to the goal: all the `real` pages, in at
/// most three times as many requests plus 60.
#[track_caller]
fn assert_lean(real: impl IntoIterator<Item = String>, web: impl Fn(&str) -> Reply) {
    let real = BTreeSet::from_iter(real);
    for seed in 0..3 {
        let run = Run {
            in_order: seed == 0,
            ..Run::with(Options::default(), Stores::in_memory(seed), seed)
        };
        let run = run.crawl("/", |path, _| web(path));
        let hits = BTreeSet::from_iter(run.hits.iter().cloned());
        assert_eq!(real.difference(&hits).next(), None, "seed {seed}");
        assert!(hits.len() <= 3 * real.len() + 60, "{} requests for {}", hits.len(), real.len());
    }
}

fn number(path: &str) -> usize {
    path.rsplit(['=', '/']).next().unwrap().parse().unwrap_or(0)
}

fn prose(n: usize) -> String {
    n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

fn paths(count: usize, path: impl Fn(usize) -> String) -> Vec<String> {
    (0..count).map(path).collect()
}

#[track_caller]
fn assert_cut((hits, skips): (usize, Vec<Skip>), most: usize, by: Skip) {
    assert!(hits <= most && skips.contains(&by), "{hits} requests, cut by {skips:?}");
}

#[test]
fn paths_that_grow_for_ever_are_cut() {
    assert_cut(crawl("/", |path| page(&prose(path.len()), ["loop/"])), 7, Skip::Repeats);
    let sections = ["shop/", "news/", "about/"];
    assert_cut(crawl("/", |_| page("Welcome", sections)), 63, Skip::Variants);
    assert_cut(
        crawl("/", |path| page(&format!("You are at {path}"), sections)),
        100,
        Skip::Variants,
    );
    let mut visitors = 1000..;
    let mut counted =
        |_: &str| page(&format!("Hello<p>Visitor {}", visitors.next().unwrap()), sections);
    assert_cut(crawl("/", &mut counted), 100, Skip::Variants);
}

#[test]
fn endless_queries_are_cut() {
    let month = |n: usize| page(&format!("Month {n}"), [format!("?m={}", n + 1)]);
    assert_cut(crawl("/cal?m=0", |path| month(number(path))), 63, Skip::Variants);
    assert_cut(crawl("/0", |path| page("", [number(path) + 1])), 63, Skip::Variants);
    let numbers = |n: usize| page(&format!("Page {n}"), [n * 2, n * 2 + 1]);
    assert_cut(crawl("/1", |path| numbers(number(path))), 63, Skip::Variants);
    let facets =
        |path: &str| page("Pots", (0..12).map(|facet| format!("{path}&{}=1", prose(facet))));
    assert_cut(crawl("/shop?q", facets), 110, Skip::Variants);
}

#[test]
fn session_ids_are_ignored_or_cut() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut session = |link: &str| {
        let link = link.replace('*', &format!("{:032x}", random.u128(..)));
        page("", ["a", "b"].map(|name| link.replace('%', name)))
    };
    assert_eq!(crawl("/", |_| session("/%?PHPSESSID=*")), (3, vec![]));
    assert_eq!(crawl("/", |_| session("/%?sid=*")), (3, vec![]));
    assert_cut(crawl("/", |_| session("/%?visit=*")), 63, Skip::Variants);
    assert_cut(crawl("/", |_| session("/*/%")), 63, Skip::Variants);
}

#[test]
fn an_id_that_looks_like_a_session_is_kept() {
    let story = |n: usize| format!("/story?sid={:016x}", n + 0x2024_0000_0000_0000);
    assert_lean(paths(100, story), |path| match path {
        "/" => page("", paths(100, story)),
        _ => page(&format!("The text of {path}"), [path.replace("story", "print")]),
    });
}

#[test]
fn the_orders_of_a_folder_listing_are_only_sampled() {
    let orders = ["N", "M", "S", "D"].map(|by| [format!("?C={by};O=A"), format!("?C={by};O=D")]);
    let (hits, _) = crawl("/pub/", |path| {
        let folder = path.split('?').next().unwrap();
        let below = paths(if folder == "/pub/" { 200 } else { 0 }, |n| format!("{n}/"));
        page(&format!("Index of {folder}"), orders.concat().into_iter().chain(below))
    });
    assert!((201..270).contains(&hits), "{hits}");
}

/// A calendar from 2026, whose months have 28 days, with an event on the days that pass `has_event`.
fn calendar(path: &str, has_event: impl Fn(usize) -> bool) -> Reply {
    let link =
        |day: usize| format!("/day/{}-{}-{}", 2000 + day / 336, day / 28 % 12 + 1, day % 28 + 1);
    let parts =
        Vec::from_iter(path.split(['/', '-']).filter_map(|part| part.parse::<usize>().ok()));
    let [year, month, day] = parts[..] else { return page("", [link(26 * 336)]) };
    let today = (year - 2000) * 336 + (month - 1) * 28 + day - 1;
    let (weekday, name) = (prose(today % 7), prose(month + 100));
    let event = if has_event(today) { prose(today) } else { "Nichts".into() };
    let text = format!("<h1>{weekday}, {day}. {name} {year}</h1>{event}<p>In 0.{today} s");
    page(&text, [link(today - 1), link(today + 1)])
}

#[test]
fn an_empty_calendar_costs_under_400_and_a_sparse_one_is_whole() {
    assert_cut(crawl("/", |path| calendar(path, |_| false)), 399, Skip::Variants);
    let (first, events) = (26 * 336, std::cell::Cell::new(0));
    let has_event = |day: usize| {
        let has = (first..first + 1000).contains(&day) && day.is_multiple_of(100);
        events.set(events.get() + usize::from(has));
        has
    };
    assert_cut(crawl("/", |path| calendar(path, has_event)), 2500, Skip::Variants);
    assert_eq!(events.get(), 10);
}

#[test]
fn a_calendar_of_months_with_a_page_for_each_day_is_cut() {
    let calendar = |path: &str| {
        let parts =
            Vec::from_iter(path.split(['=', '-']).filter_map(|it| it.parse::<usize>().ok()));
        let [year, month] = parts[..] else { return page(&format!("No events on {path}"), [""]) };
        let now = year * 12 + month - 1;
        let cell = |day: usize| {
            format!("{}<td>{day}", if (day + now).is_multiple_of(7) { "<tr>" } else { "" })
        };
        let grid = String::from_iter((1..=28 + now % 4).map(cell));
        let days = (1..29).map(|day| format!("/day?d={year}-{month}-{day}"));
        let months = [now - 1, now + 1].map(|it| format!("/month?m={}-{}", it / 12, it % 12 + 1));
        page(&format!("{} {year}<table>{grid}", prose(month)), days.chain(months))
    };
    assert_cut(crawl("/month?m=2026-5", calendar), 399, Skip::Variants);
}

#[test]
fn views_of_each_page_are_only_sampled_even_where_they_share_its_shape() {
    let article = |n| format!("/wiki?id={}&do=view", prose(n));
    assert_lean(paths(300, article), |path| {
        let Some((name, action)) =
            path.strip_prefix("/wiki?id=").and_then(|it| it.split_once("&do="))
        else {
            return page("", paths(300, article));
        };
        let views = ["print", "source", "edit", "history", "links"];
        let views = views.map(|view| format!("?id={name}&do={view}"));
        match action {
            "history" => {
                page(&format!("<meta name=robots content=noindex>Edited by {name}x"), views)
            }
            "edit" => {
                page(&format!("<link rel=canonical href='?id={name}&do=view'>By {name}y"), views)
            }
            "links" => page(&format!("What links to {name}"), views),
            _ => {
                page(&format!("<p>On {name}z<img src='/count?t=17775936{:02}'>", path.len()), views)
            }
        }
    });
}

#[test]
fn a_table_is_whole_though_its_sorted_views_show_its_rows_first() {
    let web = |path: &str| {
        let url = url(path);
        let param =
            |name: &str| url.query_pairs().find(|it| it.0 == name).map_or(0, |it| number(&it.1));
        let (sort, at) = (param("sort"), param("page"));
        let row = |n: usize| format!("<tr><td>{}<td>mm", (at * 10 + n) * (sort * 10 + 1) % 1000);
        let prefix = if sort > 0 { format!("?sort={sort}&") } else { "?".into() };
        let next = (at < 99).then(|| format!("{prefix}page={}", at + 1));
        page(
            &String::from_iter((0..10).map(row)),
            next.into_iter().chain(paths(8, |n| format!("?sort={}", n + 1))),
        )
    };
    assert_lean(paths(99, |n| format!("/?page={}", n + 1)), web);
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
            _ if path.ends_with(".bin") => Reply::new(format!("\0{path}")),
            _ => links(""),
        })
    };
    let xml = |n| urls(n, "").map(|url| format!("<url><loc>{url}</loc></url>")).collect::<String>();
    assert_eq!(site(&|n| Reply::new(format!("<urlset>{}</urlset>", xml(n)))), (1504, vec![]));
    assert_eq!(site(&|n| Reply::new(urls(n, "\n").collect())), (1504, vec![]));
    assert_eq!(site(&|n| page("Index", urls(n, ".bin"))), (1504, vec![]));
}

#[test]
fn large_honest_sites_are_crawled_whole() {
    let ids = |from: usize, to: usize| (from..to.min(3001)).map(|id| format!("/item?id={id}"));
    let whole = |item: &dyn Fn(usize) -> String| {
        let tree = |n: usize| page(&item(n), ids(n * 2, n * 2 + 2));
        assert_eq!(crawl("/item?id=1", |path| tree(number(path))), (3000, vec![]));
        let chain = |n: usize| page(&item(n), ids(n + 1, n + 2));
        assert_eq!(crawl("/item?id=1", |path| chain(number(path))), (3000, vec![]));
    };
    whole(&prose);
    whole(&|n| format!("<h1>Station {n}</h1>{} mm", n * 7919 % 500));
    whole(&|n| format!("<img src='/photos/{n}.jpg'>"));
    whole(&|n| {
        format!(
            "<meta name=robots content=noindex><link rel=canonical href=/item?id=1>{}",
            prose(n)
        )
    });
}

#[test]
fn lists_without_words_are_followed_for_what_they_list() {
    let item = |path: &str| page(&format!("Item {}", number(path)), [""]);
    let items = |n: usize| paths(5, |k| format!("/item?id={}", n * 5 + k));
    let chain = |path: &str| match number(path) {
        n if path.starts_with("/list") => {
            page("", items(n).into_iter().chain((n < 299).then(|| format!("?p={}", n + 1))))
        }
        _ => item(path),
    };
    assert_eq!(crawl("/list?p=0", chain), (1800, vec![]));
    let nested = |path: &str| match (path.split('?').next().unwrap(), number(path)) {
        ("/", _) => page("", paths(100, |n| format!("/shelf?s={n}"))),
        ("/shelf", n) => page("", paths(3, |k| format!("/box?b={}", n * 3 + k))),
        ("/box", n) => page("", items(n)),
        _ => item(path),
    };
    assert_eq!(crawl("/", nested), (1901, vec![]));
}

#[test]
fn a_shape_whose_sample_was_unlike_the_rest_comes_back() {
    let web = |path: &str| match number(path) {
        _ if path == "/" => page("", paths(1000, |n| format!("/user?id={n}"))),
        ..200 => page("This user has left.", [""]),
        n => page(&prose(n), [""]),
    };
    let run = Run::new(Options::default()).crawl("/", |path, _| web(path));
    assert_eq!(run.hits.iter().filter(|path| number(path) >= 200).count(), 800);
}

#[test]
fn without_a_limit_nothing_is_cut() {
    let run = Run::new(Options { trap_limit: None, ..Options::default() });
    let run = run.crawl("/0", |path, _| page("", (number(path) < 500).then(|| number(path) + 1)));
    assert_eq!(run.hits.len(), 501);
}

#[test]
fn a_job_that_goes_on_does_not_begin_its_samples_again() {
    let (notes, mut hits) = (Notebook::default(), 0);
    for _ in 0..30 {
        let options = Options { keep_text: true, ..Options::default() };
        let run = Run { killed_at: 20, ..Run::with(options, noting(&notes, None), 1) };
        hits += run.crawl("/", |path, _| calendar(path, |_| false)).documents.len();
    }
    assert!((300..400).contains(&hits), "{hits}");
}

#[test]
fn redirects_are_followed_while_they_lead_to_different_pages() {
    let web = |path: &str| match (path.split('?').next().unwrap(), number(path)) {
        ("/", _) => page(
            "",
            [
                paths(100, |n| format!("/p/{n}")),
                paths(101, |n| format!("/go?to={n}")),
                paths(200, |n| format!("/login?from={n}")),
            ]
            .concat(),
        ),
        ("/go", n) => redirect(&format!("/p/{n}")),
        ("/login", _) => redirect("/"),
        (_, n) => page(&prose(n), [""]),
    };
    let run = Run::new(Options::default()).crawl("/", |path, _| web(path));
    assert!(run.hits.contains(&"/p/100".into()) && run.hits.len() < 270, "{}", run.hits.len());
}

/// A catalogue of 400 items in each of some `folders`, under lists that only number them.
#[track_caller]
fn assert_whole(folders: usize, item: impl Fn(usize) -> String) {
    let folder = |n: usize| format!("/{}/", prose(n));
    let path = |n: usize| format!("{}{n}", folder(n / 400));
    assert_lean(paths(folders * 400, path), |asked| match asked {
        "/" => page("", paths(folders, folder)),
        _ if asked.ends_with('/') => {
            page("", paths(folders * 400, path).into_iter().filter(|it| it.starts_with(asked)))
        }
        _ => page(&item(number(asked)), [""]),
    });
}

#[test]
fn a_price_is_no_counter_though_most_shapes_have_one() {
    assert_whole(8, |n| format!("<h1>Bolt</h1>Price {}", 5000 + n * 7));
}

#[test]
fn items_may_differ_in_no_more_than_a_combination_of_figures() {
    assert_whole(1, |n| format!("<p>Length {} mm<p>Width {} mm", 500 + n % 20, 600 + n / 20));
    let departure =
        |n: usize| move |hour: usize| format!("<p>{hour}:{:02}", n / (1 + hour % 2 * 20) % 20);
    assert_whole(1, |n| (6..22).map(departure(n)).collect());
}

#[test]
fn a_page_may_show_what_it_has_by_a_style_or_a_script() {
    assert_whole(1, |n| format!("<div style='background:url(/{}.jpg)'>", prose(n)));
    assert_whole(1, |n| format!("<img src=/blank.gif data-lazy-src=/{}.jpg>", prose(n)));
    let text = |n| format!("it was in the town of {} that it began", prose(n));
    assert_whole(1, |n| format!("<script>show({{text: '{}'}})</script>", text(n)));
}

#[test]
fn the_views_of_one_talk_are_no_session() {
    let views =
        |n: usize| ["talk", "slides"].map(|it| format!("/{it}?sessionId={:016x}", n + (1 << 60)));
    assert_lean((0..40).flat_map(views), |path| match path {
        "/" => page("", paths(40, |n| format!("/day/{n}"))),
        _ if path.starts_with("/day") => page(&prose(number(path)), views(number(path))),
        _ => page(
            &format!("On {}", prose(xxhash_rust::xxh3::xxh3_64(path.as_bytes()) as usize)),
            [""],
        ),
    });
}

/// The numbers of the `real` ones among `count` listed users that a crawl does not get.
fn missed(count: usize, real: impl Fn(usize) -> bool, dead: impl Fn() -> Reply) -> Vec<usize> {
    let run = Run::new(Options::default()).crawl("/", |path, _| match number(path) {
        _ if path == "/" => page("", paths(count, |n| format!("/user?id={n}"))),
        n if real(n) => page(&prose(n), [""]),
        _ => dead(),
    });
    let hits = BTreeSet::from_iter(run.hits[1..].iter().map(|path| number(path)));
    (0..count).filter(|&n| real(n) && !hits.contains(&n)).collect()
}

#[test]
fn real_pages_are_found_among_dead_ones() {
    let deaths: [fn() -> Reply; 4] =
        [|| status(404), || status(403), || redirect("/"), || page("This user has left.", [""])];
    for (death, dead) in deaths.into_iter().enumerate() {
        assert_eq!(missed(1000, |n| n >= 995, dead), [0; 0], "after a run of {death}");
        assert_eq!(missed(1000, |n| (700..800).contains(&n), dead), [0; 0], "amid {death}");
        assert_eq!(missed(1000, |n| n < 5 || n == 900, dead), [0; 0], "far apart in {death}");
        for seed in 0..20 {
            let is_real = |n: usize| fastrand::Rng::with_seed(seed * 1000 + n as u64).u8(..10) == 0;
            assert_eq!(missed(1000, is_real, dead), [0; 0], "a tenth, {death}, seed {seed}");
        }
    }
    assert_eq!(missed(1000, |n| n == 900, || status(404)), [0; 0]);
}

#[test]
fn a_shape_that_is_all_dead_is_left_counted_and_listed() {
    let run = Run::new(Options { list_skipped: true, ..Options::default() });
    let mut run = run.crawl("/", |path, _| match path {
        "/" => page("", paths(2000, |n| format!("/reply?to={n}"))),
        _ => page("Please log in.", [""]),
    });
    let listed = std::iter::from_fn(|| run.crawl.skipped().unwrap()).count();
    assert!(run.hits.len() < 100, "{}", run.hits.len());
    assert_eq!(run.hits.len() + listed, 2001);
    assert_eq!(run.skipped(), [(Skip::Variants, listed as u64)]);
}

const NOINDEX: &str = "<meta name=robots content=noindex>";

#[test]
fn a_section_that_is_all_noindex_is_whole() {
    assert_whole(1, |n| format!("{NOINDEX}The case of {}", prose(n)));
    assert_whole(1, |n| format!("{NOINDEX}<h1>Bolt</h1>Price {}", 5000 + n * 7));
    let file = |n| format!("/files/{n}.pdf");
    assert_lean(paths(200, file), |path| match path {
        "/" => page("Minutes", paths(200, file)),
        _ => with(Reply::new(format!("\0{path}")), "x-robots-tag".parse().unwrap(), "noindex"),
    });
}

#[test]
fn noindex_ends_a_calendar_and_the_views_of_a_page_whatever_they_say() {
    let counts_days = |path: &str| {
        let mut reply = calendar(path, |_| true);
        reply.body_mut().push_str(if path == "/" { "" } else { NOINDEX });
        reply
    };
    assert_cut(crawl("/", counts_days), 399, Skip::Variants);
    let article = |n| format!("/wiki/{}", prose(n));
    assert_lean(paths(200, article), |path| match path.strip_prefix("/wiki/") {
        _ if path == "/" => page("", paths(200, article)),
        Some(name) => {
            let views = ["edit", "history", "info", "talk"];
            page(&format!("On {name}z"), views.map(|it| format!("/w?title={name}&action={it}")))
        }
        None => page(&format!("{NOINDEX}{}", path.replace(['=', '&'], "")), [""]),
    });
}

#[test]
fn a_noindex_page_takes_no_credit_from_the_page_that_it_quotes() {
    let [quote, post] = ["quote", "post"].map(|it| move |n| format!("/{it}/{n}"));
    assert_lean(paths(200, post), |path| match path {
        "/" => page("", ["/all?quotes", "/all?posts"]),
        "/all?quotes" => page("Quotes", paths(200, quote)),
        "/all?posts" => page("Posts", paths(200, post)),
        _ if path.starts_with("/post") => page(&prose(number(path)), [""]),
        _ => page(&format!("{NOINDEX}{}", prose(number(path))), [""]),
    });
}
