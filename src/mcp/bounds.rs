//! Keeps an answer small enough for a model's context, and says where it was cut.

use serde_json::{Value, json};

use crate::config::limits;
use crate::text::without_blobs;

/// The value, with its texts and lists shortened until it fits; and whether any was.
pub fn bounded(value: Value) -> (Value, bool) {
    let mut most = limits::MCP_ANSWER_BYTES;
    loop {
        let shorter = shortened(&value, most, most / 4);
        if shorter.to_string().len() <= limits::MCP_ANSWER_BYTES || most == 0 {
            let is_cut = shorter != value;
            return (shorter, is_cut);
        }
        most /= 2;
    }
}

/// No text keeps more than `chars` characters, and no list or object more than `items`.
fn shortened(value: &Value, chars: usize, items: usize) -> Value {
    let cut = |text: &str| {
        let text = without_blobs(text);
        match text.char_indices().nth(chars) {
            Some((end, _)) => format!("{}… [{} more bytes]", &text[..end], text.len() - end),
            None => text.into_owned(),
        }
    };
    let rest = |all: usize| (all > items).then(|| json!(format!("[{} more]", all - items)));
    match value {
        Value::String(text) => cut(text).into(),
        Value::Array(all) => {
            let kept = all.iter().take(items).map(|item| shortened(item, chars, items));
            kept.chain(rest(all.len())).collect()
        }
        Value::Object(all) => {
            let kept =
                all.iter().take(items).map(|(name, it)| (cut(name), shortened(it, chars, items)));
            Value::Object(kept.chain(rest(all.len()).map(|more| ("…".to_owned(), more))).collect())
        }
        other => other.clone(),
    }
}
