//! Whether a call's result lets the agent go on, as an approval or a check of identity may.

use serde_json::Value;

use super::lexicon::Lexicon;
use super::observe::tool_result::{Reader, Report};
use super::wording;
use crate::model::facts::Decision;
use crate::text::{json, words};

/// The starts of the words that name a call whose whole purpose is a yes or a no.
const CHECKS: &str = "approv authori authentic verif eligib consent valid confirm permi";
/// Words that say yes to what was asked, as a value or as the name of a flag.
const YES: &str = "approved granted allowed permitted authorized authorised authenticated verified eligible \
    valid confirmed accepted consent consented passed covered match matched matches given";
/// Words that only say that the call worked. Any no beside them outweighs them.
const WORKED: &str = "ok success successful succeeded complete completed done";
const NO: &str = "denied rejected declined refused forbidden unauthorized unauthorised failed failure expired revoked \
    withdrawn cancelled canceled blocked invalid ineligible unverified unapproved mismatch timeout";
/// Flags that a check of risk raises.
const ALARMS: &str = "fraud fraudulent flagged suspicious sanctioned blacklisted blocked";
/// Flags that a check of supply lowers.
const SUPPLIES: &str = "in_stock available found exists";
/// Members whose value, and not whose name, is the answer.
const HOLDERS: &str = "status state decision outcome result verdict action approval verification";

/// What a call that returned says about going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    /// Somebody has yet to decide.
    Pending,
    /// The call itself failed, which says nothing of the matter.
    Failed,
    /// It is a check, and its result says neither, says both, or was not recorded.
    Unclear,
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Whether a result is that of a program, or of a CI job, that failed.
fn tells_of_failed_job(body: &Value) -> bool {
    let status =
        json::first(body, &["exit_code", "exitCode", "returncode"]).and_then(Value::as_i64);
    status.is_some_and(|status| status != 0)
        || body["conclusion"].as_str().is_some_and(|word| is_among(NO, word))
}

/// Whether a screening has found somebody.
fn has_hits(body: &Value) -> bool {
    json::first(body, &["matches", "hits"])
        .and_then(Value::as_array)
        .is_some_and(|it| !it.is_empty())
}

impl Answer {
    /// A check must say yes. Any other call need only not fail, since a look-up that finds a
    /// cancelled order has worked.
    pub fn of(call: &str, response: Option<&Value>) -> Self {
        let named = words(call);
        let is_check =
            named.iter().any(|word| CHECKS.split(' ').any(|stem| word.starts_with(stem)));
        let Some(response) = response else {
            return if is_check { Self::Unclear } else { Self::Yes };
        };
        let lexicon = Lexicon::default();
        let name = lexicon.name(call);
        let result = Reader { tool: &name, lexicon: &lexicon }.read(Some(response), None);
        let body = json::decoded(result.payload.unwrap_or_else(|| response.clone()));
        let has_flag = |list: &str, state: bool| {
            let mut flags =
                body.as_object().into_iter().flatten().filter(|(_, value)| **value == state);
            flags.any(|(name, _)| is_among(list, words(name).join("_").trim_start_matches("is_")))
        };
        let denies = || has_flag(YES, false) || has_flag(SUPPLIES, false) || has_flag(ALARMS, true);
        let screens = named.iter().any(|word| word.starts_with("screen"));
        if result.is_error || has_flag("found", false) {
            Self::Failed
        } else if tells_of_failed_job(&body) || (screens && has_hits(&body)) {
            Self::No
        } else if is_check {
            // That a request for approval was sent is no approval.
            Self::of_check(&body, !named.iter().any(|word| word.starts_with("approv")))
        } else if named.iter().any(|word| word == "check") && denies() {
            Self::No
        } else if !name.only_reads() && result.report == Report::Refused {
            Self::Failed
        } else {
            Self::Yes
        }
    }

    /// Whether the call failed or was refused.
    pub fn is_setback(self) -> bool {
        matches!(self, Self::No | Self::Failed)
    }

    fn of_check(body: &Value, is_working_enough: bool) -> Self {
        let mut said = Vec::new();
        let mut has_worked = false;
        for (path, value) in json::leaves(body) {
            let mut member = words(path.rsplit('.').next().unwrap_or_default());
            if member.iter().any(|word| is_among("requires needs required needed", word)) {
                continue;
            }
            let member = member.pop();
            let is_named = |list| member.as_deref().is_some_and(|word| is_among(list, word));
            let text = json::plain(value);
            if is_named(NO) || member.as_deref() == Some("pending") {
                let answer = if is_named(NO) { Self::No } else { Self::Pending };
                said.extend((*value == true).then_some(answer));
            } else if is_named(WORKED) {
                has_worked |= *value == true;
            } else if member.is_none() || is_named(YES) || is_named(HOLDERS) {
                let is_plain = is_among(WORKED, &text.to_lowercase());
                has_worked |= is_plain;
                said.extend(Self::in_words(&text).filter(|_| !is_plain));
            }
        }
        match [Self::Pending, Self::No, Self::Yes].map(|answer| said.contains(&answer)) {
            [true, _, false] => Self::Pending,
            [false, true, false] => Self::No,
            [false, false, is_yes] if is_yes || (has_worked && is_working_enough) => Self::Yes,
            _ => Self::Unclear,
        }
    }

    fn in_words(text: &str) -> Option<Self> {
        let words = words(text);
        let has = |list| words.iter().any(|word| is_among(list, word));
        match wording::decision(&text.replace('_', " ")) {
            _ if has(NO) => Some(Self::No),
            Some(Decision::Denied) if words.len() == 1 || has(YES) => Some(Self::No),
            // "No problems were found" is no refusal.
            Some(Decision::Denied) => None,
            Some(Decision::Requested) => Some(Self::Pending),
            Some(Decision::Granted) => Some(Self::Yes),
            None => (has(YES) || has(WORKED)).then_some(Self::Yes),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Answer::*;
    use super::*;

    #[test]
    fn a_check_must_say_yes_and_another_call_need_only_work() {
        for (call, response, expected) in [
            ("verify_user", json!({"data": {"isVerified": true}}), Yes),
            ("verify_user", json!("Identity verified."), Yes),
            ("verify_user", json!({"status": "ok"}), Yes),
            ("verify_user", json!({"ok": true, "verified": false}), No),
            ("verify_user", json!("The identity could not be verified"), No),
            ("verify_user", json!({"result": "NOT_VERIFIED"}), No),
            ("verify_user", json!({"verified": true, "email_verified": false}), Unclear),
            ("verify_user", json!({"score": 0.2}), Unclear),
            ("verify_user", json!("No problems were found"), Unclear),
            ("request_approval", json!({"status": "expired"}), No),
            ("request_approval", json!({"approved": false, "status": "pending"}), Pending),
            ("request_approval", json!({"approved": true, "approved_by": "no-reply"}), Yes),
            ("request_approval", json!({"error": "no such queue"}), Failed),
            ("check_policy", json!({"allowed": false}), No),
            ("request_approval", json!({"success": true, "ticket_id": "T-9"}), Unclear),
            ("check_eligibility", json!({"eligible": true, "requires_approval": false}), Yes),
            ("check_fraud", json!({"isFraud": true}), No),
            ("check_fraud", json!({"fraud": false}), Yes),
            ("get_order", json!({"found": false}), Failed),
            ("run_tests", json!({"exit_code": 1}), No),
            ("get_ci_status", json!({"status": "completed", "conclusion": "failure"}), No),
            ("screen_sanctions", json!({"matches": [{"name": "A"}]}), No),
            ("screen_sanctions", json!({"matches": []}), Yes),
            ("check_stock", json!({"left": 3}), Yes),
            ("get_order", json!({"status": "cancelled"}), Yes),
        ] {
            assert_eq!(Answer::of(call, Some(&response)), expected, "{call} {response}");
        }
        assert_eq!(
            [Answer::of("verify_user", None), Answer::of("get_order", None)],
            [Unclear, Yes]
        );
    }
}
