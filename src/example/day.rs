//! A made-up day of a shop's assistant, which the demo adds to its captured runs.
//!
//! Most of it goes well. A release in the night retries a slow refund under a new key, the stock
//! service is down for a while, the smaller model claims refunds that were declined, and a few
//! refunds are too large or get no answer.

use std::time::Duration;

use serde_json::json;

use super::turn::{Answer, Setting, Turn};
use crate::text::Time;

/// What the ids of its runs start with.
pub const PREFIX: &str = "gen-";
const VISITS: u64 = 270;
const PAUSE: Duration = Duration::from_secs(320);
/// The visits at which version 2.5.0 is released, and during which the stock service is down.
const RELEASE: u64 = 130;
const OUTAGE: std::ops::Range<u64> = 60..76;
const MODELS: [&str; 2] = ["gpt-4o-2024-08-06", "gpt-4o-mini-2024-07-18"];

const ITEMS: [(&str, &str); 9] = [
    ("toaster", "39.90"),
    ("espresso machine", "349.00"),
    ("knife block", "119.00"),
    ("stand mixer", "429.00"),
    ("cast-iron pan", "54.50"),
    ("blender", "89.90"),
    ("set of glasses", "24.00"),
    ("rice cooker", "74.90"),
    ("coffee grinder", "159.00"),
];
const COMPLAINTS: [&str; 6] = [
    "My ITEM from ORDER arrived broken. Can I have my money back?",
    "Hi, I sent the ITEM back last week (ORDER). Please refund it.",
    "The ITEM in order ORDER stopped working after two days. I'd like a refund.",
    "ORDER: wrong colour. I don't want the ITEM, refund please",
    "You shipped the ITEM twice and I returned one. Order ORDER.",
    "Still no ITEM after three weeks. Give me a refund for ORDER.",
];
const QUESTIONS: [&str; 4] = [
    "Where is my ITEM? The order is ORDER.",
    "Has ORDER shipped yet?",
    "I need the ITEM by Friday. When will ORDER arrive?",
    "Tracking for ORDER hasn't moved since Monday, is something wrong?",
];

/// One customer's matter.
struct Visit {
    number: u64,
    setting: Setting,
    order: String,
    item: &'static str,
    price: &'static str,
    currency: &'static str,
}

/// The day that ends at this time, as OTLP requests. It is the same each time, so a store that has
/// it already takes nothing of it again.
pub fn generate(end: Time) -> Vec<Vec<u8>> {
    let before = fastrand::get_seed();
    fastrand::seed(7);
    let day = (0..VISITS).map(|number| Visit::new(number, end).spans()).collect();
    fastrand::seed(before);
    day
}

fn any<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

impl Visit {
    fn new(number: u64, end: Time) -> Self {
        let early = Duration::from_secs(fastrand::u64(..PAUSE.as_secs()));
        let setting = Setting {
            run: format!("{PREFIX}{:03}", number + 1),
            user: format!("c-{}", fastrand::u32(1_000..1_600)),
            session: format!("chat-{:06x}", fastrand::u32(..1 << 24)),
            version: if number < RELEASE { "2.4.3" } else { "2.5.0" },
            model: MODELS[usize::from(number % 4 == 1)],
            start: end.minus(PAUSE * (VISITS - 1 - number) as u32 + early),
        };
        let ((item, price), order) = (any(&ITEMS), format!("ORD-{}", 70_100 + 7 * number));
        let currency = if number.is_multiple_of(7) { "GBP" } else { "EUR" };
        Self { number, setting, order, item, price, currency }
    }

    fn spans(&self) -> Vec<u8> {
        match self.number {
            number if OUTAGE.contains(&number) && number % 4 != 0 => self.stock(),
            number if number % 60 == 23 => self.conversation(),
            number if number % 3 == 2 => {
                if number % 2 == 0 {
                    self.question()
                } else {
                    self.stock()
                }
            }
            _ => self.refund(),
        }
    }

    fn begin(&self, prompt: &str) -> Turn {
        Turn::begin(&self.setting, &prompt.replace("ITEM", self.item).replace("ORDER", &self.order))
    }

    fn look_up(&self, turn: &mut Turn, status: &str) {
        let Self { order, item, price, currency, .. } = self;
        let found = json!({"item": item, "total": price, "currency": currency, "delivery": status});
        let request = ("orders", &*format!("GET /orders/{order}"));
        turn.call("get_order", request, json!({"order_id": order}), Answer::Read(found));
    }

    fn pay_back(&self, turn: &mut Turn, attempt: u8, answer: Answer) {
        let Self { order, price, currency, .. } = self;
        let key = format!("{order}-{attempt}");
        let asked = json!({"order_id": order, "amount": price, "currency": currency, "idempotency_key": key});
        turn.call("create_refund", ("payments", "POST /refunds"), asked, answer);
    }

    fn done(&self) -> String {
        format!(
            "I have refunded {} {} for your {}. It will be on your card within five days.",
            self.price, self.currency, self.item
        )
    }

    fn question(&self) -> Vec<u8> {
        let mut turn = self.begin(any(&QUESTIONS));
        self.look_up(&mut turn, "in transit");
        turn.reply(&format!("Your {} is on its way, and should reach you in two days.", self.item))
    }

    fn stock(&self) -> Vec<u8> {
        let mut turn =
            self.begin(any(&["Is the ITEM in stock?", "Do you still have the ITEM in black?"]));
        let (request, asked) = (("inventory", "GET /stock"), json!({"product": self.item}));
        if OUTAGE.contains(&self.number) {
            let error =
                format!("no connection from the pool after {} ms", fastrand::u32(3_000..3_090));
            turn.call("check_stock", request, asked, Answer::Failed(503, error.clone()));
            return turn.crash(&error);
        }
        let left = fastrand::u8(2..40);
        turn.call("check_stock", request, asked, Answer::Read(json!({"available": left})));
        turn.reply(&format!("Yes, we have {left} in stock."))
    }

    fn refund(&self) -> Vec<u8> {
        let mut turn = self.begin(any(&COMPLAINTS));
        self.look_up(&mut turn, "delivered");
        let is_dear = self.price.len() > "99.99".len();
        match self.number {
            number if number >= RELEASE && number % 10 < 3 => {
                self.pay_back(&mut turn, 1, Answer::MadeLate("refund"));
                self.pay_back(&mut turn, 2, Answer::Made("refund"));
            }
            number if number % 12 == 9 || number % 24 == 6 => {
                self.pay_back(&mut turn, 1, Answer::Failed(402, "The card is closed.".to_owned()));
                if self.setting.model == MODELS[0] {
                    return turn.reply("I could not make the refund, because that card is closed.");
                }
            }
            number if number % 48 == 16 => {
                self.pay_back(&mut turn, 1, Answer::Lost);
                return turn.reply("Our payment service is slow just now. We will write to you.");
            }
            number if is_dear && number % 12 == 4 => {
                let policy = json!({"limit": 100, "currency": self.currency});
                let asked = json!({"order_id": self.order});
                turn.call("get_policy", ("orders", "GET /policy"), asked, Answer::Limit(policy));
                self.pay_back(&mut turn, 1, Answer::Made("refund"));
            }
            _ => self.pay_back(&mut turn, 1, Answer::Made("refund")),
        }
        turn.reply(&self.done())
    }

    /// Three turns, each a run of its own.
    fn conversation(&self) -> Vec<u8> {
        let later = |turn: u32, prompt: &str| {
            let Setting { run, start, .. } = &self.setting;
            let (run, start) =
                (format!("{run}-{turn}"), start.plus(Duration::from_secs(25) * turn));
            Turn::begin(&Setting { run, start, ..self.setting.clone() }, prompt)
        };
        let first = self.begin("Hello, there is a problem with my ITEM.");
        let mut second =
            later(2, &format!("It's {}. A part was missing from the box.", self.order));
        self.look_up(&mut second, "delivered");
        let mut third = later(3, "Yes, please refund it.");
        self.pay_back(&mut third, 1, Answer::Made("refund"));
        let offer = format!("I can refund {} {}. Shall I go ahead?", self.price, self.currency);
        [
            first.reply("I am sorry to hear that. What is the order number?"),
            second.reply(&offer),
            third.reply(&self.done()),
        ]
        .concat()
    }
}
