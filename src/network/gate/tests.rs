use super::*;
use crate::network::{ChannelSettings, HomeostasisState, Mode};

fn channel() -> ChannelId {
    "planner:pricing".parse().unwrap()
}

fn with_standing(standing: Standing, mode: Mode) -> Policy {
    Policy { mode, restricted: [(channel().target, standing)].into(), ..Policy::default() }
}

fn context(kind: &str, bytes: u64) -> Claims {
    let part = Context { kind: kind.into(), bytes, ..Context::default() };
    Claims { context: vec![part], payload_bytes: 1, ..Claims::default() }
}

fn ask(gate: &mut Gate, millis: i64, policy: &Policy, passage: Passage<'_>) -> &'static str {
    let verdict = gate.admit(Timestamp::from_millis(millis), policy, passage);
    verdict.map_or_else(|refusal| refusal.code_and_rule().0, |_| "passed")
}

fn code(gate: &mut Gate, millis: i64, policy: &Policy, claims: &Claims) -> &'static str {
    ask(gate, millis, policy, Passage::work(&channel(), claims))
}

fn ruled(change: impl FnOnce(&mut ChannelRules)) -> Policy {
    let mut channels = ChannelSettings::default();
    change(&mut channels.defaults);
    Policy { channels: channels.into(), ..Policy::default() }
}

#[test]
fn shadow_mode_blocks_only_what_an_operator_isolates() {
    let pruned = with_standing(Standing::Pruned, Mode::Shadow);
    assert!(Gate::pass(&pruned, &channel()).unwrap().shadowed().is_some());
    assert!(Gate::pass(&with_standing(Standing::Isolated, Mode::Shadow), &channel()).is_err());
}

#[test]
fn a_slowed_channel_carries_half_its_usual_rate_and_any_number_of_polls() {
    let mut policy = with_standing(Standing::Slowed, Mode::Enforce);
    policy.usual_rates.insert(channel(), 600.0);
    let (mut gate, plain, channel) = (Gate::default(), Claims::default(), channel());
    let passed =
        (0..600).filter(|tick| code(&mut gate, tick * 100, &policy, &plain) == "passed").count();
    assert!((300..=305).contains(&passed), "{passed}");
    let poll = Passage { is_new: false, ..Passage::work(&channel, &plain) };
    assert!((0..100).all(|_| ask(&mut gate, 60_000, &policy, poll) == "passed"));
}

#[test]
fn permeability_tightens_with_the_state_of_the_network() {
    let roomy = ruled(|rules| rules.permeability_policy.max_context_size_bytes = 1000);
    let verdict = |health, claims| {
        code(&mut Gate::default(), 0, &Policy { health, ..roomy.clone() }, &claims)
    };
    assert_eq!(
        verdict(HomeostasisState::Stable, context("System_Prompt", 1)),
        "CONTEXT_PROHIBITED"
    );
    assert_eq!(verdict(HomeostasisState::Stable, context("history", 1000)), "passed");
    assert_eq!(verdict(HomeostasisState::Stressed, context("history", 500)), "passed");
    assert_eq!(verdict(HomeostasisState::Stressed, context("history", 501)), "CONTEXT_TOO_LARGE");
    assert_eq!(
        verdict(HomeostasisState::Critical, Claims { payload_bytes: 1 << 24, ..Claims::default() }),
        "passed"
    );
}

#[test]
fn context_piles_up_until_its_schedule_clears_it() {
    // 20,000 tokens each, against a cap of 50,000.
    let (claims, channel) = (context("history", 80_000), channel());
    let run = |schedule: &str, messages: [(i64, &str); 4]| {
        let policy =
            ruled(|rules| rules.glymphatic_policy.clearance_schedule = schedule.parse().unwrap());
        let mut gate = Gate::default();
        messages.map(|(millis, task)| {
            let passage = Passage { task: Some(task), ..Passage::work(&channel, &claims) };
            ask(&mut gate, millis, &policy, passage) == "passed"
        })
    };
    assert_eq!(run("per_message", [(0, "t"); 4]), [true; 4]);
    assert_eq!(
        run("per_task", [(0, "t"), (0, "t"), (0, "t"), (0, "u")]),
        [true, true, false, true]
    );
    assert_eq!(
        run("1m", [(0, "t"), (1, "u"), (59_999, "v"), (60_000, "v")]),
        [true, true, false, true]
    );
}

#[test]
fn a_reply_that_is_passed_on_whole_is_refused_and_a_summary_is_not() {
    let reply = "The widget costs 10.80 USD, and there are 14 of them in the Rotterdam warehouse.";
    let mut gate = Gate::default();
    gate.remember(&channel().source, Echo::of(reply).unwrap());
    let codes = [format!("They said: {reply} So?"), reply[..70].into()].map(|text| {
        let mut claims = context("history", 1);
        claims.context[0].text = text;
        code(&mut gate, 0, &Policy::default(), &claims)
    });
    assert_eq!(codes, ["CONTEXT_UNSUMMARISED", "passed"]);
}

#[test]
fn a_chain_stops_at_the_checkpoint_until_it_is_validated() {
    let verdicts =
        [(4, false), (5, false), (u32::MAX, false), (5, true)].map(|(depth, validated)| {
            let claims = Claims { cascade_depth: Some(depth), validated, ..Claims::default() };
            (code(&mut Gate::default(), 0, &Policy::default(), &claims), claims.next_depth())
        });
    let stopped = "CASCADE_CHECKPOINT";
    assert_eq!(verdicts, [("passed", 5), (stopped, 6), (stopped, u32::MAX), ("passed", 1)]);
}

#[test]
fn an_agent_whose_reply_was_doubtful_gets_no_work_while_it_cools_down() {
    let (mut gate, policy, channel) = (Gate::default(), Policy::default(), channel());
    let doubtful = Claims { confidence: Some(0.1), ..Claims::default() };
    let reply = Passage { direction: Direction::Reply, ..Passage::work(&channel, &doubtful) };
    assert_eq!(ask(&mut gate, 0, &policy, reply), "LOW_CONFIDENCE");
    assert_eq!(
        [1999, 2000].map(|at| code(&mut gate, at, &policy, &Claims::default())),
        ["REFRACTORY", "passed"]
    );
}
