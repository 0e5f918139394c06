//! The fence, which keeps the system under test from its real services, and tells when it has tried
//! to reach one.
//!
//! The proxy stops clients that heed `HTTP_PROXY`. Those that do not are caught afterwards, by
//! their spans.

mod proxy;

use std::collections::{BTreeSet, HashMap};

use http::uri::Authority;

pub(super) use proxy::Proxy;

use crate::analysis::STUB_MARK;
use crate::model::{Evidence, Run, Step, StepId, StepKind};
use crate::net::is_loopback;
use crate::text::{fits, json::scalar};

/// The host and port that a request goes to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    /// In small letters.
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// Reads `host:port`, or a URL.
    pub fn read(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let authority = rest.split(['/', '?', '#']).next()?;
        let authority: Authority = authority.rsplit('@').next()?.parse().ok()?;
        let usual_port =
            [("http", 80), ("https", 443)].into_iter().find(|(name, _)| *name == scheme);
        let port = authority.port_u16().or(usual_port.map(|(_, port)| port));
        Some(Self { host: authority.host().to_lowercase(), port })
    }

    /// Where a step went, if it is a request, a statement or a message.
    pub fn of(step: &Step) -> Option<Self> {
        let is_a_call = step.peer.is_some()
            || attribute(step, &["db.system.name", "db.system", "messaging.system"]).is_some();
        if is_a_call { Self::named_by(step) } else { None }
    }

    /// The address that a step's attributes have.
    pub fn named_by(step: &Step) -> Option<Self> {
        let in_parts = || {
            let port = attribute(step, &["server.port", "net.peer.port"])
                .and_then(|port| port.parse().ok());
            Some(Self {
                host: attribute(step, &["server.address", "net.peer.name"])?.to_lowercase(),
                port,
            })
        };
        attribute(step, &["url.full", "http.url"])
            .and_then(|url| Self::read(&url))
            .or_else(in_parts)
    }
}

fn attribute(step: &Step, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| scalar(step.attributes.get(*key)?))
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// The list of addresses that the system under test may reach.
#[derive(Clone)]
pub(super) struct Fence {
    /// The stubs and the receiver.
    own: Vec<Address>,
    system: Option<Address>,
    /// Hosts, with or without a port, in which `*` stands for any text.
    allowed: Vec<String>,
}

impl Fence {
    pub fn new<'u>(
        own: impl IntoIterator<Item = &'u str>,
        system: &str,
        allowed: &[String],
    ) -> Self {
        // A whole URL is as likely to be written as its host.
        let pattern = |written: &String| match Address::read(written) {
            Some(address) if written.contains("://") => address.to_string(),
            _ => written.trim().to_lowercase(),
        };
        Self {
            own: own.into_iter().filter_map(Address::read).collect(),
            system: Address::read(system),
            allowed: allowed.iter().map(pattern).collect(),
        }
    }

    fn is_system(&self, address: &Address) -> bool {
        self.system.as_ref().is_some_and(|system| is_same(system, address))
    }

    pub fn admits(&self, address: &Address) -> bool {
        let fits_pattern =
            |pattern: &String| fits(pattern, &address.host) || fits(pattern, &address.to_string());
        self.own.iter().any(|own| is_same(own, address))
            || self.is_system(address)
            || self.allowed.iter().any(fits_pattern)
    }

    /// The variables that send a program's requests to the proxy, in both spellings.
    pub fn variables(&self, proxy: &Proxy) -> Vec<(String, String)> {
        let url = format!("http://{}", proxy.address);
        let direct = Vec::from_iter(self.own.iter().map(Address::to_string));
        let variables = [
            ("HTTP_PROXY", &url),
            ("HTTPS_PROXY", &url),
            ("ALL_PROXY", &url),
            ("NO_PROXY", &direct.join(",")),
        ];
        let spelt = variables.into_iter().flat_map(|(name, value)| {
            [name.to_owned(), name.to_lowercase()].map(|name| (name, value.clone()))
        });
        spelt.chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())]).collect()
    }

    /// The calls that the run's spans show going beyond the fence.
    pub fn breaches(&self, run: &Run) -> Breaches {
        let by_id: HashMap<&StepId, &Step> =
            run.steps.iter().map(|step| (&step.id, step)).collect();
        // A stub that is reached under another name, as from a container, still records the request.
        let stubbed: BTreeSet<&StepId> = (run.steps.iter())
            .filter(|step| step.attributes.contains_key(STUB_MARK))
            .filter_map(|step| step.parent.as_ref())
            .collect();
        let traced = run.ledger.iter().filter(|effect| effect.evidence != Evidence::Claimed);
        let writes = traced.flat_map(|effect| &effect.history).map(|change| &change.step);
        let doubted =
            run.findings.iter().filter(|finding| finding.doubt).flat_map(|finding| &finding.steps);
        let lineage = |id: &StepId| {
            std::iter::successors(by_id.get(id).copied(), |step| {
                by_id.get(step.parent.as_ref()?).copied()
            })
        };
        let breach = |id: &StepId| {
            // What an allowed service calls in turn is its own affair, so the outermost call counts.
            let calls = lineage(id)
                .take_while(|step| step.kind != StepKind::Model)
                .filter_map(|step| Some((step, Address::of(step)?)));
            let (call, address) = calls.filter(|(_, address)| !self.is_system(address)).last()?;
            (!self.admits(&address) && !stubbed.contains(&call.id)).then(|| {
                format!("went to {address}, which is no stub: {}. {HOW_TO_ALLOW}", call.name)
            })
        };
        let may_write =
            |id: &&StepId| by_id.get(id).is_some_and(|step| step.kind == StepKind::Downstream);
        let writes: Vec<&StepId> = writes.chain(doubted.filter(may_write)).collect();
        // The same request to a second host is read as a part of the same write.
        let name_of = |id: &StepId| by_id.get(id).map(|step| &step.name);
        let names: BTreeSet<_> =
            writes.iter().flat_map(|id| lineage(id)).map(|step| &step.name).collect();
        let passed_over = run.passed_over.iter().map(|call| &call.step);
        let (repeats, others): (Vec<_>, Vec<_>) =
            passed_over.partition(|id| name_of(id).is_some_and(|name| names.contains(name)));
        Breaches {
            writes: writes.into_iter().chain(repeats).filter_map(breach).collect(),
            possible_writes: others.into_iter().filter_map(breach).collect(),
        }
    }
}

/// Calls that went beyond the fence, each as the end of a sentence.
pub(super) struct Breaches {
    pub writes: BTreeSet<String>,
    /// Calls that could write, and were not taken to.
    pub possible_writes: BTreeSet<String>,
}

pub(super) const HOW_TO_ALLOW: &str =
    "If that is meant, name it in `allow` under [system], or with --allow";

fn is_same(known: &Address, other: &Address) -> bool {
    let is_same_host =
        known.host == other.host || (is_loopback(&known.host) && is_loopback(&other.host));
    is_same_host && known.port == other.port
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_stubs_the_system_and_what_is_allowed_are_admitted() {
        let allowed =
            ["*.openai.com", "localhost:11434", "https://Sandbox.example/v1"].map(str::to_owned);
        let fence = Fence::new(["http://127.0.0.1:9001"], "http://127.0.0.1:9000", &allowed);
        for (address, expected) in [
            ("http://localhost:9001/refunds", true),
            ("127.0.0.1:9000", true),
            ("api.openai.com:443", true),
            ("http://localhost:11434", true),
            ("https://sandbox.example/refunds", true),
            ("http://127.0.0.1:9002", false),
            ("http://sandbox.example", false),
            ("https://api.openai.com.example", false),
            ("https://api.openai.com:x@pay.example/", false),
        ] {
            assert_eq!(fence.admits(&Address::read(address).unwrap()), expected, "{address}");
        }
    }
}
