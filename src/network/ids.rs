//! Names of agents, observers and channels.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use super::serde_as_text;

const MAX_ID_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum BadId {
    #[error("a name must have 1 to {MAX_ID_BYTES} bytes, not {0}")]
    Length(usize),
    #[error("`{0}` is not a channel id; write CALLER:AGENT")]
    NotAChannel(String),
}

/// Compares and hashes as its text does. Names are the keys of every map, so their first bytes are
/// kept at hand, and most comparisons need not follow the pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Name {
    head: [u64; 2],
    text: Arc<str>,
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
        let head =
            [0, 8].map(|start| u64::from_be_bytes(std::array::from_fn(|at| byte(start + at))));
        Self { head, text: text.into() }
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        let lengths = [self.text.len(), other.text.len()];
        (self.head[0], self.head[1]).cmp(&(other.head[0], other.head[1])).then_with(
            || match lengths {
                [..=16, ..=16] => lengths[0].cmp(&lengths[1]),
                _ => self.text.cmp(&other.text),
            },
        )
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Name);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0.text
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                match text.len() {
                    1..=MAX_ID_BYTES => Ok(Self(text.into())),
                    length => Err(BadId::Length(length)),
                }
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                self.as_str()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(self.as_str())
            }
        }

        serde_as_text!($name);
    };
}

name!(
    /// An agent, an MCP server or a caller.
    AgentId
);
name!(
    /// A microglial observer, or another process of a cluster.
    ObserverId
);

impl ObserverId {
    const VACANT: &str = "(vacant)";

    /// Stands in a seat that no process holds. None can have this name.
    pub fn vacant() -> Self {
        Self(Self::VACANT.into())
    }

    pub fn is_vacant(&self) -> bool {
        self.as_str() == Self::VACANT
    }

    pub fn numbered(number: u32) -> Self {
        Self(format!("observer-{number}").as_str().into())
    }
}

impl AgentId {
    const ANONYMOUS: &str = "anonymous";

    /// The one source that stands for every caller without a token.
    pub fn anonymous() -> Self {
        Self(Self::ANONYMOUS.into())
    }

    /// The operation under which a shared model's replies to this caller are compared.
    pub fn to_model_operation(&self) -> String {
        format!("for {self}")
    }

    pub fn is_anonymous(&self) -> bool {
        self.as_str() == Self::ANONYMOUS
    }
}

/// The calls from one agent to another, written `CALLER:AGENT` so that a shell needs no quotes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId {
    pub source: AgentId,
    pub target: AgentId,
}

impl ChannelId {
    pub fn ends(&self) -> [&AgentId; 2] {
        [&self.source, &self.target]
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An id may be a URL or a URN, so its own colons are escaped.
        let [source, target] =
            self.ends().map(|end| end.as_str().replace('%', "%25").replace(':', "%3A"));
        write!(out, "{source}:{target}")
    }
}

impl FromStr for ChannelId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let (source, target) =
            text.split_once(':').ok_or_else(|| BadId::NotAChannel(text.into()))?;
        let end = |end: &str| end.replace("%3A", ":").replace("%25", "%").parse();
        Ok(Self { source: end(source)?, target: end(target)? })
    }
}

serde_as_text!(ChannelId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_ordered_as_their_text_is() {
        let long = "sixteen-letters-";
        let texts = [
            "a",
            "a\0",
            "ab",
            "é",
            long,
            &format!("{long}\0"),
            &format!("{long}a"),
            &format!("{long}b"),
        ];
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (*a, *b))) {
            assert_eq!(Name::from(a).cmp(&Name::from(b)), a.cmp(b), "{a:?} {b:?}");
        }
    }

    #[test]
    fn a_channel_id_survives_colons_and_escapes_in_its_ends() {
        let id =
            ChannelId { source: "urn:a%3A".parse().unwrap(), target: "b:%25".parse().unwrap() };
        assert_eq!(id.to_string().parse::<ChannelId>().unwrap(), id);
    }
}
