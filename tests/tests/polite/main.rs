//! The real binary against servers on loopback. Each module is named for a behaviour.

mod cache_modes;
mod courtesy;
mod crawl_jobs;
mod crawling;
mod credentials;
mod downloads;
mod host_limits;
mod job_crashes;
mod jobs;
mod lists;
mod options;
mod paging;
mod progress;
mod proxies;
mod real_servers;
mod records;
mod redis_jobs;
mod rendering;
mod retries;
mod robots_command;
mod sharing;
mod sloppy_servers;
mod stopping;
mod turn_stores;
mod verdicts;
mod warc;
