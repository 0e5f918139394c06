//! Writes the tables of a scenario as TOML that a person can edit.

use serde_json::{Value, json};

/// A table under its header, such as `[[step]]`, without the members that are null.
pub fn table(header: &str, members: &Value) -> String {
    let members = members.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    format!(
        "\n{header}\n{}",
        String::from_iter(members.map(|(key, value)| format!("{key} = {}\n", inline(value))))
    )
}

/// A value as inline TOML. TOML has no null, so a template stands for one.
pub fn inline(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => r#""{{ null }}""#.to_owned(),
        Value::Number(number)
            if number.as_i64().is_none() && !number.as_str().contains(['.', 'e', 'E']) =>
        {
            inline(&json!(number.as_str()))
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline).collect())),
        Value::Object(members) if members.is_empty() => "{}".to_owned(),
        Value::Object(members) => {
            let is_bare = |key: &str| {
                !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            let member = |(key, value): (&String, _)| {
                format!(
                    "{} = {}",
                    if is_bare(key) { key.clone() } else { inline(&json!(key)) },
                    inline(value)
                )
            };
            format!("{{ {} }}", joined(members.iter().map(member).collect()))
        }
        // JSON's escapes are TOML's too.
        scalar => crate::text::escaped_json(&scalar.to_string()).into_owned(),
    }
}
