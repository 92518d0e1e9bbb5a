//! `[channels]` and its rules.

use serde::Deserialize;
use toml::Spanned;

use super::{Agents, Checker};
use crate::network::{ChannelSettings, Myelination, RuleOverride, table_of_rules};
use crate::support::Result;

table_of_rules! {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub(super) struct ChannelsTable {
        myelination_level: Option<Myelination>,
        rules: Vec<Spanned<RuleOverride>>,
    }
}

impl Checker<'_> {
    pub(super) fn channels(
        &self,
        table: ChannelsTable,
        agents: &Agents,
    ) -> Result<ChannelSettings> {
        let mut settings = ChannelSettings::default();
        settings.myelination_level = table.myelination_level.unwrap_or(settings.myelination_level);
        table.apply_to(&mut settings.defaults);
        for rule in table.rules {
            let mut ends = rule.get_ref().from.iter().chain(&rule.get_ref().to);
            if let Some(end) = ends.find(|end| !agents.contains_key(*end) && !end.is_anonymous()) {
                return self.unknown_agent(&rule, "rule", end.as_str(), agents);
            }
            settings.overrides.push(rule.into_inner());
        }
        Ok(settings)
    }
}
