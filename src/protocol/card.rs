//! Agent Cards in the shapes of A2A 1.0 and 0.3.

use serde_json::{Value, json};

use super::a2a::Version;
use super::{Document, claims, items, labels};
use crate::network::{ChannelId, Digest, Listing};

pub const WELL_KNOWN: &str = "/.well-known/agent-card.json";
/// Older clients still ask for `agent.json`.
pub const NAMES: [&str; 2] = [WELL_KNOWN, "/.well-known/agent.json"];
const JSONRPC: &str = "JSONRPC";
const REST: &str = "HTTP+JSON";

pub fn is_well_known(path: &str) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

pub fn is_card(value: &Value) -> bool {
    value["name"].is_string()
        && (value["supportedInterfaces"].is_array() || value["url"].is_string())
}

/// One way to reach an agent.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub url: String,
    pub version: Version,
    /// HTTP+JSON, and not JSON-RPC.
    pub is_rest: bool,
    pub tenant: Option<String>,
}

/// Those that nerve speaks, in the card's order.
pub fn interfaces(card: &Value) -> Vec<Interface> {
    let read = |entry: &Value, binding_key: &str, version| {
        let binding = entry[binding_key].as_str().unwrap_or(JSONRPC);
        let url = entry["url"].as_str().filter(|_| matches!(binding, JSONRPC | REST))?.into();
        let tenant = entry["tenant"].as_str().filter(|name| !name.is_empty()).map(Into::into);
        Some(Interface { url, version, is_rest: binding == REST, tenant })
    };
    let current = items(&card["supportedInterfaces"]).iter().map(|entry| {
        let is_older = entry["protocolVersion"].as_str().is_some_and(|v| v.starts_with("0."));
        read(entry, "protocolBinding", if is_older { Version::V03 } else { Version::V1 })
    });
    let others = items(&card["additionalInterfaces"]).iter();
    let older = others.map(|entry| read(entry, "transport", Version::V03));
    current.chain([read(card, "preferredTransport", Version::V03)]).chain(older).flatten().collect()
}

/// The card's entry for an extension.
pub fn extension<'a>(card: &'a Value, uri: &str) -> Option<&'a Value> {
    items(&card["capabilities"]["extensions"]).iter().find(|entry| entry["uri"] == uri)
}

/// The credentials that a card asks for, in words. 1.0 wraps each scheme in a key that names it.
pub fn credentials_wanted(card: &Value) -> Vec<String> {
    let describe = |scheme: &Value| {
        let (kind, fields) = match scheme["type"].as_str() {
            Some(kind) => (kind, scheme),
            None => {
                scheme.as_object()?.iter().next().map(|(kind, fields)| (kind.as_str(), fields))?
            }
        };
        match kind.trim_end_matches("SecurityScheme") {
            "apiKey" => {
                let place = fields["in"].as_str().or(fields["location"].as_str())?;
                Some(format!("a key in the {place} {}", fields["name"].as_str()?))
            }
            "http" | "httpAuth" => Some(format!("Authorization: {}", fields["scheme"].as_str()?)),
            "oauth2" | "openIdConnect" => Some("an OAuth token".into()),
            _ => None,
        }
    };
    let schemes = card["securitySchemes"].as_object().into_iter().flat_map(|all| all.values());
    schemes.filter_map(describe).collect()
}

/// A complete card for an agent with one JSON-RPC interface and one skill.
pub fn build(version: Version, name: &str, skill: &str, url: &str) -> Value {
    let mut card = json!({
        "name": name,
        "description": skill,
        "version": "1.0.0",
        "capabilities": {"streaming": false},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": skill, "name": skill, "description": skill, "tags": [skill]}],
    });
    match version {
        Version::V1 => {
            card["supportedInterfaces"] =
                json!([{"url": url, "protocolBinding": JSONRPC, "protocolVersion": "1.0"}]);
        }
        Version::V03 => (card["url"], card["protocolVersion"]) = (url.into(), "0.3.0".into()),
    }
    card
}

/// Points every endpoint at `relocate(url)`, since clients call the URL in the card. An endpoint
/// that cannot be relayed is removed, or it would be a way round the gateway. False if none is left.
pub fn rewrite(card: &mut Value, relocate: impl Fn(&str) -> Option<String>) -> bool {
    let relay = |interface: &mut Value, binding_key: &str| {
        let binding = interface[binding_key].as_str().unwrap_or(JSONRPC);
        let url = interface["url"].as_str().filter(|_| matches!(binding, JSONRPC | REST));
        url.and_then(&relocate).map(|url| interface["url"] = url.into()).is_some()
    };
    for (list, key) in
        [("supportedInterfaces", "protocolBinding"), ("additionalInterfaces", "transport")]
    {
        if let Some(interfaces) = card.get_mut(list).and_then(Value::as_array_mut) {
            interfaces.retain_mut(|interface| relay(interface, key));
        }
    }
    let stranded = card.get("url").is_some() && !relay(card, "preferredTransport");
    let fallback = card["additionalInterfaces"].get(0).cloned();
    let Some(fields) = card.as_object_mut() else { return false };
    // Any edit breaks a signature.
    fields.shift_remove("signatures");
    match fallback {
        Some(interface) if stranded => {
            fields.insert("url".into(), interface["url"].clone());
            fields.insert("preferredTransport".into(), interface["transport"].clone());
        }
        None if stranded => drop(fields.shift_remove("url")),
        _ => {}
    }
    fields.contains_key("url") || !items(&card["supportedInterfaces"]).is_empty()
}

/// The card in an answer to a request for `path`, as a definition to be pinned. An agent may serve
/// each version of the protocol its own card, and each caller its own extended one.
pub fn listing(channel: &ChannelId, path: &str, version: Version, body: &[u8]) -> Option<Listing> {
    let document = Document::parse(body).ok()?;
    let [result, name] = document.root().pick(["result", "name"]);
    let card = if name.is_some() { document.root() } else { result };
    // One that is too large or deep to keep is known by its digest.
    let mut card = card
        .tree()
        .or_else(|| card.is_object().then(|| json!({"digest": Digest::of(card.raw())})))?;
    // A signature, a NERVE posture and probe results change while the card's meaning does not.
    card.as_object_mut()?.remove("signatures");
    let extensions = card.pointer_mut("/capabilities/extensions").and_then(Value::as_array_mut);
    extensions
        .into_iter()
        .flatten()
        .filter(|one| one["uri"] == labels::URI || one["uri"] == claims::URI)
        .for_each(|ours| ours["params"] = Value::Null);
    let version = version.number();
    let name = match path.rsplit_once('/') {
        Some((_, file)) if is_well_known(path) => format!("card {file} (A2A {version})"),
        _ => format!("extended card for {} (A2A {version})", channel.source),
    };
    Some(Listing { channel: channel.clone(), items: [(name, card)].into(), page: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocate(url: &str) -> Option<String> {
        url.strip_prefix("http://up").map(|path| format!("http://gate{path}"))
    }

    #[test]
    fn both_shapes_are_rewritten_and_grpc_and_signatures_go() {
        let mut card = json!({
            "name": "x", "extra": 1, "signatures": [{}],
            "url": "up:50051", "preferredTransport": "GRPC",
            "additionalInterfaces": [
                {"url": "http://up:50051", "transport": "GRPC"},
                {"url": "http://up/rpc", "transport": "JSONRPC"},
            ],
            "supportedInterfaces": [
                {"url": "http://up/rest", "protocolBinding": "HTTP+JSON"},
                {"url": "http://elsewhere/", "protocolBinding": "JSONRPC"},
            ],
        });
        assert!(rewrite(&mut card, relocate));
        let expected = json!({
            "name": "x", "extra": 1,
            "url": "http://gate/rpc", "preferredTransport": "JSONRPC",
            "additionalInterfaces": [{"url": "http://gate/rpc", "transport": "JSONRPC"}],
            "supportedInterfaces": [{"url": "http://gate/rest", "protocolBinding": "HTTP+JSON"}],
        });
        assert_eq!(card, expected);
    }

    #[test]
    fn new_probe_results_are_no_change_of_definition() {
        let pinned = |uri: &str, score: f64| {
            let entry = json!({"uri": uri, "params": {"aggregate_score": score}});
            let card = json!({"name": "x", "capabilities": {"extensions": [entry]}}).to_string();
            listing(&"a:b".parse().unwrap(), WELL_KNOWN, Version::V1, card.as_bytes())
                .unwrap()
                .items
        };
        assert_eq!(pinned(claims::URI, 0.9), pinned(claims::URI, 0.95));
        assert_ne!(pinned("urn:other", 0.9), pinned("urn:other", 0.95));
    }

    #[test]
    fn a_card_with_nothing_to_relay_is_reported() {
        for version in [Version::V03, Version::V1] {
            let mut card = build(version, "x", "y", "http://elsewhere/");
            assert_eq!(interfaces(&card)[0].version, version);
            assert!(!rewrite(&mut card, relocate));
        }
    }
}
