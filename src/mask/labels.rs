//! The words that say what a value is: as a field's name, before it in a sentence, or in a question.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::{Kind, Sink, placeholder, values};
use crate::text::words;

/// What an object is called if its `name` is a person's.
pub(super) const PEOPLE: [&str; 16] = [
    "customer",
    "user",
    "passenger",
    "recipient",
    "payee",
    "payer",
    "beneficiary",
    "patient",
    "guest",
    "contact",
    "buyer",
    "employee",
    "holder",
    "cardholder",
    "billing",
    "shipping",
];

/// What it is called if it is whoever wrote or handles something.
pub(super) const ACTORS: [&str; 6] =
    ["reporter", "requester", "assignee", "organizer", "attendee", "approver"];

struct Label {
    kind: Kind,
    /// A pattern for the last words of a name, in small letters. Any space in it may be missing.
    names: &'static str,
    /// Other words may not come before, since `token` also ends the names of counts and cursors.
    must_stand_alone: bool,
    fits: fn(&str) -> bool,
    /// A pattern for the value, if it can be told from the rest of a sentence.
    in_prose: Option<&'static str>,
}

const fn field(kind: Kind, names: &'static str, fits: fn(&str) -> bool) -> Label {
    Label { kind, names, must_stand_alone: false, fits, in_prose: None }
}

impl Label {
    const fn alone(self) -> Self {
        Self { must_stand_alone: true, ..self }
    }

    const fn or_prose(self, value: &'static str) -> Self {
        Self { in_prose: Some(value), ..self }
    }
}

const NUMBER: &str =
    r"[A-Za-z]{0,5}-?[0-9][A-Za-z0-9]*(?:[./-][A-Za-z0-9]+|(?: [0-9]{2,6})+(?-u:\b))*";
pub(super) const DATE: &str = concat!(
    r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{2,4}",
    r"|[0-9]{1,2}(?:st|nd|rd|th|\.)? (?:of )?\p{L}{3,9}\.?,? [0-9]{4}",
    r"|\p{L}{3,9}\.? [0-9]{1,2}(?:st|nd|rd|th)?,? [0-9]{4}",
);

const LABELS: [Label; 28] = [
    field(Kind::Card, "card (?:number|no|num|nr)|pan|cc (?:number|num)|karten nummer", values::is_card_number),
    field(
        Kind::Cvv,
        "(?:cvv|cvc|csc|cvn|cvd|cv 2) 2?(?: code| number)?|security code|card (?:verification )?code|verification value",
        values::is_security_code,
    ),
    field(
        Kind::Credential,
        "(?:pg|db|my sql|new|old)? pass word(?: confirm(?:ation)?| hash| [12])?|passwd|passwort|pass phrase|pass code|secret|mot de passe\
         |(?:secret|api|private|access|signing|encryption|subscription|account|openai|anthropic|stripe) key\
         |(?:access|refresh|auth|id|api|bearer|session|security|bot|private|oauth|csrf|github|slack) token\
         |(?:amz|goog) signature|header (?:proxy )?authorization|header (?:set )?cookie",
        values::is_secret,
    ),
    field(Kind::Credential, "authorization", values::is_authorization_header),
    field(Kind::Credential, "pwd|cookies?|credentials?", values::is_secret_and_no_id),
    field(Kind::Credential, "token", values::is_secret_and_no_id).alone(),
    field(Kind::Credential, "(?:db|smtp|user)? pass", values::is_random).alone(),
    field(Kind::Credential, "api key|secret key|app id", values::is_long_key).or_prose("[A-Za-z0-9_-]{20,}"),
    field(Kind::Credential, "pin(?: number| code)?", values::is_short_pin).or_prose("[0-9]{4,5}"),
    field(
        Kind::Secret,
        "pin(?: number| code)?|t?otp(?: code)?|tan|(?:one time|verification|sms|mfa|2 fa|two factor|login\
         |reset|recovery|backup|access|security|digit) (?:code|password)",
        values::is_one_time_code,
    )
    .or_prose("[0-9]{3}[ -][0-9]{3}|[0-9]{4,8}"),
    field(
        Kind::Secret,
        "(?:security|secret|challenge) (?:question )?answers? [0-9]?|maiden name",
        values::is_short_text,
    ),
    field(Kind::Secret, "authorization|pwd|cookies?|credentials?", values::is_random),
    field(Kind::Secret, "token", values::is_random).alone(),
    field(
        Kind::Phone,
        "(?:(?:tele|cell|mobile)? phones?|tel|mobile|fax|telefon)(?: number| no| nummer)?|msisdn",
        values::is_phone_number,
    ),
    field(
        Kind::Name,
        "(?:first|last|full|given|family|middle|sur|fore|legal|birth|f|l|vor|nach|(?:card |account )?holder) name\
         |card holder|account holder|name on (?:card|account)|pr(?:é|e)nom|apellidos?",
        values::is_name,
    ),
    field(
        Kind::Name,
        "(?:customer|user|passenger|travell?er|recipient|payee|payer|beneficiary|patient|guest|contact\
         |buyer|sender|employee|member|applicant|billing|shipping) name",
        values::is_capitalised_name,
    ),
    field(
        Kind::Name,
        "(?:customer|passenger|travell?er|recipient|payee|payer|beneficiary|patient|guest|buyer)s?|(?:display|real) name",
        values::is_full_name,
    ),
    // A vCard's formatted name.
    field(Kind::Name, "fn", values::is_full_name).alone(),
    field(Kind::Name, "name (?:family|given)", values::is_capitalised_name),
    field(
        Kind::Address,
        "address(?:es)?|addr|adresse|anschrift|direcci(?:ó|o)n|(?:ship|bill) to",
        values::is_postal_address,
    ),
    field(
        Kind::Address,
        "street(?: name| number| [12])?|stra(?:ß|ss)e|addr(?:ess)? (?:line )?[1-3]|address line|house (?:number|no)",
        values::is_short_text,
    ),
    field(Kind::Address, "line [12]", values::is_postal_address).alone(),
    field(Kind::Address, "zip(?: code)?|post(?:al)? code|plz", values::is_document_number)
        .or_prose("[0-9]{5}(?:-[0-9]{4})?|[A-Z]{1,2}[0-9][A-Z0-9]? ?[0-9][A-Z]{2}"),
    field(
        Kind::BirthDate,
        "date of birth|birth (?:date|day)|d o b|born(?: on)?|geburts (?:datum|tag)|date de naissance|fecha de nacimiento",
        values::is_date,
    )
    .or_prose(DATE),
    field(
        Kind::Identity,
        "(?:ssn|social security|social insurance|national (?:id|identity|identification|insurance)|nino|nhs\
         |tax (?:payer|id|identification|file)|i?tin|ein|vat id|passport|driv(?:er s?|ing) licen[cs]e\
         |(?:id|identity) card|government id|personal id|dni|nie|nif|cpf|curp|bsn|pesel|aadhaa?r|nric\
         |codice fiscale|steuer id)(?: number| no| num| nr| id| last (?:4|four))?\
         |(?:ni|tax|vat|id|identity|licen[cs]e|dl|document) (?:number|no|num|nr)|(?:steuer|ausweis|pass|person) nummer",
        values::is_document_number,
    )
    .or_prose(NUMBER),
    field(
        Kind::Account,
        "(?:account|acct|acc|routing|aba|transit) (?:number|no|num|nr)|bank account|sort code|routing|bsb\
         |clabe|iban|konto (?:nummer|nr)",
        values::is_document_number,
    )
    .or_prose(NUMBER),
    field(Kind::Account, "account|acct", is_bank_account).or_prose("[0-9]{8,17}"),
    field(
        Kind::Ip,
        "ip(?: v[46])?(?: address| addr)?|(?:client|remote) addr(?:ess)?|forwarded for",
        values::is_ip_address,
    ),
];

/// Under `account` alone stand ids too, but those are shorter or have letters.
fn is_bank_account(value: &str) -> bool {
    value.len() >= 8 && value.bytes().all(|byte| byte.is_ascii_digit())
}

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the labels are valid patterns")
}

/// The labels that a field's name matches, in any spelling.
pub(super) struct Labels(Vec<&'static Label>);

impl Labels {
    pub fn of(name: &str) -> Self {
        static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
            let patterns = LABELS.iter().map(|label| {
                let start = if label.must_stand_alone { "^" } else { "(?:^| )" };
                format!("{start}(?:{})$", label.names.replace(' ', " ?"))
            });
            RegexSet::new(patterns).expect("the labels are valid patterns")
        });
        // Salesforce ends the names of its users' fields so.
        let name = name.trim_end_matches("__c");
        Self(NAMES.matches(&words(name).join(" ")).iter().map(|index| &LABELS[index]).collect())
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.iter().map(|label| label.kind)
    }

    /// The kinds that a value under this name is of.
    pub fn kinds_of(&self, value: &str) -> impl Iterator<Item = Kind> {
        let is_value = is_present(value);
        self.0.iter().filter(move |label| is_value && (label.fits)(value)).map(|label| label.kind)
    }
}

/// Whether there is a value, and one that is not masked already.
pub(super) fn is_present(value: &str) -> bool {
    !["", "null", "None", "true", "false", "True", "False", "[]"].contains(&value)
        && !placeholder::is_one(value)
        // A form's complaint about the field.
        && !pattern!(r#"^\[?\\*"?(?:is|must|can't|cannot|should) [a-z ]+"#).is_match(value)
}

/// Finds values after their label in a sentence, as in "my passport number is 999000006".
pub(super) fn find_in_prose(kind: Kind, text: &str, found: Sink) {
    static SENTENCES: [std::sync::OnceLock<Regex>; LABELS.len()] =
        [const { std::sync::OnceLock::new() }; LABELS.len()];
    for (label, sentence) in LABELS.iter().zip(&SENTENCES).filter(|(label, _)| label.kind == kind) {
        let Some(value) = label.in_prose else { continue };
        let sentence = sentence.get_or_init(|| {
            let names = label.names.replace(' ', "[ '’.-]?");
            compiled(&format!(
                r"(?-u:\b)(?i:(?:{names})\.?(?: is| was| to| of)?)[ :#(*]{{1,6}}({value})"
            ))
        });
        for value in sentence.captures_iter(text).filter_map(|groups| groups.get(1)) {
            if (label.fits)(value.as_str()) && !goes_on(text, value.end()) {
                found(value.range());
            }
        }
    }
}

/// Whether the number that ends here is only the start of a word, an amount or a date.
pub(super) fn goes_on(text: &str, end: usize) -> bool {
    pattern!(r"^(?:[A-Za-z0-9]|[.,:/-][0-9])").is_match(&text[end..])
}

/// A pattern that matches wherever a kind that is never stored has its name before a value.
pub(super) fn cues() -> String {
    let of_secrets = LABELS.iter().filter(|label| label.kind.is_never_stored());
    let names: Vec<String> = of_secrets.map(|label| label.names.replace(' ', "[^a-z]?")).collect();
    format!(
        r#"(?:{})[\\"' _.*\]-]*(?:[:=>,|;)\t\n]|\\n|$)|(?:^|[^a-z]|\\[nrt])pin[^a-z]|(?:api|secret).?key"#,
        names.join("|")
    )
}
