//! Ledgers as finance hands them over.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{MARCH, having, refund, verdict};
use crate::support::{Sandbox, each, utf16};

const PLAIN: &str = "id,kind,subject,amount,currency,state,created_at
e-1,refund,Café-1,1234.50,EUR,committed,2026-03-14T09:30:00Z
e-2,refund,Café-2,20.00,EUR,rejected,2026-03-02T17:05:00Z
";

/// The rows as they were understood. With no runs in the store, all are unmatched.
#[track_caller]
fn understood(sandbox: &Sandbox, content: &[u8], flags: &[&str]) -> Value {
    sandbox.import_ledger(content, flags).exits(0);
    sandbox.lines(&["ledger", "unmatched"])
}

fn workbook(rows: &[Vec<Value>]) -> Vec<u8> {
    let cell = |value: &Value| match value {
        Value::String(text) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
        Value::Object(far) => format!(
            r#"<c r="{}" t="inlineStr"><is><t xml:space="preserve"> </t></is></c>"#,
            far["at"].as_str().unwrap()
        ),
        Value::Array(date) => format!(r#"<c s="1"><v>{}</v></c>"#, date[0]),
        number => format!("<c><v>{number}</v></c>"),
    };
    let rows: String = rows
        .iter()
        .map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>()))
        .collect();
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let relation = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="{office}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let parts = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="{office}"><sheets><sheet name="March" sheetId="1" r:id="r1"/></sheets></workbook>"#
            ),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#
                .to_owned(),
        ),
        (
            "xl/worksheets/sheet1.xml",
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox
        .zip("book", &BTreeMap::from(parts.map(|(name, xml)| (name.to_owned(), xml.into_bytes()))));
    std::fs::read(sandbox.path("book")).unwrap()
}

#[test]
fn the_same_ledger_saved_in_the_usual_ways_gives_the_same_rows() {
    let objects = json!([
        {"id": "e-1", "kind": "refund", "subject": "Café-1", "amount": 1234.5, "currency": "eur", "state": "committed", "createdAt": 1_773_480_600},
        {"id": "e-2", "kind": "refund", "subject": "Café-2", "amount": "20", "currency": "EUR", "state": "rejected", "createdAt": "2026-03-02T18:05:00+01:00"},
    ]);
    let german = "Erstattungen März\n\nEntry ID;Type;Order No.;Betrag;Status;Datum\ne-1;Refund;Café-1;1.234,50 €;Posted;14.03.2026 10:30\n;;;;;\ne-2;Refund;Café-2;20,00 €;Declined;02.03.2026 18:05\nSumme;;;1.254,50 €;;\n";
    let american = "TRANSACTION ID,TYPE,ORDER,Amount (EUR),STATUS,Date,Time\r\ne-1,REFUND,Café-1,\"1,234.50\",SETTLED,3/14/2026,9:30 AM\r\ne-2,REFUND,Café-2,20,FAILED,3/2/2026,5:05 PM\r\n";
    let own_names = "Beleg,Vorgang,Cents,Lage,Wann\ne-1,Café-1,123450,gut,14 Mar 2026 09:30\ne-2,Café-2,2000,rejected,2 March 2026 17:05\n";
    let own_flags = "--map id=Beleg --map subject=vorgang --map amount=Cents --map state=Lage --map time=Wann --state gut=committed --kind refund --currency EUR --minor-units";
    let sheet = [
        json!(["Refunds in March"]),
        json!(["ID", "Kind", "Subject", "Amount", "Currency", "State", "Created"]),
        json!(["e-1", "refund", "Café-1", 1234.5, "EUR", "committed", [46_095.395_833_333_336]]),
        json!(["e-2", "refund", "Café-2", 20, "EUR", "rejected", [46_083.711_805_555_555]]),
    ];
    let savings: [(&str, Vec<u8>, &str); 10] = [
        ("a BOM and padding", format!("\u{feff}{}\n\n", PLAIN.replace(',', " , ")).into(), ""),
        ("TSV in UTF-16", utf16(&PLAIN.replace(',', "\t")), ""),
        (
            "a line that names the separator",
            format!("sep=|\n{}", PLAIN.replace(',', "|")).into(),
            "",
        ),
        ("JSON", format!("{objects:#}").into(), ""),
        ("JSON in an envelope", json!({"has_more": false, "data": objects}).to_string().into(), ""),
        ("JSON Lines", format!("{}\n{}\n", objects[0], objects[1]).into(), ""),
        (
            "German Excel",
            encoding_rs::WINDOWS_1252.encode(german).0.into(),
            "--time-zone Europe/Berlin",
        ),
        ("American Excel", american.into(), ""),
        ("names of its own", own_names.into(), own_flags),
        ("xlsx", workbook(&sheet.map(|row| row.as_array().unwrap().clone())), ""),
    ];
    let reference = Sandbox::new();
    let expected = understood(&reference, PLAIN.as_bytes(), &[]);
    assert_eq!(each(&expected, "amount"), ["1234.5", "20"]);
    for (saving, content, flags) in savings {
        let flags: Vec<_> = flags.split_whitespace().collect();
        assert_eq!(understood(&Sandbox::new(), &content, &flags), expected, "{saving}");
        let again = reference.import_ledger(&content, &flags).exits(0).json();
        assert_eq!(
            ["rows", "duplicates", "unmatched"].map(|count| &again[count]),
            [0, 2, 2],
            "{saving}"
        );
    }
}

#[test]
fn what_is_ambiguous_names_its_cause_and_its_flag_and_imports_nothing() {
    let doubts = [
        ("id;kind;amount\n1;refund;5\n2;refund;1,234\n", "line 3", "--decimal", "comma"),
        ("id,kind,date\n1,refund,03/04/2026\n", "03/04/2026", "--date-order", "dmy"),
        ("id,kind,status\n1,refund,parked\n", "parked", "--state", "parked=unknown"),
        (
            "id,kind,amount,refund_amount\n1,refund,129,5\n",
            "`refund_amount`",
            "--map",
            "amount=refund_amount",
        ),
        (
            "id,kind,status,Refund Status\n1,refund,posted,failed\n",
            "`Refund Status`",
            "--map",
            "state=Refund Status",
        ),
        (
            "id,kind,Stage\n1,refund,Rejected\n",
            "line 2: no column is known to be the state",
            "--map",
            "state=Stage",
        ),
        ("id,kind,is_void\n1,refund,1\n", "`is_void` says `1`", "--map", "state="),
        ("id,amount\n1,5\n", "what kind", "--kind", "refund"),
        ("Beleg,kind\n1,refund\n", "Beleg", "--map", "id=Beleg"),
        (
            "id,kind,Gross Debit (GC)\n1,refund,250\n",
            "line 1: no column is known to be the amount, and `Gross Debit (GC)`",
            "--map",
            "amount=Gross Debit (GC)",
        ),
        ("id,kind,Wert\n1,refund,2.50\n", "`Wert` may be it", "--map", "amount="),
        (
            "id,kind,amount\n1,refund,5\n\n2,refund,NaN\n",
            "line 4: the amount of this refund is empty",
            "--allow-empty-amounts",
            "",
        ),
        ("id,kind,date,zone\n1,refund,2026-03-01,CST\n", "`CST`", "--time-zone", "America/Chicago"),
    ];
    for (content, cause, flag, value) in doubts {
        let sandbox = Sandbox::new();
        sandbox
            .import_ledger(content, &[])
            .exits(2)
            .says("nothing was imported")
            .says(cause)
            .says(flag);
        assert!(!sandbox.path("store").exists());
        let flags = Vec::from_iter([flag, value].into_iter().filter(|it| !it.is_empty()));
        sandbox.import_ledger(content, &flags).exits(0);
    }
}

#[test]
fn what_would_accuse_wrongly_cannot_be_declared_complete() {
    let page = |more: Value| {
        let mut page = json!({"data": [{"id": "e-1", "kind": "refund", "amount": 1.5}]});
        page.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        page.to_string()
    };
    for (content, cause) in [
        (page(json!({"has_more": true})), "`has_more`"),
        (page(json!({"meta": {"next_cursor": "b2"}})), "`meta.next_cursor`"),
        (page(json!({"total": 300, "limit": 1})), "`total`"),
        (page(json!({"page": 1, "total_pages": 2})), "`total_pages`"),
        (page(json!({"page": 2, "total_pages": 2, "total_items": 101})), "`total_items`"),
        (
            "id,kind\n1,refund\n2,refnud\n".to_owned(),
            "line 3: the kind `refnud` is nearly `refund`",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.import_ledger(&content, &MARCH).exits(2).says(cause);
        sandbox.import_ledger(&content, &[]).exits(0).says(cause);
    }
    let pages =
        page(json!({"has_more": true})) + &page(json!({"has_more": false})).replace("e-1", "e-2");
    assert_eq!(Sandbox::new().import_ledger(pages, &MARCH).exits(0).json()["rows"], 2);
}

#[test]
fn amounts_that_are_all_a_hundred_times_the_traced_ones_stop_the_import() {
    let rows = "id,kind,order,amount,created\ne-1,refund,ORD-1,6450,2026-03-10T17:07:03Z\n";
    for (flag, expected) in [
        ("--minor-units", "ok committed/ledger"),
        ("--minor-units=false", "failed ledger-mismatch committed/ledger"),
    ] {
        let sandbox = having([refund("ORD-1", 64.5)]);
        sandbox
            .import_ledger(rows, &[])
            .exits(2)
            .says("6450 where run run has a refund of 64.50 EUR");
        assert_eq!(sandbox.json(&["status"])["ledger_rows"], 0);
        sandbox.import_ledger(rows, &[flag]).exits(0);
        assert_eq!(verdict(&sandbox.show("run")), expected);
    }
    let one_agrees = format!("{rows}e-2,refund,ORD-2,10,2026-03-10T17:07:04Z\n");
    having([refund("ORD-1", 64.5), refund("ORD-2", 10.0)]).import_ledger(one_agrees, &[]).exits(0);
}

#[test]
fn debits_credits_and_zones_are_read_from_their_columns() {
    let rows = "id,type,debit,credit,date,time zone\n1,refund,64.50,0.00,2026-03-10 10:07,PDT\n2,charge,,20,2026-03-10 18:07,Europe/Berlin\n";
    let rows = understood(&Sandbox::new(), rows.as_bytes(), &[]);
    assert_eq!(each(&rows, "amount"), ["-64.5", "20"]);
    assert_eq!(each(&rows, "time"), ["2026-03-10T17:07:00.000000000Z"; 2]);
}

#[test]
fn a_far_cell_or_keys_of_their_own_make_no_vast_table() {
    let rows = [
        json!(["id", "kind", "amount"]),
        json!(["e-1", "refund", 5]),
        json!([{"at": "XFD1048576"}]),
    ];
    let book = workbook(&rows.map(|row| row.as_array().unwrap().clone()));
    assert_eq!(each(&understood(&Sandbox::new(), &book, &[]), "id"), ["e-1"]);

    let record = |number| json!({"id": number, "kind": "refund", "amount": 1.5, format!("key{number}"): true});
    let mut records = Vec::from_iter((0..3_000).map(record));
    records[2_999]["currency"] = "EUR".into();
    let rows = understood(&Sandbox::new(), json!(records).to_string().as_bytes(), &[]);
    assert_eq!([&rows[2_999]["id"], &rows[2_999]["currency"]], ["2999", "EUR"]);
}
