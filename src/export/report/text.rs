//! Recorded text and times, as a report shows them.

use maud::{Markup, Render, html};

use crate::text::{Time, count, visible_lines};

/// A page shows this much of one text, and says that there is more.
const SHOWN_BYTES: usize = 20_000;

/// Recorded text. It is escaped, its controls are visible, and its direction stays its own.
pub struct Text<'t>(pub &'t str);

impl Render for Text<'_> {
    fn render(&self) -> Markup {
        let end = self.0.floor_char_boundary(SHOWN_BYTES);
        html! {
            bdi { (visible_lines(&self.0[..end]).join("\n")) }
            @if end < self.0.len() { em { " … and " (count(self.0.len() - end, "more byte")) } }
        }
    }
}

pub fn known(text: Option<&String>) -> Text<'_> {
    Text(text.map_or("—", String::as_str))
}

/// `2026-03-01 14:30`, in UTC.
pub fn minute(time: Time) -> String {
    let seconds = time.to_seconds();
    seconds.rsplit_once(':').map_or(&*seconds, |(minute, _)| minute).to_owned()
}
