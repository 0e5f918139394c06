//! What a call says of the means by which its money moves, and so of the ledger that would have it.

use crate::text::words;

/// Providers, and ways of paying that pass no provider, each as its words are written together.
const MEANS: &str = "stripe adyen paypal square shopify braintree klarna mollie razorpay worldpay \
    venmo storecredit giftcard voucher wallet";

/// The first that a tool's name, or its arguments, speak of.
pub fn named_in(text: &str) -> Option<&'static str> {
    let words = words(text);
    let pairs = words.windows(2).map(<[String]>::concat);
    let mut phrases = words.iter().cloned().chain(pairs);
    phrases.find_map(|phrase| MEANS.split(' ').find(|means| *means == phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_means_is_known_however_it_is_spelt() {
        let texts = ["PayPalRefund", "stripe_create_refund", r#"{"to":"store_credit"}"#, "refund"];
        assert_eq!(
            texts.map(named_in),
            [Some("paypal"), Some("stripe"), Some("storecredit"), None]
        );
    }
}
