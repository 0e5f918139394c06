//! The `serve` command, which receives spans and logs until it is stopped.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::logging::Logging;
use super::{Context, FAILED};
use crate::net::tls;
use crate::server::{Address, Addresses, Options, Server, Strangers};

/// The arguments of `serve`.
#[derive(clap::Args)]
#[command(
    after_help = "An address is HOST:PORT, a bare port for both loopback addresses, or `off`. Port 0 picks a free one."
)]
pub struct Serve {
    /// Where to receive OTLP/gRPC
    #[arg(long, value_name = "ADDR", default_value = "4317")]
    grpc: Listen,
    /// Where to receive OTLP/HTTP. Either port also serves the API, /metrics and /healthz
    #[arg(long, value_name = "ADDR", default_value = "4318")]
    http: Listen,
    /// Rules and objectives, for alerts and /metrics [default: check.rules in the settings]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Speak TLS on both ports, with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take only clients that show a certificate signed by an authority in this file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback without tokens, although anyone who can connect may then add records
    #[arg(long)]
    allow_unauthenticated: bool,
    #[command(flatten)]
    pub logging: Logging,
}

/// An address to listen on, or none for `off`.
#[derive(Clone)]
struct Listen(Option<Address>);

impl std::str::FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text != "off").then(|| text.parse()).transpose().map(Self)
    }
}

impl Serve {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let addresses = Addresses { grpc: self.grpc.0, http: self.http.0 };
        ensure!(
            addresses.grpc.is_some() || addresses.http.is_some(),
            "both transports are off, so there is nothing to serve"
        );
        let tls = self.tls_cert.zip(self.tls_key).map(|(certificate, key)| {
            tls::server(&certificate, &key, self.tls_client_ca.as_deref())
        });
        let config = context.config()?;
        let options = Options {
            ledgers: config.ledger.clone(),
            tls: tls.transpose()?,
            rules: context.rules(self.rules.as_deref())?,
            strangers: if self.allow_unauthenticated {
                Strangers::Allowed
            } else {
                Strangers::Refused
            },
        };
        let is_exposed = options.tls.is_none()
            && !addresses.grpc.iter().chain(&addresses.http).all(Address::is_loopback);
        // A limit on file size must fail the write, as a full disk does, and not end the process.
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGXFSZ])?;
        let location = context.location()?;
        let server = Server::start(&location, &config, &addresses, options)?;
        if is_exposed {
            tracing::warn!("without --tls-cert, tokens and spans cross the network in the clear");
        }
        let bound = server.bound();
        let listening = [("gRPC", bound.grpc), ("HTTP", bound.http)]
            .map(|(name, address)| Some(format!("{name} on {}", address?)));
        let listening = listening.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        context.tell(&bound, format_args!("Receiving OTLP by {listening}, into {location}"))?;
        context.out.flush()?;

        let mut await_stop = move || signals.forever().find(|signal| *signal != SIGXFSZ);
        await_stop();
        std::thread::spawn(move || {
            await_stop();
            tracing::warn!("Stopped at once. Everything that was acknowledged is stored.");
            std::process::exit(FAILED.into());
        });
        server.stop()?;
        Ok(ExitCode::SUCCESS)
    }
}
