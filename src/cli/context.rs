//! The options that go with any command, and the store that they name.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};

use super::output::Output;
use crate::audit::{AuditLog, Location, Runs, Target};
use crate::check::Rules;
use crate::config::Config;
use crate::mask::Masker;
use crate::remote::{Credentials, Remote};

// The options that go with any command. A doc comment here would become part of the help.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The store's folder, a server's URL, or a PostgreSQL URL [default: the platform's data folder]
    #[arg(long, global = true, env = "RUNPROOF_STORE", hide_env_values = true, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// Where local state goes when the store is a URL [default: under the platform's data folder]
    #[arg(long, global = true, env = "RUNPROOF_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Settings [default: runproof.toml in the store, if there is one]
    #[arg(long, global = true, env = "RUNPROOF_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// The global options and the output, which every command is given.
pub struct Context {
    pub global: Global,
    pub out: Output,
}

/// The kind and address of the store that `--store` names.
pub enum Place {
    Folder(PathBuf),
    Postgres(Box<Target>),
    Server(String),
}

impl Place {
    pub fn read(written: &Path) -> Result<Self> {
        let text = written.to_string_lossy();
        match text.split_once("://") {
            None => Ok(Self::Folder(written.to_owned())),
            Some(_) if Target::is_url(&text) => Ok(Self::Postgres(Box::new(Target::parse(&text)?))),
            Some(("http" | "https", rest)) => {
                ensure!(
                    !rest.contains(['@', '?']),
                    "a server's URL has no user or query; the token goes in RUNPROOF_TOKEN"
                );
                Ok(Self::Server(text.trim_end_matches('/').to_owned()))
            }
            Some((scheme, _)) => {
                bail!("`{scheme}://` is not a kind of store; use a folder, https:// or postgres://")
            }
        }
    }

    /// Never with a password.
    fn name(&self) -> String {
        match self {
            Self::Folder(dir) => dir.display().to_string(),
            Self::Postgres(target) => target.to_string(),
            Self::Server(url) => url.clone(),
        }
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn token() -> Option<String> {
    crate::text::non_empty(std::env::var("RUNPROOF_TOKEN").ok()?.trim())
}

fn data_folder(flag: &str) -> Result<PathBuf> {
    let base = directories::BaseDirs::new();
    Ok(base
        .with_context(|| format!("there is no home folder; name a folder with {flag}"))?
        .data_dir()
        .to_owned())
}

impl Context {
    fn place(&self) -> Result<Place> {
        let default = || Ok(Place::Folder(data_folder("--store")?.join("runproof")));
        self.global.store.as_deref().map_or_else(default, Place::read)
    }

    /// The store's folder, or the one that stands in for it.
    fn local_dir(&self) -> Result<PathBuf> {
        match (self.place()?, &self.global.state_dir) {
            (Place::Folder(dir), _) => Ok(dir),
            (_, Some(dir)) => Ok(dir.clone()),
            (place, None) => Ok(data_folder("--state-dir")?
                .join("runproof-state")
                .join(folder_name(&place.name()))),
        }
    }

    /// The file in which the UI remembers how far this user has looked at this store. A store's own
    /// folder may be shared. `None` if there is nowhere to keep it.
    pub fn last_look(&self) -> Option<PathBuf> {
        let name = match self.place().ok()? {
            Place::Folder(dir) => std::path::absolute(dir).ok()?.display().to_string(),
            place => place.name(),
        };
        let usual = || Some(data_folder("--state-dir").ok()?.join("runproof-state"));
        Some(
            self.global
                .state_dir
                .clone()
                .or_else(usual)?
                .join(folder_name(&name))
                .join("last-look"),
        )
    }

    pub fn location(&self) -> Result<Location> {
        let location = Location::new(self.local_dir()?, variable("RUNPROOF_KEY"));
        match self.place()? {
            Place::Folder(_) => Ok(location),
            Place::Postgres(target) => Ok(location.in_postgres(*target)),
            Place::Server(url) => bail!(
                "this command needs the store itself, and {url} is a server; run it where the store is"
            ),
        }
    }

    /// `None` unless the store is a server's URL.
    pub fn remote(&self) -> Result<Option<Remote>> {
        let Place::Server(url) = self.place()? else { return Ok(None) };
        let credentials = Credentials {
            token: token(),
            authorities: variable(Credentials::TLS.authority),
            identity: Credentials::TLS
                .identity(variable(Credentials::TLS.certificate), variable(Credentials::TLS.key))?,
        };
        // One --state-dir may serve several servers.
        let own = self.global.state_dir.as_ref().map(|dir| dir.join(folder_name(&url)));
        Remote::connect(&url, credentials, own.map_or_else(|| self.local_dir(), Ok)?).map(Some)
    }

    pub fn config(&self) -> Result<Config> {
        Config::load(self.global.config.as_deref(), &self.local_dir()?)
    }

    pub fn open(&self) -> Result<AuditLog> {
        AuditLog::open(&self.location()?, &self.config()?)
    }

    /// For commands that need the chain alone.
    pub fn open_as_indexed(&self) -> Result<AuditLog> {
        AuditLog::open_as_indexed(&self.location()?, &self.config()?)
    }

    /// For commands that a server can answer too.
    pub fn runs(&self) -> Result<Box<dyn Runs>> {
        Ok(match self.remote()? {
            Some(remote) => Box::new(remote),
            None => Box::new(self.open()?),
        })
    }

    pub fn rules(&self, named: Option<&Path>) -> Result<Rules> {
        Rules::load(named, &self.config()?, &self.local_dir()?)
    }

    pub fn masker(&self, is_wanted: bool) -> Result<Option<Masker>> {
        is_wanted.then(|| Masker::for_display(&self.config()?)).transpose()
    }

    /// What another command needs after `--store` to reach the same one.
    pub fn named_store(&self) -> Option<String> {
        self.global.store.as_ref().and(self.place().ok()).map(|place| place.name())
    }

    /// Prints `data` under `--json`, and otherwise the sentence.
    pub fn tell(
        &mut self,
        data: &impl serde::Serialize,
        sentence: impl std::fmt::Display,
    ) -> Result<ExitCode> {
        if self.global.json {
            self.out.json(data)?
        } else {
            self.out.line(sentence)?
        };
        Ok(ExitCode::SUCCESS)
    }
}

/// Readable, and different for different URLs.
fn folder_name(url: &str) -> String {
    let words = url.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    format!(
        "{:.80}-{:.8}",
        words.collect::<Vec<_>>().join("-"),
        blake3::hash(url.as_bytes()).to_hex().as_str()
    )
}
