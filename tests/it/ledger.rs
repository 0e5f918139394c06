//! Ledgers as finance hands them over, and how their rows meet runs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::agent::entry;
use crate::support::{Agent, Call, Sandbox, committed, each, errors, rules, utf16};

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
        ("id,amount\n1,5\n", "what kind", "--kind", "refund"),
        ("Beleg,kind\n1,refund\n", "Beleg", "--map", "id=Beleg"),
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
        sandbox.import_ledger(content, &[flag, value]).exits(0);
    }
}

fn charged() -> Sandbox {
    let mut recorded = entry("c-1", "charge", "B-7", "40 USD", "committed");
    recorded["idempotency_key"] = "key-1".into();
    let charge = Call::creating("pay", "charges", json!({})).emitting("ledger.entry", recorded);
    Sandbox::with(&Agent::new("run", "Pay").calls(charge).replies("Your card was charged."))
}

#[test]
fn a_row_finds_its_run_by_correlation_id_or_key_or_entry_whichever_came_first() {
    let header = "id,kind,subject,amount,correlation_id,idempotency_key\n";
    for row in ["x,charge,B-7,40,run,", "x,charge,B-7,40,,key-1", "c-1,charge,B-7,40,,"] {
        let rows = format!("{header}{row}\nc-1,charge,another subject,40,,\n");
        let (traces_first, ledger_first) = (charged(), Sandbox::new());
        assert_eq!(traces_first.import_ledger(&rows, &[]).exits(0).json()["unmatched"], 1, "{row}");
        assert_eq!(ledger_first.import_ledger(&rows, &[]).exits(0).json()["unmatched"], 2, "{row}");
        ledger_first.import_bytes(std::fs::read(traces_first.path("input")).unwrap());

        let run = traces_first.show("run");
        assert_eq!(
            (each(&run["ledger"], "evidence"), errors(&run)),
            (vec!["ledger"], vec![]),
            "{row}"
        );
        assert_eq!(ledger_first.show("run"), run);
        assert_eq!(
            each(&ledger_first.lines(&["ledger", "unmatched"]), "subject"),
            ["another subject"]
        );
    }
}

#[test]
fn a_rows_own_time_says_which_state_is_the_latest() {
    let state = |state, day| {
        format!(
            "id,kind,subject,amount,state,updated_at\nc-1,charge,B-7,40,{state},2026-03-0{day}\n"
        )
    };
    let sandbox = charged();
    for file in [state("reversed", 9), state("committed", 2)] {
        assert_eq!(sandbox.import_ledger(file, &[]).exits(0).json()["rows"], 1);
    }
    let run = sandbox.show("run");
    assert_eq!((each(&run["ledger"], "state"), errors(&run)), (vec!["reversed"], vec![]));
    assert_eq!(run["net"][0]["amount"], "0.00");
}

#[test]
fn absence_is_evidence_only_within_the_declared_coverage() {
    let sandbox = charged();
    let (other_charge, march) =
        ("id,kind,subject\nc-9,charge,B-9\n", ["--from", "2026-03-01", "--to", "2026-03-31"]);
    sandbox.import_ledger(other_charge, &[]).exits(0);
    sandbox.import_ledger(other_charge, &["--from", "2026-02-01", "--to", "2026-03-01"]).exits(0);
    sandbox.import_ledger("id,kind,subject\nr-9,refund,B-9\n", &march).exits(0);
    assert_eq!(sandbox.show("run")["findings"], json!([]));

    sandbox.import_ledger(other_charge, &march).exits(0);
    let run = sandbox.show("run");
    assert_eq!((errors(&run), committed(&run)), (vec!["false-success", "ledger-mismatch"], 0));
    assert_eq!(sandbox.find("finding:ledger-mismatch"), ["run"]);
    sandbox.verify();
}

#[test]
fn a_ledger_that_disagrees_on_state_or_amount_has_the_last_word() {
    for (row, state, amount) in
        [("400,committed", "committed", "400.00"), ("40,rejected", "rejected", "40.00")]
    {
        let sandbox = charged();
        sandbox
            .import_ledger(format!("id,kind,subject,amount,state\nc-1,charge,B-7,{row}\n"), &[])
            .exits(0);
        let run = sandbox.show("run");
        assert!(errors(&run).contains(&"ledger-mismatch"), "{row}");
        assert_eq!([&run["ledger"][0]["state"], &run["ledger"][0]["amount"]], [state, amount]);
    }
}

#[test]
fn a_ledger_settles_an_unknown_outcome() {
    let charge =
        Call::creating("pay", "charges", json!({"booking_id": "B-7", "amount": 40})).untraced();
    let sandbox = Sandbox::with(
        &Agent::new("run", "Pay").calls(charge.clone().timing_out()).calls(charge).replies("Paid."),
    );
    assert_eq!(rules(&sandbox.show("run"), "warning"), ["unknown-outcome"]);
    sandbox
        .import_ledger(
            "id,kind,subject,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n",
            &[],
        )
        .exits(0);
    let run = sandbox.show("run");
    assert_eq!((errors(&run), rules(&run, "warning")), (vec!["duplicate-effect"], vec![]));
}

fn charged_twice() -> Sandbox {
    let charge = Call::creating("pay", "charges", json!({"booking_id": "B-7", "amount": 40}));
    Sandbox::with(
        &Agent::new("run", "Pay").calls(charge.clone().timing_out()).calls(charge).replies("Paid."),
    )
}

#[test]
fn rows_that_say_little_or_say_it_otherwise_are_the_same_effects() {
    let ledgers = [
        (
            "id,kind,order,amount,date\n1,charge,B-7,40,2026-03-02\n2,charge,B-7,40,2026-03-02\n",
            vec!["duplicate-effect"],
            2,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,7,40,run\n2,charge,7,40,run\n3,fee,7,1,run\n",
            vec!["duplicate-effect"],
            3,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,45,run\n",
            vec!["ledger-mismatch"],
            2,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n3,reversal,B-7,40,run\n",
            vec![],
            1,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n3,charge,B-7,-40,run\n",
            vec![],
            1,
        ),
        (
            "id,kind,order,amount,run id,Charge Status\n1,charge,B-7,40,run,Failed\n2,charge,B-7,40,run,Paid\n",
            vec!["ledger-mismatch"],
            1,
        ),
    ];
    for (rows, rules, entries) in ledgers {
        let sandbox = charged_twice();
        assert_eq!(
            sandbox
                .import_ledger(rows, &["--from", "2026-03-01", "--to", "2026-03-31"])
                .exits(0)
                .json()["unmatched"],
            0
        );
        let run = sandbox.show("run");
        assert_eq!((errors(&run), committed(&run)), (rules, entries), "{rows}");
        sandbox.verify();
    }
    let months_later = charged_twice()
        .import_ledger("id,kind,order,amount,date\n1,charge,B-7,40,2026-05-02\n", &[]);
    assert_eq!(months_later.exits(0).json()["unmatched"], 1);
}
