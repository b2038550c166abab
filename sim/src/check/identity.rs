//! Identity: every request carries the user's User-Agent and, if there is a key, a signature of its own.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::index::Exchange;
use super::{Findings, Index};
use crate::Seen;
use crate::simulation::epoch;
use crate::trace::header;
use crate::world::StandInKey;

pub fn check(index: &Index, findings: &mut Findings) {
    let promised = index.terms.user_agent.as_str();
    findings.examined += index.exchanges.len();
    for exchange in &index.exchanges {
        let sent: Vec<_> = exchange.message.headers.get_all("user-agent").iter().collect();
        if promised.trim().is_empty() || sent != [promised] {
            findings.add(exchange.written, format!("{exchange} names itself {sent:?}"));
        }
    }
    if index.terms.signs {
        check_signatures(index, findings);
    }
}

fn check_signatures(index: &Index, findings: &mut Findings) {
    let mut used = BTreeSet::new();
    for exchange in index.exchanges.iter().filter(|exchange| !exchange.is_for_issuer()) {
        if !valid_signature(exchange).is_some_and(|signature| used.insert(signature)) {
            findings.add(exchange.written, format!("{exchange} has no good signature of its own"));
        }
    }
    for (at, seen) in index.events() {
        if matches!(seen, Seen::Logged(line) if line.contains("sig1=")) {
            findings.add(at, "the log holds a signature".into());
        }
    }
}

/// Its signature, if that is for this very request and was good when it was written.
fn valid_signature<'a>(exchange: &Exchange<'a>) -> Option<&'a str> {
    let (url, method) = (&exchange.message.url, &exchange.message.method);
    let member = |name| header(&exchange.message.headers, name)?.strip_prefix("sig1=");
    let (agent, input) = (member("signature-agent")?, member("signature-input")?);
    let base = format!(
        "\"@authority\": {}\n\"@method\": {method}\n\"@path\": {}\n\
         \"signature-agent\";key=\"sig1\": {agent}\n\"@signature-params\": {input}",
        url.authority(),
        url.path(),
    );
    let expected = BASE64_STANDARD.encode(StandInKey::signature(base.as_bytes()));
    let time = |name| input.split(';').find_map(|part| part.strip_prefix(name)?.parse().ok());
    let now = (epoch() + exchange.written.time).duration_since(UNIX_EPOCH).ok()?.as_secs();
    let is_current = (time("created=")?..time("expires=")?).contains(&now);
    member("signature").filter(|given| is_current && given.trim_matches(':') == expected)
}
