//! The one way into a run, and the one way out.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use url::Url;

use super::{Folder, Key, Label, Saved, Source, Tally};
use crate::{Failure, Flow, Moment, Outcome, Report, Request, RequestId};

/// Makes the record of a request that has no [`Outcome`], given whether it may have been sent.
pub type Recorder = fn(&Label, &Failure, bool) -> Vec<u8>;

/// The settings of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The flow of its requests.
    pub flow: Flow,
    /// The source of their ids, which all users of one door must share.
    pub ids: Arc<AtomicU64>,
    /// How many requests may be under way before the door has to ask for more. Default 512.
    pub unasked: usize,
    /// Whether requests that failed in an earlier run of the job are made again.
    pub retry_failed: bool,
    /// Whether a list gives a [`Task::Settled`] for what earlier runs or other workers have done, so
    /// that every entry is answered. Default no.
    pub tells_settled: bool,
    /// What a failure does to the run.
    pub on_failure: OnFailure,
    /// Where the files are that a list names. By default it is the working folder, at an unknown place.
    pub folder: Folder,
    /// For the records that the run must make itself. By default they are the failure's message.
    pub recorder: Recorder,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            flow: Flow::default(),
            ids: Arc::default(),
            unasked: 512,
            retry_failed: false,
            tells_settled: false,
            on_failure: OnFailure::GoOn,
            folder: Folder::Working(PathBuf::new()),
            recorder: |label, failure, _| format!("{}: {failure}\n", label.url).into_bytes(),
        }
    }
}

/// What a failure does to its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// Nothing.
    GoOn,
    /// The run stops when it has a record of one.
    Stop,
    /// The door stops at its first, too. It does not know which failures a crawl or a page's scripts
    /// can do without.
    StopAtOnce,
}

/// Something that happened to a run.
#[non_exhaustive]
pub enum Event<'a, S: Source> {
    /// The input has another entry.
    Offer(S::Offer<'a>),
    /// The input has an entry that is no request.
    Refuse(Label, Failure),
    /// The input has ended.
    End,
    /// The door has finished a request, and the driver has done this with its body.
    Finished(RequestId, Outcome, Saved),
    /// Any other report of the door.
    Report(Report),
    /// The answer to a [`Task::Start`] whose body has no place to go, and that was not handed in.
    Unstartable(RequestId, Failure),
    /// The answer to [`Task::Deliver`], once the body is in its place.
    Stored {
        /// Its record, for the job.
        record: &'a [u8],
        /// Why its body could not be saved after all.
        spoilt: Option<&'a Failure>,
    },
    /// Start nothing more, and cancel what is still in flight after this time, if one is given.
    Stop(Option<Duration>),
}

/// Something for a run's driver to do.
#[non_exhaustive]
pub enum Task<S: Source> {
    /// Find a place for this request's body, and hand it to the door.
    Start(Start<S::Policy>),
    /// Tell the door this.
    Door(crate::Event),
    /// A request has ended. Save what is to be saved, and answer with [`Event::Stored`]. The job has
    /// it as done only then, and the run does nothing meanwhile.
    Deliver(Label, S::Ended),
    /// A failure that has no [`Outcome`], and of which the job knows already.
    Refused(Box<Refused>),
    /// The journal has this entry's [record](super::Run::record), under another label: it repeats an
    /// entry, or see [`Options::tells_settled`]. The label of a later page may lack its URL.
    Settled(Key, Label),
    /// Tell the user this about a page.
    Warn(Url, String),
    /// Poll again after the next event, when the journal has news, or at this time.
    Wait(Option<Moment>),
    /// Nothing is under way, and nothing more will be started.
    Done,
}

/// A request to be made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Start<P> {
    /// Its id for the door.
    pub id: RequestId,
    /// The request, whose [`delivery`](Request::delivery) the driver may change.
    pub request: Request,
    /// The file that it names for its body, which no other request has.
    pub path: Option<PathBuf>,
    /// Its number among the pages of its entry, from 1, if pages are followed.
    pub page: Option<u32>,
    /// What the run needs of its body.
    pub need: Need,
    /// What its [`Wanted`](super::Wanted) had.
    pub policy: P,
}

/// What a run needs of a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nothing: it can go straight to its place.
    Nothing,
    /// To read it, so the response must have it wherever else it goes.
    Read,
    /// To read it before it is saved, since it may not be delivered at all.
    ReadFirst,
}

/// A request that cannot be made, or that an earlier run may have sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refused {
    /// Which.
    pub label: Label,
    /// Why.
    pub failure: Failure,
    /// Whether an earlier run may have sent it.
    pub may_have_acted: bool,
    /// What the [`Recorder`] made of that.
    pub record: Vec<u8>,
}

/// Why a run ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The door has stopped a request.
    Door,
    /// By [`Options::on_failure`].
    Failure,
    /// By [`Event::Stop`].
    Told,
}

/// An amount of work that is not done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Left {
    /// The requests that are known of.
    pub count: u64,
    /// Whether there may be more.
    pub or_more: bool,
}

/// How a run has gone so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Why it ends early, if it does.
    pub stop: Option<Stop>,
    /// Why the door first stopped a request, in its own words.
    pub stopped_for: Option<String>,
    /// The requests that it has not got to.
    pub left: u64,
    /// The entries that share the request of an earlier one.
    pub repeats: u64,
    /// The requests that must wait for a later run, because of their sites.
    pub put_off: u64,
    /// When the first of those may be made, if a site has said.
    pub first_retry: Option<SystemTime>,
    /// The failures that a later run makes again. They are no work left: a dead host may stay dead.
    pub may_pass: u64,
    /// How the whole job stands, once a run that has one is [closed](super::Run::close).
    pub job: Option<Tally>,
}
