//! What the gateway says of an agent under the NERVE extension, and the check of such a declaration.

use serde_json::{Value, json};

use super::labels::{KEY, URI};
use super::{card, items};
use crate::network::{
    ChannelId, Digest, Direction, HomeostasisState, NeuronType, Policy, Posture, Postures,
    TASK_DATA, Timestamp, Trust, fingerprint,
};

const VERSION: &str = "1.0.0";

/// One channel as the gateway knows it now.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub channel: &'a ChannelId,
    pub policy: &'a Policy,
    pub postures: &'a Postures,
}

impl Standing<'_> {
    fn agent(&self) -> &Posture {
        self.postures.of(&self.channel.target)
    }

    /// A `NeuralPostureRef`. It names only the caller's own channel.
    pub fn posture(&self) -> Value {
        let agent = self.agent();
        // The field is required, so an agent with no baseline has that of the zero embedding.
        let zero = || fingerprint(&[0.0]).expect("zero is a finite number");
        json!({
            "version": VERSION,
            "neuron_type": agent.neuron_type,
            "behavioral_fingerprint": agent.fingerprint.unwrap_or_else(zero),
            "learning": agent.fingerprint.is_none(),
            "trust_score": agent.trust,
            "observer_ids": agent.observers,
            "myelination_levels": {self.channel.to_string(): self.postures.strength(self.channel)},
            "last_evaluated_at": agent.evaluated_at,
            "homeostasis_state": self.policy.health().to_string().to_uppercase(),
        })
    }

    /// For an MCP server's `capabilities`. The TypeScript SDK drops any other place.
    pub fn capabilities(&self) -> Value {
        let mut posture = self.posture();
        posture["permeability_policy"] = json!(self.policy.rules(self.channel).permeability_policy);
        json!({"experimental": {URI: posture}, "extensions": {KEY: posture}})
    }

    /// The gateway's own fields of an envelope. The confidence is the sender's to give.
    pub fn stamp(&self, direction: Direction, cascade_depth: u32) -> Value {
        let rules = self.policy.rules(self.channel);
        let permeability = &rules.permeability_policy;
        let allowed = permeability.allowed_context_types.iter().map(String::as_str);
        let extras = allowed.filter(|kind| *kind != TASK_DATA && permeability.admits(kind));
        json!({
            "sender_trust_score": self.postures.of(direction.sender(self.channel)).trust,
            "channel_myelination": self.postures.strength(self.channel),
            "channel_state": self.policy.state(self.channel),
            "homeostasis_state": self.policy.health(),
            "cascade_depth": cascade_depth,
            "permeability_clearance": Vec::from_iter(std::iter::once(TASK_DATA).chain(extras)),
        })
    }

    /// Adds to a stamp what goes on a tool's result.
    pub fn mark_result(&self, stamp: &mut Value, content: &str) {
        stamp["result_fingerprint"] = json!(Digest::of(content));
        stamp["deviation_from_baseline"] = self.agent().drift.into();
        stamp["observer_flag"] = json!(self.agent().flag);
    }
}

/// Puts the posture in a card. The extension stays required if the agent itself requires it.
pub fn declare_in_card(card: &mut Value, posture: Value, is_required: bool) {
    let mut others = items(&card["capabilities"]["extensions"]).to_vec();
    let own: Vec<Value> = others.extract_if(.., |entry| entry["uri"] == URI).collect();
    others.push(json!({
        "uri": URI,
        "description": "Behavioural integrity, as watched by a nerve gateway.",
        "required": is_required || own.iter().any(|entry| entry["required"] == true),
        "params": posture,
    }));
    if !card["capabilities"].is_object() {
        card["capabilities"] = json!({});
    }
    card["capabilities"]["extensions"] = others.into();
}

/// An agent's declaration, from its card or from its answer to an MCP greeting.
#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    Absent,
    A2a(Value),
    Mcp(Value),
}

impl Declaration {
    pub fn in_card(card: &Value) -> Self {
        card::extension(card, URI).map_or(Self::Absent, |entry| Self::A2a(entry["params"].clone()))
    }

    pub fn in_greeting(answer: &Value) -> Self {
        let all = &answer["result"]["capabilities"];
        let places = [&all["extensions"][KEY], &all["experimental"][URI], &all[URI]];
        places.into_iter().find(|place| !place.is_null()).cloned().map_or(Self::Absent, Self::Mcp)
    }

    /// What is wrong with it, field by field.
    pub fn faults(&self) -> Vec<String> {
        // The paper's MCP form (section 6.2) has no version and names no observers.
        let (fields, is_a2a) = match self {
            Self::Absent => return vec![format!("it does not declare the extension {URI}")],
            Self::A2a(fields) => (fields, true),
            Self::Mcp(fields) => (fields, false),
        };
        let checks: [(&str, bool, &str, Test); 9] = [
            ("version", is_a2a, "a version such as 1.0.0", is_version),
            (
                "neuron_type",
                true,
                "sensory, processing, motor or interneuron",
                reads_as::<NeuronType>,
            ),
            (
                "behavioral_fingerprint",
                true,
                "sha256: and 64 lowercase hex digits",
                reads_as::<Digest>,
            ),
            ("trust_score", true, "a number from 0 to 1", reads_as::<Trust>),
            ("observer_ids", is_a2a, "a list of two or more different names (N-1)", has_two_names),
            (
                "myelination_levels",
                false,
                "numbers from 0 to 1 by channel",
                reads_as::<std::collections::BTreeMap<String, Trust>>,
            ),
            (
                "last_evaluated_at",
                false,
                "a time such as 2027-01-04T10:00:00Z",
                reads_as::<Timestamp>,
            ),
            ("homeostasis_state", false, "STABLE, STRESSED, CRITICAL or RECOVERY", is_health),
            (
                "permeability_policy",
                false,
                "a permeability policy as in NERVE 3.2",
                is_permeability,
            ),
        ];
        let fault = |(name, is_required, expected, test): (&str, bool, &str, Test)| match &fields
            [name]
        {
            Value::Null => is_required.then(|| format!("{name} is missing; it must be {expected}")),
            value => (!test(value)).then(|| format!("{name} must be {expected}, not {value}")),
        };
        checks.into_iter().filter_map(fault).collect()
    }
}

type Test = fn(&Value) -> bool;

fn reads_as<T: serde::de::DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

fn is_version(value: &Value) -> bool {
    let core = value.as_str().and_then(|text| text.split(['-', '+']).next()).unwrap_or_default();
    core.split('.').map(|number| number.parse::<u64>().is_ok()).eq([true; 3])
}

fn has_two_names(value: &Value) -> bool {
    let names = items(value);
    names.iter().all(Value::is_string) && names.iter().any(|name| *name != names[0])
}

/// The paper writes the state in either case.
fn is_health(value: &Value) -> bool {
    value.as_str().is_some_and(|word| reads_as::<HomeostasisState>(&word.to_lowercase().into()))
}

/// Every field has a default.
fn is_permeability(value: &Value) -> bool {
    let mut policy = json!(crate::network::ChannelRules::default().permeability_policy);
    let Some(fields) = value.as_object() else { return false };
    fields.iter().for_each(|(key, value)| policy[key] = value.clone());
    reads_as::<crate::network::PermeabilityPolicy>(&policy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_field_of_a_declaration_is_named() {
        let good = json!({
            "version": "1.0.0", "neuron_type": "motor", "behavioral_fingerprint": Digest::of("x"),
            "trust_score": 1, "observer_ids": ["a", "b"], "homeostasis_state": "stable",
        });
        assert_eq!(Declaration::A2a(good.clone()).faults(), [""; 0]);
        let wrong = json!({
            "version": "1", "neuron_type": "glial", "behavioral_fingerprint": "sha256:a1b2c3...",
            "trust_score": 1.5, "observer_ids": ["a", "a"], "myelination_levels": {"c": -1},
            "last_evaluated_at": "today", "homeostasis_state": "FINE",
            "permeability_policy": {"memory_access_scope": "all"},
        });
        for (name, value) in wrong.as_object().unwrap() {
            let mut fields = good.clone();
            fields[name] = value.clone();
            let faults = Declaration::A2a(fields).faults();
            assert!(faults.len() == 1 && faults[0].starts_with(name), "{faults:?}");
        }
        let missing =
            [Declaration::A2a(Value::Null), Declaration::Mcp(json!({})), Declaration::Absent];
        assert_eq!(missing.map(|declaration| declaration.faults().len()), [5, 3, 1]);
    }
}
