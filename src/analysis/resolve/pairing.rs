//! Decides which sightings are of the same effect: by entry id, then by idempotency key, then by
//! kind, subject, amount and order. Unknown values never match.

use rustc_hash::FxHashMap;

use super::attempt::weight;
use crate::model::facts::{Effects, Sighting, Tracked};
use crate::model::{Change, Effect, Evidence, State, Write, differ};

/// The effects under one id, key or subject that a sighting is compared with. The latest count.
pub(super) const MOST_CANDIDATES: usize = 256;

/// A key under which effects are listed, so that another sighting of one can find it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum By {
    Id,
    Key,
    Likeness,
}

impl By {
    pub const IN_ORDER: [Self; 3] = [Self::Id, Self::Key, Self::Likeness];

    fn value(self, effect: &Effect) -> Option<String> {
        match self {
            Self::Id => effect.id.clone(),
            Self::Key => effect.idempotency_key.clone(),
            Self::Likeness => effect.subject.as_deref().map(str::to_lowercase),
        }
    }

    /// Given that the two have the same [`Self::value`].
    fn pairs(self, a: &Effect, b: &Effect) -> bool {
        let guessed = is_guess(a) || is_guess(b);
        let is_stated = |effect: &Effect| effect.evidence >= Evidence::Recorded;
        // A kind or a subject that was only guessed cannot speak against one that was stated.
        let is_outranked = guessed && is_stated(a) != is_stated(b);
        let same_kind = a.kind == b.kind || is_outranked;
        let is_other_source = a.evidence != b.evidence && (is_stated(a) || is_stated(b));
        match self {
            // Two systems may each have an entry 1001.
            Self::Id if is_stated(a) && is_stated(b) && differ(&a.ledger, &b.ledger) => false,
            Self::Id if is_outranked => true,
            // An id that was picked from a result may be the order's, and the same for two refunds.
            Self::Id if guessed => {
                let asks_the_same = !differ(&a.amount, &b.amount) && !a.differs_in_particulars(b);
                let has_one_key =
                    a.idempotency_key.is_some() && a.idempotency_key == b.idempotency_key;
                same_kind && !differ(&a.subject, &b.subject) && (asks_the_same || has_one_key)
            }
            Self::Id => !differ(&a.subject, &b.subject) && (same_kind || a.subject.is_some()),
            Self::Key => same_kind && (is_other_source || !differ(&a.id, &b.id)),
            Self::Likeness => {
                let same_amount = match a.amount.zip(b.amount) {
                    Some((x, y)) => x.size() == y.size() && same_kind,
                    None => a.kind == b.kind && (guessed || a.amount == b.amount),
                };
                same_amount
                    && !differ(&a.currency, &b.currency)
                    && !differ(&a.idempotency_key, &b.idempotency_key)
            }
        }
    }
}

/// Whether an effect's kind and subject may not be the words that its own system has for them.
pub(super) fn is_guess(effect: &Effect) -> bool {
    effect.evidence == Evidence::Inferred
        || (effect.evidence == Evidence::Claimed && effect.traits.is_guessed)
}

/// The effects found so far, listed by the keys that later sightings are matched on.
#[derive(Default)]
pub(super) struct Pairing {
    pub effects: Effects,
    listed: FxHashMap<(By, String), Vec<usize>>,
    /// The effects that each tool was asked for with the same arguments.
    by_request: FxHashMap<Request, Vec<usize>>,
}

type Request = (String, Option<String>);

fn request(sighting: &Sighting) -> Option<Request> {
    sighting.call.as_ref().map(|call| (call.tool.clone(), call.arguments.clone()))
}

fn added_a_row(effect: &Effect) -> bool {
    effect.state == State::Committed && matches!(effect.traits.write, Write::Row(_))
}

impl Pairing {
    /// The effects that `effect` pairs with in one way, earliest first.
    pub fn candidates(&self, by: By, effect: &Effect) -> impl DoubleEndedIterator<Item = usize> {
        let listed = by
            .value(effect)
            .and_then(|value| self.listed.get(&(by, value)))
            .map_or(&[][..], Vec::as_slice);
        let latest = listed[listed.len().saturating_sub(MOST_CANDIDATES)..].iter().copied();
        latest.filter(move |&at| by.pairs(&self.effects.tracked[at].effect, effect))
    }

    /// Events must be added before the rest, and those in the order of their actions.
    pub fn add_from_trace(&mut self, mut sighting: Sighting) {
        let new = &sighting.effect;
        // Two rows are two entries, whatever key the requests had.
        let may_be_same =
            |&at: &usize| !(added_a_row(new) && added_a_row(&self.effects.tracked[at].effect));
        let exact =
            self.candidates(By::Id, new).chain(self.candidates(By::Key, new)).find(may_be_same);
        let found = exact.or_else(|| match (new.state, new.evidence) {
            // A reversal often has an id and a key of its own.
            (State::Reversed, _) => self.reversible(new),
            (_, Evidence::Recorded) => None,
            _ => self
                .recorded_elsewhere(new)
                .or_else(|| self.repeated_by(&sighting))
                .or_else(|| self.continued_by(&sighting)),
        });
        if let Some(at) = found {
            return self.merge_from_trace(at, sighting);
        }
        let is_upsert = new.state == State::Committed && new.traits.write == Write::Guarded;
        let follows_one = |&at: &usize| {
            let earlier = &self.effects.tracked[at].effect;
            earlier.state == State::Committed && !differ(&earlier.id, &new.id)
        };
        if is_upsert && !new.traits.harmless_twice && self.like(&sighting).iter().any(follows_one) {
            sighting.effect.state = State::Unknown;
            sighting.effect.basis += ", and may have found the earlier row and written nothing";
        }
        if self.candidates(By::Id, &sighting.effect).next().is_some() {
            sighting.effect.id = None;
        }
        self.start(sighting);
    }

    /// An event that is under no action, or that tells of a replay, and that nothing explains yet.
    fn recorded_elsewhere(&self, new: &Effect) -> Option<usize> {
        self.candidates(By::Likeness, new).find(|&at| {
            let Tracked { effect, sightings, .. } = &self.effects.tracked[at];
            let mut seen = sightings.iter().map(|&seen| &self.effects.sightings[seen]);
            let is_unexplained = |it: &Sighting| {
                it.effect.evidence == Evidence::Recorded && (it.call.is_none() || effect.replayed)
            };
            effect.state != State::Reversed && seen.all(is_unexplained)
        })
    }

    /// The effects that the same request, or one for the same change, led to. The latest is first.
    fn like(&self, sighting: &Sighting) -> Vec<usize> {
        let new = &sighting.effect;
        let asked = request(sighting).and_then(|request| self.by_request.get(&request));
        let asked = asked.into_iter().flatten().rev().take(MOST_CANDIDATES).copied();
        let mut like: Vec<usize> = asked.chain(self.candidates(By::Likeness, new)).collect();
        like.retain(|&at| {
            let tracked = &self.effects.tracked[at];
            (tracked.effect.kind == new.kind || tracked.effect.evidence == Evidence::Recorded)
                && !differ(&self.effects.origin(tracked).path, &sighting.path)
                && !differ(&tracked.effect.id, &new.id)
                && !tracked.effect.differs_in_particulars(new)
        });
        like.sort_unstable_by(|a, b| b.cmp(a));
        like
    }

    /// The payment that a sighting takes a step further: another tool is given that payment's id,
    /// to confirm or capture it.
    fn continued_by(&self, sighting: &Sighting) -> Option<usize> {
        let new = &sighting.effect;
        let named = self.listed.get(&(By::Id, new.subject.clone()?))?;
        named.iter().rev().take(MOST_CANDIDATES).copied().find(|&at| {
            let Tracked { effect, sightings, .. } = &self.effects.tracked[at];
            let tool = |it: &Sighting| it.call.as_ref().map(|call| call.tool.clone());
            let mut seen = sightings.iter().map(|&seen| &self.effects.sightings[seen]);
            is_guess(effect)
                && effect.traits.is_refundable
                && new.traits.is_refundable
                && !differ(&effect.amount, &new.amount)
                && !seen.any(|it| it.effect.state == State::Committed && tool(it) == tool(sighting))
        })
    }

    /// The earlier effect that a sighting only shows again.
    fn repeated_by(&self, sighting: &Sighting) -> Option<usize> {
        let new = &sighting.effect;
        let may_repeat = new.traits.harmless_twice
            || matches!(new.traits.write, Write::Nothing | Write::Guarded);
        if !may_repeat || new.state == State::Rejected {
            return None;
        }
        self.like(sighting).into_iter().find(|&at| {
            let tracked = &self.effects.tracked[at];
            let known = &tracked.effect;
            let origin = self.effects.origin(tracked);
            let is_open = !known.state.is_settled();
            match (&new.traits.write, &known.traits.write) {
                _ if matches!(known.state, State::Rejected | State::Reversed) => false,
                (Write::Nothing, Write::Nothing | Write::Unseen) => {
                    new.replayed || (is_open && new.is_weighty())
                }
                (Write::Nothing, _) => true,
                // An upsert that is run again for one message, or that no longer answers 201.
                (Write::Guarded, Write::Guarded) if origin.action() == sighting.action() => true,
                (Write::Guarded, Write::Guarded) if origin.was_created && !sighting.was_created => {
                    true
                }
                // Setting a value again settles a try whose outcome its caller did not learn.
                _ => {
                    new.traits.harmless_twice
                        && (is_open || origin.unanswered || !new.state.is_settled())
                        && origin.request() == sighting.request()
                }
            }
        })
    }

    pub fn give_key(&mut self, at: usize, key: String) {
        let listed = self.listed.entry((By::Key, key.clone())).or_default();
        listed.insert(listed.partition_point(|&other| other < at), at);
        self.effects.tracked[at].effect.idempotency_key = Some(key);
    }

    /// The latest committed effect that `reversal` could undo.
    pub fn reversible(&self, reversal: &Effect) -> Option<usize> {
        let like = Effect { idempotency_key: None, ..reversal.clone() };
        self.candidates(By::Likeness, &like)
            .rfind(|&at| self.effects.tracked[at].effect.state == State::Committed)
    }

    pub fn start(&mut self, sighting: Sighting) -> usize {
        let at = self.effects.tracked.len();
        self.effects
            .tracked
            .push(Tracked { effect: sighting.effect.clone(), ..Tracked::default() });
        if let Some(request) = request(&sighting) {
            self.by_request.entry(request).or_default().push(at);
        }
        self.note(at, sighting);
        at
    }

    fn merge_from_trace(&mut self, at: usize, mut sighting: Sighting) {
        let tracked = &mut self.effects.tracked[at];
        let known = &mut tracked.effect;
        let new = &mut sighting.effect;
        let is_as_strong = new.evidence == known.evidence || known.evidence < Evidence::Recorded;
        // A replay names the amount that was asked for again, not the one that was paid.
        let shows_making = new.state == State::Committed
            && !new.replayed
            && (known.replayed || known.state == State::Rejected);
        if is_as_strong && shows_making {
            let history = std::mem::take(&mut known.history);
            *known = Effect { history, id: new.id.clone().or(known.id.take()), ..new.clone() };
            self.note(at, sighting);
            return self.effects.tracked[at].sightings.rotate_right(1);
        }
        // A service's events tell an entry's life. A retry that is refused tells nothing of the
        // attempt before it.
        let goes_further = match new.evidence {
            Evidence::Recorded => new.state > known.state,
            _ => weight(new.state) > weight(known.state),
        };
        let is_again = [known.state, new.state] == [State::Committed; 2];
        if goes_further && (is_as_strong || known.state == State::Unknown) {
            known.basis = match new.evidence {
                Evidence::Recorded => new.basis.clone(),
                _ => format!("{}; on a repeat that adds nothing to it, {}", known.basis, new.basis),
            };
            (known.state, known.evidence) = (new.state, new.evidence);
        }
        // The attempt that got no answer is the one that the service is replaying.
        known.replayed &= new.replayed || new.state == State::Rejected;
        new.replayed |= is_again && is_as_strong && new.evidence < Evidence::Recorded;
        if known.traits.particulars.is_empty() {
            known.traits.particulars = new.traits.particulars.clone();
        }
        known.fill_from(new);
        self.note(at, sighting);
    }

    /// Records that a sighting is of the effect at `at`, whose state is already up to date.
    pub fn note(&mut self, at: usize, sighting: Sighting) {
        let tracked = &mut self.effects.tracked[at];
        let effect = &mut tracked.effect;
        effect.history.push(Change {
            step: sighting.seen.step.clone(),
            state: effect.state,
            evidence: effect.evidence,
        });
        for by in By::IN_ORDER {
            if let Some(value) = by.value(effect) {
                let listed = self.listed.entry((by, value)).or_default();
                if let Err(place) = listed.binary_search(&at) {
                    listed.insert(place, at);
                }
            }
        }
        tracked.sightings.push(self.effects.sightings.len());
        self.effects.sightings.push(sighting);
    }
}

impl Effect {
    /// Takes what it does not know from other evidence of the same effect.
    pub(super) fn fill_from(&mut self, other: &Self) {
        let fill = |own: &mut Option<String>, theirs: &Option<String>| {
            *own = own.take().or_else(|| theirs.clone())
        };
        fill(&mut self.id, &other.id);
        fill(&mut self.subject, &other.subject);
        fill(&mut self.currency, &other.currency);
        fill(&mut self.idempotency_key, &other.idempotency_key);
        fill(&mut self.service, &other.service);
        fill(&mut self.ledger, &other.ledger);
        self.amount = self.amount.or(other.amount);
        if self.amount.is_some() {
            self.traits.bare_amount = None;
        }
    }
}
