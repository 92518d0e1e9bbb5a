//! Grouping, acknowledging and silencing.

use super::*;

impl World {
    fn ids(&self) -> Vec<u64> {
        self.status().alerts.iter().map(|alert| alert.id).collect()
    }

    fn silence(&mut self, ids: Vec<u64>, seconds: u64, reason: &str) -> Result<(), CommandError> {
        let (action, reason) = (Action::SilenceAlert { ids, seconds }, Some(reason.into()));
        self.replay.command(Command { action, by: "operator".into(), reason })
    }

    fn until_alerted(&mut self, agents: &[&str], severity: Severity) {
        let count = |world: &Self| {
            world
                .status()
                .alerts
                .iter()
                .filter(|own| own.signal == Signal::Numbers && own.severity >= severity)
                .count()
        };
        for _ in 0..200 {
            if count(self) < agents.len() {
                self.mark_up(agents, 1);
            }
        }
        assert_eq!(count(self), agents.len());
    }
}

#[test]
fn an_acknowledgement_lasts_until_the_alert_worsens() {
    let mut world = World::plain();
    world.until_alerted(&["d"], Severity::Warning);
    let owner = |world: &World| {
        world.status().alerts.into_iter().find(|own| own.id == 1).unwrap().acknowledged
    };
    world.order(Action::AcknowledgeAlert { ids: vec![1] });
    assert_eq!(owner(&world).unwrap().by, "operator");
    world.until_alerted(&["d"], Severity::Critical);
    assert_eq!(owner(&world), None);
    world.order(Action::AcknowledgeAlert { ids: vec![1] });
    world.mark_up(&["d"], 60);
    assert_eq!((owner(&world).is_some(), world.agent("d").state), (true, AgentState::Severed));
}

#[test]
fn drift_that_someone_owns_does_not_count_against_the_network() {
    let mut world = World::plain();
    world.until_alerted(&["d", "e"], Severity::Critical);
    world.mark_up(&["d", "e"], 3);
    assert!(world.status().homeostasis.anomaly_density > 0.2);
    world.order(Action::AcknowledgeAlert { ids: world.ids() });
    assert_eq!(world.status().homeostasis.anomaly_density, 0.0);
}

#[test]
fn a_silence_stops_no_enforcement_covers_a_repeat_and_runs_out() {
    let mut world = World::plain();
    world.until_alerted(&["d"], Severity::Warning);
    assert_eq!(world.silence(vec![1], 3600, " "), Err(CommandError::NoReason));
    assert_eq!(world.silence(vec![1, 99], 3600, "known"), Err(CommandError::UnknownAlert(99)));
    assert_eq!(
        (world.silence(vec![1], 0, "known"), world.status().silences.len()),
        (Err(CommandError::BadSpan), 0)
    );
    world.silence(vec![1], 7200, "known").unwrap();
    world.mark_up(&["d"], 120);
    assert_eq!(world.agent("d").state, AgentState::Severed);

    world.order(Action::RestoreAgent { names: vec!["d".parse().unwrap()], rebaseline: false });
    assert_eq!(world.replay.network().idle_silences().count(), 1);
    world.until_alerted(&["d"], Severity::Warning);
    assert!(
        world
            .events
            .iter()
            .any(|event| matches!(event.kind, EventKind::AlertResolved { alert_id: 1, .. }))
    );
    let is_silenced = |world: &World| {
        world.status().alerts.iter().any(|own| own.signal == Signal::Numbers && own.silenced)
    };
    assert!(is_silenced(&world));
    world.mark_up(&["d"], 360);
    assert!(!is_silenced(&world) && world.status().silences.is_empty());
    assert!(
        world.events.iter().any(|event| event.summary.ends_with("has run out, and it is firing"))
    );
}

#[test]
fn alerts_fold_under_the_agent_that_accounts_for_them() {
    let mut world = World::plain();
    world.mark_up(&["e"], 120);
    world.mark_up(&["b", "c", "e"], 60);
    let groups = world.replay.network().alert_groups();
    let group = |name: &str| groups.iter().find(|own| own.lead.subject() == name).unwrap();
    let subjects = |name| Vec::from_iter(group(name).subjects.iter().map(AgentId::as_str));
    assert_eq!((subjects("c"), subjects("e")), (vec!["b", "c"], vec!["e"]));
    assert_eq!(
        (group("e").lead.signal, group("e").others[0].signal),
        (Signal::Numbers, Signal::Pruned)
    );
    assert_eq!(groups.iter().map(|own| own.ids.len()).sum::<usize>(), world.ids().len());
    assert!(group("c").lead.samples.iter().map(|own| own.channel_id.to_string()).eq(["b:c"; 8]));
}

#[test]
fn the_timeline_does_not_vouch_for_a_time_without_a_node() {
    let mut world = World::plain();
    world.run(2, Duration::from_secs(86_400), |_, _, _| {});
    let spells = world.replay.network().headlines(world.replay.now()).spells;
    let stable = Some(HomeostasisState::Stable);
    assert!(spells.iter().map(|(_, state)| *state).eq([stable, None, stable, None, stable]));
}

#[test]
fn a_receiver_is_paged_from_its_severity_and_a_silence_holds_a_page_back_until_it_ends() {
    let receivers =
        [("chat".into(), Severity::Warning), ("pager".into(), Severity::Critical)].into();
    let mut world = World::new(
        Settings { receivers, ..samples::create_stationary_settings() },
        None,
        |_, _, _| {},
    );
    let pages = |world: &World| {
        ["chat", "pager"].map(|name| {
            Vec::from_iter(world.replay.network().pages(name).map(|(_, own)| own.severity))
        })
    };
    world.until_alerted(&["d"], Severity::Warning);
    world.silence(vec![1], 86_400, "known").unwrap();
    world.until_alerted(&["d"], Severity::Critical);
    assert_eq!(pages(&world), [vec![Severity::Warning], vec![]]);
    world.order(Action::EndSilence { ids: vec![1] });
    assert_eq!(
        pages(&world),
        [vec![Severity::Warning, Severity::Critical], vec![Severity::Critical]]
    );
}
