//! A sheet in, and a sheet out.

use politeness_tests::*;
use serde_json::{Value, json};

use crate::jobs::{column, with_each_job};

fn results(stage: &Stage, job: &str) -> Run {
    stage.polite("results").flags(job).run().exits(0)
}

/// The lines of a job's sheet, each cut to so many cells, with `~` for the site.
fn sheet(stage: &Stage, job: &str, site: &Site, cells: usize) -> Vec<String> {
    let text = results(stage, &format!("{job} --format csv")).text().replace(&site.url(""), "~");
    let lines = text.strip_prefix('\u{FEFF}').unwrap().split_terminator("\r\n");
    lines.map(|line| Vec::from_iter(line.split(',').take(cells)).join(",")).collect()
}

fn fields(records: &[Value], names: &[&str]) -> Value {
    records
        .iter()
        .map(|record| Value::from_iter(names.iter().map(|name| record[name].clone())))
        .collect()
}

#[test]
fn every_row_has_its_record_and_the_same_request_is_made_once() {
    let stage = Stage::new();
    for flags in ["", "--job job"] {
        let site = stage.site().with("*", |hit| ok(hit.path.clone()));
        // Some repeats come while their request is under way, and some long after.
        let url = |row: usize| {
            site.url(&format!("/{}", if row.is_multiple_of(2) { row / 2 % 3 } else { row + 3 }))
        };
        let rows: String = (0..1200).map(|row| format!("r{row};{};{row:04}\n", url(row))).collect();
        stage.write("list.csv", format!("ID;Link;No.\n{rows}"));
        let run = stage.quick("fetch -i list.csv").flags(flags).run().exits(0);
        let mut records = run.says("597 repeated lines").records();
        records.sort_by_key(|record| record["row"]["No."].to_string());
        assert_eq!((records.len(), site.pages().len()), (1200, 603));
        for (row, record) in records.iter().enumerate() {
            assert_eq!(
                (&record["id"], &record["row"]),
                (&json!(format!("r{row}")), &json!({"No.": format!("{row:04}")}))
            );
            assert_eq!(site.url(record["body"].as_str().unwrap()), url(row));
        }
    }
}

#[test]
fn a_repeated_row_gets_every_page_and_every_failure() {
    let stage = Stage::new();
    for flags in ["", "--job job"] {
        let site = stage.site().on("/1", ok(r#"{"next": "/2"}"#)).on("/2", ok(r#"{"next": 3}"#));
        stage.write("list.csv", format!("id,url\na,{0}\nb,{0}\n", site.url("/1")));
        let run = stage.quick("fetch -i list.csv --next-pointer /next").flags(flags).run().exits(1);
        let of = |id| {
            [
                json!([id, 1, site.url("/1")]),
                json!([id, 2, site.url("/2")]),
                json!([id, null, site.url("/2")]),
            ]
        };
        let mut records = run.records();
        records.sort_by_key(|record| (record["id"].to_string(), record["ok"] == false));
        assert_eq!(fields(&records, &["id", "page", "url"]), json!([of("a"), of("b")].concat()));
        assert_eq!(site.paths(), ["/1", "/2"]);
    }
}

#[test]
fn keys_of_ones_own_come_back_and_near_misses_do_not_pass_for_them() {
    let stage = Stage::new();
    let site = stage.site();
    let fetch =
        |more: &str| stage.fetch_list([format!(r#"{{"url": "{}", {more}}}"#, site.url("/"))]).run();
    let run = fetch(r#""date": 1.50, "timeout": 9, "n": null, "row": {"user": [7]}"#).exits(0);
    assert!(run.text().contains(r#""row":{"date":1.50,"n":null,"user":[7]}"#), "{}", run.text());
    fetch(r#""timout": 9"#).exits(1).says("did you mean timeout?");
    fetch(r#""rate": "1/s""#).exits(1).says("a line cannot have this option");
    fetch(r#""title": "News", "body": "Its text""#).exits(1).says(r#"add "method""#);
    stage.fetch_list([run.text().trim()]).run().exits(1).says("this is a record");
    assert_eq!(site.pages().len(), 1);
}

#[test]
fn results_have_the_ids_and_columns_of_the_list_as_last_read() {
    with_each_job(|stage, job| {
        let site = stage.site();
        let [a, b, c] = ["/a", "/b", "/c"].map(|path| site.url(path));
        for rows in [format!("old,{a}\nold,{b}"), format!("new,{c}\nbad,\nnew,{a}\nagain,{a}")] {
            stage.write("list.csv", format!("note,url\n{rows}"));
            stage.quick("fetch -i list.csv --job").flags(job).run();
        }
        let row = |id: Option<u32>, url: &str, note| json!([id, url, {"note": note}]);
        let expected = [
            row(Some(2), &c, "new"),
            row(Some(3), "", "bad"),
            row(Some(4), &a, "new"),
            row(Some(5), &a, "again"),
            row(None, &b, "old"),
        ];
        assert_eq!(fields(&results(stage, job).records(), &["id", "url", "row"]), json!(expected));
        assert_eq!(site.paths(), ["/a", "/b", "/c"]);
        let lines = ["note,url,ok", "new,~/c,TRUE", "bad,,FALSE", "new,~/a,TRUE", "again,~/a,TRUE"];
        assert_eq!(sheet(stage, job, &site, 3), lines);
        results(stage, &format!("{job} --format csv")).says("no longer has their rows: 1");
    });
}

#[test]
fn a_run_that_is_killed_while_it_reads_the_same_list_leaves_that_whole() {
    with_each_job(|stage, job| {
        let site = stage.site();
        let mut list = vec![site.url("/same"); 500];
        stage.fetch_list(&list).flags("--job").flags(job).run().exits(0);
        for (last, rows) in [("/same", 500), ("/other", 300)] {
            list[299] = site.url(last);
            let mut killed = stage.quick("fetch -i - --job").flags(job).start();
            list[..300].iter().for_each(|url| killed.send(url));
            (0..300).for_each(|_| drop(killed.record()));
            wait_until(|| results(stage, job).records().len() == rows);
            killed.signal("TERM");
            killed.finish_with_input_open();
            assert_eq!(results(stage, job).records().len(), rows);
        }
        results(stage, &format!("{job} --format csv")).says("has not read its list to the end");
    });
}

#[test]
fn every_line_of_a_pipe_is_answered_in_each_run() {
    with_each_job(|stage, job| {
        let site = stage.site().with("*", |hit| ok(hit.path.clone())).on("/gone", status(404));
        for paths in [["/a", "/gone", "/a", "?"], ["/b", "/a", "/gone", "?"]] {
            let mut polite = stage.quick("fetch -i - --job").flags(job).start();
            for (path, line) in paths.into_iter().zip(1..) {
                polite.send(if path == "?" { path.into() } else { site.url(path) });
                let record = polite.record();
                let body = Some(path).filter(|path| path.len() == 2);
                assert_eq!((&record["id"], record["body"].as_str()), (&json!(line), body));
            }
            assert_eq!(polite.finish().exits(1).text(), "");
        }
        assert_eq!(site.paths(), ["/a", "/b", "/gone"]);
    });
}

#[test]
fn a_template_an_id_column_and_a_path_column_make_the_requests() {
    let stage = Stage::new();
    let site = stage.site().with("*", |hit| ok(hit.path.clone())).on("/9", status(404));
    stage.write("list.csv", "Case;Path;status\n007;a.txt;=1+1\n9;b.txt;-5\n8/é;;x\n6;a.txt;\n");
    let flags = format!("--id-column case --url-template {}", site.url("/{case}"));
    let run = stage.quick("fetch -i list.csv --job job").flags(&flags).run().exits(1);
    assert_eq!(column(&run.records(), "id"), ["007", "6", "8/é", "9"]);
    assert_eq!(
        (site.paths(), stage.read("a.txt")),
        (vec!["/007".into(), "/8%2F%C3%A9".into(), "/9".into()], "/007".into())
    );
    let lines = [
        "Case,Path,status,ok,fetch_status,final_url,path,failure",
        "007,a.txt,'=1+1,TRUE,200,~/007,a.txt,",
        "9,b.txt,-5,FALSE,404,~/9,,http",
        "8/é,,x,TRUE,200,~/8%2F%C3%A9,,",
        "6,a.txt,,FALSE,,,,invalid_request",
    ];
    assert_eq!(sheet(&stage, "job", &site, 8), lines);
    let again = stage.polite("report job --failed -i list.csv").flags(&flags).run().record();
    assert_eq!(
        again,
        json!({"id": "9", "url": site.url("/9"), "path": "b.txt", "row": {"status": "-5"}})
    );
}

#[test]
fn a_sheet_has_the_rows_that_are_not_fetched_yet_and_a_crawls_pages() {
    let stage = Stage::new();
    let site = stage.site();
    let mut polite = stage.quick("fetch -i - --job job --pause 1h --no-robots").start();
    site.urls(2).into_iter().for_each(|url| polite.send(url));
    polite.record();
    wait_until(|| sheet(&stage, "job", &site, 3) == ["id,url,ok", "1,~/0,TRUE", "2,~/1,"]);
    stage.quick("crawl --job crawl").args([site.url("/")]).run().exits(0);
    assert_eq!(sheet(&stage, "crawl", &site, 4), ["id,url,ok,status", ",~/,TRUE,200"]);
}

#[test]
fn r_reads_the_sheet_as_it_was_typed() {
    let Some(r) = installed("Rscript") else { return };
    let stage = Stage::new();
    let site = stage.site();
    stage.write("list.csv", format!("nr;url;note\n007;{};\"é, \"\"a\"\"\nb\"\n", site.url("/")));
    stage.quick("fetch -i list.csv --job job").run().exits(0);
    stage.write("out.csv", results(&stage, "job --format csv").out);
    let script = r#"t <- read.csv("out.csv", colClasses = c(nr = "character")); cat(t$nr, t$note, t$ok, t$status + 1)"#;
    let run = Polite(stage.command(r)).args(["-e", script]).env("LANG", "C.UTF-8").run();
    assert_eq!(run.exits(0).text(), "007 é, \"a\"\nb TRUE 201");
}

#[test]
fn a_secret_column_stays_out_of_redis() {
    let stage = Stage::new();
    let Some(redis) = Redis::start(&stage, "--appendonly yes --appendfsync always") else { return };
    stage.write("list.csv", format!("url,api_key\n{},canary7Q\n", stage.site().url("/")));
    let job = format!("{}/job", redis.url());
    stage.quick("fetch -i list.csv --job").flags(&job).run().exits(1).says("secret column");
    assert!(!results(&stage, &format!("{job} --format csv")).text().contains("canary"));
}

#[test]
fn a_path_column_replaces_a_file_only_in_a_folder_that_was_named() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("notes.txt", "mine");
    stage.write("list.csv", format!("url,Path\n{},notes.txt\n", site.url("/a")));
    stage.quick("fetch -i list.csv").run().exits(1).says("give --output-dir");
    assert_eq!(stage.read("notes.txt"), "mine");
    stage.quick("fetch -i list.csv --output-dir .").run().exits(0);
    assert_eq!(stage.read("notes.txt"), "ok");
}

#[test]
fn a_later_list_cannot_give_a_saved_file_to_another_url() {
    with_each_job(|stage, job| {
        let site = stage.site().with("*", |hit| ok(hit.path.clone())).on("/gone", status(404));
        let whole = stage.path("out/f").display().to_string();
        // A failure has saved nothing, so its URL can be mended.
        for (url, path) in [("/gone", "f"), ("/a", "f"), ("/b", "./f"), ("/c", &whole)] {
            stage.write("list.csv", format!("url,path\n{},{path}\n", site.url(url)));
            let run = stage.quick("fetch -i list.csv --output-dir out --job").flags(job).run();
            assert_eq!(run.err.contains("the job has saved another request"), path != "f");
        }
        assert_eq!(
            (site.paths(), &*stage.read("out/f")),
            (vec!["/a".into(), "/gone".into()], "/a")
        );
    });
}

#[test]
fn a_job_replaces_the_file_that_it_has_begun_in_the_working_folder() {
    let stage = Stage::new();
    let site = stage.site().in_turn("/a", [status(404), ok("whole")]);
    stage.write("list.csv", format!("url,path\n{},f\n", site.url("/a")));
    stage.quick("fetch -i list.csv --job job").run().exits(1);
    // As a run leaves it that is killed before its next commit.
    stage.write("f", "");
    stage.quick("fetch -i list.csv --job job --retry-failed").run().exits(0);
    assert_eq!(stage.read("f"), "whole");
}

#[test]
fn results_say_which_items_are_of_an_earlier_list() {
    let stage = Stage::new();
    let site = stage.site().on("/a", ok("[1, 2]")).on("/b", ok("[3]"));
    for path in ["/a", "/b"] {
        stage.quick("fetch --items / --job job").flags(&site.url(path)).run().exits(0);
    }
    assert_eq!(results(&stage, "job").says("no longer in the list: 2").text(), "3\n1\n2\n");
}

#[test]
fn a_repeated_url_gives_its_items_once_in_either_format() {
    let stage = Stage::new();
    let site = stage.site().on("/a", ok("[1, 2]"));
    stage.write("list.csv", format!("id,url\nx,{0}\ny,{0}\n", site.url("/a")));
    stage.quick("fetch -i list.csv --items / --job job").run().exits(0);
    assert_eq!(results(&stage, "job").says("which has their items: 1").text(), "1\n2\n");
    assert_eq!(sheet(&stage, "job", &site, 3), ["id,url,value", "x,~/a,1", "x,~/a,2"]);
}

#[test]
fn a_row_that_reads_as_a_comment_is_not_skipped_in_silence() {
    let stage = Stage::new();
    let site = stage.site();
    stage.write("list.csv", format!("n,url\n1,{}\n# of owls,{}\n", site.url("/a"), site.url("/b")));
    stage.quick("fetch -i list.csv").run().exits(0).says("skipped as comments");
}
