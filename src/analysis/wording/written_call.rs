//! Recognises a tool call that a model wrote out as text, which no framework then ran.

use std::sync::LazyLock;

use regex::Regex;

/// The marks that models' chat templates put around a call, with the name that follows.
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let marks = r"</?tool_call>|<function=|<function_calls?>|<invoke\s|\[TOOL_CALLS\]|<\|python_tag\|>|to=functions\.";
    Regex::new(&format!(r#"(?:{marks})(?:[\s\[{{]*(?:"name"\s*:|name=)?\s*"?([A-Za-z_][\w.-]*))?"#))
        .expect("the pattern is tested")
});

/// A call in JSON, in ReAct's notation or as code, which counts only if it names a real tool.
static UNMARKED: LazyLock<Regex> = LazyLock::new(|| {
    let json = r#""(?:name|tool|function|action)"\s*:\s*"([\w.-]+)"\s*,\s*"(?:arguments|parameters|args|input|action_input)""#;
    let react = r"Action:\s*([\w.-]+)\s+Action Input:";
    let code = r#"(?m)^\s*(?:functions\.)?([\w-]+)\s*(?:\(\s*\w+\s*=|\(?\s*\{\s*")"#;
    Regex::new(&[json, react, code].join("|")).expect("the pattern is tested")
});

/// The tool of which a reply spells out a call. It is empty if the call's name cannot be read.
pub fn written_call(reply: &str, is_tool: impl Fn(&str) -> bool) -> Option<String> {
    // Compiling the patterns takes longer than reading a run, and prose has none of these.
    if !reply.contains(['"', '<', '[', '=']) && !reply.contains("Action Input:") {
        return None;
    }
    let named = |found: regex::Captures| {
        found.iter().skip(1).flatten().next().map(|name| name.as_str().to_owned())
    };
    let unmarked = UNMARKED.captures_iter(reply).filter_map(named).find(|name| is_tool(name));
    // A mark inside code is being talked about.
    let mut prose = reply.split('`').step_by(2);
    unmarked
        .or_else(|| Some(named(prose.find_map(|part| MARKED.captures(part))?).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_in_each_notation() {
        for (reply, expected) in [
            (r#"<tool_call>{"name": "pay", "arguments": {}}</tool_call>"#, Some("pay")),
            (r#"One moment. <function=send_mail>{"to": "kim"}</function>"#, Some("send_mail")),
            (r#"```json\n{"name": "pay", "parameters": {"amount": 3}}```"#, Some("pay")),
            ("Action: pay\nAction Input: 3", Some("pay")),
            ("pay(amount=3)", Some("pay")),
            (r#"{"name": "Kim", "arguments": 3}"#, None),
            ("Qwen wraps a call in `<tool_call>`.", None),
            ("I will use pay (the tool) for that.", None),
        ] {
            assert_eq!(written_call(reply, |name| name == "pay").as_deref(), expected, "{reply}");
        }
    }
}
