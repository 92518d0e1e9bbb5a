//! The rules that a channel applies to each message, and how they tighten under stress.

use std::borrow::Cow;
use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, ChannelId, HomeostasisState, Myelination, Share, parse_duration, serde_as_text,
};

/// The context type of any part that has no label.
pub const TASK_DATA: &str = "task_data";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChannelRules {
    pub permeability_policy: PermeabilityPolicy,
    pub glymphatic_policy: GlymphaticPolicy,
    pub quality_threshold: Share,
    pub refractory_ms: u64,
    /// A message crosses this many boundaries before someone must validate it.
    pub max_depth: u32,
}

/// What context may cross a channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PermeabilityPolicy {
    /// Empty allows every type that is not prohibited.
    pub allowed_context_types: Vec<String>,
    pub prohibited_context_types: Vec<String>,
    pub max_context_size_bytes: u64,
    pub memory_access_scope: MemoryScope,
    pub dynamic_restriction: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemoryScope {
    None,
    Session,
    Persistent,
}

/// How context is kept from piling up (NERVE section 4.3).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GlymphaticPolicy {
    pub max_context_age_seconds: NonZeroU64,
    pub max_provenance_depth: NonZeroUsize,
    pub context_compression_required: bool,
    pub max_accumulated_tokens: NonZeroU64,
    pub clearance_schedule: ClearanceSchedule,
    pub excitotoxicity_threshold: Ratio,
}

/// When the count of accumulated tokens starts again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClearanceSchedule {
    PerMessage,
    PerTask,
    Every(Duration),
}

impl FromStr for ClearanceSchedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, parse_duration(text).map(|period| period.as_secs())) {
            ("per_message", _) => Ok(Self::PerMessage),
            ("per_task", _) => Ok(Self::PerTask),
            (_, Some(seconds @ 1..)) => Ok(Self::Every(Duration::from_secs(seconds))),
            _ => Err(format!("`{text}` is not per_task, per_message or a time such as 10m")),
        }
    }
}

impl fmt::Display for ClearanceSchedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PerMessage => out.write_str("per_message"),
            Self::PerTask => out.write_str("per_task"),
            Self::Every(period) => write!(out, "{}s", period.as_secs()),
        }
    }
}

serde_as_text!(ClearanceSchedule);

/// A finite number above zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Ratio(f64);

impl Ratio {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Ratio {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let is_valid = value > 0.0 && value.is_finite();
        is_valid.then_some(Self(value)).ok_or_else(|| format!("{value} is not a number above 0"))
    }
}

impl PermeabilityPolicy {
    pub fn admits(&self, context_type: &str) -> bool {
        let listed =
            |types: &[String]| types.iter().any(|listed| listed.eq_ignore_ascii_case(context_type));
        !listed(&self.prohibited_context_types)
            && (self.allowed_context_types.is_empty() || listed(&self.allowed_context_types))
    }
}

impl Default for ChannelRules {
    fn default() -> Self {
        Self {
            permeability_policy: PermeabilityPolicy {
                allowed_context_types: Vec::new(),
                prohibited_context_types: vec!["system_prompt".into(), "principal_pii".into()],
                max_context_size_bytes: 1 << 20,
                memory_access_scope: MemoryScope::Session,
                dynamic_restriction: true,
            },
            glymphatic_policy: GlymphaticPolicy {
                max_context_age_seconds: const { NonZeroU64::new(3600).unwrap() },
                max_provenance_depth: const { NonZeroUsize::new(3).unwrap() },
                context_compression_required: true,
                max_accumulated_tokens: const { NonZeroU64::new(50_000).unwrap() },
                clearance_schedule: ClearanceSchedule::PerTask,
                excitotoxicity_threshold: Ratio(5.0),
            },
            quality_threshold: Share::clamped(0.7),
            refractory_ms: 2000,
            max_depth: 5,
        }
    }
}

/// Declares a config table with its own keys and one for each rule. Serde's `flatten` would lose
/// the line of an error, and the check for unknown keys.
macro_rules! table_of_rules {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($own:tt)* }) => {
        $crate::network::table_of_rules!(@ [$(#[$meta])* $vis struct] $name { $($own)* }
            quality_threshold: $crate::network::Share;
            refractory_ms: u64;
            max_depth: u32;
            allowed_context_types in permeability_policy: Vec<String>;
            prohibited_context_types in permeability_policy: Vec<String>;
            max_context_size_bytes in permeability_policy: u64;
            memory_access_scope in permeability_policy: $crate::network::MemoryScope;
            dynamic_restriction in permeability_policy: bool;
            max_context_age_seconds in glymphatic_policy: std::num::NonZeroU64;
            max_provenance_depth in glymphatic_policy: std::num::NonZeroUsize;
            context_compression_required in glymphatic_policy: bool;
            max_accumulated_tokens in glymphatic_policy: std::num::NonZeroU64;
            clearance_schedule in glymphatic_policy: $crate::network::ClearanceSchedule;
            excitotoxicity_threshold in glymphatic_policy: $crate::network::Ratio;
        );
    };
    (@ [$($head:tt)*] $name:ident { $($own:tt)* } $($key:ident $(in $group:ident)?: $type:ty;)+) => {
        $($head)* $name { $($own)* $($key: Option<$type>,)+ }

        impl $name {
            fn apply_to(&self, rules: &mut $crate::network::ChannelRules) {
                $(if let Some(value) = &self.$key {
                    rules$(.$group)?.$key.clone_from(value);
                })+
            }
        }
    };
}
pub(crate) use table_of_rules;

table_of_rules! {
    /// Changes to the rules of the channels that match `from` and `to`; an absent end matches all.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct RuleOverride {
        pub from: Option<AgentId>,
        pub to: Option<AgentId>,
    }
}

impl RuleOverride {
    fn matches(&self, channel: &ChannelId) -> bool {
        self.from.as_ref().is_none_or(|from| *from == channel.source)
            && self.to.as_ref().is_none_or(|to| *to == channel.target)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelSettings {
    /// Where a new channel starts.
    pub myelination_level: Myelination,
    pub defaults: ChannelRules,
    /// Applied in order, so a later one wins.
    pub overrides: Vec<RuleOverride>,
}

impl Default for ChannelSettings {
    fn default() -> Self {
        Self {
            myelination_level: Myelination::clamped(0.3),
            defaults: ChannelRules::default(),
            overrides: Vec::new(),
        }
    }
}

impl ChannelSettings {
    pub(super) fn rules(&self, id: &ChannelId, health: HomeostasisState) -> Cow<'_, ChannelRules> {
        let mut rules = Cow::Borrowed(&self.defaults);
        for change in self.overrides.iter().filter(|change| change.matches(id)) {
            change.apply_to(rules.to_mut());
        }
        if health == HomeostasisState::Critical {
            // N-9 binds every channel, whatever its `dynamic_restriction` says.
            let permeability = &mut rules.to_mut().permeability_policy;
            permeability.allowed_context_types = vec![TASK_DATA.into()];
            permeability.memory_access_scope = MemoryScope::None;
        } else if health != HomeostasisState::Stable
            && rules.permeability_policy.dynamic_restriction
        {
            let size = &mut rules.to_mut().permeability_policy.max_context_size_bytes;
            *size = size.div_ceil(2);
        }
        rules
    }
}
