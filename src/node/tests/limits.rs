//! A network that traffic has filled.

use super::*;

#[test]
fn a_day_after_a_flood_there_is_room_again_and_nothing_known_was_forgotten() {
    let limits = Limits { agents: 20, channels: 100 };
    let mut world = World::new(Settings { limits, ..Settings::default() }, None, |_, _, _| {});
    let call = |world: &mut World, name: &str| {
        world.run(100, ROUND, |round, line, _| line["target"] = format!("{name}-{round}").into());
    };
    let named = |world: &World, start: &str| {
        world.replay.network().agent_ids().filter(|id| id.as_str().starts_with(start)).count()
    };
    call(&mut world, "junk");
    world.order(Action::IsolateAgent { names: vec!["junk-3".parse().unwrap()] });
    call(&mut world, "real");
    assert_eq!([named(&world, "junk"), named(&world, "real")], [13, 0]);

    world.replay.wait_until(world.replay.now() + Duration::from_secs(90_000));
    call(&mut world, "real");
    assert_eq!([named(&world, "junk"), named(&world, "real")], [1, 12]);
    assert!(AGENTS.iter().all(|name| world.agent(name).neuron.behavioral_fingerprint.is_some()));
    assert_eq!(world.agent("junk-3").state, AgentState::Severed);
}
