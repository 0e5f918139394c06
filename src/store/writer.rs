//! A connection that can append: it holds the private key, and checks the head that it extends.

use std::path::Path;
use std::time::Duration;

use super::append::Tip;
use super::engine::{Engine, Mode};
use super::{Append, Error, Location, Result, Snapshot, Store, keyfile};
use crate::chain::merkle::{self, Frontier};
use crate::chain::{self, Draft, Kind, Lineage, Position, Problem, PublicKey, Signer, hash};
use crate::config::limits;
use crate::files::private_dir;
use crate::mask::TagKey;

/// A connection that can append to the chain and sign its head.
pub struct Writer {
    pub(super) store: Store,
    tip: Option<Tip>,
}

impl Writer {
    /// Opens an existing store.
    pub fn open(location: &Location) -> Result<Self> {
        Self::over(Store::open(location)?, None)
    }

    /// Opens the store, and makes it and its key first if there is none. A new log with no `origin`
    /// gets a random one.
    pub fn open_or_create(location: &Location, origin: Option<&str>) -> Result<Self> {
        let engine = Engine::open_or_create(location)?;
        private_dir(&location.dir).map_err(Error::io("create", &location.dir))?;
        Self::over(Store::over(location, engine), origin)
    }

    fn over(mut store: Store, origin: Option<&str>) -> Result<Self> {
        store.engine.set_wait(limits::COMMAND_BUSY_WAIT)?;
        let transaction = store.engine.begin(Mode::Write)?;
        let is_new = store.engine.migrate()?;
        let chain = Snapshot::within(&store, transaction)?;
        let tip = if is_new { start(chain, origin)? } else { resume(chain, None)?.commit()? };
        Ok(Self { store, tip: Some(tip) })
    }

    /// Sets how long to wait for another process's lock.
    pub(super) fn set_wait(&mut self, wait: Duration) -> Result<()> {
        self.store.engine.set_wait(wait)
    }

    /// Runs `work` as one transaction. On success, all that it appended is on disk and signed.
    pub fn append<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Append) -> Result<T, E>,
    ) -> Result<T, E> {
        let known = self.tip.take();
        let attempt = || {
            let mut append = resume(Snapshot::begin(&self.store, Mode::Write)?, known)?;
            let outcome = work(&mut append)?;
            Ok((outcome, append.commit()?))
        };
        // Blocks read during a transaction that failed may never have reached the disk.
        let (outcome, tip) = attempt().inspect_err(|_: &E| self.store.clear_cache())?;
        self.tip = Some(tip);
        Ok(outcome)
    }

    /// Appends one record, and gives its position.
    pub fn push(&mut self, kind: Kind, message: &impl prost::Message) -> Result<Position> {
        self.append(|append| append.push(&Draft::of(kind, message)))
    }

    /// The key that the next rotation will put in force. It is made now, unless it was before.
    pub fn next_key(&mut self) -> Result<PublicKey> {
        let (path, tag_key) = (self.store.location.key.clone(), self.tag_key()?);
        self.append(|append| Ok(ready_next_key(append, &path, &tag_key)?.public))
    }

    /// Puts a new key in force, and destroys the old one.
    pub fn rotate_key(&mut self) -> Result<PublicKey> {
        let path = self.store.location.key.clone();
        let tag_key = self.tag_key()?;
        let public = self.append(|append| {
            let old = append.tip.signer.clone();
            let new = ready_next_key(append, &path, &tag_key)?;
            let record = Lineage::announce(&new, Some(&old), append.end(), &append.tip.link);
            append.push(&Draft::of(Kind::Key, &record))?;
            append.tip.signer = new;
            Ok::<_, Error>(append.tip.signer.public.clone())
        })?;
        // Under the lock again, in case another rotation came between.
        self.append(|append| keyfile::write(&path, &[&append.tip.signer], Some(&tag_key)))?;
        Ok(public)
    }

    /// The key of cards' tags, which stays the same through rotations.
    pub fn tag_key(&self) -> Result<TagKey> {
        keyfile::tag_key(&self.store.location.key)
    }

    /// The private half of one of the log's keys, if it is still the current one.
    pub fn signer(&self, public: &PublicKey) -> Result<Signer> {
        keyfile::signer_for(&self.store.location.key, public)
    }
}

/// A key of this log that has never been in force. It is in the key's file from now on.
fn ready_next_key(append: &mut Append, path: &Path, tag_key: &TagKey) -> Result<Signer> {
    let current = append.tip.signer.clone();
    let lineage = &append.chain()?.head()?.lineage;
    let is_unused = |signer: &Signer| {
        signer.public.origin == current.public.origin
            && lineage.keys().all(|key| *key != signer.public)
    };
    let prepared = keyfile::read(path)?.into_iter().flatten().find(is_unused);
    let next = prepared.unwrap_or_else(|| Signer::new(&current.public.origin, &chain::random()));
    keyfile::write(path, &[&current, &next], Some(tag_key))?;
    Ok(next)
}

/// Writes record 0. A key file that is already there is used, never overwritten.
fn start(chain: Snapshot, origin: Option<&str>) -> Result<Tip> {
    let path = &chain.store.location.key;
    let signer = match keyfile::read(path)? {
        Some(mut signers) => signers.pop().ok_or_else(|| Error::WrongKey(path.clone()))?,
        None => {
            let random = format!("runproof/{}", hex::encode(chain::random::<12>()));
            let signer = Signer::new(origin.unwrap_or(&random), &chain::random());
            keyfile::write(path, &[&signer], None)?;
            signer
        }
    };
    let record = Lineage::announce(&signer, None, Position::ZERO, &hash::NO_LINK);
    let tip = Tip {
        checkpoint: String::new(),
        frontier: Frontier::default(),
        link: hash::NO_LINK,
        signer,
    };
    let mut append = Append::begin(chain, tip)?;
    append.push(&Draft::of(Kind::Key, &record))?;
    append.commit()
}

/// Begins a transaction at the end of the chain.
/// Signing a new head vouches for the old one, so unless this writer made it, it is checked.
fn resume(chain: Snapshot, known: Option<Tip>) -> Result<Append> {
    let text = chain.checkpoint_text()?;
    if let Some(tip) = known.filter(|tip| tip.checkpoint == text) {
        return Append::begin(chain, tip);
    }
    let head = chain.head()?;
    let size = head.checkpoint.size;
    let root = head.checkpoint.root;
    if chain.size()? != size {
        return Err(Problem::new(
            "checkpoint",
            format!("it signs {size} records, and there are {}", chain.size()?),
        )
        .into());
    }
    let last = Position(size - 1);
    let link = chain.links(last..last + 1)?[0];
    let frontier = Frontier::load(size, &mut chain.tree())?;
    if frontier.root() != root
        || merkle::root_with(0..size, &[(last.0, link)], &mut chain.tree())? != root
    {
        return Err(Problem::new(
            "checkpoint",
            "the end of the chain does not give the signed root",
        )
        .into());
    }
    let public =
        head.lineage.current().ok_or_else(|| Problem::at(Position::ZERO, "the log has no key"))?;
    let signer = keyfile::signer_for(&chain.store.location.key, public)?;
    Append::begin(chain, Tip { checkpoint: text, frontier, link, signer })
}
