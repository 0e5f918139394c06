//! A server, as somewhere to review runs.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::pinned::{Pinned, Trusted};
use super::protocol::{self, Joined, JsonRoute, Known, Route, WithHead};
use super::rebuild::rebuild;
use crate::audit::ledgers::{self, ImportedLedger, Imports, Page};
use crate::audit::{
    Anchors, Download, Downloaded, Downloads, Duplicates, Listed, ListedCause, ListedRow, Mentions,
    Role, Runs, Source, Token, Tokens,
};
use crate::chain::{Position, Problem};
use crate::config::limits;
use crate::index::{Hit, Query, RunNumber, Search};
use crate::model::{NewNote, Run, Summary};
use crate::net::{Http, is_loopback, tls};

/// Rows are fetched this many at a time, since a list is read downwards.
const ROWS_AHEAD: usize = 50;

/// What a client shows a server, and whom it trusts.
pub struct Credentials {
    pub token: Option<String>,
    /// The authorities to trust, in place of the system's.
    pub authorities: Option<PathBuf>,
    /// A certificate to show, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// A connection to a server, which checks every answer against what it has seen before.
pub struct Remote {
    http: Http,
    url: String,
    token: Option<String>,
    pinned: Pinned,
    is_masked: bool,
    token_name: String,
    /// The latest search's hits.
    hits: Vec<RunNumber>,
    ahead: RowsAhead,
}

/// Rows that were fetched before they were asked for.
#[derive(Default)]
struct RowsAhead {
    /// The query of their snippets, as JSON.
    query: String,
    rows: FxHashMap<RunNumber, Option<ListedRow>>,
}

impl Credentials {
    pub const TLS: tls::Settings = tls::Settings {
        authority: "RUNPROOF_TLS_CA",
        certificate: "RUNPROOF_TLS_CERT",
        key: "RUNPROOF_TLS_KEY",
    };
}

impl Remote {
    /// `state` is the folder that remembers this server.
    pub fn connect(
        url: &str,
        Credentials { token, authorities, identity }: Credentials,
        state: PathBuf,
    ) -> Result<Self> {
        let uri = url.parse::<http::Uri>().with_context(|| format!("`{url}` is not a URL"))?;
        ensure!(
            uri.scheme_str() == Some("https") || uri.host().is_some_and(is_loopback),
            "{url} would carry the token and customers' data in the clear; use https://"
        );
        let identity = identity.as_ref().map(|(certificate, key)| (&**certificate, &**key));
        let http = Http::identified(url, None, authorities.as_deref(), identity)?;
        let mut remote = Self {
            http,
            url: url.to_owned(),
            token,
            pinned: Pinned::in_folder(state),
            is_masked: false,
            token_name: String::new(),
            hits: Vec::new(),
            ahead: RowsAhead::default(),
        };
        remote.head()?;
        Ok(remote)
    }

    /// The server's signed head, once it is checked.
    pub fn head(&mut self) -> Result<Trusted> {
        Ok(self.exchange(&protocol::GetHead {})?.trusted)
    }

    /// Sends a request, and gives the answer to be read. An error of the server's is an error here.
    fn post(
        &self,
        route: &str,
        request: &impl Serialize,
        file: Option<&mut dyn Read>,
    ) -> Result<http::Response<ureq::Body>> {
        let mut post = http::Request::post(format!("{}{}{route}", self.url, protocol::PREFIX))
            .header("content-type", "application/json");
        if let Some(token) = &self.token {
            post = post.header("authorization", format!("Bearer {token}"));
        }
        let post = post
            .body(serde_json::to_vec(request)?)
            .context("RUNPROOF_TOKEN does not hold a token")?;
        let response = match file {
            None => self.http.open(post),
            Some(file) => {
                let (head, json) = post.into_parts();
                self.http.upload(http::Request::from_parts(
                    head,
                    &mut json.as_slice().chain(&b"\n"[..]).chain(file),
                ))
            }
        };
        let response = response.map_err(|error| {
            anyhow!(
                "cannot reach {}: {}",
                self.url,
                Credentials::TLS.explain(&error).unwrap_or_else(|| error.to_string())
            )
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let Ok(protocol::Failure { message, tampering }) =
            serde_json::from_reader(limited(response))
        else {
            return Err(anyhow!(
                "{} answered {status}, and may not be a runproof server",
                self.url
            ));
        };
        Err(if tampering {
            Problem::new(&self.url, message).into()
        } else if status == http::StatusCode::UNAUTHORIZED {
            anyhow!("{message}; clients read it from RUNPROOF_TOKEN")
        } else {
            anyhow!(message)
        })
    }

    fn exchange<R: JsonRoute>(&mut self, request: &R) -> Result<Checked<R::Answer>> {
        self.exchange_with(request, None)
    }

    fn exchange_with<R: JsonRoute>(
        &mut self,
        request: &R,
        file: Option<&mut dyn Read>,
    ) -> Result<Checked<R::Answer>> {
        let seen = self.pinned.read()?;
        let common = Known { known: seen.checkpoints.first().map(|saved| saved.size) };
        let mut body = Vec::new();
        limited(self.post(R::NAME, &Joined { common, own: request }, file)?)
            .read_to_end(&mut body)
            .with_context(|| format!("the answer of {} broke off", self.url))?;
        let unreadable = || format!("the answer of {} cannot be read", self.url);
        let WithHead { head } = serde_json::from_slice(&body).with_context(unreadable)?;
        let answer = serde_json::from_slice(&body).with_context(unreadable)?;
        self.is_masked = head.masked;
        self.token_name.clone_from(&head.name);
        Ok(Checked { trusted: self.pinned.accept(&head, &seen)?, changes: head.changes, answer })
    }

    fn ask<R: JsonRoute>(&mut self, request: &R) -> Result<R::Answer> {
        Ok(self.exchange(request)?.answer)
    }

    fn load(&mut self, request: &protocol::GetRun) -> Result<Run> {
        let Checked { answer, trusted, .. } = self.exchange(request)?;
        let proofs = answer.proofs.context("the server gave no proofs")?;
        let masked = if self.is_masked { answer.run } else { None };
        let run = rebuild(proofs, masked, &trusted.checkpoint, request)?;
        Ok(Run { came_masked: self.is_masked, ..run })
    }

    /// Has the server read a ledger file, and import it.
    pub fn import_ledger(
        &mut self,
        import: ledgers::Request,
        file: &mut dyn Read,
    ) -> Result<ledgers::Outcome> {
        Ok(self.exchange_with(&protocol::ImportLedger { import }, Some(file))?.answer.outcome)
    }

    fn row(&mut self, name: &str) -> Result<Option<ListedRow>> {
        let request = protocol::GetRows { runs: vec![name.to_owned()], ..Default::default() };
        Ok(self.ask(&request)?.rows.pop().flatten())
    }
}

/// An answer whose head extends what was seen before.
struct Checked<A> {
    answer: A,
    trusted: Trusted,
    /// See [`protocol::Head::changes`].
    changes: u64,
}

fn limited(response: http::Response<ureq::Body>) -> impl Read {
    response.into_body().into_with_config().limit(limits::API_ANSWER_BYTES as u64).reader()
}

impl Runs for Remote {
    fn advance(&mut self, _: &dyn Fn() -> bool) -> Result<i64> {
        Ok(self.exchange(&protocol::GetHead {})?.changes.cast_signed())
    }

    fn find(&mut self, search: &Search) -> Result<Vec<Hit>> {
        let hits = self.ask(&protocol::Search::from(search))?.hits;
        self.hits = hits.iter().map(|hit| hit.run).collect();
        self.ahead = RowsAhead::default();
        Ok(hits)
    }

    fn ids(&mut self, search: &Search) -> Result<Vec<String>> {
        Ok(self.find(search)?.iter().rev().map(|hit| format!("#{}", hit.run)).collect())
    }

    fn listed(&mut self, run: RunNumber, query: &Query) -> Result<Option<Listed>> {
        let (_, clauses) = query.to_specs();
        let asked = serde_json::to_string(&clauses)?;
        if self.ahead.query != asked || !self.ahead.rows.contains_key(&run) {
            let following = self.hits.iter().copied().skip_while(|&hit| hit != run).skip(1);
            let wanted: Vec<_> = [run].into_iter().chain(following).take(ROWS_AHEAD).collect();
            let runs = wanted.iter().map(|run| format!("#{run}")).collect();
            let rows = self.ask(&protocol::GetRows { runs, clauses, query: String::new() })?.rows;
            self.ahead = RowsAhead { query: asked, rows: wanted.into_iter().zip(rows).collect() };
        }
        let row = self.ahead.rows.remove(&run).flatten();
        Ok(row.map(|ListedRow { summary, snippet, .. }| Listed {
            id: summary.correlation_id.clone(),
            summary,
            snippet,
        }))
    }

    fn run(&mut self, name: &str) -> Result<Run> {
        self.load(&protocol::GetRun { run: name.to_owned(), proofs: true, as_ended: false })
    }

    fn run_as_ended(&mut self, id: &str) -> Result<Run> {
        self.load(&protocol::GetRun { run: id.to_owned(), proofs: true, as_ended: true })
    }

    fn select(&mut self, text: &str) -> Result<Query> {
        let query = Query::parse(text)?;
        let Some(id) = self.row(text.trim())?.map(|row| row.summary.correlation_id) else {
            return query.checked();
        };
        let search = Search { query, limit: Some(1), ..Search::default() };
        Ok(if id == text.trim() || self.find(&search)?.is_empty() {
            Query::run(&id)
        } else {
            search.query.checked()?
        })
    }

    fn takes_notes(&mut self) -> bool {
        true
    }

    fn reviewer(&self) -> String {
        self.token_name.clone()
    }

    fn note(&mut self, ids: &[String], note: &NewNote) -> Result<Position> {
        ids.chunks(limits::API_ROWS).try_fold(Position::ZERO, |_, runs| {
            let request = protocol::AddNote { run: None, runs: runs.to_vec(), note: note.clone() };
            Ok(self.ask(&request)?.record)
        })
    }

    fn causes(&mut self, search: &Search) -> Result<Vec<ListedCause>> {
        Ok(self.ask(&protocol::GetCauses(search.into()))?.causes)
    }

    fn stamp(&mut self, id: &str) -> Result<Option<(usize, Summary)>> {
        Ok(self.row(id)?.map(|row| (row.records, row.summary)))
    }

    fn is_masked(&self) -> bool {
        self.is_masked
    }

    fn source(&mut self) -> Source<'_> {
        Source::Server(self)
    }
}

impl Downloads for Remote {
    fn anchors(&self) -> Result<Anchors> {
        self.pinned.read()
    }

    fn download(&mut self, wanted: &Download, mut file: &File) -> Result<Downloaded> {
        let request = protocol::Export {
            search: wanted.search.into(),
            format: Some(wanted.format.to_owned()),
            // A server that knows of no recipients must hide too much, and not too little.
            mask: wanted.mask || wanted.recipient.is_some(),
            recipient: wanted.recipient.cloned(),
            duplicates: wanted.duplicates == Duplicates::All,
            mentions: wanted.mentions == Mentions::Included,
            checkpoints: wanted.checkpoints.iter().map(ToString::to_string).collect(),
        };
        let (head, body) = self.post(protocol::Export::NAME, &request, None)?.into_parts();
        let count = |header| head.headers.get(header)?.to_str().ok()?.parse().ok();
        let runs = count(protocol::RUNS_HEADER).context("the server's answer is not an export")?;
        std::io::copy(&mut body.into_reader(), &mut file).context("the download broke off")?;
        let unsigned = count(protocol::UNSIGNED_HEADER).filter(|&number| number > 0);
        let warning = |number| {
            format!(
                "{number} of the server's witnesses and timestamping authorities did not sign; `runproof anchor` there tells why"
            )
        };
        Ok(Downloaded {
            runs,
            set_apart: count(protocol::SET_APART_HEADER).unwrap_or(0),
            warnings: unsigned.map(warning).into_iter().collect(),
        })
    }
}

impl Imports for Remote {
    fn imports(&mut self, from: Position) -> Result<Page<ImportedLedger>> {
        let protocol::ImportList { imports, next } = self.ask(&protocol::ListImports { from })?;
        Ok((imports, next))
    }

    fn unmatched(&mut self, from: Position) -> Result<Page<ledgers::Row>> {
        let protocol::UnmatchedRows { rows, next } = self.ask(&protocol::ListUnmatched { from })?;
        Ok((rows, next))
    }

    fn withdraw(&mut self, ids: &[Position], reason: &str) -> Result<Vec<ImportedLedger>> {
        Ok(self
            .ask(&protocol::WithdrawImports { ids: ids.to_vec(), reason: reason.to_owned() })?
            .imports)
    }
}

impl Tokens for Remote {
    fn tokens(&mut self) -> Result<Vec<Token>> {
        Ok(self.ask(&protocol::ListTokens {})?.tokens)
    }

    fn add_token(&mut self, name: &str, role: Role) -> Result<String> {
        Ok(self.ask(&protocol::AddToken { name: name.to_owned(), role })?.token)
    }

    fn revoke_token(&mut self, name: &str) -> Result<()> {
        self.ask(&protocol::RevokeToken { name: name.to_owned() }).map(drop)
    }
}
