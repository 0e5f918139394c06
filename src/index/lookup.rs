//! Looks a phrase up among the text index's [terms](super::terms).

use rustc_hash::FxHashSet;
use tantivy::query::{BooleanQuery, EnableScoring, Query, RegexQuery, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema};
use tantivy::{DocId, SegmentReader, Term};

use super::numbers;
use super::query::Phrase;
use super::terms::{NAME_WORDS, ends_address, is_pair};

/// The field with the number of a document's run or bucket, and the one with its terms.
pub(super) const NUMBER: Field = Field::from_field_id(0);
pub(super) const WORDS: Field = Field::from_field_id(1);

/// The numbers of the documents that may have a phrase.
#[derive(Clone, Default)]
pub(super) struct Found {
    pub candidates: FxHashSet<i64>,
    /// Those of them that are known to have it.
    pub sure: FxHashSet<i64>,
}

pub(super) fn find(
    phrase: &Phrase,
    segments: &[SegmentReader],
    schema: &Schema,
) -> tantivy::Result<Found> {
    let matching = |query: &dyn Query, found: &mut FxHashSet<i64>| {
        let weight = query.weight(EnableScoring::disabled_from_schema(schema))?;
        for segment in segments {
            let mut documents = Vec::new();
            weight.for_each_no_score(segment, &mut |some| documents.extend_from_slice(some))?;
            add_numbers(segment, &documents, found)?;
        }
        tantivy::Result::Ok(())
    };
    let mut found = Found::default();
    if let Some(number) = &phrase.number {
        matching(&*term(number, false)?, &mut found.sure)?;
        for segment in segments {
            let documents = numbers::candidates(&*segment.inverted_index(WORDS)?, WORDS, number)?;
            add_numbers(segment, &documents, &mut found.candidates)?;
        }
    }
    for words in &phrase.spellings {
        if words.len() <= NAME_WORDS {
            matching(&*term(&words.join(" "), phrase.is_prefix)?, &mut found.sure)?;
        }
        if let Some((last, before @ [_, ..])) = words.split_last() {
            let whole = if phrase.is_prefix { before } else { words };
            let pairs = whole.windows(2).filter(|pair| is_pair(&pair[0], &pair[1]));
            let addresses = whole.windows(3).filter(|row| ends_address(&row[2]));
            let mut needed = vec![term(last, phrase.is_prefix)?];
            for text in
                before.iter().cloned().chain(pairs.chain(addresses).map(|row| row.join(" ")))
            {
                needed.push(term(&text, false)?);
            }
            matching(&BooleanQuery::intersection(needed), &mut found.candidates)?;
        }
    }
    found.candidates.extend(&found.sure);
    Ok(found)
}

fn term(text: &str, is_prefix: bool) -> tantivy::Result<Box<dyn Query>> {
    Ok(if is_prefix {
        Box::new(RegexQuery::from_pattern(&format!("{}.*", regex::escape(text)), WORDS)?)
    } else {
        Box::new(TermQuery::new(Term::from_field_text(WORDS, text), IndexRecordOption::Basic))
    })
}

fn add_numbers(
    segment: &SegmentReader,
    documents: &[DocId],
    found: &mut FxHashSet<i64>,
) -> tantivy::Result<()> {
    if !documents.is_empty() {
        let numbers = segment.fast_fields().i64("run")?;
        let kept = documents.iter().filter(|&&at| !segment.is_deleted(at));
        found.extend(kept.filter_map(|&at| numbers.first(at)));
    }
    Ok(())
}
