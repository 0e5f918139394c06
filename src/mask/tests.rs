//! What each mask hides and keeps.

use serde_json::{Value as Json, json};

use super::*;

fn masked(text: &str) -> String {
    let config: Config =
        toml::from_str("[mask]\nattributes = ['home_address']\npatterns = { staff = 'EMP-\\d+' }")
            .unwrap();
    Masker::for_display(&config).unwrap().text(text).into_owned()
}

#[test]
fn each_kind_is_found_in_prose() {
    for (text, expected) in [
        ("card 4242 4242 4242 4242, or 4242-4242-4242-4242.", "card [card 1], or [card 1]."),
        ("no 12 378282246310005 123", "no 12 [card 1] 123"),
        ("the CVV is 737, security code: 1234", "the CVV is [cvv 1], security code: [cvv 2]"),
        ("to DE89 3704 0044 0532 0130 00 AND GB82WEST12345698765432", "to [iban 1] AND [iban 2]"),
        ("Zoë.M+shop@Example.com.", "[email 1]."),
        ("+1 202-555-0143, (202) 555-0199, 030 90182001", "[phone 1], [phone 2], [phone 3]"),
        (
            "%B4111111111111111^DOE, 4111.1111.1111.1111, 4111 - 1111 - 1111 - 1111",
            "%B[card 1]^DOE, [card 1], [card 1]",
        ),
        (
            "0049 151 12345678 or 06.12.34.56.78, ann%2540example.com",
            "[phone 1] or [phone 2], [email 1]",
        ),
        (
            "de89 3704 0044 0532 0130 00; the cvv on my card is 737",
            "[iban 1]; the cvv on my card is [cvv 1]",
        ),
        ("Authorization: Bearer abc.def-ghi123", "Authorization: [credential 1]"),
        (
            "postgres://app:hunter2@db/shop by EMP-7",
            "postgres://app:[credential 1]@db/shop by [staff 1]",
        ),
    ] {
        assert_eq!(masked(text), expected);
    }
}

#[test]
fn escapes_and_urls_hide_nothing_and_json_stays_json() {
    for (text, expected) in [
        (r#"{"a":"x\n4242\u00a04242 4242 4242"}"#, r#"{"a":"x\n[card 1]"}"#),
        (
            r#"{"a":"{\"pan\": 4242424242424242,\"cvc\":123}"}"#,
            r#"{"a":"{\"pan\": \"[card 1]\",\"cvc\":\"[cvv 1]\"}"}"#,
        ),
        (r#"{"password":"a\"b c","n":1}"#, r#"{"password":"[credential 1]","n":1}"#),
        (r#"{'home_address': {'zip': '}'}, 'n': 1}"#, r#"{'home_address': '[hidden 1]', 'n': 1}"#),
        (
            "/pay?to=zo%C3%AB%40example.com&n=4242+4242+4242+4242&api_key=k1&x=1",
            "/pay?to=[email 1]&n=[card 1]&api_key=[credential 1]&x=1",
        ),
    ] {
        assert_eq!(masked(text), expected);
        assert_eq!(masked(expected), expected);
    }
}

#[test]
fn what_a_diagnosis_needs_survives() {
    let text = r#"ORD-2001 €64.50 +1250000.00 1798193886543857134 2026-12-25T10:18:33.517+01:00 4242424242424241
            0.4242424242424242 127.0.0.1:8081 4bf92f3577b34da6a3ce929d0e0e4736 01a2acb5-9a05-73f6-8de9-8ec1a3d204a2
            {"idempotency_key":"rf-1","max_tokens":2048,"input_tokens":9} 01-02-2026 10:30 ORD-202-555-0143 ai@6.0.347
            order 250-100-2000, +12345678, +12 345 678,90 EUR, logo@2x.png, 00-4bf92f3577b34da6a3ce929d0e0e4736-4111111111111111-01"#;
    assert_eq!(masked(text), text);
}

fn at_ingest() -> Masker {
    Masker::for_ingest(&Config::default()).unwrap()
}

/// Masks texts that stand together, as in one span or run.
fn together(masker: &Masker, mut data: Json) -> Json {
    masker.knowing(&data, None).json(&mut data);
    data
}

const SECRETS: [(&str, &str); 37] = [
    ("Use this card for the order: 4111111111111111", "Use this card for the order: [card]"),
    ("pay for my booking 4111 1111 1111 1111", "pay for my booking [card]"),
    ("my order 4111111111111111, exp 12/28", "my order [card], exp 12/28"),
    ("**Password:** Tr0ub4dor&3x", "**Password:** [credential]"),
    ("**CVV**: 737", "**CVV**: [cvv]"),
    (
        "card[cvc]=737&user%5Bpassword%5D=hunter&a=1",
        "card[cvc]=[cvv]&user%5Bpassword%5D=[credential]&a=1",
    ),
    ("PGPASSWORD=hunter2x psql", "PGPASSWORD=[credential] psql"),
    (
        "curl -s -u admin:hunter2x https://x.example",
        "curl -s -u admin:[credential] https://x.example",
    ),
    ("CREATE USER bob WITH PASSWORD 'hunter'", "CREATE USER bob WITH PASSWORD '[credential]'"),
    ("The password for admin is Tr0ub4dor&3x", "The password for admin is [credential]"),
    ("with user bob and password hunter22", "with user bob and password [credential]"),
    ("my API key is 9f8e7d6c5b4a39281706f5e4d3c2b1a0", "my API key is [credential]"),
    ("the 3 digits on the back are 737", "the 3 digits on the back are [cvv]"),
    ("What is the CVV?\nUser: 737", "What is the CVV?\nUser: [cvv]"),
    ("安全码737", "安全码[cvv]"),
    ("pay with 4242424242424242", "pay with [card]"),
    ("Cancel my order. 4242 4242 4242 4242", "Cancel my order. [card]"),
    ("my card number is 4242424242424242", "my card number is [card]"),
    ("/v1/cards/4242424242424242/freeze", "/v1/cards/[card]/freeze"),
    (r#"{"number":"4242424242424242"}"#, r#"{"number":"[card]"}"#),
    (r#"{"payment_method_id":"4242424242424242"}"#, r#"{"payment_method_id":"[card]"}"#),
    (r#"{"Card Number": "4242424242424241"}"#, r#"{"Card Number": "[card]"}"#),
    ("4242 4242 4242 4242 12/28 737.", "[card] 12/28 [cvv]."),
    ("４２４２４２４２４２４２４２４２", "[card]"),
    (r#"{"cvv_code": 737, "pin": "9931"}"#, r#"{"cvv_code": "[cvv]", "pin": "[credential]"}"#),
    ("my PIN is 4821", "my PIN is [credential]"),
    ("<wsse:Password>hunter</wsse:Password>", "<wsse:Password>[credential]</wsse:Password>"),
    ("Set my password to Xy12!abc.", "Set my password to [credential]."),
    ("DB_PASSWORD=hunter", "DB_PASSWORD=[credential]"),
    ("the token: a81Hs7Kq0", "the token: [credential]"),
    ("with sk_test_EXAMPLE01", "with [credential]"),
    ("/maps?key=A1b2C3d4E5f6G7&q=1", "/maps?key=[credential]&q=1"),
    ("sv=2024&sig=q8Zr%2BT0pXk1Lm9w%3D", "sv=2024&sig=[credential]"),
    ("/bot7000000001:AAEXAMPLEEXAMPLEEXAMPLEEXAMPLE00000/send", "/bot7000000001:[credential]/send"),
    ("/services/T0000/B0000/XXXXXXXXXXXX0001", "/services/T0000/B0000/[credential]"),
    ("/api/webhooks/123/EXAMPLE-example_EXAMPLE0", "/api/webhooks/123/[credential]"),
    ("redis://:hunter2@cache", "redis://:[credential]@cache"),
];

#[test]
fn ingest_removes_cards_codes_and_credentials() {
    for (text, expected) in SECRETS {
        assert_eq!(at_ingest().text(text), expected);
        assert_eq!(at_ingest().text(expected), expected);
    }
}

#[test]
fn ingest_loses_nothing_else() {
    for text in [
        r#"{"order_id": "4242424242424242", "trackingNumber": 5555555555554444}"#,
        "Refund order 4242424242424242, invoice no 5555555555554444 and ORD-4111111111111111",
        "POST /orders/4242424242424242/refunds?booking=5555555555554444",
        "UPDATE users SET password = $1, token = ? WHERE id = 4242424242424242",
        r#"{"token": "USDC", "authorization": "auth_1Nx7", "next_page_token": "a81Hs7Kq0"}"#,
        r#"{"token": "tok_visa", "authorization": "0VF52814937998046", "pwd": "/home/app"}"#,
        r#"{"password": {"type": "string"}, "secret": false, "cookie": "chocolate chip", "pin": 13}"#,
        r#"[{"content":"Please enter your password:"},{"content":"no"}]"#,
        "Reset your password: click the link. The password is 8-12 characters long.",
        "The CVV failed and the amount is 250. Bearer bonds. PIN code 560001",
        "Refund orders 4532015112830366 and 5555555555554444, /v19.0/4532015112830366/messages, EAN 4222222222222",
        r#"{"token": "EC-8AB12345678901234", "errors": {"password": ["is too short"]}, "credentials": ["MD", "PhD"]}"#,
        r#"api_key = os.environ["OPENAI_API_KEY"] for ?key=invoices/2026/INV-20441a9f.pdf"#,
        "Send the new password to ann@example.org",
        "GET /files?key=invoices/2026-03.pdf of sk-translation-bundle-main",
    ] {
        assert_eq!(at_ingest().text(text), text);
    }
}

#[test]
fn the_quick_test_passes_over_nothing_that_the_full_one_finds() {
    // A kind without cues turns the quick test off.
    let kinds = ["card", "cvv", "credential", "iban"].map(str::to_owned);
    let thorough = Masker::only(&Config::default(), &kinds, "").unwrap();
    let spoil: [fn(&str) -> String; 6] = [
        str::to_owned,
        str::to_uppercase,
        |text| Json::from(format!("a\n{text}")).to_string(),
        |text| text.replace(' ', "\u{a0}"),
        |text| text.replace(' ', "%20"),
        |text| {
            percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
                .to_string()
        },
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let quick = at_ingest();
    let more = ["Bearer abc.def-ghi123", "security code: 1234", "AKIAEXAMPLE000000001", "x 1"];
    let texts: Vec<&str> = SECRETS.iter().map(|(text, _)| *text).chain(more).collect();
    for _ in 0..2_000 {
        let mut text = texts[random.usize(..texts.len())].to_owned();
        for _ in 0..2 {
            text = spoil[random.usize(..spoil.len())](&text);
        }
        text.insert_str(0, &"a b ".repeat(random.usize(..300)));
        text += &" c".repeat(random.usize(..100));
        assert_eq!(quick.text(&text), thorough.text(&text));
    }
}

#[test]
fn a_card_has_one_tag_however_it_is_written_and_only_under_one_key() {
    let tag = |key, card| at_ingest().tagging([key; 32]).text(card).into_owned();
    assert_eq!(tag(1, "4242424242424242"), tag(1, "4242 4242 4242 4242"));
    assert_ne!(tag(1, "4242424242424242"), tag(1, "5555555555554444"));
    assert_ne!(tag(1, "4242424242424242"), tag(2, "4242424242424242"));
    assert!(!may_look_alike(&tag(1, "4242424242424242")) && may_look_alike("[email]"));
}

#[test]
fn what_is_an_id_or_a_secret_in_one_place_is_one_in_all() {
    let sent = json!(["for 4242424242424242, use Xy12abc", {"order": 4_242_424_242_424_242_u64, "password": "Xy12abc"}]);
    assert_eq!(together(&at_ingest(), sent)[0], "for 4242424242424242, use [credential]");
}

#[test]
fn personal_data_is_hidden_in_fields_of_any_spelling() {
    for (name, value, kind) in [
        ("FirstName", "Jordan", "name"),
        ("card-holder-name", "J SAMPLEMAN", "name"),
        ("Date of Birth", "2 July 1984", "birthdate"),
        ("user.DOB", "02/07/1984", "birthdate"),
        ("SSN", "219099999", "identity"),
        ("driversLicenceNo", "D1234567", "identity"),
        ("passport", "C01X00T47", "identity"),
        ("bankAccountNumber", "000123456789", "account"),
        ("addressLine1", "Musterstrasse 17", "address"),
        ("Straße", "Am Markt 3", "address"),
        ("x-forwarded-for", "10.1.2.3", "ip"),
        ("otp_code", "493817", "secret"),
    ] {
        let shown = masked(&json!({name: value}).to_string());
        assert_eq!(shown, json!({name: format!("[{kind} 1]")}).to_string());
    }
    let others = r#"{"name": "Blue Shirt", "tool_name": "refund", "server.address": "10.1.2.3",
        "account_id": "ACC-1001", "address": {"type": "string"}, "agent": "Chrome/120.0.0.0"}"#;
    assert_eq!(masked(others), others);
}

#[test]
fn personal_data_with_a_fixed_form_is_hidden_in_prose() {
    for (text, expected) in [
        ("219-09-9999, AB 12 34 56 C or 12345678Z", "[identity 1], [identity 2] or [identity 3]"),
        ("my passport number is 999000006.", "my passport number is [identity 1]."),
        ("Account 12345678 sort code 20-00-00", "Account [account 1] sort code [account 2]"),
        ("I'm Erika Example, born 14 March 1961", "I'm [name 1], born [birthdate 1]"),
        ("to 42 Example Street, Apt 3B, Springfield, IL 62704.", "to [address 1]."),
        ("from 198.51.100.23 or 2001:db8::17", "from [ip 1] or [ip 2]"),
        ("the one-time code is 493817", "the one-time code is [secret 1]"),
        ("/hooks/a81Hs7Kq0a81Hs7Kq0a81Hs7", "/hooks/[secret 1]"),
    ] {
        assert_eq!(masked(text), expected);
    }
}

#[test]
fn a_labelled_value_is_hidden_wherever_else_it_stands() {
    let record =
        json!({"customer": {"name": "Will Sampleman"}, "zip": "10827", "tax_id": "12-3456789"});
    let reply = "Will, we will tell SAMPLEMAN in 10827 about 123456789, ORD-10827 and 10827.50";
    let shown = together(
        &Masker::for_display(&Config::default()).unwrap(),
        json!([record.to_string(), reply]),
    );
    assert_eq!(
        shown[1],
        "[name 2], we will tell [name 3] in [address 1] about [identity 1], ORD-10827 and 10827.50"
    );
}

#[test]
fn a_code_is_known_by_the_question_before_it() {
    let display = Masker::for_display(&Config::default()).unwrap().bare();
    for (question, answer, expected) in [
        ("What are the three digits on the back of your card?", "It's 829", "It's [cvv]"),
        ("Please enter the 6-digit code that we sent.", "493 817", "[secret]"),
        ("What is your mother's maiden name?", "It's Miller.", "It's [secret]."),
        ("What is your password?", "hunter22", "[credential]"),
        ("And your date of birth?", "July 2, 1984", "[birthdate]"),
        ("What is the CVV?", "No, just refund 829 EUR", "No, just refund 829 EUR"),
        ("Never share your CVV. How much should I refund?", "250", "250"),
        ("Which account do you need the password reset for?", "jsmith42", "jsmith42"),
        ("I sent a code to your phone. Please read it to me.", "482913", "[secret]"),
        ("Your full name and date of birth?", "Ann Whitlock, 02/01/1980", "[name], [birthdate]"),
        ("How many do you want?", "829", "829"),
    ] {
        let turns = json!([{"role": "assistant", "content": question}, {"role": "user", "content": answer}]);
        assert_eq!(together(&display, turns)[1]["content"], expected, "{question}");
    }
    // Ingest saw the question in one span, and not in the other.
    assert_eq!(together(&display, json!(["It's [cvv]", "It's 829"]))[1], "It's [cvv]");
}

#[test]
fn a_label_counts_where_it_stands_apart_from_its_value() {
    let display = Masker::for_display(&Config::default()).unwrap();
    for (masker, data, hidden) in [
        (&at_ingest(), json!({"name": "DB_PASSWORD", "value": "hunter22"}), "hunter22"),
        (&at_ingest(), json!({"selector": "#password", "text": "hunter22"}), "hunter22"),
        (&at_ingest(), json!([["x-api-key", "9f8e7d6c5b4a"]]), "9f8e"),
        (&at_ingest(), json!({"number": "4111111111111111", "exp": "12/28", "code": "737"}), "737"),
        (&at_ingest(), json!({"account_number": "4111111111111111", "expiry": "12/28"}), "4111"),
        (
            &at_ingest(),
            json!("INSERT INTO cards (pan, cvv) VALUES ('4111111111111111', '737')"),
            "737",
        ),
        (&at_ingest(), json!("name,cvv\nAnn,737"), "737"),
        (&display, json!({"passport": {"number": "X1234567"}}), "X1234567"),
        (&display, json!({"label": "Date of birth", "value": "1980-02-01"}), "1980"),
        (&display, json!("| Last name | SSN |\n|--|--|\n| Whitlock | 123456789 |"), "Whitlock"),
        (&display, json!({"columns": ["dob"], "rows": [["1980-02-01"]]}), "1980"),
        (&display, json!({"name": [{"family": "Whitlock", "given": ["Ann"]}]}), "Whitlock"),
        (&display, json!({"SSN__c": "123456789", "payee": "Ann Whitlock"}), "Whitlock"),
        (&display, json!("- **Name:** Ann Whitlock\n- **Passport**: X1234567"), "Whitlock"),
        (&display, json!("User(id=7, name='Ann Whitlock', email='a@example.com')"), "Whitlock"),
        (&display, json!("<u><name>Ann Whitlock</name><phone>1</phone></u>"), "Whitlock"),
        (&display, json!("- user_id: u-1\n  name: Ann Whitlock"), "Whitlock"),
        (&display, json!("name,plan,email\nAnn Whitlock,gold,a@example.com"), "Whitlock"),
        (&display, json!({"Name": "Ann Whitlock", "Email": "a@example.com"}), "Whitlock"),
        (&display, json!({"reporter": {"name": "Ann Whitlock"}}), "Whitlock"),
        (&display, json!("BEGIN:VCARD\nFN:Ann Whitlock\nEND:VCARD"), "Whitlock"),
        (&display, json!("Please refund it. — Zoë Müller"), "Müller"),
    ] {
        let masked = together(masker, data).to_string();
        assert!(!masked.contains(hidden), "{masked}");
    }
    for (masker, data) in [
        (
            &at_ingest(),
            json!({"order_ids": ["4532015112830366"], "orders": [{"number": "5555555555554444"}]}),
        ),
        (&at_ingest(), json!("order_id,total\n4532015112830366,20")),
        (&display, json!("Reservation DF89BM is a round-trip flight in basic economy")),
        (&display, json!("Item(name='Desk Lamp', sku='L-1')\nuser_id,name,price\n7,Desk Lamp,20")),
        (&display, json!("Items:\n- Name: Desk Lamp\n- Price: 20\nRefund 2 Hard Drive units")),
    ] {
        assert_eq!(together(masker, data.clone()), data);
    }
    let same_by_chance = together(
        &display,
        json!({"zip": "10001", "amount": 10001, "last_name": "Price", "price": 1}),
    );
    assert_eq!((&same_by_chance["amount"], &same_by_chance["price"]), (&json!(10001), &json!(1)));
}
