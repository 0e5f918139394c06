//! Plain HTTP in both directions, requests to a model, and whom TLS trusts.

mod http;
mod listener;
mod model;
pub mod tls;

pub use http::{Answer, Http, body_value, is_loopback, secret_from};
pub use listener::{Listener, Reply};
pub use model::{CHAT_ROUTE, Chat, ModelEndpoint};
