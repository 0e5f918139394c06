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

/// A part of a run, such as an action or an effect.
pub(super) struct Part {
    pub members: Vec<&'static str>,
    schema: &'static Value,
}

impl Part {
    /// The one that an object is, if the members that it has show that.
    pub fn with(present: &[&str]) -> Option<&'static Self> {
        static PARTS: LazyLock<Vec<Part>> = LazyLock::new(|| {
            let defined = RUN["$defs"].as_object().into_iter().flat_map(|all| all.values());
            let part = |schema| Part { members: members_of(schema), schema };
            defined.chain([&*RUN]).map(part).collect()
        });
        PARTS.iter().find(|Part { members, .. }| {
            present.len() >= TELLING_MEMBERS.max(members.len() * 3 / 4)
                && present.iter().all(|name| members.contains(name))
        })
    }

    /// The words that a member can be. Empty if it can be others too.
    pub fn choices(&self, member: &str) -> Vec<&'static str> {
        let reference = self.schema["properties"][member]["$ref"].as_str();
        let schema = reference.and_then(|it| RUN.pointer(&it[1..])).unwrap_or(&Value::Null);
        let list = |list: &'static Value| list.as_array().into_iter().flatten();
        let parts = list(&schema["oneOf"]).chain([schema]);
        parts
            .flat_map(|it| list(&it["enum"]).chain([&it["const"]]))
            .filter_map(Value::as_str)
            .collect()
    }
}
