//! Reads the text of SQL statements.
//!
//! Only the tokenizer of `sqlparser` is used. Instrumentations cut texts short and blank out their
//! values, so what they send often does not parse, and the verbs and tables are all that is needed.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::statement::Statement;
use crate::model::Write;

/// Bytes of one text that are read. What follows them counts as cut off.
const MOST_BYTES: usize = 16 * 1024;

/// First words of statements that only read.
const READING: &[&str] =
    &["SELECT", "WITH", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "VALUES", "TABLE", "FETCH"];
/// First words of statements that touch no data.
const SESSION: &[&str] = &[
    "SET",
    "RESET",
    "USE",
    "PRAGMA",
    "RELEASE",
    "LOCK",
    "UNLOCK",
    "DECLARE",
    "CLOSE",
    "PREPARE",
    "DEALLOCATE",
    "DISCARD",
    "LISTEN",
    "UNLISTEN",
    "NOTIFY",
    "ANALYZE",
    "VACUUM",
    "PING",
    "CONNECT",
];
/// Functions that a `SELECT` with no table commonly calls, and that change no record.
const HARMLESS_FUNCTIONS: &[&str] = &[
    "now",
    "version",
    "count",
    "exists",
    "coalesce",
    "cast",
    "max",
    "min",
    "sum",
    "nextval",
    "currval",
    "lastval",
    "set_config",
    "changes",
    "database",
    "schema",
    "sleep",
    "get_lock",
    "release_lock",
    "hashtext",
    "scope_identity",
    "gen_random_uuid",
    "unnest",
    "generate_series",
];
const HARMLESS_PREFIXES: &[&str] = &["pg_", "current_", "last_insert_", "sqlite_", "json", "to_"];

/// What a text does, and how a person would name it.
#[derive(Default)]
pub struct Script {
    pub statements: Vec<Statement>,
    /// The verb of its first write, or else its first word.
    pub verb: Option<String>,
    pub table: Option<String>,
}

pub fn read(text: &str) -> Script {
    let (tokens, is_cut) = tokens(text);
    let mut script = Script::default();
    let parts = tokens.split(|token| *token == Token::SemiColon).filter(|part| !part.is_empty());
    for sql in parts.map(Sql) {
        let writes = sql.writes();
        let has_written = script.statements.iter().any(|earlier| earlier.target().is_some());
        match writes.first() {
            Some((at, write)) if !has_written => {
                script.verb = sql.word(*at).map(str::to_uppercase);
                script.table = write.target().flatten().map(str::to_owned);
            }
            None if script.verb.is_none() => {
                let verb = if sql.is(0, &["WITH"]) { Some("SELECT") } else { sql.word(0) };
                script.verb = verb.map(str::to_uppercase);
                script.table = sql.find("FROM").and_then(|at| sql.name(at + 1));
            }
            _ => {}
        }
        if writes.is_empty() {
            script.statements.push(sql.without_writes());
        }
        script.statements.extend(writes.into_iter().map(|(_, write)| write));
    }
    // The clause that would make it an upsert comes last.
    if let Some(Statement::Write { write, .. }) = script.statements.last_mut()
        && is_cut
    {
        *write = Write::Unseen;
    }
    script
}

/// Its tokens without spaces and comments, and whether it was cut short.
fn tokens(text: &str) -> (Vec<Token>, bool) {
    let end = text.floor_char_boundary(MOST_BYTES);
    let mut spanned = Vec::new();
    // A text that was cut inside a string gives an error, and the tokens before it are still good.
    let tokenized =
        Tokenizer::new(&GenericDialect, &text[..end]).tokenize_with_location_into_buf(&mut spanned);
    let is_cut = tokenized.is_err() || end < text.len() || text.ends_with("...");
    let is_telling =
        |token: &Token| !matches!(token, Token::Whitespace(_) | Token::LBracket | Token::RBracket);
    (spanned.into_iter().map(|it| it.token).filter(is_telling).collect(), is_cut)
}

/// Each table that a text reads or writes, with the verb: `UPDATE orders`, `SELECT salaries`.
pub fn accesses(text: &str) -> Vec<String> {
    let mut all = Vec::new();
    for sql in tokens(text).0.split(|token| *token == Token::SemiColon).map(Sql) {
        for (at, write) in sql.writes() {
            let access = sql.word(at).zip(write.target().flatten());
            all.extend(access.map(|(verb, table)| format!("{} {table}", verb.to_uppercase())));
        }
        all.extend(sql.tables_read().into_iter().map(|table| format!("SELECT {table}")));
    }
    all
}

/// The tokens of one statement, without spaces and comments.
struct Sql<'t>(&'t [Token]);

impl Sql<'_> {
    /// The keyword or unquoted name at a place.
    fn word(&self, at: usize) -> Option<&str> {
        match self.0.get(at)? {
            Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    fn is(&self, at: usize, keywords: &[&str]) -> bool {
        self.word(at).is_some_and(|word| keywords.iter().any(|it| word.eq_ignore_ascii_case(it)))
    }

    fn find(&self, keyword: &str) -> Option<usize> {
        (0..self.0.len()).find(|&at| self.is(at, &[keyword]))
    }

    fn has_pair(&self, first: &str, second: &[&str]) -> bool {
        (0..self.0.len()).any(|at| self.is(at, &[first]) && self.is(at + 1, second))
    }

    /// The last part of the name that starts at a place, such as `refunds` of `"shop"."refunds"`.
    fn name(&self, at: usize) -> Option<String> {
        self.name_and_end(at).map(|(name, _)| name)
    }

    fn name_and_end(&self, mut at: usize) -> Option<(String, usize)> {
        while self.0.get(at + 1) == Some(&Token::Period) {
            at += 2;
        }
        match self.0.get(at)? {
            Token::Word(word) => Some((word.value.clone(), at + 1)),
            Token::DoubleQuotedString(name) => Some((name.clone(), at + 1)),
            _ => None,
        }
    }

    /// Those of its joins, its subqueries and its lists after `FROM`.
    fn tables_read(&self) -> Vec<String> {
        const AFTER_LIST: &[&str] =
            &["WHERE", "GROUP", "ORDER", "HAVING", "SELECT", "SET", "RETURNING", "LIMIT"];
        let mut tables = Vec::new();
        // For each open bracket, whether a list of tables is under way in it.
        let mut is_in_list = vec![false];
        for (at, token) in self.0.iter().enumerate() {
            let level = is_in_list.len() - 1;
            let begins_list = self.is(at, &["FROM", "JOIN", "USING"]);
            let is_deleted = at > 0 && self.is(at - 1, &["DELETE"]);
            if (begins_list && !is_deleted) || (*token == Token::Comma && is_in_list[level]) {
                tables.extend(self.name(at + 1));
            }
            match token {
                Token::LParen => is_in_list.push(false),
                Token::RParen if level > 0 => _ = is_in_list.pop(),
                _ => {
                    is_in_list[level] =
                        (is_in_list[level] || begins_list) && !self.is(at, AFTER_LIST)
                }
            }
        }
        tables
    }

    /// Its changes to rows, each with the place of its verb. They may stand anywhere: in a common
    /// table expression, or in a batch without semicolons.
    fn writes(&self) -> Vec<(usize, Statement)> {
        const ONLY_MENTION: &[&str] = &["EXPLAIN", "PREPARE", "CREATE", "ALTER", "GRANT", "REVOKE"];
        /// After these a verb is part of a clause, as in `FOR UPDATE`.
        const CLAUSES: &[&str] = &["FOR", "DO", "KEY", "THEN", "ON", "OR"];
        const MODIFIERS: &[&str] =
            &["INTO", "FROM", "ONLY", "IGNORE", "OR", "REPLACE", "ABORT", "FAIL", "LOW_PRIORITY"];
        if self.is(0, ONLY_MENTION) {
            return Vec::new();
        }
        let is_verb = |&at: &usize| {
            self.is(at, &["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "UPSERT"])
                && (at == 0 || !(self.is(at - 1, CLAUSES) || self.0[at - 1] == Token::Period))
                // `REPLACE(…)` is a function.
                && (at == 0 || matches!(self.0.get(at + 1), Some(Token::Word(_))))
        };
        let verbs: Vec<usize> = (0..self.0.len()).filter(is_verb).collect();
        // `IF NOT EXISTS (…) INSERT` and `INSERT … WHERE NOT EXISTS (…)`.
        let is_conditional = !verbs.is_empty() && self.has_pair("NOT", &["EXISTS"]);
        let write = |(place, &at): (usize, &usize)| {
            let own = Sql(&self.0[at..verbs.get(place + 1).copied().unwrap_or(self.0.len())]);
            let table = (1..own.0.len()).find(|&at| !own.is(at, MODIFIERS));
            (at, own.write(table.and_then(|at| own.name(at)), is_conditional))
        };
        verbs.iter().enumerate().map(write).collect()
    }

    /// Given that it starts with the verb of a write.
    fn write(&self, table: Option<String>, is_conditional: bool) -> Statement {
        let write = if self.is(0, &["INSERT"]) {
            let is_upsert =
                self.is(1, &["IGNORE", "OR"]) || self.has_pair("ON", &["CONFLICT", "DUPLICATE"]);
            let always_adds = self.adds_to_column() && self.find("WHERE").is_none();
            if (!is_upsert || always_adds) && !is_conditional {
                return Statement::insert(table);
            }
            Write::Guarded
        } else if self.is(0, &["UPDATE"]) && self.adds_to_column() {
            // A second condition, such as on a status, may let it happen only once.
            if self.find("AND").is_none() {
                return Statement::insert(table);
            }
            Write::Guarded
        } else if self.is(0, &["UPDATE", "DELETE"]) {
            Write::Overwrite
        } else {
            Write::Guarded
        };
        Statement::Write { table, write }
    }

    /// `SET balance = balance + ?`. A row's version, or its count of tries, is no amount.
    fn adds_to_column(&self) -> bool {
        const COUNTERS: [&str; 5] = ["version", "revision", "attempt", "retr", "tries"];
        let end = self.find("WHERE").unwrap_or(self.0.len());
        (1..end).filter(|&at| self.0[at] == Token::Eq).any(|at| {
            let value = at + 1 + usize::from(self.0.get(at + 1) == Some(&Token::LParen));
            self.name(at - 1).zip(self.name_and_end(value)).is_some_and(|(set, (read, next))| {
                set == read
                    && !COUNTERS.iter().any(|counter| set.to_lowercase().contains(counter))
                    && matches!(self.0.get(next), Some(Token::Plus | Token::Minus))
            })
        })
    }

    /// What it is, given that it has no verb that changes rows.
    fn without_writes(&self) -> Statement {
        let savepoint = || self.name(self.0.len() - 1).unwrap_or_default().to_lowercase();
        let first = (0..self.0.len()).find_map(|at| self.word(at)).unwrap_or_default();
        match first.to_ascii_uppercase().as_str() {
            "BEGIN" | "START" if self.0.contains(&Token::LParen) => {
                Statement::Opaque { name: self.name(1) }
            }
            "BEGIN" | "START" => Statement::Begin,
            "COMMIT" | "END" => Statement::Commit,
            "ROLLBACK" if self.find("TO").is_some() => Statement::RollbackTo(savepoint()),
            "ROLLBACK" | "ABORT" => Statement::Rollback,
            "SAVEPOINT" | "SAVE" => Statement::Savepoint(savepoint()),
            "CALL" | "EXEC" | "EXECUTE" => {
                let verb = self.find(first).unwrap_or_default();
                Statement::Opaque { name: self.name(verb + 1) }
            }
            "COPY" if self.find("TO").is_none() => Statement::insert(self.name(1)),
            "COPY" => Statement::Read,
            // Sequelize hides an INSERT in a temporary function.
            "CREATE" if self.find("FUNCTION").is_some() => Statement::Opaque { name: None },
            "CREATE" if self.has_pair("NOT", &["EXISTS"]) || self.is(1, &["TEMP", "TEMPORARY"]) => {
                Statement::Session
            }
            "DROP" if self.find("pg_temp").is_some() => Statement::Session,
            "CREATE" | "ALTER" | "DROP" | "TRUNCATE" | "GRANT" | "REVOKE" => {
                let table = (1..self.0.len()).find(|&at| !self.is(at, &["TABLE", "IF", "EXISTS"]));
                Statement::Write {
                    table: table.and_then(|at| self.name(at)),
                    write: Write::Overwrite,
                }
            }
            verb if READING.contains(&verb) => match self.called_function() {
                None => Statement::Read,
                name => Statement::Opaque { name },
            },
            verb if SESSION.contains(&verb) => Statement::Session,
            _ => Statement::Opaque { name: None },
        }
    }

    /// The function of `SELECT f(…)` or `SELECT * FROM f(…)`, unless it is known to be harmless.
    fn called_function(&self) -> Option<String> {
        let (name, end) = self.name_and_end(self.find("FROM").map_or(1, |from| from + 1))?;
        let lower = name.to_lowercase();
        let is_harmless = HARMLESS_FUNCTIONS.contains(&lower.as_str())
            || HARMLESS_PREFIXES.iter().any(|prefix| lower.starts_with(prefix));
        (self.is(0, &["SELECT"]) && self.0.get(end) == Some(&Token::LParen) && !is_harmless)
            .then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    fn adds(table: &str) -> Statement {
        Statement::insert(Some(table.to_owned()))
    }

    fn writes(table: &str, write: crate::model::Write) -> Statement {
        Statement::Write { table: Some(table.to_owned()), write }
    }

    #[test]
    fn statements() {
        use crate::model::Write::{Guarded, Overwrite, Unseen};
        let calls = |name: &str| Opaque { name: Some(name.to_owned()) };
        for (sql, expected) in [
            ("/* app=pay */ SELECT 1 FROM refunds FOR UPDATE", vec![Read]),
            (
                "-- insert into x\nselect 'DELETE FROM y; --', replace(a, 'b', 'c') from t",
                vec![Read],
            ),
            ("SELECT \"update\", t.delete FROM t", vec![Read]),
            ("EXPLAIN DELETE FROM t", vec![Read]),
            ("SELECT pg_advisory_xact_lock(?)", vec![Read]),
            ("SET LOCAL statement_timeout = 5000", vec![Session]),
            ("CREATE TABLE IF NOT EXISTS t (a INT REFERENCES u ON DELETE CASCADE)", vec![Session]),
            (
                "BEGIN; INSERT INTO refunds VALUES (%s); COMMIT;",
                vec![Begin, adds("refunds"), Commit],
            ),
            ("insert into \"shop\".\"refunds\" (a) values ($1)", vec![adds("refunds")]),
            ("INSERT `refunds` SET a = ?", vec![adds("refunds")]),
            (
                "SET NOCOUNT ON; INSERT INTO [dbo].[refunds] VALUES (@p0)",
                vec![Session, adds("refunds")],
            ),
            (
                "WITH o AS (UPDATE orders SET a = 1 RETURNING id) INSERT INTO refunds SELECT * FROM o",
                vec![writes("orders", Overwrite), adds("refunds")],
            ),
            (
                "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET a = 1",
                vec![writes("t", Guarded)],
            ),
            ("INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 1", vec![writes("t", Guarded)]),
            ("INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET n = t.n + 5", vec![adds("t")]),
            (
                "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE tries = tries + 1",
                vec![writes("t", Guarded)],
            ),
            ("INSERT OR REPLACE INTO t VALUES (1)", vec![writes("t", Guarded)]),
            (
                "MERGE INTO t USING s ON a = b WHEN NOT MATCHED THEN INSERT VALUES (1)",
                vec![writes("t", Guarded)],
            ),
            ("INSERT INTO t VALUES ('cut in the mid", vec![writes("t", Unseen)]),
            (
                "UPDATE t SET a = ?, version = version + 1 WHERE id = ?",
                vec![writes("t", Overwrite)],
            ),
            ("UPDATE t SET balance = (t.balance - ?) WHERE id = ?", vec![adds("t")]),
            (
                "UPDATE t SET balance = balance + ? WHERE id = ? AND open",
                vec![writes("t", Guarded)],
            ),
            ("DELETE FROM t WHERE id = :1", vec![writes("t", Overwrite)]),
            ("DROP TABLE IF EXISTS t", vec![writes("t", Overwrite)]),
            ("SAVEPOINT \"S1\"", vec![Savepoint("s1".into())]),
            ("ROLLBACK TO SAVEPOINT s1", vec![RollbackTo("s1".into())]),
            ("{call pay.issue_refund(?)}", vec![calls("issue_refund")]),
            ("SELECT * FROM issue_refund($1)", vec![calls("issue_refund")]),
            ("FROBNICATE", vec![Opaque { name: None }]),
        ] {
            assert_eq!(read(sql).statements, expected, "{sql}");
        }
    }

    #[test]
    fn a_text_is_named_for_its_first_write() {
        let script =
            read("BEGIN; SELECT 1 FROM orders; insert into refunds values (1); DELETE FROM t");
        assert_eq!(
            (script.verb.unwrap(), script.table.unwrap()),
            ("INSERT".into(), "refunds".into())
        );
    }
}
