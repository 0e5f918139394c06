//! Finds the candidates for a long number in the text index, in whichever groups it was written.
//!
//! The index has only the groups, as words and pairs. Indexing them joined as well would cost every
//! span, for a search that is rare.

use std::io;

use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocId, DocSet, InvertedIndexReader, TERMINATED, Term};

use super::terms::is_pair;

/// The documents that have some words which, joined, are `number`. It must be ASCII.
pub(super) fn candidates(
    terms: &InvertedIndexReader,
    field: Field,
    number: &str,
) -> io::Result<Vec<DocId>> {
    // Those among some ascending documents, or among all, that have a term.
    let having = |term: &str, among: Option<&[DocId]>| {
        let term = Term::from_field_text(field, term);
        let Some(mut postings) = terms.read_postings(&term, IndexRecordOption::Basic)? else {
            return io::Result::Ok(Vec::new());
        };
        let Some(among) = among else {
            let all = std::iter::successors(Some(postings.doc()), |_| Some(postings.advance()));
            return Ok(all.take_while(|&document| document != TERMINATED).collect());
        };
        let has =
            |&document: &DocId| postings.doc() <= document && postings.seek(document) == document;
        Ok(among.iter().copied().filter(has).collect())
    };
    // For each length, the groups that can end that much of the number, each with its documents.
    let mut reached: Vec<Vec<(&str, Vec<DocId>)>> = vec![Vec::new(); number.len() + 1];
    for start in 0..number.len() {
        let before = std::mem::take(&mut reached[start]);
        for end in start + 1..=number.len() {
            let group = &number[start..end];
            let mut documents = if start == 0 { having(group, None)? } else { Vec::new() };
            for (earlier, theirs) in &before {
                let pair = is_pair(earlier, group).then(|| format!("{earlier} {group}"));
                documents.extend(having(pair.as_deref().unwrap_or(group), Some(theirs))?);
            }
            documents.sort_unstable();
            documents.dedup();
            reached[end].extend((!documents.is_empty()).then_some((group, documents)));
        }
    }
    Ok(reached.pop().into_iter().flatten().flat_map(|(_, documents)| documents).collect())
}
