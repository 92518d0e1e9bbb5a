//! What an agent says of its own skills, under the Yathartha extension. None of it is a
//! measurement, so it has a type of its own and never enters a surface (PBR-2).

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::card;
use crate::network::Share;

pub const URI: &str = "https://ravikiran438.github.io/pratyahara-nerve/extensions/yathartha/v1";
const MAX_CLAIMS: usize = 100;
const MAX_DEPTH: u32 = 6;
const MAX_NAME_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub region_id: String,
    pub covered: bool,
    pub aggregate_score: Option<Share>,
}

/// Adds the link beside whatever the agent itself says there. The card must have a list of
/// extensions. Embedding the documents would change the digest of the card that they name.
pub fn link_attestations(card: &mut Value, link: Value) {
    let Some(all) = card["capabilities"]["extensions"].as_array_mut() else { return };
    let own = all.extract_if(.., |entry| entry["uri"] == URI).last();
    let description = "What it has been measured to do, signed by a prober.";
    let mut entry =
        own.unwrap_or_else(|| json!({"uri": URI, "description": description, "required": false}));
    if !entry["params"].is_object() {
        entry["params"] = json!({});
    }
    entry["params"]["attestations"] = link;
    all.push(entry);
}

/// The results in an agent's card or MCP greeting. The extension leaves the shape of its
/// parameters open, so they are taken wherever they stand in it.
pub fn claims_in(introduction: &Value) -> Vec<Claim> {
    fn search(value: &Value, depth: u32, found: &mut Vec<Claim>) {
        if found.len() == MAX_CLAIMS || depth > MAX_DEPTH {
            return;
        }
        match (value, Claim::deserialize(value)) {
            (Value::Object(_), Ok(claim)) if claim.region_id.len() <= MAX_NAME_BYTES => {
                found.push(claim)
            }
            (Value::Object(fields), _) => fields.values().for_each(|v| search(v, depth + 1, found)),
            (Value::Array(all), _) => all.iter().for_each(|v| search(v, depth + 1, found)),
            _ => {}
        }
    }
    let in_greeting = &introduction["result"]["capabilities"]["experimental"][URI];
    let mut found = Vec::new();
    search(card::extension(introduction, URI).unwrap_or(in_greeting), 0, &mut found);
    found
}
