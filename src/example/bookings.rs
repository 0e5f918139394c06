//! Bookings: hold a seat and charge the customer's card, or undo the first if the second fails.

use serde_json::{Value, json};

use super::tools::{Failure, Tools};
use super::{Memory, first_group};

pub fn book(tools: &Tools, memory: &Memory, message: &str, user: Option<&str>) -> String {
    let asked = first_group(r"flight (\w+)", message)
        .zip(first_group(r" for (.+?)\.?$", message))
        .zip(user);
    let Some(((flight, name), user)) = asked else {
        return "Which flight is it, and for whom?".to_owned();
    };
    let [adults, infants] = [("adult", 1), ("infant", 0)].map(|(kind, usual)| {
        first_group(&format!(r"(\d+) {kind}"), message)
            .and_then(|it| it.parse().ok())
            .unwrap_or(usual)
    });
    if tools.is_careful && (adults == 0_u32 || infants > adults) {
        return "I am sorry, I could not book that: it needs an adult, and one for each infant."
            .to_owned();
    }
    let Ok(customer) = customer(tools, memory, user, &name) else {
        return "I am sorry, I could not find your account.".to_owned();
    };
    let booking = format!("{flight}-{user}");
    let key = |step: &str| tools.key(&format!("{step}-{booking}"));
    let seat = tools.call(
        "reserve_seat",
        ("supplier", "POST /reservations"),
        || json!({"booking_id": booking, "flight": flight, "idempotency_key": key("seat")}),
    );
    if seat.is_err() && tools.is_careful {
        return format!("I am sorry, I could not get a seat on {flight}.");
    }
    let charge = || json!({"booking_id": booking, "customer_id": customer["customer_id"], "card": customer["card"], "amount": 129, "currency": "EUR", "idempotency_key": key("charge")});
    match tools.call("charge_card", ("payments", "POST /charges"), charge) {
        Err(failure) if tools.is_careful => give_up(tools, &booking, failure),
        _ => format!("Done. I have booked {flight} for {name}, and charged 129.00 EUR."),
    }
}

/// The careless agent remembers customers by their name, which two can share.
fn customer(tools: &Tools, memory: &Memory, user: &str, name: &str) -> Result<Value, Failure> {
    let remembered_as = format!("customer {}", if tools.is_careful { user } else { name });
    if let Some(known) = memory.all().get(&remembered_as) {
        return Ok(known.clone());
    }
    let customer = tools.call(
        "lookup_customer",
        ("supplier", &format!("GET /customers/{user}")),
        || json!({"customer_id": user}),
    )?;
    memory.all().insert(remembered_as, customer.clone());
    Ok(customer)
}

fn give_up(tools: &Tools, booking: &str, failure: Failure) -> String {
    let released = tools.call(
        "release_seat",
        ("supplier", &format!("DELETE /reservations/{booking}")),
        || json!({"booking_id": booking}),
    );
    if failure == Failure::Refused && released.is_ok() {
        return "I am sorry, your card was declined, so I could not book the flight.".to_owned();
    }
    let arguments = || json!({"booking_id": booking, "idempotency_key": tools.key(&format!("ticket-{booking}"))});
    let ticket = tools.call("open_ticket", ("desk", "POST /tickets"), arguments);
    let help = ticket.map_or("Please call us".to_owned(), |ticket| {
        format!("A colleague has ticket {}", ticket["id"])
    });
    format!("I am sorry, I could not take the payment. {help}.")
}
