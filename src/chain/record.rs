//! A record before and after it has its place in the chain.

use bytes::Bytes;
use prost::Message;

use super::hash::{self, Hash, Seed};
use super::{Header, Kind, Position, Problem};
use crate::otlp::wire::Malformed;
use crate::text::Time;

/// The version in every header that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// A record's body and seed or, once it is erased, only the body's hash.
#[derive(Clone, Debug)]
pub enum Content {
    Kept { seed: Seed, body: Bytes },
    Erased { body_hash: Hash },
}

/// A hashed body that has no position yet. Drafts are made outside the writer, on any core.
#[derive(Clone, Debug)]
pub struct Draft {
    pub kind: Kind,
    pub seed: Seed,
    pub body: Bytes,
    pub body_hash: Hash,
    /// The body as it was sent, if an ingest mask changed it. It is never stored, and serves to
    /// recognise an item that was stored before that mask was in force.
    pub unmasked: Option<Bytes>,
}

impl Draft {
    pub fn new(kind: Kind, body: Bytes, seed: Seed) -> Result<Self, Malformed> {
        Ok(Self { kind, seed, body_hash: hash::body(&seed, &body)?, body, unmasked: None })
    }

    /// A draft of one of our own messages.
    pub fn of(kind: Kind, message: &impl Message) -> Self {
        Self::new(kind, message.encode_to_vec().into(), super::random())
            .expect("prost writes valid protobuf")
    }

    /// The body, and then the body as it was sent if that is another.
    pub fn bodies(&self) -> impl Iterator<Item = &Bytes> {
        [&self.body].into_iter().chain(&self.unmasked)
    }

    /// The record that this becomes at `position`, after the link `previous`.
    pub fn place(
        &self,
        position: Position,
        previous: Hash,
        time: Time,
        source: Position,
    ) -> Record {
        let header = Header {
            version: FORMAT_VERSION,
            kind: self.kind.into(),
            time: time.0,
            source: source.0,
            masked: self.unmasked.is_some(),
        };
        let header_bytes = Bytes::from(header.encode_to_vec());
        let link = hash::link(&previous, position, &self.body_hash, &header_bytes);
        let content = Content::Kept { seed: self.seed, body: self.body.clone() };
        Record { position, header, header_bytes, previous, link, content, is_own: false }
    }
}

/// A record as it was read. Nothing about it is known to be true until it has been checked.
#[derive(Clone, Debug)]
pub struct Record {
    pub position: Position,
    pub header: Header,
    /// What was hashed. `header` is only a reading of these bytes.
    pub header_bytes: Bytes,
    pub previous: Hash,
    pub link: Hash,
    pub content: Content,
    /// This process chained it, and has read back exactly what it wrote.
    pub is_own: bool,
}

impl Record {
    pub fn kind(&self) -> Kind {
        self.header.kind()
    }

    pub fn time(&self) -> Time {
        Time(self.header.time)
    }

    /// The record that says where it came from, or [`Position::ZERO`] if it has none.
    pub fn source(&self) -> Position {
        Position(self.header.source)
    }

    /// `None` after erasure.
    pub fn body(&self) -> Option<&Bytes> {
        match &self.content {
            Content::Kept { body, .. } => Some(body),
            Content::Erased { .. } => None,
        }
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.body().map_or(0, Bytes::len)
    }

    /// The same, with a copy of its body. One that was read shares its memory with its whole block.
    pub fn detached(mut self) -> Self {
        if let Content::Kept { body, .. } = &mut self.content
            && !body.is_unique()
        {
            *body = Bytes::copy_from_slice(body);
        }
        self
    }

    /// The body, if this is an unerased record of that kind.
    pub fn message<M: Message + Default>(&self, kind: Kind) -> Option<M> {
        if self.kind() != kind {
            return None;
        }
        M::decode(self.body()?.clone()).ok()
    }

    pub fn body_hash(&self) -> Result<Hash, Problem> {
        match &self.content {
            Content::Kept { seed, body } => hash::body(seed, body).map_err(|cause| {
                Problem::at(self.position, format!("its body is damaged: {cause}"))
            }),
            Content::Erased { body_hash } => Ok(*body_hash),
        }
    }

    /// Checks that header, body, position and previous link give this record's link.
    pub fn check_link(&self) -> Result<(), Problem> {
        let computed =
            hash::link(&self.previous, self.position, &self.body_hash()?, &self.header_bytes);
        if computed == self.link {
            return Ok(());
        }
        let (found, expected) = (hex::encode(&computed[..8]), hex::encode(&self.link[..8]));
        Err(Problem::at(
            self.position,
            format!("altered: it hashes to {found}…, but its link is {expected}…"),
        ))
    }
}
