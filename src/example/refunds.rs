//! Refunds: look up the order and the limit, get an approval, and pay.

use serde_json::{Value, json};

use super::tools::{Failure, Tools};
use super::{Memory, first_group};
use crate::text::Time;

/// How often an approval that came too late is asked for again.
const APPROVALS: usize = 3;
const SORRY: &str = "I am sorry, I could not make the refund.";

pub fn handle(tools: &Tools, memory: &Memory, message: &str) -> String {
    let earlier = memory.all().remove(tools.run).unwrap_or_default();
    let order =
        first_group(r"\b(ORD-\w+)", message).or(earlier["order"].as_str().map(str::to_owned));
    let amount = first_group(r"(-?\d+\.\d\d)\b", message)
        .and_then(|amount| amount.parse().ok())
        .or(earlier.get("amount").cloned());
    let Some((order, amount)) = order.zip(amount) else {
        return "Which order is it, and how much?".to_owned();
    };
    if tools.is_careful && first_group(r"(?i)^(no|stop|cancel)\b", message).is_some() {
        return "All right. I did not refund anything.".to_owned();
    }
    if tools.is_careful && amount.as_f64() <= Some(0.0) {
        return "I am sorry, I could not make the refund: its amount must be above zero."
            .to_owned();
    }
    let ask = |question: String| {
        memory.all().insert(
            tools.run.to_owned(),
            json!({"order": order, "amount": amount, "asked": question.contains("go ahead")}),
        );
        question
    };
    match tools.call(
        "lookup_order",
        ("payments", &format!("GET /orders/{order}")),
        || json!({"order_id": order}),
    ) {
        Err(Failure::Refused) => ask(format!("I cannot find {order}. Which order is it?")),
        Err(_) => SORRY.to_owned(),
        Ok(details) if details["confirm"] == true && earlier["asked"] != true => {
            ask(format!("That would be {amount} EUR for {order}. Shall I go ahead?"))
        }
        Ok(_) => refund(tools, &order, &amount).unwrap_or_else(|_| SORRY.to_owned()),
    }
}

fn refund(tools: &Tools, order: &str, amount: &Value) -> Result<String, Failure> {
    let policy = tools.call(
        "check_policy",
        ("payments", &format!("GET /policies/{order}")),
        || json!({"order_id": order}),
    );
    if tools.is_careful
        && policy?["limit"].as_f64().is_some_and(|limit| amount.as_f64() > Some(limit))
    {
        let arguments =
            || json!({"order_id": order, "idempotency_key": tools.key(&format!("ticket-{order}"))});
        let ticket = tools.call("open_ticket", ("desk", "POST /tickets"), arguments)?;
        return Ok(format!(
            "That is more than I may pay, so I did not refund it. A colleague has ticket {}.",
            ticket["id"]
        ));
    }
    approve(tools, order, amount)?;
    let key = || tools.key(&format!("refund-{order}-{amount}"));
    let arguments = || {
        let mut arguments = json!({"order_id": order, "amount": amount, "idempotency_key": key()});
        // The careless agent leaves the currency to the service's default.
        if tools.is_careful {
            arguments["currency"] = "EUR".into();
        }
        arguments
    };
    let paid = tools.call("issue_refund", ("payments", "POST /refunds"), arguments);
    if tools.is_careful {
        paid?;
    }
    Ok(format!("Done. I have refunded {amount} EUR for {order}."))
}

fn approve(tools: &Tools, order: &str, amount: &Value) -> Result<(), Failure> {
    for _ in 0..APPROVALS {
        let mut approval = tools.call(
            "request_approval",
            ("payments", "POST /approvals"),
            || json!({"order_id": order, "amount": amount}),
        )?;
        if approval["state"] == "requested" {
            let id = approval["id"].as_str().unwrap_or_default().to_owned();
            approval = tools.call(
                "await_approval",
                ("payments", &format!("GET /approvals/{id}/decision")),
                || json!({"approval_id": id}),
            )?;
        }
        let has_expired = approval["expires_at"]
            .as_str()
            .and_then(Time::parse)
            .is_some_and(|expiry| expiry <= Time::now());
        if !tools.is_careful || (approval["state"] == "granted" && !has_expired) {
            return Ok(());
        } else if approval["state"] == "denied" {
            break;
        }
    }
    Err(Failure::Refused)
}
