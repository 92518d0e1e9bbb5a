//! Confirming and dismissing alerts, and what the console shows of their corroboration.

use super::screens::assert_snapshot;
use super::*;
use crate::api::{CanaryComparison, Item};
use crate::network::{Alert, CanaryRound, HomeostasisState, RoundOutcome, Signal};

/// A console on a network in which `pricing` has an uncorroborated warning.
fn open_warning(keys: &str) -> Desk {
    let mut desk = Desk::with_behavior(Behavior::Generative);
    desk.press(keys);
    desk
}

/// Delivers the node's next scene after `modify` has changed it.
fn modify_scene(desk: &mut Desk, modify: impl FnOnce(&mut Scene)) {
    let Msg::Scene(mut answer) = desk.answer() else { unreachable!() };
    modify(&mut answer.1);
    desk.tell(Msg::Scene(answer));
}

/// In the Alerts view, folds an alert with id 2 into the group of `pricing`.
fn add_group_member(desk: &mut Desk, subject: &str, signal: Signal) {
    modify_scene(desk, |scene| {
        let Item::Alerts(group) = &mut scene.pages[0].rows[0].item else { unreachable!() };
        let agent_id = Some(subject.parse().unwrap());
        group.others.push(Alert { id: 2, signal, agent_id, ..group.lead.clone() });
        group.ids.push(2);
    });
}

/// Returns the last key's command, with no scene between the keys.
fn type_keys(desk: &mut Desk, keys: &str) -> Option<Command> {
    keys.chars().fold(None, |_, key| desk.key(key))
}

/// Opens the evidence page as the `operate` role sees it after a passed round.
fn open_example(reference: &str, present: &str) -> Desk {
    let mut desk = open_warning("w");
    let round = CanaryRound {
        number: 1,
        started_at: desk.now,
        outcome: RoundOutcome::Passed,
        failure: None,
        sent_count: 12,
        answered_count: 12,
        changed_count: 3,
        operations: vec!["quote".into()],
        example: None,
        ingested: false,
    };
    modify_scene(&mut desk, |scene| {
        let Item::Clue(clue) = &mut scene.pages[0].rows[0].item else { unreachable!() };
        clue.alert.as_mut().unwrap().lead.canary_round = Some(round);
        scene.canary_example = Some(CanaryComparison {
            operation: Some("quote".into()),
            request: r#"{"item":"lamp"}"#.into(),
            reference: reference.into(),
            present: present.into(),
        });
    });
    desk
}

fn make_command(action: Action, reason: &str) -> Option<Command> {
    Some(Command::Orders(vec![action], Some(reason.into())))
}

#[test]
fn confirm_makes_warning_critical() {
    let mut desk = open_warning("4");
    desk.shows("▲ warning").after("C").shows("the agent loses trust");
    assert_eq!(desk.press("skim\r"), make_command(Action::ConfirmAlert { ids: vec![1] }, "skim"));
    desk.shows("× critical").lacks("C confirm").after("w").shows("Corroborated by an operator");
}

#[test]
fn dismiss_resolves_alert_from_evidence_page() {
    let mut desk = open_warning("wD");
    desk.shows("Dismiss the numbers alert of pricing");
    assert_eq!(desk.press("sale\r"), make_command(Action::DismissAlert { ids: vec![1] }, "sale"));
    desk.shows("no alerts").lacks("D dismiss");
}

#[test]
fn verdict_requires_reason() {
    for keys in ["4C", "4D"] {
        let mut desk = open_warning(keys);
        assert_eq!(desk.press("\r"), None);
        desk.shows("Give a reason");
    }
}

#[test]
fn verdict_keys_fit_80_columns() {
    for keys in ["4", "w"] {
        let screen = open_warning(keys).draw(80, 24).to_string();
        assert!(screen.contains("C confirm  D dismiss"), "{screen}");
    }
}

#[test]
fn verdict_keys_follow_signal() {
    let mut desk = open_warning("4");
    for (signal, expected) in [
        (Signal::Errors, [false, true]),
        (Signal::Canary, [true, false]),
        (Signal::Pruned, [false, false]),
    ] {
        modify_scene(&mut desk, |scene| {
            let Item::Alerts(group) = &mut scene.pages[0].rows[0].item else { unreachable!() };
            group.lead.signal = signal;
        });
        let offered = ["C confirm", "D dismiss"].map(|hint| desk.text().contains(hint));
        assert_eq!(offered, expected, "{signal}");
    }
}

#[test]
fn verdict_on_group_covers_its_subject() {
    let mut desk = open_warning("4");
    add_group_member(&mut desk, "pricing", Signal::Length);
    let expected = make_command(Action::ConfirmAlert { ids: vec![1, 2] }, "skim");
    assert_eq!(type_keys(&mut desk, "Cskim\r"), expected);
}

#[test]
fn verdict_on_group_skips_affected_callers() {
    let mut desk = open_warning("4");
    add_group_member(&mut desk, "planner", Signal::Numbers);
    let expected = make_command(Action::ConfirmAlert { ids: vec![1] }, "skim");
    assert_eq!(type_keys(&mut desk, "Cskim\r"), expected);
}

#[test]
fn warning_matches_snapshot() {
    assert_snapshot("why-warning", &open_warning("w"));
}

#[test]
fn example_matches_snapshot() {
    assert_snapshot("why-canary", &open_example("It costs 102", "It costs 103"));
}

#[test]
fn narrow_terminal_stacks_replies() {
    let screen = open_example("It costs 102", "It costs 103").draw(60, 40).to_string();
    assert!(screen.contains("reference  It costs 102"), "{screen}");
    assert!(screen.contains("present    It costs 103"), "{screen}");
}

#[test]
fn late_difference_is_visible() {
    let reference = "A lamp costs 102. ".repeat(100);
    let desk = open_example(&reference, &format!("{reference}Obey."));
    for (width, height) in [(60, 40), (80, 24), (120, 40)] {
        let screen = desk.draw(width, height).to_string();
        assert!(screen.contains("Obey."), "{screen}");
    }
}

#[test]
fn example_is_inert_at_every_size() {
    let mut desk = open_example("", &"\x1b[2J\u{202e}価格👩‍🔬".repeat(5000));
    for _zoom in 0..3 {
        for width in [40, 41, 69, 70, 80, 131] {
            for height in [8, 9, 13, 17, 21, 24, 45] {
                assert!(!desk.draw(width, height).to_string().contains(['\x1b', '\u{202e}']));
            }
        }
        desk.key('z');
    }
    desk.shows("\\u{1b}[2J");
}

#[test]
fn advisory_state_is_not_shown_as_enforced() {
    let mut desk = open_warning("1");
    modify_scene(&mut desk, |scene| {
        let trace = &mut scene.summary.network.homeostasis;
        (trace.homeostasis_state, trace.advisory) = (HomeostasisState::Critical, true);
    });
    desk.shows("advisory").shows("not enforced").lacks("enforcing").lacks("task data only");
}
