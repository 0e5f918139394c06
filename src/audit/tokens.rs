//! Tokens. They are records of the chain, so every server on it knows them, and so does `history`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::history::checked;
use super::{AuditLog, Mistake};
use crate::chain::format::admin::Action;
use crate::chain::format::{self, Admin};
use crate::chain::{self, Draft, Kind};
use crate::store::Snapshot;
use crate::text::Time;
use crate::text::named;

/// Lets a scanner of secrets know one.
const PREFIX: &str = "rpt_";
const NAME_BYTES: usize = 64;

named! {
    /// What a token may do.
    Role {
        Ingest = "ingest",
        Review = "review",
        Audit = "audit",
        Admin = "admin",
    }
}

impl Role {
    /// What it may do, in a line.
    pub fn description(self) -> &'static str {
        match self {
            Self::Ingest => "Sends spans and logs",
            Self::Review => "Reads masked runs and /metrics, and adds notes",
            Self::Audit => "Also reads them unmasked, and exports",
            Self::Admin => "All of these, imports ledgers, and manages tokens",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|role| role.name() == name)
    }

    /// Whether it may see what masks hide.
    pub fn reads_unmasked(self) -> bool {
        self.includes(Self::Audit)
    }

    pub fn includes(self, needed: Self) -> bool {
        if needed == Self::Ingest {
            matches!(self, Self::Ingest | Self::Admin)
        } else {
            self >= needed
        }
    }
}

/// A token in force, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub time: Time,
    pub by: String,
    #[serde(skip)]
    digest: [u8; 32],
}

impl Token {
    /// What the chain calls whoever acts with it.
    pub fn actor(&self) -> String {
        format!("token {} ({})", self.name, self.role)
    }

    /// The role with which a record was made, given its actor. `None` if that had no token.
    pub(super) fn role_of_actor(actor: &str) -> Option<Role> {
        let (_name, role) = actor.strip_prefix("token ")?.strip_suffix(')')?.split_once(" (")?;
        Role::named(role)
    }
}

/// The tokens in force, and what kinds there have been. Revoking the last one opens nothing.
#[derive(Default)]
pub struct Grants {
    /// Oldest first.
    tokens: Vec<Token>,
    pub ever_any: bool,
    pub ever_to_send: bool,
}

impl Grants {
    pub fn read(chain: &Snapshot) -> Result<Self> {
        let mut grants = Self::default();
        for (record, admin) in checked(chain, Action::Token)? {
            let token = admin.token.unwrap_or_default();
            grants.tokens.retain(|earlier| earlier.name != token.name);
            if let Some((role, digest)) =
                Role::named(&token.role).zip(token.digest[..].try_into().ok())
            {
                grants.ever_any = true;
                grants.ever_to_send |= role.includes(Role::Ingest);
                let name = token.name;
                let time = record.time();
                let by = admin.who;
                grants.tokens.push(Token { name, role, time, by, digest });
            }
        }
        Ok(grants)
    }

    /// A token has 256 random bits, so a fast hash is enough. Comparing takes constant time.
    pub fn find(&self, shown: &str) -> Option<&Token> {
        let digest = blake3::hash(shown.as_bytes());
        self.tokens.iter().find(|token| digest == token.digest)
    }
}

/// Somewhere to manage tokens: a store, or a server.
pub trait Tokens {
    fn tokens(&mut self) -> Result<Vec<Token>>;

    /// Gives the token's text, which is kept nowhere.
    fn add_token(&mut self, name: &str, role: Role) -> Result<String>;

    fn revoke_token(&mut self, name: &str) -> Result<()>;
}

impl Tokens for AuditLog {
    fn tokens(&mut self) -> Result<Vec<Token>> {
        Ok(Grants::read(&self.store.snapshot()?)?.tokens)
    }

    fn add_token(&mut self, name: &str, role: Role) -> Result<String> {
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        ensure!(
            is_plain && (1..=NAME_BYTES).contains(&name.len()),
            Mistake::new(format!(
                "a token's name has up to {NAME_BYTES} letters, digits, dashes, dots and underscores"
            ))
        );
        let text = format!("{PREFIX}{}", hex::encode(chain::random::<32>()));
        let digest = blake3::hash(text.as_bytes()).as_bytes().to_vec().into();
        self.change_token(format::Token { name: name.to_owned(), role: role.to_string(), digest })?;
        Ok(text)
    }

    fn revoke_token(&mut self, name: &str) -> Result<()> {
        self.change_token(format::Token { name: name.to_owned(), ..format::Token::default() })
    }
}

impl AuditLog {
    fn change_token(&mut self, token: format::Token) -> Result<()> {
        let name = token.name.clone();
        let revokes = token.role.is_empty();
        let who = self.actor.clone();
        let why = if revokes {
            format!("{name} revoked")
        } else {
            format!("{name} made, as {}", token.role)
        };
        let record = Admin {
            action: Action::Token.into(),
            who,
            why,
            token: Some(token),
            ..Admin::default()
        };
        self.writer()?.append(|append| {
            let exists =
                Grants::read(append.chain()?)?.tokens.iter().any(|token| token.name == name);
            ensure!(
                exists || !revokes,
                Mistake::new(format!(
                    "no token `{name}` is in force; `runproof token list` shows those that are"
                ))
            );
            ensure!(
                !exists || revokes,
                Mistake::new(format!(
                    "there is a token `{name}` already; revoke it, or take another name"
                ))
            );
            Ok(append.push(&Draft::of(Kind::Admin, &record)).map(drop)?)
        })
    }
}
