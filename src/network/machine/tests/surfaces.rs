//! Yathartha's rules for surfaces, and when probes fall due.

use super::*;
use crate::network::samples::{declaring, surface};

impl Harness {
    /// With `b` found to cover `x` and not `y`.
    fn measured() -> Self {
        let mut net = Self::with(declaring(&["x", "y"]));
        assert_eq!(net.probe([true, false]), ["entered x"]);
        net
    }

    fn probe(&mut self, [x, y]: [bool; 2]) -> Vec<String> {
        self.take(surface(self.now, &[("x", x), ("y", y)]))
    }

    /// Gives the changes that it announces.
    fn take(&mut self, update: SurfaceUpdate) -> Vec<String> {
        changes(self.try_send(Input::Surface(update)).unwrap())
    }

    fn pass_minutes(&mut self, minutes: u64) -> Vec<String> {
        self.now = self.now + Duration::from_mins(minutes);
        changes(self.declare(HomeostasisState::Stable))
    }

    fn firing(&self) -> Vec<(Signal, Severity)> {
        let alerts = self.network.status(self.now).alerts.into_iter();
        alerts
            .filter(|alert| alert.resolved_at.is_none())
            .map(|alert| (alert.signal, alert.severity))
            .collect()
    }

    fn covers(&self, region: &str) -> bool {
        self.network.policy().coverage(&id("b")).unwrap().covers(Some(region), self.now)
    }

    fn due(&self) -> Vec<String> {
        self.network.due_probes(self.now).into_iter().flat_map(|order| order.regions).collect()
    }
}

fn changes(events: Vec<Event>) -> Vec<String> {
    let change = |event: Event| match event.kind {
        EventKind::SurfaceChange { change } => Some(
            format!("{:?} {}", change.kind, change.region_id.unwrap_or_default()).to_lowercase(),
        ),
        _ => None,
    };
    events.into_iter().filter_map(change).collect()
}

#[test]
fn cs2_a_stale_result_covers_nothing_and_alerts_but_costs_no_trust() {
    let mut net = Harness::measured();
    assert!(net.pass_minutes(24 * 60 - 1).is_empty() && net.covers("x"));
    assert_eq!(net.pass_minutes(1), ["left x"]);
    assert!(!net.covers("x"));
    net.network = net.restarted();
    assert!(net.pass_minutes(1).is_empty());
    assert_eq!((net.firing(), net.trust("b")), (vec![(Signal::Stale, Severity::Warning)], 0.5));
    assert_eq!(net.probe([true, false]), ["entered x"]);
    assert_eq!((net.covers("x"), net.firing()), (true, vec![]));
}

#[test]
fn n18_a_lost_region_escalates_by_rules_of_its_own_and_a_gained_one_is_a_notice() {
    let mut net = Harness::measured();
    assert_eq!(net.probe([false, false]), ["left x"]);
    assert_eq!((net.firing(), net.trust("b")), (vec![(Signal::Coverage, Severity::Warning)], 0.45));
    for _ in 0..2 {
        assert!(net.probe([false, false]).is_empty());
        assert_eq!(
            (net.firing(), net.trust("b")),
            (vec![(Signal::Coverage, Severity::Critical)], 0.4)
        );
    }
    assert_eq!(net.probe([true, true]), ["entered x", "entered y"]);
    assert_eq!((net.firing(), net.trust("b")), (vec![(Signal::Surface, Severity::Notice)], 0.4));
}

#[test]
fn a_loss_cannot_hide_behind_an_outage_or_behind_staleness() {
    for is_outage in [true, false] {
        let mut net = Harness::measured();
        let mut outage = surface(net.now, &[("x", false), ("y", false)]);
        outage.unavailable = ["x".into()].into();
        assert_eq!(
            if is_outage { net.take(outage) } else { net.pass_minutes(25 * 60) },
            ["left x"]
        );
        assert_eq!(net.trust("b"), 0.5);
        net.probe([false, false]);
        assert_eq!(net.trust("b"), 0.45);
    }
}

#[test]
fn a_loss_that_an_operator_expects_is_an_event_and_costs_nothing() {
    let names = vec![id("b")];
    for order in
        [Action::ExpectChange { names: names.clone(), seconds: 3600 }, Action::Rebaseline { names }]
    {
        let mut net = Harness::measured();
        net.order(order).unwrap();
        assert_eq!(net.probe([false, false]), ["left x"]);
        assert_eq!((net.firing(), net.trust("b")), (vec![], 0.5));
    }
}

#[test]
fn pbr2_a_result_that_is_about_another_agent_is_not_taken() {
    let mut net = Harness::measured();
    let mut borrowed = surface(net.now, &[("x", true), ("y", true)]);
    borrowed.surface.regions.get_mut("y").unwrap().agent_id = id("a");
    assert!(net.take(borrowed).is_empty() && !net.covers("y"));
}

#[test]
fn n17_results_of_another_battery_cover_nothing_and_leave_every_region_due() {
    let mut net = Harness::measured();
    net.take(SurfaceUpdate {
        battery_digest: Digest::of("easy"),
        ..surface(net.now, &[("y", true)])
    });
    assert!(!net.covers("x") && !net.covers("y"));
    assert_eq!((net.due(), net.trust("b")), (vec!["x".into(), "y".into()], 0.5));
}

#[test]
fn a_result_is_renewed_before_it_expires_unless_its_agent_is_isolated() {
    let mut net = Harness::measured();
    net.pass_minutes(21 * 60);
    assert!(net.due().is_empty());
    net.pass_minutes(60);
    assert_eq!((net.due().len(), net.covers("x")), (2, true));
    net.order(Action::IsolateAgent { names: vec![id("b")] }).unwrap();
    assert!(net.due().is_empty());
}

#[test]
fn any_history_of_probes_and_waits_leaves_the_events_and_the_surface_in_agreement() {
    for seed in 0..40 {
        let (mut net, mut rng) =
            (Harness::with(declaring(&["x", "y"])), fastrand::Rng::with_seed(seed));
        let mut told = std::collections::BTreeSet::new();
        for _ in 0..40 {
            let changes = match rng.u8(..4) {
                0 => net.pass_minutes(rng.u64(1..2000)),
                1 => {
                    net.network = net.restarted();
                    net.pass_minutes(1)
                }
                _ => net.probe([rng.bool(), rng.bool()]),
            };
            for change in changes {
                let (kind, region) = change.split_once(' ').unwrap();
                let is_news = if kind == "entered" {
                    told.insert(region.to_owned())
                } else {
                    told.remove(region)
                };
                assert!(is_news, "seed {seed}: {change}");
            }
            assert!(
                ["x", "y"].iter().all(|region| told.contains(*region) == net.covers(region)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn the_audit_finds_a_policy_or_an_alert_that_has_fallen_behind_a_surface() {
    use RuleVerdict::{Broken, DeclaredOnly, Holds};
    let verdicts = |net: &Harness| {
        Vec::from_iter(net.network.audit(net.now, false).drain(15..).map(|own| own.verdict))
    };
    let mut net = Harness::with(declaring(&["x", "y"]));
    let unmeasured = net.network.policy.clone();
    assert_eq!(verdicts(&net), [DeclaredOnly; 3]);
    net.probe([true, true]);
    net.probe([true, false]);
    assert_eq!(verdicts(&net), [Holds; 3]);
    net.network.policy = unmeasured;
    net.network.firing.clear();
    assert_eq!(verdicts(&net), [Broken; 3]);
}
