//! What the rules about approvals, limits and cancellations share.

use super::case::{Case, Found, in_run};
use super::settling::unless_only_named;
use crate::model::Order;
use crate::model::facts::{Seen, Tracked};

/// The run's effects that approvals, limits and cancellations apply to.
pub fn governed<'c>(case: &Case<'c>) -> impl Iterator<Item = &'c Tracked> {
    case.effects().filter(|tracked| tracked.effect.is_governed())
}

/// The finding that an effect was made `when` it should not have been, by the event at `seen`.
pub fn untimely(
    case: &Case,
    tracked: &Tracked,
    when: &str,
    (seen, order): (&Seen, Order),
) -> Found {
    let found = committed(case, tracked, when, seen);
    if order == Order::Proved {
        unless_only_named(found, &tracked.effect)
    } else {
        found.doubted(
            "The two times come from different clocks, so the order is not certain. To settle it, pass the trace context from one to the other.",
        )
    }
}

/// The same as an error, however sure that is.
pub fn committed(case: &Case, tracked: &Tracked, when: &str, seen: &Seen) -> Found {
    let summary =
        format!("The {} was committed {when}{}.", tracked.effect.describe(), in_run(seen));
    let found = case.error(summary, case.origin(tracked));
    found.in_general(gist(tracked, when)).risking(&tracked.effect).citing(seen)
}

/// The same for any effect of its kind, given a `when` that names nothing particular.
pub fn gist(tracked: &Tracked, when: &str) -> String {
    format!("The {} was committed {when}.", tracked.effect.kind)
}
