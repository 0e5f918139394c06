//! One alert: of a run, of several runs with one cause, of an objective, or of a witness.

use serde::Serialize;

use crate::audit::ListedCause;
use crate::chain::Position;
use crate::check::{Breach, Budget, Grade, open_command};
use crate::model::{Money, Sums, short_hash};
use crate::text::{Time, count, non_empty, one_line};

const TEXT_COLUMNS: usize = 2_000;
/// The runs that a digest names. It counts them all.
const MOST_NAMED: usize = 20;

/// What an alert is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AlertKind {
    #[default]
    Rule,
    Undecided,
    Digest,
    Objective,
    Recovered,
    Witness,
}

/// A run that breaks a rule, or cannot be judged by it. Its text is masked.
pub(super) struct Incident {
    /// The position of the run's first seal.
    pub seal: Position,
    pub run: String,
    pub breach: Breach,
    pub at_stake: Vec<Money>,
}

impl Incident {
    /// What it has in common with those that go into one digest.
    pub fn topic(&self) -> String {
        let Breach { cause, rule, severity, owner, .. } = &self.breach;
        let of_rule = || short_hash([rule, severity.name(), owner.as_deref().unwrap_or("")], 10);
        cause.clone().unwrap_or_else(of_rule)
    }
}

/// A cause's runs and money, with those that were told before.
#[derive(Serialize)]
pub(super) struct Total {
    pub runs: u64,
    pub at_stake: Vec<Money>,
    has_recurred: bool,
}

impl Total {
    fn describe(&self) -> String {
        let money = non_empty(&Money::describe(&self.at_stake)).map(|it| format!(" and {it}"));
        let recurred =
            if self.has_recurred { " It has recurred since it was resolved." } else { "" };
        format!(" That makes {}{}.{recurred}", count(self.runs, "run"), money.unwrap_or_default())
    }
}

/// One alert, as the JSON that a destination gets.
#[derive(Default, Serialize)]
pub(super) struct Alert<'a> {
    /// The same if a crash makes us repeat it, so that a receiver can drop it.
    pub id: String,
    pub kind: AlertKind,
    pub rule: String,
    /// All of it in a sentence, under the name that chat services show.
    pub text: String,
    pub time: Time,
    pub correlation_id: Option<&'a str>,
    pub finding: Option<&'a Breach>,
    objective: Option<&'a Budget>,
    pub cause: Option<&'a str>,
    /// How many runs it tells of, and the ids of the first few.
    pub runs: usize,
    correlation_ids: Vec<&'a str>,
    pub at_stake: Vec<Money>,
    /// In a digest, all that its cause has come to.
    pub total: Option<Total>,
    /// Equal for the alerts of one cause or objective, which a pager treats as one matter.
    #[serde(skip)]
    pub matter: String,
}

impl<'a> Alert<'a> {
    /// The id hashes `source` as `Debug` prints it, so its type must not change.
    fn new(kind: AlertKind, source: (&str, u64), rule: &str, text: &str) -> Self {
        let word = format!("{kind:?}").to_lowercase();
        let id =
            blake3::hash(format!("{source:?} {word} {rule}").as_bytes()).to_hex()[..32].to_owned();
        // In chat services these start mentions and links.
        let text = one_line(text, TEXT_COLUMNS).replace('<', "‹").replace('>', "›");
        Self { id, kind, rule: rule.to_owned(), text, time: Time::now(), ..Self::default() }
    }

    pub fn of_run(origin: &str, incident: &'a Incident) -> Self {
        let Incident { seal, run, breach, at_stake } = incident;
        let kind =
            if breach.severity == Grade::Error { AlertKind::Rule } else { AlertKind::Undecided };
        let (what, stakes) = (breach.describe(), stakes(at_stake));
        let text = format!("Run {run}, {what}{stakes} Open it: {}", open_command(run, None));
        Self {
            correlation_id: Some(run),
            finding: Some(breach),
            cause: breach.cause.as_deref(),
            runs: 1,
            correlation_ids: vec![run],
            at_stake: at_stake.clone(),
            matter: short_hash([origin, &incident.topic()], 32),
            ..Self::new(kind, (origin, seal.0), &breach.rule, &text)
        }
    }

    /// Of the further runs with one cause. `None` if there are none.
    pub fn digest(origin: &str, incidents: &'a [Incident], causes: &[ListedCause]) -> Option<Self> {
        let (first, latest) = incidents.first().zip(incidents.last())?;
        let mut sums = Sums::default();
        for money in incidents.iter().flat_map(|incident| &incident.at_stake) {
            sums.add(Some(money.amount), &money.currency);
        }
        let (at_stake, breach) = (sums.finish(), &latest.breach);
        let command = breach.cause.as_ref().map(|id| format!("runproof runs cause:{id}"));
        let total =
            causes.iter().find(|it| breach.cause.as_ref() == Some(&it.id)).map(|it| Total {
                runs: it.runs,
                at_stake: it.at_stake.clone(),
                has_recurred: it.recurred.is_some(),
            });
        let text = format!(
            "{} with the same cause.{}{} The latest is {}, {} See: {}",
            count(incidents.len(), "more run"),
            stakes(&at_stake),
            total.as_ref().map(Total::describe).unwrap_or_default(),
            latest.run,
            breach.describe(),
            command.unwrap_or_else(|| open_command(&latest.run, None)),
        );
        let source = format!("{origin} {}", first.topic());
        let Self { id, kind, text, .. } =
            Self::new(AlertKind::Digest, (&source, first.seal.0), &breach.rule, &text);
        let runs = incidents.len();
        let mut correlation_ids =
            Vec::from_iter(incidents.iter().take(MOST_NAMED).map(|it| &*it.run));
        correlation_ids.sort_unstable();
        Some(Self {
            id,
            kind,
            text,
            runs,
            correlation_ids,
            at_stake,
            total,
            ..Self::of_run(origin, latest)
        })
    }

    /// Of a witness that has seen another history. `record` is where the chain says so.
    pub fn of_conflict(origin: &str, record: Position, what: &str) -> Self {
        let text = format!("In the log {origin}, {what}.");
        Self {
            matter: short_hash([origin, "witness"], 32),
            ..Self::new(AlertKind::Witness, (origin, record.0), "witness-conflict", &text)
        }
    }

    pub fn of_objective(
        origin: &str,
        change: u64,
        title: &str,
        budget: Option<&'a Budget>,
    ) -> Self {
        let (kind, state) = if budget.is_some_and(Budget::is_missed) {
            (AlertKind::Objective, "missed")
        } else {
            (AlertKind::Recovered, "no longer missed")
        };
        let text = format!(
            "The objective `{title}` is {state}. {}",
            budget.map(Budget::describe).unwrap_or_default()
        );
        Self {
            objective: budget,
            matter: short_hash([origin, "objective", title], 32),
            ..Self::new(kind, (origin, change), title, text.trim_end())
        }
    }
}

fn stakes(sums: &[Money]) -> String {
    if sums.is_empty() { String::new() } else { format!(" At stake: {}.", Money::describe(sums)) }
}
