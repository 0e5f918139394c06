//! The members that a run and its parts have, by the run's JSON Schema.

use std::sync::LazyLock;

use serde_json::Value;

use crate::model::Run;

static RUN: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Run).to_value());

/// With fewer, an object of the agent's could have the same members by chance.
const TELLING_MEMBERS: usize = 4;

fn members_of(schema: &Value) -> Vec<&str> {
    let members = schema["properties"].as_object().into_iter().flatten();
    members.map(|(name, _)| name.as_str()).collect()
}

pub(super) fn members_of_a_run() -> Vec<&'static str> {
    members_of(&RUN)
}

/// All the members that an object may have, if those that it has show it to be a part of a run,
/// such as an action or an effect.
pub(super) fn of_part_with(present: &[&str]) -> Option<&'static [&'static str]> {
    static PARTS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| {
        let defined = RUN["$defs"].as_object().into_iter().flat_map(|all| all.values());
        defined.chain([&*RUN]).map(members_of).collect()
    });
    let is_it = |members: &&Vec<&str>| {
        present.len() >= TELLING_MEMBERS.max(members.len() * 3 / 4)
            && present.iter().all(|name| members.contains(name))
    };
    PARTS.iter().find(is_it).map(Vec::as_slice)
}
