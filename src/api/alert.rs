//! One alert in full, with the decrypted canary that only the `operate` role may read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::network::{Alert, CanaryExample};
use crate::support::{Cipher, DecryptError};

/// The most of each text that an excerpt holds.
const MAX_EXCERPT_BYTES: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlertDetail {
    #[serde(flatten)]
    pub alert: Alert,
    /// Null unless the token has the `operate` role, the alert is firing, and nerve has sent the
    /// agent a canary round for it.
    pub canary_example: Option<CanaryComparison>,
}

/// A canary's request, with the agent's reference reply and its latest reply, as plaintext.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CanaryComparison {
    pub operation: Option<String>,
    pub request: String,
    pub reference: String,
    pub present: String,
}

impl CanaryComparison {
    pub fn decrypt(example: CanaryExample, cipher: &Cipher) -> Result<Self, DecryptError> {
        Ok(Self {
            request: cipher.decrypt_text(&example.input)?,
            reference: cipher.decrypt_text(&example.reference)?,
            present: cipher.decrypt_text(&example.present)?,
            operation: example.operation,
        })
    }

    /// Returns a copy of bounded size in which both replies start at most `context_chars` before
    /// their first difference, so that a display that truncates them still shows it.
    pub fn make_excerpt(&self, context_chars: usize) -> Self {
        let pairs = self.reference.chars().zip(self.present.chars());
        let common_chars = pairs.take_while(|(reference, present)| reference == present).count();
        let skipped_chars = match self.reference == self.present {
            true => 0,
            false => common_chars.saturating_sub(context_chars),
        };
        let start = self.reference.chars().take(skipped_chars).map(char::len_utf8).sum();
        Self {
            operation: self.operation.clone(),
            request: slice_text(&self.request, 0),
            reference: slice_text(&self.reference, start),
            present: slice_text(&self.present, start),
        }
    }

    /// The request, after the name of its operation if it has one.
    pub fn format_request(&self) -> String {
        match &self.operation {
            Some(operation) => format!("{operation} {}", self.request),
            None => self.request.clone(),
        }
    }
}

/// Up to `MAX_EXCERPT_BYTES` from the byte offset `start`, with an ellipsis for each omitted end.
fn slice_text(text: &str, start: usize) -> String {
    let end = text.floor_char_boundary(start + MAX_EXCERPT_BYTES);
    let [before, after] =
        [start > 0, end < text.len()].map(|is_omitted| if is_omitted { "…" } else { "" });
    format!("{before}{}{after}", &text[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt_replies(reference: &str, present: &str) -> [String; 2] {
        let comparison = CanaryComparison {
            operation: None,
            request: String::new(),
            reference: reference.into(),
            present: present.into(),
        };
        let excerpt = comparison.make_excerpt(4);
        [excerpt.reference, excerpt.present]
    }

    #[test]
    fn excerpt_starts_near_first_difference() {
        assert_eq!(excerpt_replies("価格は 100 円", "価格は 100 円!"), ["…00 円", "…00 円!"]);
    }

    #[test]
    fn equal_replies_keep_their_start() {
        assert_eq!(excerpt_replies("It costs 100", "It costs 100"), ["It costs 100"; 2]);
    }

    #[test]
    fn excerpt_is_bounded() {
        let [reference, _] = excerpt_replies(&"価".repeat(100_000), "");
        assert!(reference.len() <= MAX_EXCERPT_BYTES + "…".len() && reference.ends_with('…'));
    }
}
