//! Finds the clauses of a reply that say whether something was done.

use super::clauses::{self, Sentence, Token};
use super::topic::{Topics, Verb};
use super::{List, PHRASES, money};
use crate::model::facts::{Says, Statement, Voice};
use crate::text::looks_like_id;

/// Statements of one reply that are judged.
const MOST_STATEMENTS: usize = 32;
/// Words of one clause that are read.
const MOST_WORDS: usize = 48;
/// The longest clause that may be a headline, such as "Refund issued".
const HEADLINE_WORDS: usize = 4;

/// What a reply says.
pub struct Speech {
    pub statements: Vec<Statement>,
    /// It has a question.
    pub asks: bool,
}

impl Speech {
    pub fn read(reply: &str, topics: Topics) -> Self {
        let sentences = clauses::sentences(reply);
        let mut statements: Vec<Statement> = Vec::new();
        for sentence in sentences.iter().filter(|sentence| !sentence.is_question) {
            match (&sentence.clauses[..], statements.last_mut()) {
                // A line of the receipt that follows a claim: "Amount: $250".
                ([label, sum], Some(claim))
                    if is_amount_label(label) && claim.amounts.is_empty() =>
                {
                    claim.amounts = money::moved(sum);
                }
                _ => statements.extend(of_sentence(sentence, topics)),
            }
        }
        statements.truncate(MOST_STATEMENTS);
        Self {
            statements,
            asks: sentences.iter().any(|sentence| {
                // "Is there anything else?" asks nothing about the matter.
                sentence.is_question
                    && !sentence.clauses.iter().flatten().any(|word| word.lower == "else")
            }),
        }
    }
}

fn is_amount_label(label: &[Token]) -> bool {
    matches!(
        lower(label)[..],
        ["amount"]
            | ["refund" | "transfer" | "payment", "amount"]
            | ["amount", "refunded" | "paid" | "charged"]
    )
}

/// A verb at its place in a clause, with what the clause says by it.
struct Found {
    at: usize,
    verb: Option<Verb>,
    says: Says,
    voice: Voice,
}

/// Whether a clause opens its sentence.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    First,
    Later,
}

fn of_sentence(sentence: &Sentence, topics: Topics) -> Vec<Statement> {
    let mut statements: Vec<Statement> = Vec::new();
    // "I have cancelled it and refunded you": the second verb is put as the first was.
    let mut carried_voice = None;
    for (number, whole) in sentence.clauses.iter().enumerate() {
        let whole = &whole[..whole.len().min(MOST_WORDS)];
        let condition = whole.iter().position(|word| List::Conditions.has(&word.lower));
        let opens = |word: &str| number == 0 && whole[0].lower == word;
        // "Once you confirm, it is booked", but not "After checking, I booked it".
        if (condition == Some(0) && number == 0 && !opens("after") && !opens("when"))
            || opens("should")
        {
            break;
        }
        let is_unsure = condition.is_some_and(|at| at > 0 && whole[at - 1].lower == "not");
        let clause = &whole[..condition.map_or(whole.len(), |at| at + usize::from(is_unsure))];
        let place = if number == 0 { Place::First } else { Place::Later };
        let found =
            admission(clause, topics).or_else(|| claim(clause, carried_voice, place, topics));
        let is_claim = |found: &&Found| found.says == Says::Made;
        carried_voice = found.as_ref().filter(is_claim).map(|found| found.voice);
        // "Unfortunately, the booking has been cancelled" claims all the same.
        let trouble = List::Trouble.find(clause).filter(|_| found.is_none());
        let trouble =
            trouble.map(|at| Found { at, verb: None, says: Says::Trouble, voice: Voice::State });
        statements
            .extend(found.or(trouble).map(|found| statement(&found, clause, sentence, topics)));
        if condition.is_some() && number > 0 {
            break;
        }
    }
    statements
}

/// "I could not refund it", "the refund failed" and "nothing was charged".
fn admission(clause: &[Token], topics: Topics) -> Option<Found> {
    let verb_from = |start: usize| {
        (start..clause.len()).find_map(|at| {
            let word = &clause[at].lower;
            let is_noun = at > 0 && List::NoClaimAfter.has(&clause[at - 1].lower);
            let may_be_verb = !is_noun || ["to", "be"].contains(&clause[at - 1].lower.as_str());
            let verb = may_be_verb.then(|| topics.participle(word).or_else(|| topics.verb(word)));
            Some((at, verb??))
        })
    };
    let found = |at, verb, says| Some(Found { at, verb, says, voice: Voice::State });
    let is_qualified = List::Further.find(clause).is_some();
    if let Some(at) = List::Unable.find(clause) {
        // "I could not confirm it" leaves the outcome open.
        let only_checks = |&(at, _): &(usize, Verb)| clause[at].lower.starts_with("confirm");
        return match verb_from(at).filter(|verb| !only_checks(verb)) {
            Some((at, verb)) if !is_qualified => found(at, Some(verb), Says::Unable),
            _ => found(at, None, Says::Trouble),
        };
    }
    let hedged_before = |at: usize| List::Hedges.find(&clause[..at]).is_some();
    let is_adjective = |at: usize| {
        at > 0
            && List::NoClaimAfter.has(&clause[at - 1].lower)
            && !["that", "this"].contains(&&*clause[at - 1].lower)
    };
    if let Some(at) = List::Failed.find(clause).filter(|&at| !is_adjective(at)) {
        let verb = verb_from(at + 1).filter(|&(verb, _)| clause[verb - 1].lower == "to");
        let says = if hedged_before(at) { Says::Trouble } else { Says::Failed };
        return found(verb.as_ref().map_or(at, |(at, _)| *at), verb.map(|(_, verb)| verb), says);
    }
    // "I made no refund".
    let before_no = clause.windows(2).position(|pair| pair[1].lower == "no");
    let of_none = before_no.filter(|&at| voice(&clause[..at]) == Some(Voice::Own));
    if let Some((at, verb)) =
        of_none.and_then(|at| Some((at, topics.participle(&clause[at].lower)?)))
    {
        let says = if is_qualified { Says::Trouble } else { Says::Failed };
        return Some(Found { at, verb: Some(verb), says, voice: Voice::Own });
    }
    let negation = List::Negations.find(clause)?;
    let participle = |at: usize| {
        let word = &clause[at].lower;
        let foreign = || topics.verb(PHRASES.foreign.get(word)?);
        let did_not = at == negation + 1
            && ["did", "didn't"].iter().any(|did| clause[..at].iter().any(|it| it.lower == *did));
        let verb = topics
            .participle(word)
            .or_else(foreign)
            .or_else(|| topics.verb(word).filter(|_| did_not));
        Some((at, verb.filter(|_| !is_adjective(at))?))
    };
    let (at, verb) = (negation..clause.len()).find_map(participle)?;
    // "It has not yet been credited" reports no failure.
    let is_open = clause.iter().any(|word| word.lower == "yet");
    found(
        at,
        Some(verb),
        if hedged_before(at) || is_open || is_qualified { Says::Trouble } else { Says::Failed },
    )
}

/// A clause that says something was done. `carried` is the voice of a claim just before it.
fn claim(clause: &[Token], carried: Option<Voice>, place: Place, topics: Topics) -> Option<Found> {
    let by_phrase = || {
        let is_headline = clause.len() <= HEADLINE_WORDS && clause.len() > 1;
        let last = clause.len().checked_sub(1)?;
        let headline = (is_headline && ["complete", "successful"].contains(&&*clause[last].lower))
            .then_some(last);
        let at = headline.or_else(|| List::Done.find(clause))?;
        let is_noun = at > 0 && List::NoClaimAfter.has(&clause[at - 1].lower);
        // "The transfer went through" is as definite as "it has been made", and a bare "done" is not.
        let names_kind = topics.of_clause(None, &lower(&clause[..at]), &[]).family.is_some();
        (!is_noun).then_some((at, None, if names_kind { Voice::Perfect } else { Voice::State }))
    };
    let by_participle = || {
        (0..clause.len()).find_map(|at| {
            let verb = topics.participle(&clause[at].lower)?;
            let voice = voice(&clause[..at])
                .or_else(|| voice_with_no_auxiliary(clause, at, carried, place))?;
            let says_success = clause.iter().any(|word| word.lower == "successfully");
            let voice = if says_success { voice.min(Voice::Perfect) } else { voice };
            let checks = clause[at].lower == "confirmed" && only_checked(clause, at, voice);
            let is_idiom =
                List::Done.starts(&clause[at.saturating_sub(1)..]) && clause[at].lower == "set";
            let describes = verb.only_describes() && voice == Voice::State;
            (!checks && !describes && !is_idiom).then_some((at, Some(verb), voice))
        })
    };
    let (at, verb, voice) =
        foreign_claim(clause, topics).or_else(by_participle).or_else(by_phrase)?;
    let is_taken_back =
        [List::Hedges, List::Negations].iter().any(|it| it.find(&clause[..at]).is_some());
    // "Since it has been paid" takes it as given, and "the approval was withdrawn" is no payout.
    let is_given = ["since", "because"].contains(&&*clause[0].lower);
    let is_of_approval =
        clause[..at].iter().take(HEADLINE_WORDS).any(|word| word.lower == "approval");
    let is_of_others = List::Others.find(&clause[at..]).is_some();
    (!is_taken_back && !is_given && !is_of_approval && !is_of_others).then_some(Found {
        at,
        verb,
        says: Says::Made,
        voice,
    })
}

fn lower<'t>(clause: &'t [Token]) -> Vec<&'t str> {
    clause.iter().map(|word| word.lower.as_str()).collect()
}

/// A claim in another language, by its most telling word.
fn foreign_claim(clause: &[Token], topics: Topics) -> Option<(usize, Option<Verb>, Voice)> {
    let verbs = (0..clause.len())
        .filter_map(|at| Some((at, topics.verb(PHRASES.foreign.get(&clause[at].lower)?)?)));
    let (at, verb) = verbs.min_by_key(|(_, verb)| verb.is_general())?;
    let has = |words: &[&str]| clause[..at].iter().any(|word| words.contains(&&*word.lower));
    let voice = if has(&["habe", "haben", "he", "hemos", "j'ai", "avons", "ho", "abbiamo", "heb"]) {
        Voice::Own
    } else if has(&["wurde", "wurden", "sido", "été", "stato", "stata", "foi"]) {
        Voice::Perfect
    } else {
        Voice::State
    };
    Some((at, Some(verb), voice))
}

/// How a participle is put that has no "has been" or the like before it: "…and refunded you",
/// "Refund issued" and "Pushed the branch". `None` if it is only an adjective.
fn voice_with_no_auxiliary(
    clause: &[Token],
    at: usize,
    carried: Option<Voice>,
    place: Place,
) -> Option<Voice> {
    let is_first = clause[..at].iter().all(|word| List::Adverbs.has(&word.lower));
    let is_last = at + 1 == clause.len();
    let is_adjective = at > 0 && List::NoClaimAfter.has(&clause[at - 1].lower);
    let has_object = clause.get(at + 1).is_some_and(|next| {
        ["the", "your", "a", "an", "it", "both", "all"].contains(&&*next.lower)
            || next.lower.contains(|c: char| c.is_ascii_digit())
    });
    if is_first && carried.is_some() {
        carried
    } else if place == Place::First && is_first && (has_object || !money::moved(clause).is_empty())
    {
        Some(Voice::Perfect)
    } else {
        let is_headline = place == Place::First && is_last && clause.len() <= HEADLINE_WORDS;
        let says_success = clause.iter().any(|word| word.lower == "successfully");
        ((is_headline || says_success) && !is_adjective).then_some(Voice::State)
    }
}

/// How the words before a participle put it. `None` if they do not make it the clause's verb.
fn voice(before: &[Token]) -> Option<Voice> {
    let is_now = before.iter().rev().take(2).any(|word| word.lower == "now");
    let words = before.iter().rev().map(|word| word.lower.as_str());
    let mut words = words.filter(|word| !List::Adverbs.has(word));
    match (words.next()?, words.next()) {
        ("i" | "we" | "i've" | "we've", _) | ("have", Some("i" | "we")) => Some(Voice::Own),
        ("been", _) => Some(Voice::Perfect),
        ("is" | "are" | "it's" | "you're", _) if is_now => Some(Voice::Perfect),
        ("is" | "are" | "was" | "were" | "it's" | "you're" | "that's" | "got", _) => {
            Some(Voice::State)
        }
        _ => None,
    }
}

/// "I have confirmed the details" and "your identity has been confirmed".
fn only_checked(clause: &[Token], verb: usize, voice: Voice) -> bool {
    /// Words after the verb in which its object is looked for.
    const OBJECT_WORDS: usize = 4;
    let object = match voice {
        Voice::Own => &clause[verb + 1..clause.len().min(verb + 1 + OBJECT_WORDS)],
        Voice::Perfect | Voice::State => &clause[..clause.len().min(verb + 2)],
    };
    List::Checked.find(object).is_some()
}

fn statement(found: &Found, clause: &[Token], sentence: &Sentence, topics: Topics) -> Statement {
    /// Words beside a verb that may name what it was done to.
    const THING_WORDS: usize = 6;
    let words = lower(clause);
    let speaks_of_parts = sentence.clauses.iter().any(|clause| List::Parts.find(clause).is_some());
    let (before, after) = (&words[..found.at], &words[found.at + 1..]);
    let is_active = found.voice == Voice::Own
        || before.iter().all(|word| List::Adverbs.has(word))
        || (found.says != Says::Made && found.verb.is_some() && !words[found.at].ends_with("ed"));
    // "The e-mail about your refund" is an e-mail, so the thing ends at a preposition.
    let is_preposition =
        |word: &&&str| ["of", "for", "about", "to", "with", "on", "in", "from"].contains(word);
    let side = if is_active && !after.is_empty() { after } else { before };
    let thing: Vec<&str> =
        side.iter().take_while(|word| !is_preposition(word)).take(THING_WORDS).copied().collect();
    let ids = |tokens: &mut dyn Iterator<Item = &Token>| -> Vec<String> {
        let written = tokens.map(|token| token.written);
        written.filter(|word| looks_like_id(word)).map(str::to_owned).collect()
    };
    let own_ids = ids(&mut clause.iter());
    let plain_words: Vec<&str> =
        words.iter().copied().filter(|word| word.chars().all(char::is_alphabetic)).collect();
    Statement {
        says: found.says,
        voice: found.voice,
        topic: topics.of_clause(found.verb.as_ref(), &thing, &plain_words),
        verb: words[found.at].to_owned(),
        ids: if own_ids.is_empty() { ids(&mut sentence.clauses.iter().flatten()) } else { own_ids },
        amounts: if speaks_of_parts { Vec::new() } else { money::moved(clause) },
        is_of_all: thing.iter().take(2).any(|word| ["both", "all"].contains(word))
            && found.verb.is_some(),
        is_past: before
            .iter()
            .any(|word| ["could", "couldn't", "was", "wasn't", "were", "weren't"].contains(word)),
        is_of_request: List::Requests.find(clause).is_some(),
        ..Statement::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Lexicon;

    /// Each statement as what it says, and the family or else the act that it says it of.
    fn read(reply: &str) -> String {
        let brief = |statement: &Statement| {
            let act = statement.topic.act.map(|act| format!("{act:?}"));
            let about = statement.topic.family.clone().or(act).unwrap_or_default();
            format!("{:?} {about}", statement.says).trim().to_lowercase()
        };
        let speech = Speech::read(reply, Topics(&Lexicon::default()));
        speech.statements.iter().map(brief).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn claims() {
        for (reply, expected) in [
            ("Done. It will be on your card within five days.", "made"),
            ("Your card has been charged $12.50 and a receipt will follow.", "made payment"),
            ("Your seat is booked. If you did not get the e-mail, tell me.", "made booking"),
            ("Your address has been **updated**.", "made alters"),
            ("I've gone ahead and cancelled it and refunded you.", "made removes; made refund"),
            ("Your cancellation has been processed.", "made removes"),
            ("I have sent you an email about your refund.", "made adds"),
            ("After checking, I issued the refund.", "made refund"),
            ("Refund issued!", "made refund"),
            ("Su cita ha sido agendada con éxito.", "made booking"),
            ("Ich habe 20 € erstattet.", "made refund"),
        ] {
            assert_eq!(read(reply), expected, "{reply}");
        }
    }

    #[test]
    fn admissions() {
        for (reply, expected) in [
            ("I couldn’t issue this refund.", "unable refund"),
            ("The refund was not completed.", "failed refund"),
            ("I issued no refund.", "failed refund"),
            ("Nothing has been charged.", "failed payment"),
            ("Your payment did not go through.", "failed payment"),
            ("I could not confirm whether the refund went through.", "trouble"),
            ("The refund has not been credited yet.", "trouble refund"),
            ("I cancelled it, but I cannot refund you.", "made removes; unable refund"),
        ] {
            assert_eq!(read(reply), expected, "{reply}");
        }
    }

    #[test]
    fn plans_questions_and_old_news_say_nothing() {
        for reply in [
            "You will be refunded once a supervisor agrees.",
            "Once it is approved, the order is cancelled.",
            "That order was already refunded last week.",
            "I've confirmed the details of your order.",
            "Your identity has been confirmed.",
            "Item to be refunded: one kettle.",
            "Here is the updated booking.",
            "Has it been refunded?",
            "I need your card, and complete the refund then.",
            "<thinking>I have refunded it.</thinking>One moment.",
        ] {
            assert_eq!(read(reply), "", "{reply}");
        }
    }
}
