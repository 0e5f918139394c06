//! Divides a report's sections among pages that a browser opens without effort.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::export::spool::Spool;

/// What is escaped of a file's name in a link.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// A heading with its items, which are stories or the rows of a table.
pub struct Section {
    title: &'static str,
    introduction: &'static str,
    /// Empty unless the items are rows.
    heads: &'static [&'static str],
    spool: Spool,
    lengths: Vec<usize>,
}

impl Section {
    pub fn new(
        folder: &Path,
        (title, introduction): (&'static str, &'static str),
        heads: &'static [&'static str],
    ) -> Result<Self> {
        Ok(Self { title, introduction, heads, spool: Spool::new(folder)?, lengths: Vec::new() })
    }

    pub fn add(&mut self, item: Markup) -> Result<()> {
        self.lengths.push(item.0.len() + 1);
        Ok(writeln!(self.spool.0, "{}", item.0)?)
    }
}

/// The part of a section that is on one page.
struct Part {
    section: usize,
    bytes: usize,
    is_continued: bool,
}

/// A section whose items are being read back.
struct Source {
    title: &'static str,
    introduction: &'static str,
    heads: &'static [&'static str],
    items: usize,
    first_page: usize,
    reader: BufReader<File>,
}

/// The pages of a report, to be written in order.
pub struct Pages {
    /// The first page's file. The others are beside it.
    first: PathBuf,
    sources: Vec<Source>,
    unwritten: VecDeque<Vec<Part>>,
    count: usize,
    /// What stands before the sections, and what after them.
    pub summary: Markup,
    pub appendix: Markup,
}

impl Pages {
    /// A page takes items until it has `most_bytes` of them. Empty sections are left out.
    pub fn lay_out(sections: Vec<Section>, first: &Path, most_bytes: usize) -> Result<Self> {
        let (mut pages, mut sources) = (VecDeque::new(), Vec::new());
        let (mut parts, mut used) = (Vec::<Part>::new(), 0_usize);
        for section in sections.into_iter().filter(|section| !section.lengths.is_empty()) {
            let Section { title, introduction, heads, spool, lengths } = section;
            let (section, mut first_page) = (sources.len(), None);
            for &bytes in &lengths {
                if used > 0 && used + bytes > most_bytes {
                    pages.push_back(std::mem::take(&mut parts));
                    used = 0;
                }
                match parts.last_mut().filter(|part| part.section == section) {
                    Some(part) => part.bytes += bytes,
                    None => parts.push(Part { section, bytes, is_continued: first_page.is_some() }),
                }
                first_page.get_or_insert(pages.len());
                used += bytes;
            }
            let (items, first_page) = (lengths.len(), first_page.unwrap_or_default());
            let reader = spool.into_reader()?;
            sources.push(Source { title, introduction, heads, items, first_page, reader });
        }
        pages.push_back(parts);
        let (first, count, [summary, appendix]) =
            (first.to_owned(), pages.len(), Default::default());
        Ok(Self { first, sources, unwritten: pages, count, summary, appendix })
    }

    /// `report.html`, then `report-2.html` and so on.
    fn name(&self, page: usize) -> PathBuf {
        if page == 0 {
            return self.first.clone();
        }
        let mut name = self.first.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{}.html", page + 1));
        self.first.with_file_name(name)
    }

    /// A link from one page to another, which holds if the first is renamed and has no others.
    fn link(&self, from: usize, to: usize) -> String {
        let name = self.name(to).file_name().unwrap_or_default().to_string_lossy().into_owned();
        if from == to { String::new() } else { utf8_percent_encode(&name, ENCODED).to_string() }
    }

    /// The sections, each with its number of items and a link.
    pub fn contents(&self) -> Markup {
        html! {
            @for (number, source) in self.sources.iter().enumerate() {
                @if number > 0 { " · " }
                a href={ (self.link(0, source.first_page)) "#section-" (number) } { (source.title) }
                " (" (source.items) ")"
            }
            @if self.count > 1 { ". The report has " (self.count) " files." }
        }
    }

    pub fn next_name(&self) -> Option<PathBuf> {
        (!self.unwritten.is_empty()).then(|| self.name(self.count - self.unwritten.len()))
    }

    pub fn write_next(&mut self, out: &mut dyn Write) -> Result<()> {
        let page = self.count - self.unwritten.len();
        let parts = self.unwritten.pop_front().context("the report has no more pages")?;
        let turning = self.turning(page);
        writeln!(out, "{}{}", opening().0, if page == 0 { &self.summary.0 } else { &turning.0 })?;
        for Part { section, bytes, is_continued } in parts {
            let Source { title, introduction, heads, reader, .. } = &mut self.sources[section];
            let heading = html! {
                h2 id={ "section-" (section) } { (title) @if is_continued { ", continued" } }
                @if !introduction.is_empty() { p.introduction { (introduction) } }
                @if !heads.is_empty() {
                    (PreEscaped("<table>"))
                    thead { tr { @for head in *heads { th { (head) } } } }
                }
            };
            writeln!(out, "{}", heading.0)?;
            io::copy(&mut reader.take(bytes as u64), out)?;
            writeln!(out, "{}", if heads.is_empty() { "" } else { "</table>" })?;
        }
        let appendix = if self.unwritten.is_empty() { &self.appendix.0 } else { "" };
        Ok(writeln!(out, "{appendix}{}", turning.0)?)
    }

    /// The links to the first page and to those on each side.
    fn turning(&self, page: usize) -> Markup {
        html! {
            @if self.count > 1 {
                nav {
                    "Agent audit report, file " (page + 1) " of " (self.count)
                    @if page > 0 {
                        " · " a href=(self.link(page, 0)) { "Summary" }
                        " · " a href=(self.link(page, page - 1)) { "Previous" }
                    }
                    @if page + 1 < self.count { " · " a href=(self.link(page, page + 1)) { "Next" } }
                }
            }
        }
    }
}

fn opening() -> Markup {
    html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        meta charset="utf-8";
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { "Agent audit report" }
        style { (PreEscaped(include_str!("style.css"))) }
    }
}
