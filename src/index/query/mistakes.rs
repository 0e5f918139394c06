//! Notices terms that look like a field and are none. Read as text, they would silently match
//! nothing.

use crate::analysis::built_in_rules;
use crate::index::extent::Extent;
use crate::index::facets::Field;
use crate::model::Status;
use crate::text::nearest;

/// What is probably wrong with a word that is not quoted, and has no known field.
pub(super) fn in_word(word: &str) -> Option<String> {
    let (field, value) = word.split_once(':')?;
    if Field::named(field).is_some() {
        return Some(format!(
            "`{field}:` has no value; write it with no space, as in {field}:VALUE"
        ));
    }
    let is_name = field.starts_with(|c: char| c.is_ascii_alphabetic())
        && field.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte));
    // A URL, a path with `::`, or the end of a pasted sentence.
    let is_text = value.is_empty() || value.starts_with(['/', ':']);
    (is_name && !is_text).then(|| {
        let near = nearest(&field.to_lowercase(), Field::ALL.iter().map(|field| field.name()))
            .unwrap_or_default();
        format!("there is no field `{field}:`; did you mean `{near}:`? In quotes it is text")
    })
}

/// What is wrong with the value of a field that has only a few.
pub(super) fn in_value(field: Field, value: &str, extent: Extent) -> Option<String> {
    let known: Vec<&str> = match field {
        Field::Status => {
            Status::ALL.iter().flat_map(|status| [status.name(), status.label(false)]).collect()
        }
        Field::Finding => built_in_rules().collect(),
        Field::Is => vec![Field::OPEN, Field::HEALTH_CHECK],
        _ => return None,
    };
    let lower = value.to_lowercase();
    let fits = |known: &&str| match extent {
        Extent::Prefix => known.starts_with(&lower),
        Extent::Whole => *known == lower,
    };
    (!known.iter().any(fits)).then(|| {
        let near = nearest(&lower, known).unwrap_or_default();
        let what = if field == Field::Is { "state" } else { field.name() };
        format!("there is no {what} `{value}`; did you mean `{field}:{near}`?")
    })
}
