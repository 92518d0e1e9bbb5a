//! What is drawn.

use std::time::Duration;

use ratatui::style::{Color, Modifier};

use super::*;
use crate::api::Item;
use crate::console::keys::BINDINGS;
use crate::support::Problem;

const SCREENS: [(&str, &str); 25] = [
    ("overview", "1"),
    ("overview-enlarged", "z"),
    ("overview-channels", "\t"),
    ("agents", "2"),
    ("channels", "3"),
    ("alerts", "4"),
    ("surfaces", "5"),
    ("probes", "6"),
    ("attestations", "7"),
    ("observers", "8"),
    ("why", "w"),
    ("samples", "w\r"),
    ("agent-channels", "w\t"),
    ("agent-surface", "w\t\t"),
    ("agent-history", "w\t\t\t"),
    ("topology", "t"),
    ("run", "5\r"),
    ("filter", "2/!state:slowed"),
    ("palette", ":pr"),
    ("help", "?"),
    ("isolate", "i"),
    ("rebaseline", "b"),
    ("silence", "4m"),
    ("confirm", "4C"),
    ("dismiss", "wD"),
];

#[test]
fn every_screen_matches_its_snapshot() {
    let mut desk = Desk::new();
    for (name, keys) in SCREENS {
        desk.reopen(LOOK).press(keys);
        assert_snapshot(name, &desk);
    }
}

/// Compares the screen at 80×24 and at 120×40 with the snapshot `name`.
pub(super) fn assert_snapshot(name: &str, desk: &Desk) {
    let screens = format!("{}\n{}", desk.draw(80, 24), desk.draw(120, 40));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, screens);
    });
}

#[test]
fn no_keys_and_no_size_panic_with_or_without_data() {
    let (mut desk, mut rng) = (Desk::new(), fastrand::Rng::with_seed(7));
    let mut draw_anyhow = |desk: &Desk, times| {
        for _ in 0..times {
            let [width, height] = [
                [0, 1, 4, 39, 40, 41, 69, 70, 80, 110, 131],
                [0, 1, 2, 7, 8, 9, 11, 13, 17, 24, 45],
            ]
            .map(|sizes| sizes[rng.usize(..sizes.len())]);
            assert_eq!(desk.draw(width, height).buffer().area.width, width);
        }
    };
    for (_, keys) in SCREENS {
        desk.model = Desk::unconnected(LOOK, desk.now);
        keys.chars().for_each(|key| drop(desk.key(key)));
        draw_anyhow(&desk, 8);
        draw_anyhow(desk.reopen(LOOK).after(keys), 40);
    }
    let keys = Vec::from_iter(
        BINDINGS
            .iter()
            .flat_map(|own| own.keys)
            .filter_map(|key| key.as_char())
            .chain("\r\r\r\t\t\x1b\x1b\x1b\x1b".chars()),
    );
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..1500 {
        // An answer is often late.
        desk.key(keys[rng.usize(..keys.len())]);
        if rng.u8(..3) > 0 {
            desk.sync();
        }
        draw_anyhow(&desk, 1);
    }
}

#[test]
fn a_tiny_terminal_keeps_the_health_and_can_be_left() {
    let mut desk = Desk::new();
    assert!(desk.draw(12, 1).to_string().contains("● STABLE"));
    assert_eq!(desk.press("q"), Some(Command::Quit));
}

#[test]
fn an_agents_text_is_shown_and_not_obeyed() {
    let (mut desk, hostile) = (Desk::new(), "\x1b[2J\u{202e}価格👩‍🔬");
    let long = format!("{hostile}{}", "👩‍🔬".repeat(40));
    desk.connect([["pricing".into(), long.clone()], [long.clone(), "pricing".into()]]);
    desk.order(Action::IsolateAgent { names: names([&long]) }, Some(hostile.repeat(50)));
    for keys in SCREENS.map(|(_, keys)| keys).into_iter().chain(["j\r", "ju", "jt", ":2J"]) {
        let Msg::Scene(mut answer) = desk.reopen(LOOK).after(keys).answer() else { unreachable!() };
        for row in answer.1.pages.iter_mut().flat_map(|page| &mut page.rows) {
            match &mut row.item {
                Item::Agent(agent) => agent.why = hostile.repeat(50_000),
                Item::Task(task) => task.reply = hostile.repeat(50_000),
                _ => {}
            }
        }
        desk.tell(Msg::Scene(answer));
        let screen = desk.draw(80, 24);
        let cells = &screen.buffer().content;
        assert!(cells.iter().all(|cell| !cell.symbol().contains(['\x1b', '\u{202e}'])), "{keys:?}");
        // The frame's right edge is where it belongs.
        assert!("│┃┤╯╮".contains(screen.buffer()[(79, 17)].symbol()), "{keys:?}\n{screen}");
    }
    desk.reopen(LOOK).shows("\\u{1b}[2J\\u{202e}");
    let Some(Command::Copy(copied)) = desk.press("jc") else { panic!("nothing was copied") };
    assert_eq!(serde_json::from_str::<String>(&format!("\"{copied}\"")).unwrap(), long);
    assert!(!copied.contains(['\x1b', '\u{202e}']));
}

#[test]
fn only_the_terminals_own_colours_are_used_and_both_plain_forms_are_whole() {
    let mut desk = Desk::new();
    for (name, keys) in SCREENS {
        let cells = desk.reopen(LOOK).after(keys).draw(120, 40).buffer().content.clone();
        let own = [Color::Reset, Color::Red, Color::Green, Color::Yellow, Color::Cyan];
        assert!(
            cells.iter().all(|cell| own.contains(&cell.fg) && cell.bg == Color::Reset),
            "{name}"
        );
        let plain =
            desk.reopen(Look { ascii: true, colour: false, ..LOOK }).after(keys).draw(120, 40);
        for (cell, usual) in plain.buffer().content.iter().zip(&cells) {
            assert!(
                cell.symbol().is_ascii()
                    && cell.fg == Color::Reset
                    && cell.modifier == usual.modifier,
                "{name}"
            );
            assert_eq!(cell.symbol() == "?", usual.symbol() == "?", "{name}: {}", usual.symbol());
        }
    }
}

#[test]
fn a_weak_spot_is_never_red() {
    let screen = Desk::new().after("5ll").shows("[░░ 0.40]").shows("not an alarm").draw(120, 40);
    assert!(screen.buffer().content[120..].iter().all(|cell| cell.fg != Color::Red));
}

#[test]
fn before_the_first_answer_nothing_is_claimed() {
    let mut desk = Desk::new();
    desk.model = Desk::unconnected(LOOK, desk.now);
    desk.shows("Connecting to http://127.0.0.1:7411…").shows("UNKNOWN").lacks("no alerts");
}

#[test]
fn without_contact_the_last_data_is_dimmed_health_is_unknown_and_actions_are_off() {
    let mut desk = Desk::new();
    desk.press("i");
    desk.now = desk.now + Duration::from_secs(42);
    desk.tell(Msg::Lost(Problem::new("connection refused", ""), Duration::from_secs(4)));
    assert_eq!("y\x1biy".chars().find_map(|key| desk.key(key)), None);
    desk.shows("No contact for 42s: connection refused. Retrying in 4s.")
        .shows("UNKNOWN")
        .shows("pricing");
    desk.lacks("STABLE").lacks("Stable").lacks("i isolate");
    assert!(desk.draw(80, 24).buffer()[(4, 9)].modifier.contains(Modifier::DIM));
    desk.sync().shows("● live").shows("i isolate");
    desk.now = desk.now + Duration::from_secs(6);
    desk.tell(Msg::Tick);
    desk.shows("▲ 6s old");
}
