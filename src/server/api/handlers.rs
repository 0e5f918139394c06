//! What each route of the API does.

use std::fs::File;
use std::io::{BufRead, Read};
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::Result;
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use hyper::body::Frame;
use tonic::body::Body;

use super::proofs;
use crate::audit::ledgers::Imports;
use crate::audit::{Access, Duplicates, Mentions, Mistake, Prover, Revisions, Role, Scope, Tokens};
use crate::config::limits;
use crate::export::{self, Format};
use crate::index::Search;
use crate::remote::protocol::{self, Joined, JsonRoute, Known, Route, WithHead};
use crate::server::response::{JSON, respond};

/// One route of the API: its name, who may call it, and the function that answers it.
pub struct Endpoint {
    pub name: &'static str,
    pub role: Role,
    /// What the chain calls it, if it is a read.
    pub(super) read: Option<&'static str>,
    /// A file follows the request's JSON, so its body may be large.
    pub takes_file: bool,
    pub(super) work: fn(&mut Access, &mut dyn BufRead) -> Result<Response<Body>>,
}

pub const ENDPOINTS: [Endpoint; 14] = [
    endpoint::<protocol::GetHead>(),
    endpoint::<protocol::Search>(),
    endpoint::<protocol::GetRows>(),
    endpoint::<protocol::GetCauses>(),
    endpoint::<protocol::GetRun>(),
    endpoint::<protocol::AddNote>(),
    endpoint::<protocol::Export>(),
    endpoint::<protocol::ListImports>(),
    endpoint::<protocol::ListUnmatched>(),
    Endpoint {
        name: protocol::ImportLedger::NAME,
        role: protocol::ImportLedger::ROLE,
        read: None,
        takes_file: true,
        work: import_ledger,
    },
    endpoint::<protocol::WithdrawImports>(),
    endpoint::<protocol::ListTokens>(),
    endpoint::<protocol::AddToken>(),
    endpoint::<protocol::RevokeToken>(),
];

/// A request that the server can answer.
trait Handle: Route {
    /// What the chain calls it, if it is a read.
    const READ: Option<&str> = None;

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>>;
}

const fn endpoint<R: Handle>() -> Endpoint {
    fn work<R: Handle>(access: &mut Access, body: &mut dyn BufRead) -> Result<Response<Body>> {
        let mut json = Vec::new();
        body.read_to_end(&mut json)?;
        let (request, known) = parsed::<R>(&json)?;
        request.handle(access, &known)
    }
    Endpoint { name: R::NAME, role: R::ROLE, read: R::READ, takes_file: false, work: work::<R> }
}

fn parsed<R: Route>(json: &[u8]) -> Result<(R, Known), Mistake> {
    let unreadable = |cause| Mistake::new(format!("the request cannot be read: {cause}"));
    let json = if json.is_empty() { b"{}" } else { json };
    Ok((
        serde_json::from_slice(json).map_err(unreadable)?,
        serde_json::from_slice(json).map_err(unreadable)?,
    ))
}

/// The answer of a route, with the head that its proofs lead to.
fn answer<R: JsonRoute>(
    access: &Access,
    known: &Known,
    own: impl FnOnce(&mut Prover) -> Result<R::Answer>,
) -> Result<Response<Body>> {
    let answer = access.log.proving(|prover| {
        Ok(Joined {
            common: WithHead { head: proofs::head(access, prover, known)? },
            own: own(prover)?,
        })
    })?;
    Ok(respond(StatusCode::OK, JSON, serde_json::to_vec(&answer)?.into()))
}

impl Handle for protocol::GetHead {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        answer::<Self>(access, known, |_| Ok(protocol::Nothing {}))
    }
}

impl Handle for protocol::Search {
    const READ: Option<&str> = Some("searched");

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let hits = access.search(self.parsed()?, self.run.as_deref())?;
        answer::<Self>(access, known, |_| Ok(protocol::Hits { hits }))
    }
}

impl Handle for protocol::GetCauses {
    const READ: Option<&str> = Some("listed causes");

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let causes = access.causes(self.0.parsed()?, self.0.run.as_deref())?;
        answer::<Self>(access, known, |_| Ok(protocol::Causes { causes }))
    }
}

impl Handle for protocol::GetRows {
    const READ: Option<&str> = Some("listed");

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let rows = access.rows(&self.runs, &protocol::parse(&self.query, &self.clauses)?)?;
        answer::<Self>(access, known, |_| Ok(protocol::Rows { rows }))
    }
}

impl Handle for protocol::GetRun {
    const READ: Option<&str> = Some("opened");

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let revisions = if self.proofs { Revisions::All } else { Revisions::Latest };
        let scope = Scope { as_ended: self.as_ended, revisions, ..Scope::default() };
        access.log.refresh_for(&self.run)?;
        let loaded = access.run(&self.run, scope)?;
        answer::<Self>(access, known, |prover| {
            if self.proofs {
                proofs::of_run(access, prover, loaded)
            } else {
                Ok(protocol::RunAnswer { run: Some(loaded.run), proofs: None })
            }
        })
    }
}

impl Handle for protocol::AddNote {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let names: Vec<String> = self.run.into_iter().chain(self.runs).collect();
        let record = access.note(&names, &self.note)?;
        answer::<Self>(access, known, |_| Ok(protocol::Chained { record }))
    }
}

impl Handle for protocol::ListImports {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let (imports, next) = access.log.imports(self.from)?;
        answer::<Self>(access, known, |_| Ok(protocol::ImportList { imports, next }))
    }
}

impl Handle for protocol::ListUnmatched {
    const READ: Option<&str> = Some("listed ledger rows");

    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let (rows, next) = access.log.unmatched(self.from)?;
        answer::<Self>(access, known, |_| Ok(protocol::UnmatchedRows { rows, next }))
    }
}

fn import_ledger(access: &mut Access, body: &mut dyn BufRead) -> Result<Response<Body>> {
    let mut line = Vec::new();
    body.take(limits::API_REQUEST_BYTES as u64).read_until(b'\n', &mut line)?;
    let (protocol::ImportLedger { import }, known) = parsed(&line)?;
    let config = access.log.config().clone();
    let outcome = import.carry_out(import.read(body, &config)?, Some(access.log), &config)?;
    answer::<protocol::ImportLedger>(access, &known, |_| Ok(protocol::ImportOutcome { outcome }))
}

impl Handle for protocol::WithdrawImports {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let imports = access.log.withdraw(&self.ids, &self.reason)?;
        answer::<Self>(access, known, |_| Ok(protocol::ImportList { imports, next: None }))
    }
}

impl Handle for protocol::ListTokens {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let tokens = access.log.tokens()?;
        answer::<Self>(access, known, |_| Ok(protocol::TokenList { tokens }))
    }
}

impl Handle for protocol::AddToken {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        let token = access.log.add_token(&self.name, self.role)?;
        answer::<Self>(access, known, |_| Ok(protocol::NewToken { token }))
    }
}

impl Handle for protocol::RevokeToken {
    fn handle(self, access: &mut Access, known: &Known) -> Result<Response<Body>> {
        access.log.revoke_token(&self.name)?;
        answer::<Self>(access, known, |_| Ok(protocol::Nothing {}))
    }
}

impl Handle for protocol::Export {
    fn handle(self, access: &mut Access, _: &Known) -> Result<Response<Body>> {
        let format = match &self.format {
            Some(name) => Format::named(name)
                .ok_or_else(|| Mistake::new(format!("there is no `format` {name}")))?,
            None => Format::default(),
        };
        let checkpoints = self.checkpoints.iter().map(|text| text.parse().map_err(Mistake::new));
        let search = self.search.parsed()?;
        let folder =
            tempfile::Builder::new().prefix(".runproof-").tempdir_in(&access.log.location().dir)?;
        let request = export::Request {
            search: Search {
                query: access.only(self.search.run.as_deref())?.and(search.query),
                ..search
            },
            out: folder.path().join("export"),
            format,
            mask: self.mask,
            mentions: if self.mentions { Mentions::Included } else { Mentions::SetApart },
            duplicates: if self.duplicates { Duplicates::All } else { Duplicates::OfSameUser },
            recipient: self.recipient,
            overwrite: false,
            is_one_file: true,
            checkpoints: checkpoints.collect::<Result<_, _>>()?,
        };
        let exported = export::export(access.log, &request, &|_, _| {})?;
        let response = Response::builder()
            .header(protocol::RUNS_HEADER, exported.runs)
            .header(protocol::SET_APART_HEADER, exported.set_apart)
            .header(protocol::UNSIGNED_HEADER, exported.warnings.len())
            .header(CONTENT_LENGTH, exported.bytes);
        Ok(response.body(Body::new(FileBody(File::open(&request.out)?)))?)
    }
}

/// An export as the body of an answer. Its folder is removed while it is still being read.
struct FileBody(File);

impl hyper::body::Body for FileBody {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut task::Context,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        const CHUNK_BYTES: u64 = 64 * 1024;
        let mut chunk = Vec::new();
        let read = (&mut self.0).take(CHUNK_BYTES).read_to_end(&mut chunk);
        Poll::Ready(read.map(|length| (length > 0).then(|| Frame::data(chunk.into()))).transpose())
    }
}
