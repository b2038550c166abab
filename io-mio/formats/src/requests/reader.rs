//! A list's lines, as a run reads them.

use std::path::Path;
use std::sync::Arc;

use politeness::Config;
use politeness::run::policy::RetryPolicy;
use politeness::run::{Label, Reader, Refusal, Wanted};

use super::{Line, Requests, Screen};
use crate::verdicts::Verdicts;
use crate::{Error, Options};

/// The [`Reader`] of [encoded](Line::encode) lines.
pub struct Lines {
    requests: Requests,
    verdicts: Verdicts,
    pub screen: Screen,
}

impl Lines {
    pub fn new(options: &Options, config: &Config, verdicts: Verdicts) -> Result<Self, Error> {
        Ok(Self {
            requests: Requests::new(options)?,
            verdicts,
            screen: Screen::new(options, config),
        })
    }
}

impl Reader for Lines {
    type Policy = Option<Arc<dyn RetryPolicy>>;

    fn read(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        Some(self.requests.of(&Line::decode(entry)?).map(|wanted| {
            let Wanted { request, label, path, policy, is_row, is_repeated } = wanted;
            let policy = policy.map(|own| self.verdicts.with(own));
            Wanted { request, label, path, policy, is_row, is_repeated }
        }))
    }

    fn glance(&mut self, entry: &[u8]) -> Option<Label> {
        Line::decode(entry).filter(|line| self.requests.is_bare_get(line)).map(|line| line.label())
    }

    fn finds(&self, path: &Path) -> bool {
        path.exists()
    }

    fn read_to_share(&mut self, entry: &[u8]) -> Option<Result<Wanted<Self::Policy>, Refusal>> {
        let (line, read) = (Line::decode(entry)?, self.read(entry)?);
        let fit = read.and_then(|wanted| match self.screen.unfit_to_queue(&line) {
            Some(reason) => Err(line.refusal(wanted.label, &reason)),
            None => Ok(wanted),
        });
        Some(fit.map_err(|refusal| self.screen.without_secrets(refusal)))
    }
}
