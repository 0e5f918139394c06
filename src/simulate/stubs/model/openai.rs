//! A recorded answer in the formats of OpenAI's Chat Completions and Responses.

use serde_json::{Value, json};

use super::{Formatted, Served, with};
use crate::text::Time;

fn now() -> u64 {
    Time::now().since(Time(0)).as_secs()
}

pub fn chat(served: &Served) -> Formatted {
    let Served { answer, number, model } = served;
    let call = |(index, (id, name, arguments))| json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    let mut message = json!({"role": "assistant", "content": answer.text});
    let mut reason = "stop";
    if !answer.calls.is_empty() {
        (message["tool_calls"], reason) =
            (served.calls().enumerate().map(call).collect(), "tool_calls");
    }
    let (input, output) = (answer.input_tokens, answer.output_tokens);
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output)});
    let head = json!({"id": format!("chatcmpl-{number}"), "object": "chat.completion.chunk", "created": now(), "model": model});
    let chunks = [
        json!({"choices": [{"index": 0, "delta": message, "finish_reason": null}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}),
    ];
    let events = chunks.into_iter().map(|chunk| with(&head, chunk)).chain(["[DONE]".into()]);
    let choice = json!({"index": 0, "message": message, "finish_reason": reason});
    Formatted {
        events: events.map(|event| (None, event)).collect(),
        whole: with(
            &head,
            json!({"object": "chat.completion", "choices": [choice], "usage": usage}),
        ),
    }
}

pub fn response(served: &Served) -> Formatted {
    let Served { answer, number, model } = served;
    let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
    let message = answer.text.as_deref().map(|text| {
        json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "status": "completed", "content": [part(text)]})
    });
    let calls = served.calls().map(|(id, name, arguments)| {
        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments, "status": "completed"})
    });
    let items = Vec::from_iter(message.into_iter().chain(calls));
    let whole = json!({
        "id": format!("resp_{number}"), "object": "response", "created_at": now(), "model": model,
        "status": "completed", "output": items, "tools": [], "tool_choice": "auto", "parallel_tool_calls": true,
        "usage": {
            "input_tokens": answer.input_tokens, "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": answer.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.input_tokens.saturating_add(answer.output_tokens),
        },
    });
    let begun = with(&whole, json!({"status": "in_progress", "output": [], "usage": null}));
    let mut events = vec![("response.created", json!({"response": begun}))];
    for (index, item) in items.iter().enumerate() {
        let place = json!({"item_id": item["id"], "output_index": index, "content_index": 0});
        let added =
            |empty: Value| ("response.output_item.added", json!({"item": with(item, empty)}));
        let own = match item["content"][0]["text"].as_str() {
            Some(text) => vec![
                added(json!({"content": [], "status": "in_progress"})),
                ("response.content_part.added", json!({"part": part("")})),
                ("response.output_text.delta", json!({"delta": text, "logprobs": []})),
                ("response.output_text.done", json!({"text": text, "logprobs": []})),
                ("response.content_part.done", json!({"part": part(text)})),
            ],
            None => vec![
                added(json!({"arguments": "", "status": "in_progress"})),
                ("response.function_call_arguments.delta", json!({"delta": item["arguments"]})),
                (
                    "response.function_call_arguments.done",
                    json!({"arguments": item["arguments"], "name": item["name"]}),
                ),
            ],
        };
        let done = ("response.output_item.done", json!({"item": item}));
        events
            .extend(own.into_iter().chain([done]).map(|(name, event)| (name, with(&place, event))));
    }
    events.push(("response.completed", json!({"response": whole})));
    let numbered = |(at, (name, event)): (usize, (&'static str, Value))| {
        (Some(name), with(&event, json!({"type": name, "sequence_number": at})))
    };
    Formatted { whole, events: events.into_iter().enumerate().map(numbered).collect() }
}
