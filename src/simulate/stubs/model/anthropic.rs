//! A recorded answer in the format of Anthropic's Messages.

use serde_json::{Value, json};

use super::{Formatted, Served, with};

pub fn message(served: &Served) -> Formatted {
    let Served { answer, number, model } = served;
    // Each block whole, as its stream opens it, and as its stream fills it.
    let text = answer.text.iter().map(|text| {
        let block = json!({"type": "text", "text": text});
        [
            block.clone(),
            with(&block, json!({"text": ""})),
            with(&block, json!({"type": "text_delta"})),
        ]
    });
    let calls = served.calls().map(|(id, name, arguments)| {
        let empty = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        let whole = with(&empty, json!({"input": arguments.parse::<Value>().unwrap_or_default()}));
        [whole, empty, json!({"type": "input_json_delta", "partial_json": arguments})]
    });
    let blocks = Vec::from_iter(text.chain(calls));
    let ending = json!({"stop_reason": if answer.calls.is_empty() { "end_turn" } else { "tool_use" }, "stop_sequence": null});
    let begun = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "stop_sequence": null, "usage": {"input_tokens": answer.input_tokens, "output_tokens": 0},
    });
    let usage = json!({"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens});
    let mut events = vec![("message_start", json!({"message": begun}))];
    for (index, [_, empty, delta]) in blocks.iter().enumerate() {
        events.extend([
            ("content_block_start", json!({"index": index, "content_block": empty})),
            ("content_block_delta", json!({"index": index, "delta": delta})),
            ("content_block_stop", json!({"index": index})),
        ]);
    }
    events.extend([
        ("message_delta", json!({"delta": ending, "usage": usage})),
        ("message_stop", json!({})),
    ]);
    let content = Vec::from_iter(blocks.iter().map(|[whole, ..]| whole));
    Formatted {
        whole: with(&with(&begun, ending), json!({"content": content, "usage": usage})),
        events: events
            .into_iter()
            .map(|(name, event)| (Some(name), with(&event, json!({"type": name}))))
            .collect(),
    }
}
