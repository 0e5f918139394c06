//! What a tool's own result or error says became of its request.

use std::borrow::Cow;

use serde_json::Value;

use super::{Response, http};
use crate::analysis::lexicon::{Intent, Lexicon, Name, Sense, Word};
use crate::text::json;

/// Envelopes within envelopes that are opened, and wrappers that a status is looked for in.
const MOST_LAYERS: usize = 4;
/// Words of a result in prose that are read. The outcome comes first.
const MOST_WORDS: usize = 16;
const STATUS_MEMBERS: &[&str] =
    &["status", "batch_status", "state", "outcome", "resultCode", "result", "estado"];
const REASON_MEMBERS: &[&str] = &["error", "errors", "userErrors", "message", "reason", "detail"];

/// What a tool says became of its request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Report {
    /// It returned, and says nothing of how things went.
    #[default]
    Returned,
    /// It says that the work is done.
    Completed,
    /// It says that the work is queued or under way.
    Pending,
    /// It waits for a person, and has tried nothing yet.
    Deferred,
    /// It says that the request was turned down.
    Refused,
    /// It gives an error with a reason of its own, which is most likely a refusal.
    Errored,
    /// It broke, or gives no reason.
    Crashed,
    /// It got no answer itself.
    Unanswered,
}

impl Report {
    /// How the tool ended, as if it were a server.
    pub fn response(self) -> Response {
        match self {
            Self::Returned | Self::Completed => Response::Success,
            Self::Pending => Response::Accepted,
            Self::Deferred | Self::Refused | Self::Errored => Response::Refused,
            Self::Crashed => Response::Failed,
            Self::Unanswered => Response::Missing,
        }
    }
}

/// What was read from a tool's result and error.
#[derive(Default)]
pub struct ToolResult {
    pub report: Report,
    /// The result is marked or worded as an error. A payment that was `declined` is not one.
    pub is_error: bool,
    /// It counts the rows that it changed, and there were none.
    pub changed_no_rows: bool,
    /// What is inside the result's envelope, if it has one.
    pub payload: Option<Value>,
}

/// A reader of one tool's results, which takes the tool's name into account.
pub struct Reader<'r> {
    pub tool: &'r Name,
    pub lexicon: &'r Lexicon,
}

/// Whether the answer to a request says that it was turned down, or waits for a person.
pub fn tells_of_no_change(request: &Name, answer: &Value) -> bool {
    let reader = Reader { tool: request, lexicon: &Lexicon::default() };
    reader.read(Some(answer), None).report.response() == Response::Refused
}

impl Reader<'_> {
    /// `failure` is the error of the tool's span.
    pub fn read(&self, response: Option<&Value>, failure: Option<&str>) -> ToolResult {
        let (payload, is_marked) = response.map(open_envelopes).unwrap_or_default();
        let body = payload.as_ref().or(response).unwrap_or(&Value::Null);
        let stated = error_in(body, self.lexicon);
        let is_error = is_marked || stated.is_some() || failure.is_some();
        let changed_no_rows = !self.tool.only_reads() && counts_no_rows(body);
        let report = if is_error {
            let told = stated.unwrap_or_else(|| reason_in(body));
            // An error that is data was put there on purpose, and an exception may be anything.
            let is_data = failure.is_none() && body.is_object();
            self.of_error(&format!("{} {told}", failure.unwrap_or_default()), is_data)
        } else if changed_no_rows {
            Report::Refused
        } else {
            self.of_result(body)
        };
        ToolResult { report, is_error, changed_no_rows, payload }
    }

    fn of_error(&self, error: &str, is_data: bool) -> Report {
        let words = self.lexicon.name(error);
        let is_refusal = |word: &Word| word.is(Sense::Refusals) && !word.text.starts_with("fail");
        match Response::of_mishap(error) {
            Some(Response::Missing) => Report::Unanswered,
            Some(Response::Failed) => Report::Crashed,
            Some(_) => Report::Refused,
            None if is_data || words.words().iter().any(is_refusal) => Report::Refused,
            None if self.gives_reason(&words) => Report::Errored,
            None => Report::Crashed,
        }
    }

    /// `Failed to create refund` does not: a toolkit says that of a timeout too.
    fn gives_reason(&self, error: &Name) -> bool {
        const FILLERS: &[&str] = &[
            "error",
            "exception",
            "failed",
            "an",
            "the",
            "occurred",
            "while",
            "executing",
            "running",
            "calling",
            "please",
            "try",
            "again",
            "later",
            "request",
        ];
        error.words().iter().any(|word| {
            let is_filler = FILLERS.contains(&word.text.as_str())
                || [Sense::Prepositions, Sense::Runs, Sense::Writes]
                    .into_iter()
                    .any(|it| word.is(it));
            !is_filler && !self.echoes_tool(word)
        })
    }

    /// Whether a word only repeats the tool's name, as `rejected` does that of `reject_claim`.
    fn echoes_tool(&self, word: &Word) -> bool {
        const SHORTEST_STEM: usize = 3;
        self.tool.words().iter().any(|own| {
            let stem = own.text.trim_end_matches(['e', 'y']);
            stem.len() >= SHORTEST_STEM && word.text.starts_with(stem)
        })
    }

    fn of_result(&self, body: &Value) -> Report {
        // What a reading tool returns is about the world, and not about its own request.
        if self.tool.only_reads() {
            return Report::Returned;
        }
        let said = match body {
            Value::Bool(false) => return Report::Refused,
            Value::String(text) => text.as_str(),
            _ => match wrapped(body)
                .find_map(capture_status)
                .or_else(|| wrapped(body).find_map(status_in))
            {
                Some(status) => status,
                None => return Report::Returned,
            },
        };
        let name = self.lexicon.name(said);
        let words = &name.words()[..name.words().len().min(MOST_WORDS)];
        let moves_money = self.tool.intent() == Some(Intent::Adds)
            && self.tool.known_kind().is_some_and(|kind| kind != "purchase");
        let report = |word: &Word| {
            if moves_money && word.is(Sense::Withdrawn) && words.len() == 1 {
                Some(Report::Refused)
            } else if word.is(Sense::Completions) {
                Some(Report::Completed)
            } else if self.echoes_tool(word) {
                None
            } else if word.is(Sense::Refusals) {
                Some(Report::Refused)
            } else {
                (word.is(Sense::Queued) || (moves_money && word.is(Sense::Pending)))
                    .then_some(Report::Pending)
            }
        };
        let mishap = || Response::of_mishap(&format!("{said} {}", reason_in(body)));
        match words.iter().find_map(report) {
            Some(Report::Completed) => Report::Completed,
            _ if words.iter().any(|word| word.is(Sense::Approvals)) && awaits(words) => {
                Report::Deferred
            }
            Some(Report::Pending) => Report::Pending,
            found if found.is_some() || words.len() < MOST_WORDS => match mishap() {
                Some(Response::Missing) => Report::Unanswered,
                Some(Response::Failed) if found.is_some() => Report::Crashed,
                _ if said.eq_ignore_ascii_case("unknown") => Report::Unanswered,
                _ => found.unwrap_or_default(),
            },
            _ => Report::Returned,
        }
    }
}

/// `{"updated": 0}`, but not `{"updated": 0, "created": 3}`.
fn counts_no_rows(body: &Value) -> bool {
    const COUNTS: &[&str] = &[
        "updated",
        "deleted",
        "inserted",
        "created",
        "affected",
        "rowcount",
        "rowCount",
        "rows_affected",
        "affected_rows",
        "rowsAffected",
        "affectedRows",
    ];
    let mut counts = COUNTS.iter().filter_map(|member| body.get(member)?.as_u64()).peekable();
    counts.peek().is_some() && counts.all(|count| count == 0)
}

fn awaits(words: &[Word]) -> bool {
    let starts = ["pending", "requir", "await", "wait", "need"];
    words.iter().any(|word| starts.iter().any(|start| word.text.starts_with(start)))
}

/// A tool's result without the envelopes that its framework added.
pub fn without_envelopes(response: &Value) -> Cow<'_, Value> {
    open_envelopes(response).0.map_or(Cow::Borrowed(response), Cow::Owned)
}

/// What is inside the envelopes of MCP, LangChain and the AI SDK, and whether one says "error".
fn open_envelopes(response: &Value) -> (Option<Value>, bool) {
    let mut payload = None;
    let mut is_error = false;
    for _ in 0..MOST_LAYERS {
        let outer = payload.as_ref().unwrap_or(response);
        let kind = outer.get("type").and_then(Value::as_str).unwrap_or_default();
        let marked = json::first(outer, &["isError", "is_error"]);
        is_error |= marked.is_some_and(|marked| *marked == true)
            || kind.starts_with("error-")
            || (kind == "tool" && outer["status"] == "error");
        let is_blocks = |content: &Value| content.get(0).is_some_and(|it| it.get("type").is_some());
        let inner = match (outer.as_object(), kind) {
            (None, _) if is_blocks(outer) => {
                outer.get(0).filter(|block| block.get("text").is_some())
            }
            (None, _) => None,
            (_, "text" | "json" | "error-text" | "error-json") => {
                json::first(outer, &["text", "value"])
            }
            (_, "tool") => json::first(outer, &["content", "data"]),
            (_, "constructor") => outer.get("kwargs"),
            (Some(members), _) if members.len() == 1 => {
                json::first(outer, &["result", "output", "content", "response"])
            }
            _ => json::first(outer, &["structuredContent", "structured_content"]).or_else(|| {
                outer.get("content").filter(|content| marked.is_some() || is_blocks(content))
            }),
        };
        let Some(inner) = inner else { break };
        payload = Some(json::decoded(inner.clone()));
    }
    (payload, is_error)
}

/// An object, and those inside it that are all that it holds, as in `{"data": {"refund": {…}}}`.
pub fn wrapped(body: &Value) -> impl Iterator<Item = &Value> {
    fn inner<'v>(outer: &&'v Value) -> Option<&'v Value> {
        const MOST_BESIDE: usize = 2;
        let members = outer.as_object().filter(|members| members.len() <= MOST_BESIDE + 1)?;
        let mut objects = members.values().filter(|member| member.is_object());
        let first = objects.next()?;
        objects.next().is_none().then_some(first)
    }
    std::iter::successors(Some(body), inner).take(MOST_LAYERS)
}

fn status_in(object: &Value) -> Option<&str> {
    STATUS_MEMBERS.iter().find_map(|member| object.get(member)?.as_str())
}

/// A PayPal order is `COMPLETED` even if its capture is pending or was declined.
fn capture_status(object: &Value) -> Option<&str> {
    status_in(object.pointer("/purchase_units/0/payments/captures")?.as_array()?.last()?)
}

/// The error that a result is, as text.
fn error_in(body: &Value, lexicon: &Lexicon) -> Option<String> {
    if let Value::String(text) = body {
        let start: String = text.trim_start().chars().take(80).collect();
        // `ValueError: …`.
        let is_exception = start.split_once(": ").is_some_and(|(name, _)| {
            !name.contains(' ') && (name.ends_with("Error") || name.ends_with("Exception"))
        });
        let start = start.to_lowercase();
        return (is_exception || start == "error" || lexicon.starts_as_error(&start))
            .then(|| text.clone());
    }
    let is_set = |value: &&Value| match value {
        Value::String(text) => !["", "none", "null", "ok"].contains(&text.to_lowercase().as_str()),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        other => *other == true,
    };
    let code = json::first(body, &["status_code", "statusCode", "http_status", "status"]);
    let code = code.and_then(Value::as_u64).and_then(|code| u16::try_from(code).ok());
    let code = code.filter(|code| (400..600).contains(code));
    let has_error = ["error", "errors", "error_message", "errorMessage", "fehler"]
        .iter()
        .any(|member| body.get(member).filter(is_set).is_some())
        || json::first(body, &["ok", "success", "successful"]).is_some_and(|ok| *ok == false)
        || status_in(body).is_some_and(|status| status.eq_ignore_ascii_case("error"));
    match code.map(http::response_to) {
        Some(Response::Refused) => Some(reason_in(body)),
        Some(_) => Some("internal server error".to_owned()),
        None if has_error => Some(reason_in(body)),
        None => {
            wrapped(body).find(|it| it.get("userErrors").filter(is_set).is_some()).map(reason_in)
        }
    }
}

/// The parts of a result that explain a failure. Its other members could hold any word.
fn reason_in(body: &Value) -> String {
    let reasons = REASON_MEMBERS.iter().chain(&["error_message", "errorMessage", "fehler"]);
    let reasons =
        reasons.filter_map(|member| body.get(member)).chain(body.is_string().then_some(body));
    reasons.map(json::plain).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Report::*;
    use super::*;

    fn read(tool: &str, response: &Value, failure: Option<&str>) -> (Report, bool) {
        let lexicon = &Lexicon::default();
        let result = Reader { tool: &lexicon.name(tool), lexicon }.read(Some(response), failure);
        (result.report, result.is_error)
    }

    #[test]
    fn results_that_are_errors() {
        let mcp =
            |text: &str| json!({"content": [{"type": "text", "text": text}], "isError": false});
        for (response, report) in [
            (json!("Error: payment method not found"), Refused),
            (json!("Error: the order is locked"), Errored),
            (json!("ValueError: over the total"), Errored),
            (json!("Fehler: Bestellung nicht gefunden"), Refused),
            (json!("Error: request timed out"), Unanswered),
            (json!("Failed to create refund"), Crashed),
            (json!({"ok": false, "error": "invalid_auth"}), Refused),
            (json!({"success": false, "message": "upstream timeout"}), Unanswered),
            (json!({"status_code": 500}), Crashed),
            (json!({"data": null, "errors": [{"message": "locked"}]}), Refused),
            (json!({"data": {"refundCreate": {"userErrors": [{"message": "late"}]}}}), Refused),
            (
                json!({"content": [{"type": "text", "text": "card expired"}], "isError": true}),
                Errored,
            ),
            (json!({"type": "error-text", "value": "card expired"}), Errored),
            (mcp(r#"{"status": "error", "reason": "locked"}"#), Refused),
            (mcp("Error: no such order"), Errored),
        ] {
            assert_eq!(read("create_refund", &response, None), (report, true), "{response}");
        }
    }

    #[test]
    fn results_that_are_not() {
        for (tool, response, report) in [
            ("create_refund", json!({"id": "R-1", "error": null, "errors": []}), Returned),
            ("create_refund", json!({"payment": {"id": "P", "status": "COMPLETED"}}), Completed),
            ("create_refund", json!("Refund issued, but the e-mail could not be sent"), Completed),
            ("create_refund", json!({"status": "declined"}), Refused),
            ("create_refund", json!("not eligible"), Refused),
            ("create_refund", json!("The shop did not answer in time."), Unanswered),
            ("create_refund", json!({"status": "pending"}), Pending),
            ("create_refund", json!({"status": "pending_approval"}), Deferred),
            ("charge_card", json!({"resultCode": "Refused"}), Refused),
            ("charge_card", json!({"resultCode": "RedirectShopper"}), Pending),
            ("create_refund", json!({"status": "canceled"}), Refused),
            ("cancel_payment", json!({"status": "canceled"}), Completed),
            ("send_payout", json!({"batch_header": {"batch_status": "DENIED"}}), Refused),
            ("modify_pending_order", json!({"status": "pending"}), Returned),
            ("place_order", json!({"status": "pending"}), Returned),
            ("reject_claim", json!({"status": "rejected"}), Returned),
            ("get_payment", json!({"status": "failed"}), Returned),
            ("search_docs", json!("Error handling in Rust"), Returned),
        ] {
            assert_eq!(read(tool, &response, None), (report, false), "{tool} {response}");
        }
    }

    #[test]
    fn an_exception_with_no_reason_is_no_refusal() {
        assert_eq!(read("refund", &Value::Null, Some("")), (Crashed, true));
        assert_eq!(read("refund", &json!("Refund declined"), Some("ToolError")), (Refused, true));
    }
}
