//! `polite get`: one request, and its body.

use std::path::{Path, PathBuf};

use clap::Args;

use super::fetch::fetch;
use super::flags::Judging;
use crate::command::exit::{Exit, Fatal};
use crate::command::input::InputArgs;
use crate::command::options::{BodyOptions, DoorOptions, Options, OutputOptions};
use crate::command::run::BodyStream;
use crate::formats::output::OnlyBody;

#[derive(Args)]
pub struct Get {
    /// The address; a bare host gets https
    url: String,
    /// Save the body here, once it is whole
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    _results: OutputOptions,
    #[command(flatten)]
    _door: DoorOptions,
    #[command(flatten)]
    _body: BodyOptions,
    #[command(flatten)]
    _judging: Judging,
}

impl Get {
    pub fn run(self, options: &Options) -> Result<Exit, Fatal> {
        let input = InputArgs { urls: vec![self.url], ..InputArgs::default() };
        let place = match self.output.filter(|file| file != Path::new("-")) {
            Some(file) => OnlyBody::File(file),
            None => OnlyBody::Stream(Box::new(BodyStream::open()?)),
        };
        // The config file and the variables may have these for other commands.
        let mut options = options.clone();
        (options.job, options.paging, options.pages, options.output.warc) = Default::default();
        (options.watch, options.list) = Default::default();
        fetch(input, &options, Some(place))
    }
}
