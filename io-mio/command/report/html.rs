//! Findings as one page, which has no script and loads nothing.

use std::fmt::Write as _;

use super::findings::Findings;
use super::tables::{COLUMNS, kind_row, lists, millis, row, summary};
use super::timeline;
use crate::command::console::{counted, escaped};

const MOST_TIMELINES: usize = 100;
const MOST_ROWS: usize = 1000;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n",
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n",
    "<title>Politeness report</title>\n<style>\n",
    include_str!("page.css"),
    "</style>\n<h1>Politeness report</h1>\n",
);

/// Every word from outside goes through here.
fn text(words: &str) -> String {
    let words = escaped(words).to_string();
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn page(findings: &Findings) -> String {
    let mut page = HEAD.to_owned();
    page.extend(summary(findings).iter().map(|line| format!("<p>{}</p>\n", text(line))));
    if !findings.kinds.is_empty() {
        let rows = findings.kinds.iter().map(kind_row);
        page += &table("Failures", ["Kind", "Count", "Such as"], rows);
    }
    page += &timelines(findings);
    page += &table("Sites", COLUMNS, findings.sites.iter().map(row));
    for (title, lines) in lists(findings).into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let items = lines.iter().take(MOST_ROWS).map(|line| format!("<li>{}\n", text(line)));
        let (items, more) = (String::from_iter(items), rest(lines.len(), MOST_ROWS));
        let _ = write!(page, "<h2>{title}</h2>\n<ul>\n{items}</ul>\n{more}");
    }
    page
}

fn table<const N: usize>(
    title: &str,
    head: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    let more = rest(rows.len(), MOST_ROWS);
    let mut html = format!("<h2>{title}</h2>\n<div class=wide><table>\n<tr>");
    html.extend(head.map(|name| format!("<th>{name}")));
    for row in rows.take(MOST_ROWS) {
        html += "\n<tr>";
        html.extend(row.map(|cell| format!("<td>{}", text(&cell))));
    }
    html + "\n</table></div>\n" + &more
}

fn timelines(findings: &Findings) -> String {
    let sites = Vec::from_iter(findings.sites.iter().filter(|site| !site.spans.is_empty()));
    if sites.is_empty() {
        return String::new();
    }
    let mut html = "<h2>Timeline</h2>\n<p class=key><i class=ok></i>request <i class=bad></i>\
                    failed share <i class=pause></i>pause"
        .to_owned();
    if findings.sent.is_some() {
        html += " <i class=hold></i>Retry-After, back-off or rest";
    }
    html += "</p>\n<div class=lanes><span></span><div class=axis>";
    let length = findings.period.1.abs_diff(findings.period.0);
    html.extend((0..4).map(|quarter| format!("<span>{}</span>", millis(length * quarter / 4))));
    html += "</div>\n";
    for site in sites.iter().take(MOST_TIMELINES) {
        let (name, picture) = (text(&site.site), timeline::draw(site, findings.period));
        let _ = writeln!(html, "<span title=\"{name}\">{name}</span>{picture}");
    }
    html + "</div>\n" + &rest(sites.len(), MOST_TIMELINES)
}

fn rest(all: usize, shown: usize) -> String {
    match all.saturating_sub(shown) {
        0 => String::new(),
        more => {
            let more = counted(more as u64, "more row");
            format!("<p class=key>And {more}; --format json has all.</p>\n")
        }
    }
}
