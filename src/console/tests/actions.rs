//! Keys that change something, and what stands between them and the node.

use super::*;
use crate::console::keys::{self, BINDINGS};

fn orders(actions: Vec<Action>, reason: Option<&str>) -> Option<Command> {
    Some(Command::Orders(actions, reason.map(Into::into)))
}

#[test]
fn a_dialog_opens_on_cancel_and_pasted_text_is_not_keys() {
    let mut desk = Desk::new();
    assert_eq!(desk.tell(Msg::Paste("iy".into())).or(desk.press("i\r")), None);
    desk.press("i");
    assert_eq!(desk.tell(Msg::Paste("y".into())), None);
    assert_eq!(
        desk.press("y"),
        orders(vec![Action::IsolateAgent { names: names(["pricing"]) }], None)
    );
}

#[test]
fn any_action_can_be_given_a_reason() {
    let probe = vec![Action::Probe { names: names(["pricing"]) }];
    assert_eq!(Desk::new().press("r\t\tany news?\r"), orders(probe, Some("any news?")));
}

#[test]
fn a_new_baseline_needs_a_reason_and_the_name() {
    let mut desk = Desk::new();
    for keys in ["b\rpricing\r", "bplanned\rsearch\r"] {
        assert_eq!(desk.reopen(LOOK).press(keys), None);
    }
    let action = Action::Rebaseline { names: names(["pricing"]) };
    assert_eq!(
        desk.reopen(LOOK).press("bplanned\rpricing\r"),
        orders(vec![action], Some("planned"))
    );
}

#[test]
fn acting_on_marked_rows_needs_a_reason_and_their_count() {
    let mut desk = Desk::new();
    assert_eq!(desk.press("3  xreview\r3\r"), None);
    desk.shows("Cut 2 channels").shows("That is not the count").after(ESC).shows("2 marked");
    let cut = |id: &str| Action::SeverChannel { channel_id: id.parse().unwrap() };
    assert_eq!(
        desk.press("xreview\r2\r"),
        orders(vec![cut("pricing:tax"), cut("planner:pricing")], Some("review"))
    );
    desk.lacks("marked");
}

#[test]
fn a_mark_outlasts_a_filter_and_goes_with_its_row() {
    let mut desk = Desk::new();
    desk.after("2 /tax\r").shows("1 marked").after("i").shows("Isolate pricing").after(ESC);
    desk.after("4 ")
        .shows("1 marked")
        .order(Action::Rebaseline { names: names(["pricing"]) }, None);
    desk.sync().shows("resolved").lacks("marked");
}

#[test]
fn a_dialog_asks_again_when_its_target_has_changed_even_in_a_pause() {
    let mut desk = Desk::new();
    desk.after("pi")
        .order(Action::RestoreAgent { names: names(["pricing"]), rebaseline: false }, None);
    assert_eq!(desk.sync().press("y"), None);
    assert!(desk.shows("Its state changed").press("y").is_some());

    desk.reopen(LOOK).after("ji").order(Action::IsolateAgent { names: names(["tax"]) }, None);
    assert_eq!(desk.sync().press("y"), None);
    desk.shows("no longer applies");
}

#[test]
fn an_alert_is_acknowledged_at_once_and_silenced_with_a_reason() {
    let mut desk = Desk::new();
    assert_eq!(desk.press("4a"), orders(vec![Action::AcknowledgeAlert { ids: vec![1] }], None));
    assert_eq!(desk.shows("Acknowledged by on-call").lacks("a ack").press("m\r\r"), None);
    assert_eq!(
        desk.press("known\r\r"),
        orders(vec![Action::SilenceAlert { ids: vec![1], seconds: 7200 }], Some("known"))
    );
    desk.shows("Silenced by on-call for another 2h: known").shows("no alerts  1 silenced");
    desk.after("my").shows("× critical");
}

#[test]
fn read_only_is_named_and_offers_no_action_anywhere() {
    let mut desk = Desk::new();
    for keys in ["1", "2", "3", "4", "5", "6", "7", "w"] {
        desk.reopen(Look { read_only: true, ..LOOK }).after(keys).shows("read-only");
        assert_eq!(desk.press("aiyxyryPCD"), None);
        assert!(keys::available(&desk.model).all(|own| !own.verb.is_action()));
        desk.lacks("Confirm").after(":isolate").shows("No view, agent or action");
    }
}

#[test]
fn no_key_has_two_meanings_at_once() {
    let mut desk = Desk::new();
    for keys in ["1", "2", "3", "3 ", "4", "5", "6", "7", "8", "w", "w\t", "t"] {
        let offered = Vec::from_iter(
            keys::available(&desk.reopen(LOOK).after(keys).model).flat_map(|own| own.keys),
        );
        for key in BINDINGS.iter().flat_map(|own| own.keys) {
            assert!(offered.iter().filter(|own| **own == key).count() < 2, "{key} after {keys:?}");
        }
    }
}
