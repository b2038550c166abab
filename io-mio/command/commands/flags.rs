//! Groups of flags that several commands take. Their values are read through `Options`.

use clap::Args;

use crate::command::options::{
    Hooks, JobOptions, OutputOptions, Patterns, RenderOptions, WatchOptions,
};

/// Where the results of many requests are kept.
#[derive(Args)]
pub struct Keeping {
    #[command(flatten)]
    _results: OutputOptions,
    #[command(flatten)]
    _job: JobOptions,
    #[command(flatten)]
    _watch: WatchOptions,
}

/// How a response is built and judged.
#[derive(Args)]
pub struct Judging {
    #[command(flatten)]
    _patterns: Patterns,
    #[command(flatten)]
    _hooks: Hooks,
    #[command(flatten)]
    _render: RenderOptions,
}
