//! A session with one PostgreSQL server, which is given up when that server stops answering.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};

use super::Target;
use super::target::{Server, TLS};
use crate::chain::Problem;
use crate::store::{Error, Result};

/// How long a statement runs before a new connection probes the server, since a slow statement
/// and a hung server look alike.
const PROBE_AFTER: Duration = Duration::from_secs(3);
const CLOSE_WAIT: Duration = Duration::from_millis(100);
/// The errors by which a server refuses access. Trying again later does not help.
const REFUSALS: [SqlState; 4] = [
    SqlState::INVALID_PASSWORD,
    SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
    SqlState::INVALID_CATALOG_NAME,
    SqlState::INSUFFICIENT_PRIVILEGE,
];

/// A value that is bound to a statement.
pub(super) type Parameter<'p> = &'p (dyn ToSql + Sync);

/// An open session with one server, and the statements that were prepared in it.
pub(super) struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
    pub is_leader: bool,
    /// Last, so that it outlives the client and can end the session properly.
    pub transport: Transport,
}

/// The network side of a session: it drives the connection, and notices a server that hangs.
pub(super) struct Transport {
    runtime: Runtime,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
    server: Config,
    tls: tokio_postgres_rustls::MakeRustlsConnect,
    /// The longest that a statement may take, even on a server that answers others.
    pub patience: Option<Duration>,
}

/// Why a request to the server failed: no answer came in time, or an error was reported.
pub(super) enum Failure {
    Timeout,
    Reported(tokio_postgres::Error),
}

impl Session {
    /// With the first of the target's servers that will have it.
    pub fn open(target: &Target) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Postgres(error.to_string()))?;
        let mut causes = Vec::new();
        let mut lacks_tls = false;
        for (server, Server { tls, is_strict_by_default, .. }) in target.servers() {
            match runtime.block_on(in_time(&server, server.connect(tls.clone()))) {
                Ok((client, connection)) => {
                    let connection = runtime.spawn(connection);
                    let tls = tls.clone();
                    let transport = Transport { runtime, connection, server, tls, patience: None };
                    return Ok(Self {
                        client,
                        statements: HashMap::new(),
                        is_leader: false,
                        transport,
                    });
                }
                Err(failure) => {
                    lacks_tls |= *is_strict_by_default && failure.is_about_tls();
                    causes.push(failure);
                }
            }
        }
        let is_refusal = |cause: &Failure| cause.code().is_some_and(|code| REFUSALS.contains(code));
        let kind = if causes.iter().any(is_refusal) { Error::Refused } else { Error::Unreachable };
        let mut causes = Vec::from_iter(causes.iter().map(Failure::explain_connecting));
        causes.dedup();
        if lacks_tls {
            causes.push("beyond loopback the default is sslmode=verify-full, and the URL or PGSSLMODE can name another".to_owned());
        }
        Err(kind(target.to_string(), causes.join("; ")))
    }

    pub fn run(&self, sql: &str) -> Result<(), Failure> {
        self.transport.wait_for(self.client.batch_execute(sql))
    }

    /// For a statement that is not worth preparing.
    pub fn ask(&self, sql: &str) -> Result<Vec<Row>, Failure> {
        self.transport.wait_for(self.client.query_typed(sql, &[]))
    }

    pub fn query(&mut self, sql: &str, given: &[Parameter]) -> Result<Vec<Row>, Failure> {
        if !self.statements.contains_key(sql) {
            let prepared = self.transport.wait_for(self.client.prepare(&sql.replace('?', "$")))?;
            self.statements.insert(sql.to_owned(), prepared);
        }
        self.transport.wait_for(self.client.query(&self.statements[sql], given))
    }
}

/// Connects within the time limit.
/// The library's own limit ends once TCP is connected, which a hung server's kernel still grants.
async fn in_time<T>(
    server: &Config,
    connecting: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    let limit = server.get_connect_timeout().copied().unwrap_or(Duration::MAX);
    timeout(limit, connecting).await.map_err(|_| Failure::Timeout)?.map_err(Failure::Reported)
}

impl Transport {
    fn wait_for<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Failure> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                outcome = work => outcome.map_err(Failure::Reported),
                () = self.stops_answering() => Err(Failure::Timeout),
            }
        })
    }

    async fn stops_answering(&self) {
        let began = Instant::now();
        while self.patience.is_none_or(|patience| began.elapsed() < patience) {
            tokio::time::sleep(PROBE_AFTER).await;
            match in_time(&self.server, self.server.connect(self.tls.clone())).await {
                Err(Failure::Timeout) => return,
                Ok((client, connection)) => {
                    drop(client);
                    _ = timeout(CLOSE_WAIT, connection).await;
                }
                // A refusal is an answer too.
                Err(Failure::Reported(_)) => {}
            }
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        _ = self.runtime.block_on(async { timeout(CLOSE_WAIT, &mut self.connection).await });
    }
}

impl Failure {
    pub fn code(&self) -> Option<&SqlState> {
        if let Self::Reported(error) = self { error.code() } else { None }
    }

    /// Whether the session has ended with it.
    pub fn is_loss(&self) -> bool {
        let is_fatal = |error: &DbError| error.parsed_severity() != Some(Severity::Error);
        if let Self::Reported(error) = self {
            error.as_db_error().is_none_or(is_fatal)
        } else {
            true
        }
    }

    /// tokio-postgres keeps the kind of an error private, so only its text tells this.
    fn is_about_tls(&self) -> bool {
        self.explain().contains("TLS")
    }

    /// Like [`Self::explain`], with advice on the usual failures of a TLS handshake.
    fn explain_connecting(&self) -> String {
        let advice = if let Self::Reported(error) = self { TLS.explain(error) } else { None };
        advice.unwrap_or_else(|| self.explain())
    }

    pub fn explain(&self) -> String {
        let Self::Reported(error) = self else { return "it does not answer".to_owned() };
        let cause = std::error::Error::source(error).map(|cause| format!("{error}: {cause}"));
        let told = error.as_db_error().map(|error| error.message().to_owned());
        told.or(cause).unwrap_or_else(|| error.to_string())
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Failure::Reported(error).into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Self::Busy,
            Some(&SqlState::DISK_FULL) => Self::Full,
            Some(
                &SqlState::UNDEFINED_TABLE
                | &SqlState::UNDEFINED_COLUMN
                | &SqlState::DATA_CORRUPTED,
            ) => Problem::new("the database", failure.explain()).into(),
            _ => Self::Postgres(failure.explain()),
        }
    }
}
