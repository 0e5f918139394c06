//! What a column of a ledger file can hold, and the headers that usually say so.

use unicode_normalization::UnicodeNormalization;

use crate::text::{named, words};

/// Makes [`Column`] and [`HEADERS`] from one table.
macro_rules! columns {
    ($($variant:ident = $name:literal: $headers:literal,)+) => {
        named! {
            /// What a column of a ledger file holds.
            Column { $($variant = $name),+ }
        }

        /// Each column with its name and its usual headers.
        const HEADERS: &[(Column, &str, &str)] = &[$((Column::$variant, $name, $headers)),+];
    };
}

// Each column's name for `--map`, and then its usual headers, the most telling first, in small
// letters and without spaces. An entry here is all that a column needs to be recognised, mapped and listed in the help.
columns! {
    Id = "id":
        "entryid ledgerentryid ledgerid id entry entryno entrynumber transactionid txnid txid transactionno \
         transactionnumber transactionref transactionreference refundid chargeid paymentid recordid belegnummer",
    CorrelationId = "correlation_id":
        "correlationid xcorrelationid correlation corrid agentrunid runid requestid",
    Kind = "kind":
        "kind entrykind entrytype transactiontype txntype type operation action category art typ",
    Subject = "subject":
        "subject subjectid orderid order orderno ordernumber orderref orderreference bookingid booking bookingref \
         bookingreference reservationid invoiceid invoice invoiceno invoicenumber merchantreference reference ref \
         bestellnummer",
    Amount = "amount":
        "amount amountcents amountincents amountminor amountminorunits amountinminorunits amountvalue amt value \
         total sum transactionamount refundamount totalamount gross grossamount betrag montant importe",
    Currency = "currency":
        "currency currencycode ccy curr cur amountcurrency währung devise moneda",
    State = "state":
        "state status entrystate entrystatus transactionstatus paymentstatus outcome result",
    Key = "idempotency_key":
        "idempotencykey idempotency idempotencyid idemkey dedupekey dedupkey key",
    Time = "time":
        "updatedat updated lastupdated modifiedat timestamp datetime time createdat created createdon creationtime \
         postedat posted processedat bookedat occurredat transactiontime ts when at zeitpunkt",
    Date = "date":
        "date transactiondate createddate creationdate datecreated postingdate posteddate bookingdate entrydate valuedate datum",
    Zone = "zone": "zone timezone tz zeitzone",
    Debit = "debit": "debit debitamount moneyout paidout soll",
    Credit = "credit": "credit creditamount moneyin paidin haben",
    References = "references":
        "references sourceid source paymentintentid paymentintent pspreference providerid providerref \
         providerreference externalid externalref externalreference endtoendid",
    Description = "description": "description memo narrative purpose verwendungszweck",
    Refunded = "total_refunded": "totalrefunded",
    RefundedTime = "last_refunded": "lastrefunded",
}

impl std::str::FromStr for Column {
    type Err = String;

    /// By its name, or by any of its usual headers.
    fn from_str(name: &str) -> Result<Self, String> {
        let named = HEADERS.iter().find(|(_, _, headers)| {
            headers.split(' ').any(|header| header == words(name).concat())
        });
        let names = || HEADERS.iter().map(|(_, name, _)| *name).collect::<Vec<_>>().join(", ");
        named
            .map(|(column, ..)| *column)
            .ok_or_else(|| format!("`{name}` is not one of {}", names()))
    }
}

/// The column that a header names and how tellingly, whatever its case, spacing, unit or prefix.
pub(super) fn meaning(header: &str) -> Option<(Column, usize)> {
    let header = header.replace('#', " no");
    let bare = header.split(['(', '[']).next().unwrap_or_default();
    let mut named = words(bare);
    named.pop_if(|last| {
        last == "utc" || (super::amounts::is_currency_code(&last.to_uppercase()) && bare.len() > 3)
    });
    let own = named.concat();
    let unprefixed = bare
        .rsplit_once('.')
        .filter(|(prefix, _)| ["metadata", "ledger", "data"].contains(prefix))
        .map(|(_, last)| words(last).concat());
    let usual = HEADERS.iter().find_map(|(column, _, headers)| {
        Some((
            *column,
            headers
                .split(' ')
                .position(|known| known == own || Some(known) == unprefixed.as_deref())?,
        ))
    });
    let names_a_kind = |word| crate::analysis::Lexicon::default().names_a_kind(word);
    // `Refund Status`, `Settlement Amount`.
    usual.or_else(|| match &named[..] {
        [_, last] if last == "status" => Some((Column::State, usize::MAX)),
        [of, last] if last == "state" && names_a_kind(of) => Some((Column::State, usize::MAX)),
        [of, last] if last == "amount" && (of == "settlement" || names_a_kind(of)) => {
            Some((Column::Amount, usize::MAX))
        }
        _ => None,
    })
}

/// Whether a header that is not known speaks of money, as `Gross Debit (GC)` does.
pub(super) fn speaks_of_money(header: &str) -> bool {
    const WORDS: &str =
        "amount amt gross net debit credit cents betrag brutto netto montant importe";
    let is_money = |word: &String| WORDS.split(' ').any(|known| known == word);
    let words = words(header);
    words.iter().any(is_money)
        && !words.iter().any(|word| ["card", "id", "note"].contains(&word.as_str()))
}

/// A header as it is compared, whatever its case and spacing.
pub(super) fn plain(header: &str) -> String {
    words(&composed(header)).concat()
}

/// A word as it is matched with a pattern, however its accents and spaces were typed.
pub(super) fn folded(word: &str) -> String {
    composed(word).to_lowercase()
}

fn composed(text: &str) -> String {
    text.nfkc().collect()
}
