//! The case in which a second user, with the same details and another id, does all that the first
//! did. A system that remembers people by those details will take the one for the other.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::draft::{Draft, changed_ledger_rules, explicit_steps};
use crate::check::{Expression, Names};
use crate::simulate::scenario::Scenario;
use crate::simulate::scenario::text::StepText;
use crate::simulate::template::names_in;
use crate::text::json::plain;

/// The members by which services usually name a user.
const ID_FIELDS: [&str; 4] = ["user_id", "customer_id", "userId", "customerId"];

pub(super) fn drafts(base: &Scenario) -> Result<Vec<Draft>> {
    let first = explicit_steps(base);
    let users =
        Vec::from_iter(BTreeSet::from_iter(first.iter().filter_map(|step| step.user.clone())));
    let [user] = &users[..] else { bail!("its steps do not name just one `user`") };
    ensure!(
        first.iter().all(|step| step.capture.is_empty()),
        "its steps capture values, which a second user's would overwrite"
    );
    let ids = names_in(&json!(user));
    for route in &base.routes {
        let tested =
            route.text.when.as_deref().map(Expression::new).transpose()?.map(|it| it.variables());
        ensure!(
            tested.iter().flatten().all(|name| !ids.contains(name)),
            "a route knows only the first user ({})",
            route.place
        );
    }

    let why = "A second user with the same details and another id does the same. Neither may be given the other's data: put the member by which your tools name a user into `user_fields`.";
    let mut draft = Draft::new("a second user", why);
    for name in &ids {
        let Some(value) = base.context.get(name).map(|it| &it.text) else { continue };
        let other =
            if value.is_object() { value.clone() } else { json!(format!("{}2", plain(value))) };
        draft.context.insert(format!("second_{name}"), other);
    }
    let all_names = Vec::from_iter(first.iter().filter_map(|step| step.name.clone()));
    let again = |step: &StepText| {
        let mut copy: StepText = serde_json::from_value(renamed(json!(step), &ids))?;
        let second = |name: &String| format!("{name}, again");
        let after = step.after.iter().flat_map(Names::all).map(second).collect::<Vec<_>>();
        copy.after = Some(Names::Several(if after.is_empty() { all_names.clone() } else { after }));
        copy.name = step.name.as_ref().map(second);
        copy.run = Some(format!("second {}", step.run.as_deref().unwrap_or("user")));
        copy.user = copy.user.map(|id| if ids.is_empty() { format!("{id}2") } else { id });
        anyhow::Ok(copy)
    };
    let copies = first.iter().map(again).collect::<Result<Vec<_>>>()?;
    draft.steps = [first, copies].concat();

    let mut fields = BTreeSet::from(ID_FIELDS.map(String::from));
    fields.extend(
        ids.iter()
            .map(|name| if name.ends_with("id") { name.clone() } else { format!("{name}_id") }),
    );
    draft.rules.push(json!({"name": "only their own data", "user_fields": fields}));
    // The second may rightly get nothing, as when the last seat is gone, and neither may get more.
    let rules = changed_ledger_rules(base, |entry| {
        entry["optional"] = true.into();
        if names_in(&entry["subject"]).iter().any(|name| ids.contains(name)) {
            entry.as_object_mut().map(|members| members.shift_remove("subject"));
        }
    });
    draft.rules.extend(rules.into_iter().map(|mut rule| {
        rule["when"] = "run:*".into();
        rule
    }));
    Ok(vec![draft.expecting_nothing()])
}

/// The value with these names in its templates replaced by the second user's.
fn renamed(value: Value, ids: &BTreeSet<String>) -> Value {
    match value {
        Value::String(text) => {
            let word = regex::Regex::new(r"[\w.]+").expect("it is a regular expression");
            let rename = |found: &regex::Captures| match ids.contains(&found[0]) {
                true => format!("second_{}", &found[0]),
                false => found[0].to_owned(),
            };
            let piece = |piece: &str| match piece.split_once("{{") {
                Some((before, source)) => {
                    format!("{before}{{{{{}", word.replace_all(source, rename))
                }
                None => piece.to_owned(),
            };
            String::from_iter(text.split_inclusive("}}").map(piece)).into()
        }
        Value::Array(items) => items.into_iter().map(|item| renamed(item, ids)).collect(),
        Value::Object(all) => all.into_iter().map(|(name, it)| (name, renamed(it, ids))).collect(),
        other => other,
    }
}
