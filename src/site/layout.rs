//! The names of a site's files. A reader works them all out from the log, so there is no index.

use crate::network::{AgentId, Digest, from_hex, to_hex};

pub const CHECKPOINT: &str = "checkpoint";
pub const LOG: &str = "log.jsonl";
pub const KEYS: &str = "jwks.json";
pub const PAGE: &str = "index.html";
pub const SURFACE: &str = "surface.json";
pub(super) const AGENTS: &str = "agents";
pub(super) const RESULTS: &str = "results";
pub(super) const BATTERIES: &str = "batteries";

const MAX_PLAIN_BYTES: usize = 64;

pub fn page(agent: &AgentId) -> String {
    format!("{AGENTS}/{}/{PAGE}", slug(agent.as_str()))
}

pub fn surface(agent: &AgentId) -> String {
    format!("{AGENTS}/{}/{SURFACE}", slug(agent.as_str()))
}

pub fn result(statement: Digest) -> String {
    format!("{RESULTS}/{}.json", to_hex(statement.bytes()))
}

pub fn battery(digest: Digest) -> String {
    format!("{BATTERIES}/{}.json", to_hex(digest.bytes()))
}

/// A name that is safe in a path and a URL, and differs from any other even where case does not count.
pub fn slug(name: &str) -> String {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(is_plain);
    if name.len() <= MAX_PLAIN_BYTES && name.split('-').all(is_word) {
        return name.into();
    }
    let name_in_lowercase = name.to_lowercase();
    let words = name_in_lowercase.split(|c| !u8::try_from(c).is_ok_and(is_plain));
    let mut start = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    start.truncate(MAX_PLAIN_BYTES / 2);
    format!("{start}--{}", to_hex(&Digest::of(name).bytes()[..12]))
}

fn is_plain(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')
}

/// The media type of a file that a site may have. Any other path has none.
pub fn media_type(path: &str) -> Option<&'static str> {
    let is_slug =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| is_plain(byte) || byte == b'-');
    let is_digest = |name: &str| name.strip_suffix(".json").and_then(from_hex::<32>).is_some();
    let file = match path.split('/').collect::<Vec<_>>()[..] {
        [file @ (CHECKPOINT | LOG | KEYS | PAGE)] => file,
        [AGENTS, agent, file @ (PAGE | SURFACE)] if is_slug(agent) => file,
        [RESULTS | BATTERIES, file] if is_digest(file) => file,
        _ => return None,
    };
    Some(match file {
        PAGE => "text/html; charset=utf-8",
        CHECKPOINT | LOG => "text/plain; charset=utf-8",
        _ => "application/json",
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn any_name_stays_inside_the_site_and_apart_from_its_lookalikes(name in "[aA./\\\\%_ é-]{1,70}") {
            prop_assert!(media_type(&surface(&name.parse().unwrap())).is_some());
            for other in [name.to_uppercase(), name.replace('.', "-"), slug(&name)] {
                prop_assert_eq!(slug(&name) == slug(&other), name == other);
            }
        }
    }
}
