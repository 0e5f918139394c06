//! Tells a person's own runs from other people's that merely mention her.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::AuditLog;
use super::gather::Gatherer;
use crate::analysis::Members;
use crate::chain::{Kind, Problems};
use crate::index::{FacetSet, Field, Hit, Query, RunNumber, Search, Texts};
use crate::otlp::Span;
use crate::text::Time;

/// A session that more users than this have turns in is no conversation of anyone's, but an id
/// such as `default`. Two may be a customer and whoever took over.
const USERS_IN_SESSION: usize = 2;

/// What becomes of other people's runs that mention the person sought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mentions {
    #[default]
    SetApart,
    Included,
}

/// A run that a query reaches, and how.
#[derive(Clone, Debug, Serialize)]
pub struct Match {
    #[serde(rename = "run")]
    pub id: String,
    pub users: Vec<String>,
    pub start: Time,
    #[serde(rename = "match")]
    pub how: String,
    #[serde(skip)]
    pub(super) number: RunNumber,
    /// Those of its sessions, if it names no user itself.
    #[serde(skip)]
    session_users: BTreeSet<String>,
}

/// The runs that a query reaches.
#[derive(Default)]
pub(super) struct Sorted {
    pub own: Vec<Match>,
    pub mentions: Vec<Match>,
    /// A search finds them, but they differ in case, accents or punctuation.
    pub near: Vec<Match>,
}

impl Match {
    /// Whether its session, if it has one, is between few enough users to be theirs.
    fn is_in_a_conversation(&self) -> bool {
        self.session_users.len() <= USERS_IN_SESSION
    }

    /// The users whose run it is.
    fn people(&self) -> impl Iterator<Item = &String> {
        let of_session = self.is_in_a_conversation().then_some(&self.session_users);
        self.users.iter().chain(of_session.into_iter().flatten())
    }
}

/// The users that the turns of each session name.
pub(super) struct Sessions {
    users: HashMap<String, BTreeSet<String>>,
    /// The index's generation when they were read.
    generation: i64,
}

impl Sessions {
    fn add(&mut self, facets: &FacetSet) {
        for session in facets.values(Field::Session) {
            let users = self.users.entry(session.to_owned()).or_default();
            users.extend(facets.values(Field::User).map(str::to_owned));
        }
    }

    pub fn users_of(&self, facets: &FacetSet) -> BTreeSet<String> {
        facets
            .values(Field::Session)
            .filter_map(|session| self.users.get(session))
            .flatten()
            .cloned()
            .collect()
    }
}

impl Gatherer<'_> {
    pub(super) fn sessions(&self) -> Result<Sessions> {
        let mut sessions =
            Sessions { users: HashMap::new(), generation: self.view.state()?.generation };
        self.view.each_run_with(Field::Session, |_, facets| sessions.add(facets))?;
        Ok(sessions)
    }

    /// Sessions that were read earlier, with the turns that have come since.
    pub(super) fn sessions_after(&self, mut earlier: Sessions) -> Result<Sessions> {
        for run in self.view.changed_after(earlier.generation)? {
            earlier.add(&self.view.facets(run)?);
        }
        Ok(Sessions { generation: self.view.state()?.generation, ..earlier })
    }

    fn described(&self, hit: &Hit, facets: &FacetSet, sessions: &Sessions) -> Result<Match> {
        let users: Vec<String> = facets.values(Field::User).map(str::to_owned).collect();
        Ok(Match {
            id: self.view.id(hit.run)?,
            session_users: if users.is_empty() {
                sessions.users_of(facets)
            } else {
                BTreeSet::new()
            },
            users,
            start: hit.start,
            how: String::new(),
            number: hit.run,
        })
    }

    fn members(&self, run: RunNumber) -> Result<Members> {
        self.view.positions(run)?.load(self.chain, &mut Problems::default())
    }

    /// The runs that match exactly, with the nameless turns of a sought user's sessions.
    pub(super) fn sort_exactly(&self, search: &Search) -> Result<Sorted> {
        let query = &search.query;
        let sessions = self.sessions()?;
        let mentioning = query.or_mentioning_users();
        let mut hits = self
            .view
            .search(&Search { query: mentioning.clone(), ..search.clone() }, self.chain)?;
        hits.extend(self.nameless_turns(search, &sessions)?);
        hits.sort_by_key(|hit| (hit.start, hit.run));
        hits.dedup_by_key(|hit| hit.run);

        let mut sorted = Sorted::default();
        let mut person = Person::sought_by(query);
        // The addresses in her own runs, and the one in each nameless turn that has any.
        let mut her_addresses = BTreeSet::new();
        let mut addressed_turns = HashMap::new();
        for hit in &hits {
            let members = self.members(hit.run)?;
            let facets = self.view.facets(hit.run)?;
            let texts = Texts::of(&members);
            let found = self.described(hit, &facets, &sessions)?;
            let address = details_of_user(&members).find(|detail| detail.contains('@'));
            let as_hers = facets.clone().with(Field::User, &found.session_users);
            let is_a_conversation = found.is_in_a_conversation();
            let quoted = || mentioning.snippet(texts.readable()).map(|snippet| snippet.text);
            let (list, how) = if query.matches_exactly(&facets, &texts) {
                person.recognise(&found, Some(&members));
                her_addresses.extend(address);
                (&mut sorted.own, query.matching_field(&facets).or_else(quoted))
            } else if query.matches_exactly(&as_hers, &texts) {
                addressed_turns.extend(address.map(|address| (hit.run, address)));
                let session = facets
                    .values(Field::Session)
                    .next()
                    .map(|id| format!("a turn of the session {id}"));
                (if is_a_conversation { &mut sorted.own } else { &mut sorted.mentions }, session)
            } else if query.matches(&facets, &texts) {
                (
                    &mut sorted.near,
                    quoted().or_else(|| Some("an id that differs in case".to_owned())),
                )
            } else if mentioning.matches_exactly(&facets, &texts) {
                (&mut sorted.mentions, quoted())
            } else if mentioning.matches(&facets, &texts) {
                (&mut sorted.near, quoted())
            } else {
                continue;
            };
            list.push(Match { how: how.unwrap_or_default(), ..found });
        }
        let anothers = person.take_others(&mut sorted.own, Personal::AnyWord);
        sorted.mentions.extend(anothers);
        let has_other_address = |turn: &mut Match| {
            addressed_turns.get(&turn.number).is_some_and(|it| !her_addresses.contains(it))
        };
        sorted.mentions.extend(sorted.own.extract_if(.., has_other_address));
        let recognised = person.ids.iter().filter(|id| query.users().all(|user| user != *id));
        for user in recognised {
            let others = self.other_runs_of(user, &hits, &sessions)?;
            sorted.near.extend(others);
        }
        Ok(sorted)
    }

    /// A user's runs beside those that were `found`, for when a word turns out to be hers.
    fn other_runs_of(&self, user: &str, found: &[Hit], sessions: &Sessions) -> Result<Vec<Match>> {
        let search = Search { query: Query::any_of([(Field::User, user)]), ..Search::default() };
        let found: BTreeSet<RunNumber> = found.iter().map(|hit| hit.run).collect();
        let mut hits = self.view.search(&search, self.chain)?;
        hits.extend(self.nameless_turns(&search, sessions)?);
        let other = |hit: &Hit| {
            let how = format!("not a match, but user:{user} would take it");
            Ok(Match { how, ..self.described(hit, &self.view.facets(hit.run)?, sessions)? })
        };
        hits.iter().filter(|hit| !found.contains(&hit.run)).map(other).collect()
    }

    /// The runs that name no user, in the sessions of the users sought.
    fn nameless_turns(&self, search: &Search, sessions: &Sessions) -> Result<Vec<Hit>> {
        let sought = Vec::from_iter(search.query.users());
        let mut turns = Vec::new();
        if !sought.is_empty() {
            self.view.each_run_with(Field::Session, |hit, facets| {
                let is_hers =
                    || sessions.users_of(facets).iter().any(|user| sought.contains(&user.as_str()));
                if facets.values(Field::User).next().is_none()
                    && search.covers(hit.start, hit.end)
                    && is_hers()
                {
                    turns.push(hit);
                }
            })?;
        }
        Ok(turns)
    }
}

impl AuditLog {
    /// The ids of the runs that match exactly and are the sought user's own, oldest first.
    /// Then come those that she shares with another user, whose words no mask could tell from hers.
    pub fn find_own(&mut self, search: &Search) -> Result<[Vec<String>; 2]> {
        self.read_with_text(|view, chain, config| {
            let own = Gatherer { view, chain, config }.sort_exactly(search)?.own;
            let (alone, shared): (Vec<_>, _) =
                own.into_iter().partition(|it| it.people().count() <= 1);
            Ok([alone, shared].map(|runs| runs.into_iter().map(|found| found.id).collect()))
        })
    }

    /// The id of every user that any run names.
    pub fn users(&mut self) -> Result<HashSet<String>> {
        self.read(|view, _, _| {
            let mut users = HashSet::new();
            view.each_run_with(Field::User, |_, facets| {
                users.extend(facets.values(Field::User).map(str::to_owned));
            })?;
            Ok(users)
        })
    }

    /// The ids of the matching runs, oldest first, and how many of other people's were left out.
    pub fn find_for_export(
        &mut self,
        search: &Search,
        mentions: Mentions,
    ) -> Result<(Vec<String>, usize)> {
        let query = &search.query;
        let names_a_user = query.users().next().is_some();
        if names_a_user && !query.has_words() {
            return self.read_with_text(|view, chain, config| {
                let Sorted { mut own, mentions: others, near } =
                    Gatherer { view, chain, config }.sort_exactly(search)?;
                let mut set_apart = others.len() + near.len();
                if mentions == Mentions::Included {
                    own.extend(others.into_iter().chain(near));
                    set_apart = 0;
                } else if own.is_empty() {
                    // An id that was typed in another case, as a search allows.
                    let ids =
                        view.search(search, chain)?.into_iter().rev().map(|hit| view.id(hit.run));
                    return Ok((ids.collect::<Result<_>>()?, 0));
                }
                own.sort_by_key(|found| found.start);
                Ok((own.into_iter().map(|found| found.id).collect(), set_apart))
            });
        } else if mentions == Mentions::Included || !query.has_words() {
            return Ok((self.find_ids(search)?, 0));
        }
        self.read_with_text(|view, chain, config| {
            let gatherer = Gatherer { view, chain, config };
            let sessions = gatherer.sessions()?;
            let mut person = Person::sought_by(query);
            let mut own = Vec::new();
            for hit in view.search(search, chain)?.iter().rev() {
                let found = gatherer.described(hit, &view.facets(hit.run)?, &sessions)?;
                let members =
                    person.has_address().then(|| gatherer.members(hit.run)).transpose()?;
                person.recognise(&found, members.as_ref());
                own.push(found);
            }
            let set_apart = person.take_others(&mut own, Personal::EmailAddress).len();
            Ok((own.into_iter().map(|found| found.id).collect(), set_apart))
        })
    }
}

/// The values of a run's attributes such as `user.email`, in small letters.
fn details_of_user(members: &Members) -> impl Iterator<Item = String> {
    let spans = members.records.iter().filter(|record| record.kind() == Kind::Span);
    spans.filter_map(|record| Some(Span::read(record.body()?))).flat_map(|span| {
        let is_of_user = |name: &[u8]| name.starts_with(b"user.") || name.starts_with(b"enduser.");
        let details = span.attributes.iter().filter(|(name, _)| is_of_user(name));
        Vec::from_iter(details.filter_map(|(_, value)| Some(value.text()?.to_lowercase())))
    })
}

/// Whom a query is about.
struct Person<'q> {
    words: Vec<&'q str>,
    /// The user ids that she is known by so far.
    ids: BTreeSet<String>,
}

/// Which words are taken to be about one person, when no run says whose they are.
#[derive(PartialEq, Eq)]
enum Personal {
    AnyWord,
    EmailAddress,
}

impl<'q> Person<'q> {
    fn sought_by(query: &'q Query) -> Self {
        Self { words: query.words().collect(), ids: query.users().map(str::to_owned).collect() }
    }

    fn has_address(&self) -> bool {
        self.words.iter().any(|word| word.contains('@'))
    }

    /// A run's user is she if a word that is sought is that user's id, or stands in an attribute
    /// such as `user.email`.
    fn recognise(&mut self, run: &Match, members: Option<&Members>) {
        let is_sought = |text: &str| self.words.contains(&text.to_lowercase().as_str());
        let is_described =
            members.is_some_and(|members| details_of_user(members).any(|it| is_sought(&it)));
        let ids: Vec<String> =
            run.people().filter(|user| is_described || is_sought(user)).cloned().collect();
        self.ids.extend(ids);
    }

    /// Takes the runs of other users out of `runs`. If the words stand in the runs of several, and
    /// nothing says whose they are, any of them may be another.
    fn take_others(&self, runs: &mut Vec<Match>, personal: Personal) -> Vec<Match> {
        let has_one_user = |user| {
            runs.iter()
                .all(|run| run.people().next().is_none() || run.people().any(|it| it == user))
        };
        let first = runs.iter().find(|run| run.people().next().is_some());
        let is_of_several = first.is_some_and(|run| !run.people().any(has_one_user));
        let is_personal = !self.ids.is_empty()
            || (is_of_several && (personal == Personal::AnyWord || self.has_address()));
        if self.words.is_empty() || !is_personal {
            return Vec::new();
        }
        // A word has no case, so of the users `u-17` and `U-17` it names neither for sure.
        let is_hers = |user: &String| {
            self.ids.contains(user)
                && !self.ids.iter().any(|id| id != user && id.eq_ignore_ascii_case(user))
        };
        let is_anothers =
            |run: &mut Match| run.people().next().is_some() && !run.people().any(is_hers);
        runs.extract_if(.., is_anothers).collect()
    }
}
