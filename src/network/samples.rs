//! Batteries and surfaces for tests.

use super::*;

pub(crate) const CADENCE_HOURS: u32 = 24;

/// Every agent is declared `stationary`, so that passive evidence costs trust.
pub(crate) fn create_stationary_settings() -> Settings {
    let behaviors = Behaviors { default: Behavior::Stationary, ..Behaviors::default() };
    Settings { behaviors: behaviors.into(), ..Settings::default() }
}

/// The agent `b` declares a battery with these regions.
pub(crate) fn declaring(regions: &[&str]) -> Settings {
    let region = |id: &&str| CapabilityRegion {
        region_id: (*id).into(),
        description: String::new(),
        probe_task_ids: Vec::new(),
        acceptance_threshold: Share::clamped(0.85),
    };
    let regions = regions.iter().map(region).collect();
    let battery = ProbeBattery { name: "battery".into(), digest: Digest::of(""), regions };
    let declared =
        Declared { callable: true, battery: Some(battery.into()), ..Declared::default() };
    let agents = [("b".parse().unwrap(), declared)].into();
    Settings { agents, cadence_hours: Some(CADENCE_HOURS), ..create_stationary_settings() }
}

/// What a probe of `b` found: whether each region is covered.
pub(crate) fn surface(at: Timestamp, regions: &[(&str, bool)]) -> SurfaceUpdate {
    let agent_id: AgentId = "b".parse().unwrap();
    let result = |&(region, covered): &(&str, bool)| {
        let result = ProbeBatteryResult {
            id: format!("{region} at {at}"),
            region_id: region.into(),
            agent_id: agent_id.clone(),
            battery_version: 1,
            run_at: at.into(),
            task_results: Vec::new(),
            aggregate_score: Share::clamped(covered.into()),
            covered,
            confidence: Share::clamped(0.99),
        };
        (region.into(), result)
    };
    let surface = CapabilitySurface {
        regions: regions.iter().map(result).collect(),
        agent_id,
        uncovered_policy: UncoveredPolicy::Observe,
        refresh_cadence_hours: CADENCE_HOURS,
        battery_version: 1,
        last_full_refresh_at: at.into(),
    };
    let (prober, changes, unavailable) = Default::default();
    SurfaceUpdate { surface, battery_digest: Digest::of(""), prober, changes, unavailable }
}
