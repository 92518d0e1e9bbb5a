//! A recording under a console's control.

use super::*;
use crate::api::{Item, SceneQuery, Steer};
use crate::node::Player;

/// The prices of `b` rise after the night.
fn tape() -> impl Iterator<Item = (Timestamp, Report)> + Send {
    let (sketcher, mut rng) = (Sketcher::new(&[2; 16]), Rng::with_seed(1));
    (0..400).map(move |round| {
        let night = Duration::from_secs(if round < ONSET { 0 } else { 40_000 });
        let at = Timestamp::from_millis(1_800_000_000_000) + ROUND * round + night;
        let output = quote(&mut rng, if round < ONSET { 1.0 } else { 1.4 });
        let line = json!({"at": at, "source": "a", "target": "b", "output": output}).to_string();
        (at, Report::Reported(ingest::read(line.as_bytes(), &sketcher).unwrap()))
    })
}

#[test]
fn however_it_is_steered_it_gives_the_events_of_a_plain_replay() {
    let mut replay =
        Replay::new(tape().next().unwrap().0, samples::create_stationary_settings(), None);
    tape().for_each(|(at, report)| assert!(replay.feed(at, report)));
    replay.finish();
    let expected =
        Vec::from_iter(replay.take_events().into_iter().filter(|event| !event.is_routine()).rev());

    let changes = SceneQuery { pane: 2, reach: 999, ..SceneQuery::default() };
    for mut rng in (0..4).map(Rng::with_seed) {
        let mut player =
            Player::new(Box::new(tape()), samples::create_stationary_settings(), false)
                .unwrap()
                .unwrap();
        while !player.scene(&SceneQuery::default()).summary.playback.unwrap().ended {
            let steers = [
                Steer::PauseOrPlay,
                Steer::PauseOrPlay,
                Steer::Step,
                Steer::Step,
                Steer::Slower,
                Steer::Faster,
            ];
            player.steer(rng.choice(steers).unwrap());
            player.play(Duration::from_millis(rng.u64(..900))).unwrap();
        }
        let rows = player.scene(&changes).pages.remove(2).rows.into_iter();
        let events = rows
            .filter_map(|row| if let Item::Event(own) = row.item { Some(own.event) } else { None });
        assert_eq!(Vec::from_iter(events), expected);
    }
}

#[test]
fn it_steps_by_one_cycle_and_stops_at_the_next_alert() {
    let mut player = Player::new(Box::new(tape()), samples::create_stationary_settings(), false)
        .unwrap()
        .unwrap();
    let mut go = |steer| {
        player.steer(steer);
        loop {
            player.play(Duration::from_secs(1)).unwrap();
            let summary = player.scene(&SceneQuery::default()).summary;
            if summary.playback.unwrap().paused {
                return summary.network;
            }
        }
    };
    let first = go(Steer::Step).at;
    assert_eq!(go(Steer::Step).at - first, samples::create_stationary_settings().cycle);
    assert_eq!(go(Steer::NextAlert).severity, Some(Severity::Warning));
}
