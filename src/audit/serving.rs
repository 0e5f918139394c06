//! What a server needs of a store besides runs: its head and tokens, a queue for what is sent, and
//! the lead among several servers.

use anyhow::Result;

use super::{AuditLog, Grants};
use crate::chain::format::admin::Action;
use crate::chain::{Hash, Kind, Position, PublicKey};
use crate::store::{self, Head, Location, Queue, Store, Writer};

/// A store without its index, for work that needs only the chain.
pub struct ChainOnly {
    store: Store,
    /// The position of the newest record of a token when the grants were last read.
    grants_read_at: Option<Position>,
}

impl ChainOnly {
    pub fn open(location: &Location) -> Result<Self> {
        Ok(Self { store: Store::open(location)?, grants_read_at: None })
    }

    /// False also if there is no store yet.
    pub fn has_had_tokens(location: &Location) -> Result<bool> {
        match Store::open(location) {
            Err(store::Error::NoStore(_)) => Ok(false),
            store => Ok(store?.latest(Action::Token)?.is_some()),
        }
    }

    /// Puts a new signing key in force, and destroys the old one.
    pub fn rotate_key(location: &Location) -> Result<()> {
        Ok(Writer::open(location)?.rotate_key().map(drop)?)
    }

    /// The key that the next rotation will put in force.
    pub fn next_key(location: &Location) -> Result<PublicKey> {
        Ok(Writer::open(location)?.next_key()?)
    }

    pub fn head(&self) -> Result<Head> {
        Ok(self.store.snapshot()?.head()?.clone())
    }

    /// The tokens, if any was made or revoked since the last call. Otherwise it costs one query.
    pub fn changed_grants(&mut self) -> Result<Option<Grants>> {
        let latest = self.store.latest(Action::Token)?;
        if latest == self.grants_read_at {
            return Ok(None);
        }
        let grants = Grants::read(&self.store.snapshot()?)?;
        self.grants_read_at = latest;
        self.store.clear_cache();
        Ok(Some(grants))
    }
}

/// The end of the chain at one moment, by which a rollback is noticed later.
#[derive(Clone, Copy, Default)]
pub struct ChainEnd {
    pub size: u64,
    link: Option<Hash>,
}

impl AuditLog {
    /// A queue with a writer of its own, which commits the batches of many senders together.
    pub fn ingest_queue(&self) -> Result<Queue> {
        Ok(Queue::start(Writer::open(self.location())?))
    }

    /// Whether this is the one connection, of all that ask, that is to seal, expire and alert.
    pub fn leads(&self) -> Result<bool> {
        Ok(self.store.leads()?)
    }

    /// Fails, and gives up the lead, if this node lacks the signing key that is now in force.
    pub fn check_key(&self) -> Result<()> {
        Ok(self.store.check_key()?)
    }

    /// Moves `end` to the chain's end. False if the records that it stood after are gone, as after
    /// a fail-over to a replica that lagged.
    pub fn still_extends(&self, end: &mut ChainEnd) -> Result<bool> {
        let chain = self.store.snapshot()?;
        let link_at = |size: u64| {
            anyhow::Ok(chain.links(Position(size.saturating_sub(1))..Position(size))?.pop())
        };
        let size = chain.size()?;
        let extends = size >= end.size && link_at(end.size)? == end.link;
        *end = ChainEnd { size, link: link_at(size)? };
        Ok(extends)
    }

    /// How many spans, logs and ledger rows the chain has.
    pub fn received(&self) -> Result<u64> {
        let chain = self.store.snapshot()?;
        [Kind::Span, Kind::Log, Kind::LedgerRow]
            .into_iter()
            .map(|kind| Ok(chain.count(kind)?))
            .sum()
    }

    /// How many records the index has yet to sort into runs.
    pub fn unindexed(&mut self) -> Result<u64> {
        self.read(|view, chain, _| Ok(chain.end()?.since(view.settled_to()?)))
    }

    /// Gives back the memory of cached blocks.
    pub fn clear_cache(&self) {
        self.store.clear_cache();
    }
}
