//! The settings that name outsiders who sign the checkpoints, and the log's name towards them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// One witness.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// Its submission prefix, without `/add-checkpoint`.
    pub url: String,
    /// Its Ed25519 key, as `name+id+key`.
    pub key: String,
}

/// The authority that timestamps the checkpoints, by RFC 3161.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Timestamps {
    pub url: String,
    /// A PEM file with its certificate, or with that of whoever certifies it. A relative path
    /// starts at the settings' folder.
    pub ca: PathBuf,
}

/// The first line of a log's checkpoints, which is also the name of its keys.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct LogOrigin(pub String);

impl TryFrom<String> for LogOrigin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const MOST_BYTES: usize = 255;
        let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'+');
        if !is_plain || !(1..=MOST_BYTES).contains(&text.len()) {
            return Err(format!(
                "an origin, such as example.com/agents, has 1 to {MOST_BYTES} ASCII characters, with no space or +"
            ));
        }
        Ok(Self(text))
    }
}
