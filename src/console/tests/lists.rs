//! Finding, arranging and keeping one's place.

use super::*;
use crate::api::{Place, Tab};
use crate::console::model::Target;

fn crowd() -> Desk {
    let mut desk = Desk::new();
    desk.connect((0..300).map(|number| ["planner".into(), format!("a{number:03}")]));
    desk
}

#[test]
fn an_alert_is_one_key_from_its_evidence_on_every_view() {
    let mut desk = Desk::new();
    for keys in ["1w", "2w", "3w", "4w", "5w", "6w", "7w", "8w", "1\r", "4\r"] {
        desk.reopen(LOOK)
            .after(keys)
            .shows("Why it was flagged")
            .shows("> × Typical number in quote");
    }
}

#[test]
fn the_selection_follows_its_agent_through_a_new_order() {
    let mut desk = Desk::new();
    desk.after("2j")
        .shows("> tax")
        .order(Action::IsolateAgent { names: names(["planner", "search"]) }, None);
    desk.sync().shows("> tax");
    for keys in ["s", "s", "S", "ss"] {
        desk.after(keys).shows("> tax");
    }
}

#[test]
fn a_long_list_is_walked_through_a_window_even_when_answers_are_late() {
    let mut desk = crowd();
    desk.after("2s").after("g").shows("> a000");
    assert!(desk.model.screen().page().unwrap().rows.len() < 100);
    let late = desk.answer();
    (0..120).for_each(|_| drop(desk.key('j')));
    desk.tell(late);
    desk.sync().shows("> a120").after("G").shows("> tax").after("k").shows("> search");
}

#[test]
fn a_filter_can_be_typed_before_the_rows_have_come() {
    let mut desk = crowd();
    "2/a29\r".chars().for_each(|key| drop(desk.key(key)));
    desk.sync().shows("10 of 304 match");
}

#[test]
fn going_back_keeps_the_place_and_the_filter() {
    let mut desk = crowd();
    desk.after("2/a29\rjj").shows("10 of 304 match").after("\r").shows("Agents › a292");
    desk.after(ESC).after("32").shows("> a292").shows("10 of 304 match");
    desk.after("/ state:cut\r").shows("0 of 304 match `a29 state:cut`. Esc clears the filter.");
    desk.after(ESC).shows("pricing");
}

#[test]
fn a_pause_holds_the_rows_but_not_the_header_and_counts_what_waits() {
    let mut desk = Desk::new();
    desk.after("p").order(Action::AcknowledgeAlert { ids: vec![1] }, None);
    desk.order(Action::SilenceAlert { ids: vec![1], seconds: 60 }, Some("known".into()));
    desk.after("jk")
        .shows("PAUSED at 14:24:00, 2 changes waiting")
        .shows("1 silenced")
        .lacks("on-call");
    desk.after("p").shows("on-call silenced alert 1").lacks("PAUSED");
}

#[test]
fn the_palette_completes_views_agents_and_actions() {
    let mut desk = crowd();
    desk.after(":chan\r").shows("[3 Channels]").after(":A17\t\r");
    assert_eq!(desk.model.screen().place, Place::Agent("a170".parse().unwrap(), Tab::Why));
    desk.after(":expect\r").shows("Expect a change in a170 on prod-eu?");
}

#[test]
fn the_topology_is_centred_again_on_either_side() {
    let mut desk = Desk::new();
    desk.after("t\r").shows("planner › topology").shows("Nobody has called it");
    desk.after(ESC).after("l\r").shows("tax › topology").after("t").shows("[Why]");
}

#[test]
fn a_click_selects_what_is_drawn_there() {
    let mut desk = Desk::new();
    let mut targets = Vec::new();
    let mut terminal = Terminal::new(TestBackend::new(120, 40)).unwrap();
    terminal.draw(|frame| targets = view(&desk.model, frame)).unwrap();
    let row = desk.text().lines().position(|line| line.contains("│  search")).unwrap() as u16;
    let (_, target) = targets.into_iter().find(|(area, _)| area.contains((5, row).into())).unwrap();
    assert!(matches!(target, Target::Row { pane: 0, .. }));
    desk.tell(Msg::Click(target));
    desk.shows("> search");
}
