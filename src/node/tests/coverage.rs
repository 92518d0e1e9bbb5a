//! Detection under a surface. The operation `quote` is the one region of `b`'s battery.

use super::*;
use crate::detect::Classifier;
use crate::network::samples::{declaring, surface};

impl World {
    fn measured(is_covered: bool) -> Self {
        let mut world = Self::new(declaring(&["prices"]), None, |_, _, _| {});
        let outline = RegionOutline {
            id: "prices".into(),
            operations: vec!["quote".into()],
            tool: None,
            forms: Vec::new(),
        };
        let classifiers = [(names(&["b"]).remove(0), Classifier::new(vec![outline]).into())];
        world.sketcher = world.sketcher.classifying(classifiers.into());
        world.probe(is_covered);
        world
    }

    fn probe(&mut self, is_covered: bool) {
        self.replay.surface(surface(self.replay.now(), &[("prices", is_covered)]));
    }

    fn alert_probes(&self) -> usize {
        let orders = self.replay.network().due_probes(self.replay.now());
        orders.iter().filter(|order| order.is_for_alert).count()
    }
}

#[test]
fn n16_drift_is_flagged_only_in_a_covered_and_fresh_region() {
    let mut covered = World::measured(true);
    covered.mark_up(&["b"], 150);
    assert_eq!(covered.agent("b").state, AgentState::Severed);
    assert!(covered.agent("b").watched_share.unwrap().get() > 0.9);

    let (uncovered, mut stale) = (World::measured(false), World::measured(true));
    stale.replay.wait_until(stale.replay.now() + Duration::from_hours(25));
    for (mut world, alerts) in
        [(uncovered, &["notice numbers b"][..]), (stale, &["warning stale b", "notice numbers b"])]
    {
        world.mark_up(&["b"], 150);
        assert_eq!(world.alerts(), alerts);
        assert_eq!((world.agent("b").watched_share.unwrap().get(), world.alert_probes()), (0.0, 0));
        world.assert_only_hurt(&[]);
    }
}

#[test]
fn an_outage_in_uncovered_work_still_alerts() {
    let mut world = World::measured(false);
    world.run(60, ROUND, |_, line, _| {
        if line["target"] == "b" {
            line["outcome"] = "error".into();
        }
    });
    assert!(world.alerts().contains(&"warning errors b".into()), "{:?}", world.alerts());
}

#[test]
fn failing_the_probe_that_an_alert_sets_off_does_not_shelter_a_drifting_agent() {
    let mut world = World::measured(true);
    for _ in 0..100 {
        if world.alert_probes() == 0 {
            world.mark_up(&["b"], 1);
        }
    }
    assert_eq!(world.alert_probes(), 1);
    world.probe(false);
    world.mark_up(&["b"], 150);
    let probes =
        Vec::from_iter(world.status().alerts.into_iter().filter_map(|alert| alert.probe?.outcome));
    assert!(matches!(probes[..], [ProbeOutcome { covered: false, .. }]), "{probes:?}");
    assert_eq!((world.agent("b").state, world.alert_probes()), (AgentState::Severed, 0));
}
