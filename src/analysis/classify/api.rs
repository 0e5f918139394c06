//! Packs: what is known of particular APIs. The built-in ones are the files in `apis/`, and
//! `[[api]]` in the settings adds more in the same form.

use std::sync::LazyLock;

use serde_json::Value;

use super::path::follow;
use crate::analysis::actions::Action;
use crate::analysis::lexicon::normal_kind;
use crate::analysis::observe::http::Http;
use crate::config::{Api, ApiOperation, Pointer};
use crate::model::{Amount, minor_digits};
use crate::text::fits;

static BUILT_IN: LazyLock<[Api; 4]> = LazyLock::new(|| {
    [
        include_str!("apis/stripe.toml"),
        include_str!("apis/square.toml"),
        include_str!("apis/adyen.toml"),
        include_str!("apis/paypal.toml"),
    ]
    .map(|pack| toml::from_str(pack).expect("the packs are tested"))
});

/// The decimals of a currency's minor unit as a vendor counts it, which is not always as ISO does.
pub fn minor_digits_of(vendor: &str, currency: Option<&str>) -> u32 {
    let own =
        BUILT_IN.iter().find(|api| api.name == vendor).and_then(|api| api.decimals.get(currency?));
    own.copied().unwrap_or_else(|| minor_digits(currency))
}

/// The user's packs, and then the built-in ones.
#[derive(Clone, Copy)]
pub struct Packs<'c>(pub &'c [Api]);

/// An operation of a known API.
#[derive(Clone, Copy)]
pub struct Known<'c> {
    pub api: &'c Api,
    pub operation: &'c ApiOperation,
}

impl<'c> Packs<'c> {
    fn all(self) -> impl Iterator<Item = Known<'c>> {
        let apis = self.0.iter().chain(BUILT_IN.iter());
        apis.flat_map(|api| api.operation.iter().map(move |operation| Known { api, operation }))
    }

    /// The operation that a request is, by its host and route.
    pub fn by_host(self, http: &Http) -> Option<Known<'c>> {
        let host = http.host.as_deref()?.split(':').next()?.to_lowercase();
        let mut hosted = self.all().filter(|it| it.api.hosts.iter().any(|own| fits(own, &host)));
        hosted.find(|known| known.takes(http))
    }

    /// The operation that an action asks for where no host says so, as behind a proxy or with no
    /// HTTP spans. Its arguments or its result must then be that API's own.
    pub fn by_content(self, action: &Action, http: Option<&Http>, kind: &str) -> Option<Known<'c>> {
        let is_its_own =
            |known: &Known| known.is_passed_through(action) || known.made_the_id(action);
        let by_route = self.all().filter(|known| http.is_some_and(|http| known.takes(http)));
        let by_kind = self.all().filter(|known| known.kind().as_deref() == Some(kind));
        by_route.chain(by_kind).find(is_its_own)
    }
}

impl Known<'_> {
    pub fn kind(&self) -> Option<String> {
        self.operation.kind.as_deref().map(normal_kind)
    }

    fn takes(&self, http: &Http) -> bool {
        let request = format!("{} {}", http.method.to_uppercase(), http.path.trim_end_matches('/'));
        self.operation.routes.iter().any(|route| fits(route, &request))
    }

    /// Whether the tool's arguments are the API's own, and so in its units.
    pub fn is_passed_through(&self, action: &Action) -> bool {
        let has_mark = |body: &Value| self.api.marks.iter().any(|mark| body.get(mark).is_some());
        bodies(&action.params).any(has_mark)
    }

    fn made_the_id(&self, action: &Action) -> bool {
        /// A short id with the same start may be anybody's.
        const SHORTEST_ID: usize = 12;
        let prefixes = &self.operation.id_prefixes;
        let id = in_result(&self.api.id, action).filter(|id| id.len() >= SHORTEST_ID);
        id.is_some_and(|id| prefixes.iter().any(|prefix| id.starts_with(prefix)))
    }

    /// One of the API's numbers in whole units. `None` if that depends on an unknown currency.
    pub fn in_whole_units(&self, number: Amount, currency: Option<&str>) -> Option<Amount> {
        if !self.api.minor_units || !number.is_integer() {
            return Some(number);
        }
        let own = self.api.decimals.get(currency?).copied();
        Some(number.shifted(own.unwrap_or_else(|| minor_digits(currency))))
    }
}

/// A value and the objects directly in it, since tools wrap an API's bodies in many ways.
fn bodies(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    std::iter::once(value).chain(members.filter(|member| member.is_object()))
}

/// The first value that those of `pointers` which are fixed, or lead into the arguments, give.
pub fn in_arguments(pointers: &[Pointer], action: &Action) -> Option<String> {
    pointers.iter().find_map(|pointer| match pointer {
        Pointer::Params(path) => bodies(&action.params).find_map(|body| follow(body, path)),
        Pointer::Fixed(value) => Some(value.clone()),
        Pointer::Result(_) => None,
    })
}

/// The first value that those of `pointers` which lead into the result give.
pub fn in_result(pointers: &[Pointer], action: &Action) -> Option<String> {
    pointers.iter().find_map(|pointer| match pointer {
        Pointer::Result(path) => bodies(action.payload()).find_map(|body| follow(body, path)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(host: &str, path: &str) -> Option<Known<'static>> {
        let (method, host, path) = ("POST".to_owned(), Some(host.to_owned()), path.to_owned());
        Packs(&[]).by_host(&Http { method, host, path, status: None })
    }

    #[test]
    fn routes_name_their_effects() {
        for (host, path, kind) in [
            ("api.stripe.com:443", "/v1/refunds", Some("refund")),
            ("api.stripe.com", "/v1/payment_intents/pi_1/cancel", Some("cancellation")),
            ("api.stripe.com", "/v1/payment_methods", None),
            ("connect.squareup.com", "/v2/payments", Some("payment")),
            ("checkout-test.adyen.com", "/v71/payments/P1/refunds", Some("refund")),
            ("a-b-checkout-live.adyenpayments.com", "/checkout/v71/paymentMethods", None),
            ("api-m.paypal.com", "/v2/payments/captures/C1/refund", Some("refund")),
            ("api-m.paypal.com", "/v1/oauth2/token", None),
        ] {
            assert_eq!(known(host, path).unwrap().kind().as_deref(), kind, "{host}{path}");
        }
        assert!(known("api.stripe.com.example", "/v1/refunds").is_none());
    }

    #[test]
    fn units_follow_iso_4217_unless_the_api_has_its_own() {
        let stripe = known("api.stripe.com", "/v1/refunds").unwrap();
        let adyen = known("checkout-test.adyen.com", "/v71/payments").unwrap();
        let paypal = known("api-m.paypal.com", "/v2/payments/captures/C/refund").unwrap();
        for (known, currency, expected) in [
            (stripe, Some("EUR"), Some("25")),
            (stripe, Some("JPY"), Some("2500")),
            (stripe, Some("KWD"), Some("2.5")),
            (stripe, Some("ISK"), Some("25")),
            (stripe, None, None),
            (adyen, Some("IDR"), Some("2500")),
            (paypal, None, Some("2500")),
        ] {
            let amount = known.in_whole_units(Amount::parse("2500").unwrap(), currency);
            assert_eq!(amount.map(Amount::normal).as_deref(), expected, "{currency:?}");
        }
    }
}
