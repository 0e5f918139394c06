//! Reads JSON as a table: a list of records, JSON Lines, or the pages of an API's answer.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::input::{Allowance, Input};
use super::row::{Cell, Row, Sheet};
use crate::config::limits;
use crate::text::{json, words};

/// Beyond this many columns, only those that mean something are kept. Records may each have keys
/// of their own, and a table of them all would grow with the square of their number.
const MOST_OTHER_COLUMNS: usize = 200;
/// The lists of an answer among which the entries are looked for.
const MOST_LISTS: usize = 16;
/// Members that have a list of something else.
const OTHER_LISTS: [&str; 3] = ["links", "errors", "warnings"];
/// The members of an answer that lead to its next page, and that count the entries of all pages.
const NEXT_PAGE: &str = "hasmore hasnext hasnextpage more next nextpage nextpagetoken nextcursor nextlink odatanextlink cursor \
    nextrecordsurl nexturl nexttoken nextoffset continuationtoken hasmorepages";
const TOTALS: &str = "totalitems totalcount totalsize totalresults totalrecords totalelements";
/// Beside one of these, a `total` counts entries and is no sum.
const PAGING: &str = "limit offset page perpage pagesize";

pub(super) fn is_json(start: &str) -> bool {
    let rest = start.trim_start().strip_prefix(['{', '[']);
    rest.is_some_and(|rest| rest.trim_start().starts_with(['"', '{', ']', '}']))
}

pub(super) fn read(text: &mut Input, means_something: &dyn Fn(&str) -> bool) -> Result<Sheet> {
    let (reader, allowance) = text.reader()?;
    let mut tables = Tables {
        means_something,
        allowance,
        own: Table::default(),
        lists: BTreeMap::new(),
        objects: 0,
        last: Map::new(),
        failure: None,
    };
    let mut deserializer = serde_json::Deserializer::from_reader(reader);
    // It fails for as long as there is more than white space.
    while deserializer.end().is_err() {
        let read = Walk { tables: &mut tables, member: None }.deserialize(&mut deserializer);
        tables.failure.take().map_or(Ok(()), Err)?;
        read.context("it is not valid JSON")?;
    }
    let Tables { own, lists, objects, last, .. } = tables;
    // An API's answer has the list in one of its members. A record may have a list too, of its items.
    let is_answer =
        objects == 1 || (objects > 1 && !last.keys().any(|name| name == "id" || name == "amount"));
    let longest = lists.into_values().max_by_key(|list| list.count).filter(|_| is_answer);
    let envelope = if longest.is_some() { last } else { Map::new() };
    let Table { mut sheet, headers, count, .. } = longest.unwrap_or(own);
    sheet.head.insert(0, Row { place: "record 1".to_owned(), cells: headers });
    Ok(Sheet { envelope, is_empty_list: count == 0, ..sheet })
}

/// What an answer says that shows it to be only a part of its list. Of several pages, the last speaks.
pub(super) fn sign_of_more(sheet: &Sheet) -> Option<String> {
    let has_failed = |(name, value): &(&String, &Value)| match name.as_str() {
        "error" | "errors" => {
            !matches!(value, Value::Null | Value::Bool(false)) && **value != "" && **value != 0
        }
        "success" | "ok" => **value == false,
        _ => false,
    };
    if let Some((name, _)) = sheet.envelope.iter().find(has_failed) {
        return Some(format!("its `{name}` says that the request failed"));
    }
    let records = sheet.head.len() as u64 + sheet.rest.count() - 1;
    let members = flattened(&sheet.envelope);
    let page = sheet.envelope.get("page").and_then(Value::as_u64);
    let own_name = |path: &str| words(path.rsplit('.').next().unwrap_or_default()).concat();
    let is_paged = members.iter().any(|(path, _)| PAGING.split(' ').any(|it| it == own_name(path)));
    let is_sign = |(path, value): &&(String, &Value)| {
        let name = own_name(path);
        let is_among = |names: &str| names.split(' ').any(|known| known == name);
        let is_set = !matches!(value, Value::Null | Value::Bool(false)) && **value != "";
        (is_among(NEXT_PAGE) && is_set)
            || ((is_among(TOTALS) || (is_paged && name == "total"))
                && value.as_u64() > Some(records))
            || (name == "totalpages" && value.as_u64() > page.or(Some(1)))
    };
    members
        .iter()
        .find(is_sign)
        .map(|(name, _)| format!("its `{name}` says that there are more entries"))
}

/// Records, with a column for each of their members.
#[derive(Default)]
struct Table {
    sheet: Sheet,
    headers: Vec<Cell>,
    columns: FxHashMap<String, usize>,
    count: u64,
}

/// The tables that a file may turn out to mean.
struct Tables<'m> {
    means_something: &'m dyn Fn(&str) -> bool,
    allowance: Allowance,
    /// Of the file's own objects, or those of its own list.
    own: Table,
    /// Of the lists in those objects, by the member's name.
    lists: BTreeMap<String, Table>,
    /// How many objects the file has outside any list, and the last without its lists.
    objects: u64,
    last: Map<String, Value>,
    failure: Option<anyhow::Error>,
}

impl Tables<'_> {
    fn add(&mut self, list: Option<&str>, record: &Value) -> Result<()> {
        self.allowance.renew();
        let table = match list.map(|name| self.lists.get_mut(name)) {
            Some(Some(table)) => table,
            Some(None) => return Ok(()),
            None => &mut self.own,
        };
        table.count += 1;
        let Some(members) = record.as_object() else {
            match list {
                Some(name) if table.count == 1 => {
                    self.lists.remove(name);
                    return Ok(());
                }
                _ => bail!("record {} is not an object", table.count),
            }
        };
        let mut cells = Vec::new();
        for (name, value) in flattened(members) {
            let next = table.headers.len();
            let column = table.columns.get(&name).copied().unwrap_or(next);
            if column == next {
                if next >= MOST_OTHER_COLUMNS
                    && (next >= limits::LEDGER_COLUMNS || !(self.means_something)(&name))
                {
                    continue;
                }
                table.headers.push(Cell::text(&name));
                table.columns.insert(name, column);
            }
            cells.resize(cells.len().max(column + 1), Cell::default());
            cells[column] = if value.is_number() {
                Cell::number(value)
            } else {
                Cell::text(&json::plain(value))
            };
        }
        table.sheet.push(Row { place: format!("record {}", table.count), cells })
    }

    /// Keeps the cause, which the parser's own errors cannot carry.
    fn add_or_stop<E: de::Error>(&mut self, list: Option<&str>, record: &Value) -> Result<(), E> {
        self.failure = self.add(list, record).err();
        if self.failure.is_some() { Err(E::custom("stopped")) } else { Ok(()) }
    }
}

/// Goes through one of the file's values, or a `member` of one, and never holds a whole list.
struct Walk<'w, 'm> {
    tables: &'w mut Tables<'m>,
    member: Option<&'w str>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Walk<'_, '_> {
    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Value, E> {
        let value = value.into();
        if self.member.is_none() {
            self.tables.add_or_stop(None, &value)?;
        }
        Ok(value)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let lists = &mut self.tables.lists;
        if let Some(name) =
            self.member.filter(|name| !OTHER_LISTS.contains(name) && lists.len() < MOST_LISTS)
        {
            lists.entry(name.to_owned()).or_default();
        }
        let mut has_items = false;
        while let Some(item) = items.next_element()? {
            self.tables.add_or_stop(self.member, &item)?;
            has_items = true;
        }
        // No list is kept, but it must show that an answer has errors.
        Ok(if has_items && self.member == Some("errors") { true.into() } else { Value::Null })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        if self.member.is_some() {
            return Value::deserialize(MapAccessDeserializer::new(members));
        }
        let mut record = Map::new();
        while let Some(name) = members.next_key::<String>()? {
            let value =
                members.next_value_seed(Walk { tables: self.tables, member: Some(&name) })?;
            record.insert(name, value);
        }
        let mut record = Value::Object(record);
        self.tables.add_or_stop(None, &record)?;
        self.tables.objects += 1;
        self.tables.last = record.as_object_mut().map(std::mem::take).unwrap_or_default();
        Ok(Value::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.scalar(text)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        self.scalar(number)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.scalar(())
    }
}

/// `{"metadata": {"order_id": 7}}` has the column `metadata.order_id`.
fn flattened(members: &Map<String, Value>) -> Vec<(String, &Value)> {
    let mut columns = Vec::new();
    for (name, value) in members {
        match value.as_object() {
            Some(inner) => columns.extend(
                flattened(inner).into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)),
            ),
            None => columns.push((name.clone(), value)),
        }
    }
    columns
}
