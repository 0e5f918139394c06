//! No change to a store goes unnoticed, unless it changes no answer.

use std::fs;

use prost::Message;
use runproof::chain::format::{Block, Content, Pack};
use rusqlite::Connection;
use rusqlite::types::Value as Sql;
use serde_json::{Value, json};

use crate::support::agent::entry;
use crate::support::sandbox::Outcome;
use crate::support::telemetry::root;
use crate::support::{Agent, Call, Sandbox, files_in, holds, list};

/// Small, and with a row in every table.
fn small_store() -> Sandbox {
    let sandbox = unpacked_store();
    sandbox.ok(&["pack"]);
    sandbox.ok(&["note", "kept", "This stays in a block."]);
    sandbox
}

fn unpacked_store() -> Sandbox {
    let charge = Call::creating("charge_card", "charges", json!({}))
        .emitting("ledger.entry", entry("c-1", "charge", "B-7", "12.50 USD", "committed"));
    let sandbox =
        Sandbox::with(&Agent::new("kept", "Pay my zeppelin").calls(charge).replies("Paid."));
    sandbox.import(&[root(9, "gone")]);
    sandbox.ok(&["erase", "gone", "--reason", "asked", "--yes"]);
    let rows = "id,kind,subject,amount\nc-1,charge,B-7,12.50\nc-2,charge,B-8,1\n";
    sandbox.import_ledger(rows, &["--from", "2020-01-01", "--to", "2020-01-02"]).exits(0);
    sandbox.verify();
    sandbox
}

/// Statements that each alter one value, delete one row, or swap two neighbours' values.
fn alterations(database: &Connection) -> Vec<String> {
    let strings = |sql: &str| -> Vec<String> {
        database
            .prepare(sql)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let literal = |value: &Sql| match value {
        Sql::Integer(number) => number.to_string(),
        Sql::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Sql::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
        _ => "NULL".to_owned(),
    };
    let flipped = |bytes: &[u8]| {
        let mut bytes = if bytes.is_empty() { vec![0] } else { bytes.to_vec() };
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        bytes
    };
    let altered = |value: &Sql| match value {
        Sql::Integer(number) => Sql::Integer(number ^ 64),
        Sql::Text(text) => Sql::Text(String::from_utf8_lossy(&flipped(text.as_bytes())).into()),
        Sql::Blob(bytes) => Sql::Blob(flipped(bytes)),
        _ => Sql::Integer(1),
    };
    let mut statements = Vec::new();
    for table in strings("SELECT name FROM sqlite_schema WHERE type = 'table'") {
        let columns = strings(&format!("SELECT name FROM pragma_table_info('{table}')"));
        let keys = strings(&format!("SELECT name FROM pragma_table_info('{table}') WHERE pk"));
        let mut rows = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let rows = rows.query_map([], |row| (0..columns.len()).map(|at| row.get(at)).collect());
        let rows: Vec<Vec<Sql>> = rows.unwrap().map(Result::unwrap).collect();
        let only = |row: &[Sql]| {
            let equal = columns
                .iter()
                .zip(row)
                .map(|(name, value)| format!("\"{name}\" IS {}", literal(value)));
            format!("WHERE {}", equal.collect::<Vec<_>>().join(" AND "))
        };
        for row in &rows {
            statements.push(format!("DELETE FROM {table} {}", only(row)));
            for (name, value) in columns.iter().zip(row) {
                statements.push(format!(
                    "UPDATE {table} SET \"{name}\" = {} {}",
                    literal(&altered(value)),
                    only(row)
                ));
            }
        }
        for pair in rows.windows(2) {
            let mixed = |own: &[Sql], other: &[Sql]| {
                let value = |at: usize| {
                    literal(if keys.contains(&columns[at]) { &own[at] } else { &other[at] })
                };
                (0..columns.len()).map(value).collect::<Vec<_>>().join(", ")
            };
            if !keys.is_empty() && mixed(&pair[0], &pair[1]) != mixed(&pair[0], &pair[0]) {
                statements.push(format!(
                    "DELETE FROM {table} {}; DELETE FROM {table} {}; INSERT INTO {table} VALUES ({}), ({})",
                    only(&pair[0]),
                    only(&pair[1]),
                    mixed(&pair[0], &pair[1]),
                    mixed(&pair[1], &pair[0])
                ));
            }
        }
    }
    statements
}

/// A copy of the store after the statement, unless SQLite's own constraints forbid it.
fn altered(sound: &Sandbox, database: &std::path::Path, statement: &str) -> Option<Sandbox> {
    let copy = sound.copy();
    let database = Connection::open(copy.path(database)).unwrap();
    database
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)
        .unwrap();
    database.execute_batch(statement).ok().map(|()| copy)
}

#[track_caller]
fn assert_reported(verdict: Outcome, statement: &str) {
    assert_eq!(verdict.code, Some(1), "{statement}\n{verdict:#?}");
    let verdict = verdict.json();
    assert_eq!(verdict["intact"], false);
    let places = ["record ", "block at record ", "pack ", "checkpoint", "table ", "tree", "index"];
    let first = verdict["problems"][0].as_str().unwrap();
    assert!(places.iter().any(|place| first.starts_with(place)), "{statement}: {first}");
}

#[track_caller]
fn assert_show_is_honest(sandbox: &Sandbox, sound: &Value, statement: &str) {
    let shown = sandbox.run(&["--json", "show", "kept"]);
    match shown.code {
        Some(0) => {
            let [mut shown, mut sound] = [shown.json(), sound.clone()];
            // A seal that cannot be found leaves the run unsealed, which is no false claim.
            [&mut shown, &mut sound].into_iter().for_each(|run| run["sealed"] = Value::Null);
            assert_eq!(shown, sound, "{statement}");
        }
        Some(1 | 2) => assert!(!shown.stdout.contains("\"verified\":true"), "{statement}"),
        _ => panic!("{statement}\n{shown:#?}"),
    }
}

#[test]
fn any_change_to_the_chain_fails_plain_verify_and_never_shows_as_sound() {
    let sound = small_store();
    let (run, statements) = (sound.json(&["show", "kept"]), alterations(&sound.unguarded_chain()));
    assert!(statements.len() > 150);
    for statement in statements {
        let Some(store) = altered(&sound, "store/chain.db".as_ref(), &statement) else { continue };
        assert_reported(store.run(&["--json", "verify"]), &statement);
        assert_show_is_honest(&store, &run, &statement);
    }
}

fn answers(sandbox: &Sandbox) -> Vec<String> {
    let questions: [&[&str]; 9] = [
        &["runs"],
        &["runs", "zeppelin"],
        &["runs", "status:ok tool:charge_card"],
        &["runs", "status:erased"],
        &["runs", "--since", "2026-03-02", "--until", "2026-03-02"],
        &["show", "kept"],
        &["show", "gone"],
        &["ledger", "unmatched"],
        &["hold", "list"],
    ];
    questions
        .iter()
        .map(|question| sandbox.run(&[&["--json"], *question].concat()).stdout)
        .collect()
}

#[test]
fn any_change_to_the_index_fails_deep_verify_or_changes_no_answer() {
    let sound = small_store();
    let (expected, run) = (answers(&sound), sound.json(&["show", "kept"]));
    let tables = files_in(sound.dir()).into_iter().find(|file| file.ends_with("runs.db")).unwrap();
    let statements = alterations(&Connection::open(&tables).unwrap());
    assert!(statements.len() > 80);
    for statement in statements {
        let Some(store) = altered(&sound, tables.strip_prefix(sound.dir()).unwrap(), &statement)
        else {
            continue;
        };
        let verdict = store.run(&["--json", "verify", "--deep"]);
        if verdict.code == Some(0) {
            assert_eq!(answers(&store), expected, "{statement}");
        } else {
            assert_reported(verdict, &statement);
            assert_show_is_honest(&store, &run, &statement);
            store.ok(&["reindex"]);
            store.verify();
        }
    }
}

#[test]
fn a_change_to_the_text_index_fails_deep_verify() {
    let sound = small_store();
    let segments = files_in(sound.dir()).into_iter().filter(|file| {
        file.extension()
            .is_some_and(|kind| ["term", "idx", "fast"].iter().any(|known| kind == *known))
    });
    let segments: Vec<_> = segments.collect();
    assert!(segments.len() >= 3);
    for file in segments {
        let (store, mut bytes) = (sound.copy(), fs::read(&file).unwrap());
        bytes[3] ^= 4;
        store.write(file.strip_prefix(sound.dir()).unwrap(), bytes);
        assert_reported(store.run(&["--json", "verify", "--deep"]), &file.to_string_lossy());
    }
}

/// Rewrites the content that holds a word, in its block or pack, as someone who knows the format would.
fn rewrite_content(sandbox: &Sandbox, word: &str, change: impl Fn(&mut Content)) {
    fn rewritten<M: Message + Default>(
        data: &[u8],
        change: impl Fn(&mut M) -> bool,
    ) -> Option<Vec<u8>> {
        let mut message = M::decode(&zstd::decode_all(data).unwrap()[..]).unwrap();
        change(&mut message).then(|| zstd::bulk::compress(&message.encode_to_vec(), 1).unwrap())
    }
    let change = |contents: &mut [Content]| {
        contents.iter_mut().find(|content| holds(&content.body, word)).map(&change).is_some()
    };
    let chain = sandbox.unguarded_chain();
    for table in ["blocks", "packs"] {
        let mut rows = chain.prepare(&format!("SELECT data FROM {table}")).unwrap();
        for old in rows.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap().map(Result::unwrap) {
            let new = match table {
                "blocks" => rewritten(&old, |block: &mut Block| change(&mut block.contents)),
                _ => rewritten(&old, |pack: &mut Pack| change(&mut pack.contents)),
            };
            if let Some(new) = new {
                let sql = format!("UPDATE {table} SET data = ?2 WHERE data = ?1");
                chain.execute(&sql, (old, new)).unwrap();
                return;
            }
        }
    }
    panic!("nothing holds {word}");
}

#[test]
fn a_well_formed_edit_of_an_amount_is_found_and_never_exported() {
    for sandbox in [unpacked_store(), small_store()] {
        rewrite_content(&sandbox, "12.50", |content| {
            let at = memchr::memmem::find(&content.body, b"12.50").unwrap();
            content.body = [&content.body[..at], b"92.50", &content.body[at + 5..]].concat().into();
        });
        sandbox.run(&["verify"]).exits(1).says("NOT INTACT").says("altered");
        sandbox.run(&["show", "kept"]).exits(1).says("UNVERIFIED");
        sandbox.run(&["export", "kept", "--out", "evidence.zip"]).exits(1).says("does not verify");
        sandbox.run(&["erase", "kept", "--reason", "to hide it", "--yes"]).exits(1);
        assert!(!sandbox.path("evidence.zip").exists());
    }
}

#[test]
fn blanking_a_record_without_an_erasure_record_is_tampering() {
    for sandbox in [unpacked_store(), small_store()] {
        rewrite_content(&sandbox, "zeppelin", |content| {
            let hash =
                runproof::chain::hash::body(content.seed[..].try_into().unwrap(), &content.body)
                    .unwrap();
            *content = Content { body_hash: hash.to_vec().into(), ..Default::default() };
        });
        sandbox.run(&["verify"]).exits(1).says("no erasure record says so");
        sandbox.run(&["show", "kept"]).exits(1).says("was not erased");
    }
}

#[test]
fn triggers_stop_accidental_changes() {
    let sandbox = small_store();
    let chain = Connection::open(sandbox.path("store/chain.db")).unwrap();
    for statement in [
        "UPDATE records SET link = x''",
        "DELETE FROM records",
        "UPDATE blocks SET data = x''",
        "DELETE FROM blocks",
        "UPDATE packs SET data = x''",
        "DELETE FROM packs",
    ] {
        assert!(
            chain.execute(statement, []).unwrap_err().to_string().contains("append-only"),
            "{statement}"
        );
    }
}

#[test]
fn a_rollback_or_a_rewrite_is_caught_against_a_saved_checkpoint() {
    let sandbox = Sandbox::with(&[root(1, "first")]);
    let older = sandbox.copy();
    sandbox.import(&[root(2, "second")]);
    sandbox.save("checkpoint", "saved");
    let size = sandbox.json(&["status"])["records"].clone();
    sandbox.import(&[root(3, "third")]);
    assert_eq!(sandbox.json(&["verify", "--checkpoint", "saved"])["anchored_to"], size);

    older.write("saved", sandbox.read("saved"));
    assert_eq!(older.json(&["verify"])["anchored_to"], Value::Null);
    older.run(&["verify", "--checkpoint", "saved"]).exits(1).says("rolled back");
    older.import(&[root(4, "another second"), root(5, "and more")]);
    older.run(&["verify", "--checkpoint", "saved"]).exits(1).says("rewritten");
}

#[test]
fn another_stores_records_and_bundle_are_caught_against_the_saved_key() {
    let [own, other] = [1, 2].map(|_| Sandbox::with(&[root(1, "run")]));
    other.write("key", own.ok(&["key"]));
    other.ok(&["export", "--out", "forged.zip"]);
    assert_eq!(other.json(&["verify", "forged.zip"])["key_pinned"], false);
    other
        .run(&["verify", "forged.zip", "--key", "key"])
        .exits(1)
        .says("not signed by any of the saved keys");
    other.run(&["verify", "--key", "key"]).exits(1);
}

#[test]
fn a_rotated_key_descends_from_the_saved_one_even_beside_a_receiver() {
    let sandbox = Sandbox::with(&[root(1, "before")]);
    sandbox.save("key", "key");
    sandbox.save("checkpoint", "saved");
    let (served, old_secret) = (sandbox.serve(), sandbox.read("store/signing.key"));
    sandbox.ok(&["key", "rotate"]);
    served.send(&[root(2, "after")]);
    served.stop();

    assert_eq!(list(&sandbox.json(&["key"])["keys"]).len(), 2);
    sandbox.ok(&["export", "--out", "both.zip"]);
    assert_eq!(
        sandbox.json(&["verify", "--key", "key", "--checkpoint", "saved"])["key_pinned"],
        true
    );
    assert_eq!(sandbox.json(&["verify", "both.zip", "--key", "key"])["key_pinned"], true);
    sandbox.write("store/signing.key", old_secret);
    sandbox
        .run(&["note", "after", "with the retired key"])
        .exits(2)
        .says("not this store's signing key");
}

#[test]
fn a_writer_does_not_sign_over_a_shortened_chain() {
    let sandbox = small_store();
    let chain = sandbox.unguarded_chain();
    chain
        .execute("DELETE FROM records WHERE position = (SELECT max(position) FROM records)", [])
        .unwrap();
    sandbox.write("more", crate::support::telemetry::request(&[root(5, "more")]));
    sandbox.run(&["import", "more"]).exits(1).says("tampered");
    sandbox.run(&["verify"]).exits(1);
}

#[test]
fn checking_nothing_is_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.run(&["verify"]).exits(2).says("there is no store");
    sandbox.serve().stop();
    sandbox.run(&["verify"]).exits(2).says("nothing to verify");
    sandbox.import(&[root(1, "run")]);
    sandbox.write("empty", "");
    sandbox.run(&["verify", "--checkpoint", "empty"]).exits(2).says("does not hold checkpoints");
    sandbox.run(&["verify", "--key", "empty"]).exits(2).says("does not hold public keys");
}
