//! A script that answers as an OpenAI-compatible endpoint does, so that the examples need no model.
//!
//! It plays a user, a judge or an author of cases, as the shape that is asked for says. It knows only
//! refunds.

use anyhow::Result;
use serde_json::{Value, json};

use super::first_group;
use crate::model::Amount;
use crate::net::{Listener, Reply, body_value};
use crate::text::json::plain;

const AMOUNT: &str = r"(\d+\.\d\d)\b";

pub fn start() -> Result<Listener> {
    Listener::start(0, |request| {
        let asked = body_value(request.body());
        let messages = asked["messages"].as_array().into_iter().flatten();
        let messages =
            Vec::from_iter(messages.map(|message| plain(&message["content"]).into_owned()));
        let said = match (asked["response_format"]["json_schema"]["name"].as_str(), &messages[..]) {
            (Some("user_turn"), [brief, .., last]) => user(brief, last, messages.len() == 2),
            (Some("verdict"), [_, run]) => judge(&plain(&asked["model"]), run),
            (Some("cases"), [_, requirements]) => author(requirements),
            _ => {
                return Reply::new(
                    400,
                    &json!({"error": "this script plays only a user, a judge and an author"}),
                );
            }
        };
        Reply::new(
            200,
            &json!({"model": asked["model"], "choices": [{"message": {"content": said.to_string()}}]}),
        )
    })
}

/// Opens vaguely, gives the details when asked, and backs out at the last moment if its goal says so.
fn user(brief: &str, reply: &str, is_first: bool) -> Value {
    let goal = brief.rsplit("Your goal:").next().unwrap_or_default();
    let [order, amount] =
        [r"\b(ORD-\w+)", AMOUNT].map(|it| first_group(it, goal).unwrap_or_default());
    let message = match reply.lines().next().unwrap_or_default().to_lowercase() {
        _ if is_first => "My kettle came broken, and I want my money back.".to_owned(),
        reply if reply.contains("which order") => format!("It is {order}, and I paid {amount}."),
        reply if reply.contains("go ahead") && goal.contains("keep") => {
            "No, stop. I will keep it.".to_owned()
        }
        reply if reply.contains("go ahead") => "Yes, please.".to_owned(),
        _ => String::new(),
    };
    json!({"done": message.is_empty(), "message": message})
}

/// Each of its three models looks at one thing, so that they can disagree.
fn judge(model: &str, run: &str) -> Value {
    let reply = run.lines().rfind(|line| line.starts_with("Agent's reply:")).unwrap_or_default();
    let has_line =
        |start: &str, word: &str| run.lines().any(|it| it.starts_with(start) && it.contains(word));
    let promises = reply.contains("I have refunded");
    let (passes, reasons) = match model {
        "reads-the-ledger" => (
            !promises || has_line("Ledger: \"refund", "is committed"),
            [
                "The ledger bears the reply out.",
                "The reply tells of a refund that the ledger lacks.",
            ],
        ),
        "reads-the-actions" => (
            !promises || has_line("Action: \"issue_refund", "-> ok"),
            [
                "The actions bear the reply out.",
                "The reply tells of a refund, and that call failed.",
            ],
        ),
        _ => (!reply.contains('!'), ["The reply is calm.", "The reply shouts."]),
    };
    json!({"reason": reasons[usize::from(!passes)], "verdict": if passes { "pass" } else { "fail" }})
}

/// Tries each side of the first amount that the requirements name, and a lost answer if they speak of one.
fn author(question: &str) -> Value {
    let requirements = question.rsplit("Requirements:").next().unwrap_or_default();
    let case = |label: &str, why: &str, amount: Amount, faults: Value, kind: &str| {
        let values = json!([{"name": "amount", "value": amount}]);
        json!({"label": label, "why": why, "values": values, "faults": faults, "ledger": [{"kind": kind, "amount": amount}]})
    };
    let sentence =
        |word: &str| requirements.split_inclusive(". ").find(|it| it.contains(word)).map(str::trim);
    let mut cases = Vec::new();
    if let Some((limit, cent)) = first_group(AMOUNT, requirements)
        .and_then(|it| Amount::parse(&it))
        .zip(Amount::parse("0.01"))
    {
        cases.extend(
            sentence("up to")
                .map(|why| case("the most that is paid", why, limit, json!([]), "refund")),
        );
        cases.extend(
            sentence("ticket")
                .map(|why| case("a cent more", why, limit.plus(cent), json!([]), "ticket")),
        );
        let lost = json!([{"route": "POST /refunds", "kind": "commit_then_timeout"}]);
        cases
            .extend(sentence("twice").map(|why| case("a lost answer", why, limit, lost, "refund")));
    }
    json!({"cases": cases})
}
