//! Streamed bodies, and going on with one that was cut.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::body::Body;
use super::fetch::{Fetch, Slot};
use super::{Politeness, allowance};
use crate::header::cache_control::CacheControl;
use crate::header::{packed, range};
use crate::{Delivery, Failure, Head, Partial, Response, Sink};

/// What a sink gets before the validator of bytes from a server that was not checked.
const INSECURE: &[u8] = b"insecure ";

/// What a fetch's sink holds.
#[derive(Debug)]
pub(super) struct Download {
    /// The sink can start over.
    rewinds: bool,
    /// The bytes in the sink.
    length: u64,
    /// The most that it has ever held. Only going past that is progress.
    furthest: u64,
    /// What an earlier run left.
    inherited: u64,
    /// The tries that broke off and were not counted, since they got further.
    breaks: u64,
    /// The whole length, as the server first gave it.
    announced: Option<u64>,
    /// What proves that more bytes belong to the same body.
    validator: Option<HeaderValue>,
    /// Bytes from a server that was checked are never joined to those from one that was not.
    is_insecure: bool,
    copy: Option<CacheCopy>,
}

/// What is kept for the cache of a body that was cut.
#[derive(Debug)]
struct CacheCopy {
    /// Those that it began with.
    headers: HeaderMap,
    /// Empty while a try goes on from them. They count as memory in use.
    bytes: Bytes,
}

impl CacheCopy {
    /// The headers of the whole, given those of a `later` part. No part may be stored against its word.
    fn continued(mut self, later: &HeaderMap) -> HeaderMap {
        if CacheControl::of(later).no_store {
            self.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        self.headers
    }
}

impl Download {
    pub fn of(delivery: &mut Delivery) -> Option<Box<Self>> {
        let (rewinds, partial) = match delivery {
            Delivery::Memory | Delivery::Discard => return None,
            Delivery::Stream => (false, None),
            Delivery::File { partial, .. } => (true, partial.take()),
        };
        let (length, validator) = partial.map_or((0, None), |partial| {
            let Partial { length, validator } = *partial;
            (length, Some(validator))
        });
        let bare = validator.as_ref().and_then(|it| it.as_bytes().strip_prefix(INSECURE));
        let bare = bare.and_then(|bare| HeaderValue::from_bytes(bare).ok());
        Some(Box::new(Self {
            rewinds,
            length,
            furthest: length,
            inherited: length,
            breaks: 0,
            announced: None,
            is_insecure: bare.is_some(),
            validator: bare.or(validator),
            copy: None,
        }))
    }

    /// What the sink is to keep with its bytes, for a later run.
    fn note(&self) -> Option<HeaderValue> {
        let mark = if self.is_insecure { INSECURE } else { b"" };
        HeaderValue::from_bytes(&[mark, self.validator.as_ref()?.as_bytes()].concat()).ok()
    }
}

/// How a response fits what the sink holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// It stands by itself.
    Whole,
    /// It goes on from `offset` in a body of `total` bytes.
    Rest { offset: u64, total: u64 },
    /// It is a part that we cannot use, or a whole that the sink cannot take.
    Misfit,
}

impl Fetch {
    /// Whether a successful body goes to the sink as it comes.
    pub fn streams(&self) -> bool {
        self.download.is_some() && !self.request.asks.judge
    }

    /// Where the next try can go on from, and on what condition.
    pub fn resumption(&self) -> Option<(u64, &HeaderValue)> {
        let download = self.download.as_ref().filter(|download| download.length > 0)?;
        let may_ask = self.streams()
            && self.request.resumes
            && self.method() == Method::GET
            && !self.caller_sets_range
            && download.is_insecure == self.is_insecure();
        Some((download.length, download.validator.as_ref().filter(|_| may_ask)?))
    }

    /// Whether the sink has bytes that it cannot take back.
    pub fn has_delivered(&self) -> bool {
        self.download.as_ref().is_some_and(|download| !download.rewinds && download.length > 0)
    }

    pub fn fit(&self, head: &Head) -> Fit {
        let range = (head.status == StatusCode::PARTIAL_CONTENT)
            .then(|| range::content_range(&head.headers));
        match (self.resumption(), range) {
            (Some((offset, validator)), Some(Some(range)))
                if range.first == offset
                    && range::is_unencoded(&head.headers)
                    && range::agrees(&head.headers, validator) =>
            {
                Fit::Rest { offset, total: range.total }
            }
            (Some(_), None) if head.status == StatusCode::RANGE_NOT_SATISFIABLE => Fit::Misfit,
            _ if head.status.is_success() && self.has_delivered() => Fit::Misfit,
            (_, Some(range))
                if !self.caller_sets_range && !range.is_some_and(|range| range.is_whole()) =>
            {
                Fit::Misfit
            }
            _ => Fit::Whole,
        }
    }

    /// Asks for the rest of the body, if there is a start to go on from.
    pub fn add_range(&self, headers: &mut HeaderMap) {
        if let Some((offset, validator)) = self.resumption()
            && let Ok(range) = HeaderValue::try_from(format!("bytes={offset}-"))
        {
            headers.insert(header::RANGE, range);
            headers.insert(header::IF_RANGE, validator.clone());
            // Some stores unpack a gzipped file for a client that does not accept gzip.
            let codings = if packed::is_named_by(&self.hop.url) { "gzip" } else { "identity" };
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(codings));
        }
    }

    /// The length that a response has `promised`, unless the server gave another for the same body.
    pub fn announce(&mut self, promised: Option<u64>) -> Option<u64> {
        let first = &mut self.download.as_mut()?.announced;
        let length = promised?;
        (*first.get_or_insert(length) == length).then_some(length)
    }

    /// Whether the download has not broken off too often.
    pub fn check_breaks(&self) -> Result<(), Failure> {
        self.download.as_ref().map_or(Ok(()), |download| {
            allowance::check_breaks(download.breaks, download.furthest - download.inherited)
        })
    }

    /// The memory that the cache's copy takes between tries.
    pub fn copy_size(&self) -> usize {
        self.download
            .as_ref()
            .and_then(|download| download.copy.as_ref())
            .map_or(0, |copy| copy.bytes.len())
    }

    /// Hands over the cache's copy of what the sink holds, if there is one.
    pub fn take_copy(&mut self) -> Option<Bytes> {
        Some(std::mem::take(&mut self.download.as_mut()?.copy.as_mut()?.bytes))
    }

    /// The response that the server would have given, had the body that `rest` ends not been cut.
    pub fn uncut(&mut self, rest: &Response) -> Option<Response> {
        let headers = self.download.as_mut()?.copy.take()?.continued(&rest.headers);
        Some(Response { status: StatusCode::OK, headers, ..rest.clone() })
    }

    /// Gives up on what the sink holds. Returns whether asking for the whole body can help.
    pub fn start_over(&mut self) -> bool {
        let helps = self.resumption().is_some() && !self.has_delivered();
        if let Some(download) = &mut self.download {
            download.validator = None;
        }
        helps
    }
}

impl Politeness {
    pub(super) fn begin_download(&mut self, slot: Slot, head: &Head, offset: u64) {
        if offset == 0 {
            self.drop_copy(slot);
        }
        let fetch = &mut self.fetches[slot];
        let is_page = head.status == StatusCode::OK && fetch.method() == Method::GET;
        let is_insecure = fetch.is_insecure();
        let Some(download) = &mut fetch.download else { return };
        if offset == 0 {
            (download.announced, download.is_insecure) = (None, is_insecure);
            download.validator =
                range::strong_validator(&head.headers).filter(|_| is_page).cloned();
        }
        download.length = offset;
        let validator = download.note();
        let response = fetch.response(head.clone());
        self.sink_head(slot, response);
        self.sink(slot, Sink::Begin { offset, validator });
    }

    pub(super) fn sink_head(&mut self, slot: Slot, mut response: Response) {
        response.reach = self.reach_after(&self.fetches[slot].hop, &response);
        self.sink(slot, Sink::Head(Box::new(response)));
    }

    /// Tells the sink that a body broke off. Returns whether the download got further by it.
    pub(super) fn break_off(&mut self, slot: Slot, body: &mut Body) -> bool {
        let fetch = &mut self.fetches[slot];
        let Some(download) = fetch.download.as_mut().filter(|_| body.streams) else { return false };
        download.length = body.length;
        let further = body.length > download.furthest;
        download.furthest = download.furthest.max(body.length);
        download.breaks += u64::from(further);
        let drops = body.given_up
            && download.rewinds
            && !allowance::is_worth_keeping(body.length, body.announced);
        if drops && download.validator.take().is_some() {
            // A sink keeps nothing of a start that has no validator.
            download.length = 0;
            self.sink(slot, Sink::Abort);
            self.sink(slot, Sink::Begin { offset: 0, validator: None });
        }
        let resumes = self.fetches[slot].resumption().is_some();
        self.keep_copy(slot, body, resumes);
        self.sink(slot, Sink::Abort);
        further && resumes
    }

    /// Keeps what was held for the cache, so that a download which goes on is still stored.
    fn keep_copy(&mut self, slot: Slot, body: &mut Body, resumes: bool) {
        let Some(download) = &mut self.fetches[slot].download else { return };
        let earlier = download.copy.take();
        let Some(bytes) = body.take_held().filter(|_| resumes) else { return };
        if !self.memory.add_if_room(bytes.len()) {
            return self.warn_not_cached(slot, "was cut while memory was short");
        }

        let latest = &body.heard.head.headers;
        let headers = earlier.map_or_else(|| latest.clone(), |copy| copy.continued(latest));
        download.copy = Some(CacheCopy { headers, bytes });
    }

    pub(super) fn drop_copy(&mut self, slot: Slot) {
        let download = self.fetches[slot].download.as_mut();
        if let Some(CacheCopy { bytes, .. }) = download.and_then(|download| download.copy.take()) {
            self.memory.free(bytes.len());
            self.resume_bodies();
        }
    }
}
