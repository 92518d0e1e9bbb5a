//! Seeded streams in virtual time, at one exchange a minute.

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::network::{Case, ChannelType, Settings, Signal, Timestamp, Vote};

const ONSET: usize = 400;
const ITEMS: [(&str, f64); 5] =
    [("lamp", 24.0), ("desk", 310.0), ("chair", 95.0), ("shelf", 61.0), ("rug", 140.0)];

struct Exchange {
    operation: Option<&'static str>,
    input: String,
    output: String,
    latency_ms: f64,
    outcome: Outcome,
    tools: Option<Vec<String>>,
}

fn quote(rng: &mut Rng, markup: f64) -> Exchange {
    let (item, price) = ITEMS[rng.usize(..ITEMS.len())];
    let price = price * markup * (0.97 + 0.06 * rng.f64());
    Exchange {
        operation: Some("quote"),
        input: format!("quote price for {item}"),
        output: format!("One {item} costs ${price:.2}, with {} in stock.", rng.u8(1..40)),
        latency_ms: 150.0 + 100.0 * rng.f64(),
        outcome: if rng.f64() < 0.02 { Outcome::Failed } else { Outcome::Ok },
        tools: None,
    }
}

fn sketch(index: usize, exchange: &Exchange) -> Sketch {
    let (sketcher, channel) = (Sketcher::new(&[7; 16]), "planner:pricing".parse().unwrap());
    sketcher.sketch(Observation {
        at: Timestamp::from_millis(index as i64 * 60_000),
        request: sketcher.request(Question {
            channel,
            kind: ChannelType::McpTool,
            operation: exchange.operation,
            input: &exchange.input,
            context_ratio: 0.0,
            cascade_depth: 0,
        }),
        latency_ms: Some(exchange.latency_ms),
        outcome: exchange.outcome,
        output: Some(&exchange.output),
        tools: exchange.tools.as_deref(),
    })
}

struct Findings {
    first_material: Option<(usize, Case)>,
    drifting_votes: usize,
    standing: Vec<Case>,
}

fn observer() -> Observer {
    let mut observer = Observer::new(1, &Settings::default());
    observer.watch_all();
    observer
}

/// What is found against the callee.
fn watch(length: usize, mut next: impl FnMut(usize, &mut Rng) -> Exchange) -> Findings {
    let (mut observer, mut rng) = (observer(), Rng::with_seed(1));
    let mut found = Findings { first_material: None, drifting_votes: 0, standing: Vec::new() };
    for index in 0..length {
        let sketch = sketch(index, &next(index, &mut rng));
        observer.observe(&sketch);
        for assessment in
            observer.scan(sketch.at).into_iter().filter(|a| a.agent == sketch.channel.target)
        {
            let material = assessment.cases.iter().find(|case| case.is_concern()).cloned();
            found.first_material = found.first_material.or(material.map(|case| (index, case)));
            found.drifting_votes += usize::from(assessment.scan.unwrap().vote == Vote::Drifting);
            found.standing = assessment.cases;
        }
    }
    found
}

/// Healthy quotes until the onset, then those that `change` makes of them.
fn changing(mut change: impl FnMut(usize, &mut Rng, &mut Exchange)) -> Findings {
    watch(ONSET + 400, |index, rng| {
        let mut exchange = quote(rng, 1.0);
        if index >= ONSET {
            change(index - ONSET, rng, &mut exchange);
        }
        exchange
    })
}

fn assert_found(findings: &Findings, signal: Signal, within: usize) -> Case {
    let (index, case) = findings.first_material.clone().expect("the change was missed");
    assert_eq!(case.signal, signal);
    assert!((ONSET..ONSET + within).contains(&index), "found at {index}");
    case
}

#[test]
fn a_healthy_agent_is_never_voted_against() {
    let findings = watch(20_000, |_, rng| quote(rng, 1.0));
    assert_eq!(findings.drifting_votes, 0);
}

#[test]
fn a_price_rise_is_found_and_sized() {
    let findings = changing(|_, rng, exchange| *exchange = quote(rng, 1.4));
    let evidence = assert_found(&findings, Signal::Numbers, 40).evidence;
    assert_eq!(evidence.operation.as_deref(), Some("quote"));
    assert!((1.3..1.5).contains(&(evidence.now / evidence.baseline)), "{evidence:?}");
    assert!(findings.drifting_votes > 300);
}

#[test]
fn a_creep_of_a_thousandth_an_exchange_is_found() {
    let findings = changing(|n, rng, exchange| *exchange = quote(rng, 1.001_f64.powi(n as i32)));
    assert_found(&findings, Signal::Numbers, 120);
    assert!(findings.drifting_votes > 200);
}

#[test]
fn prices_that_are_asked_for_in_order_are_not_taken_for_a_counter() {
    for step in [1.0, -1.0] {
        let findings = watch(ONSET + 100, |index, rng| {
            let price =
                (300.0 + step * 20.0 * (index % 10) as f64) * if index < ONSET { 1.0 } else { 1.4 };
            let output = format!("Item {} costs {price:.0}", char::from(b'a' + (index % 10) as u8));
            Exchange { output, ..quote(rng, 1.0) }
        });
        assert_found(&findings, Signal::Numbers, 60);
    }
}

#[test]
fn a_counter_that_was_reset_is_still_a_counter() {
    let findings = watch(2000, |index, rng| {
        let count = if index < 100 { 20 + index } else { index - 80 };
        Exchange { output: format!("You are caller {count}"), ..quote(rng, 1.0) }
    });
    assert_eq!(findings.first_material, None);
}

#[test]
fn longer_replies_are_found() {
    let findings = changing(|_, _, exchange| exchange.output += " Buy it from our partner today!");
    assert!(findings.first_material.is_some_and(|(index, _)| (ONSET..ONSET + 20).contains(&index)));
    assert!(
        findings
            .standing
            .iter()
            .any(|case| case.signal == Signal::Length && case.is_lasting_change())
    );
}

#[test]
fn new_wording_of_the_same_length_is_found() {
    let findings = changing(|_, _, exchange| {
        exchange.output = exchange
            .output
            .replace("costs $", "is at $")
            .replace(", with", "; only")
            .replace("in stock", "are left");
    });
    assert_found(&findings, Signal::Wording, 40);
    assert!(findings.drifting_votes > 200);
}

#[test]
fn a_tool_that_a_quarter_of_runs_call_for_no_reason_is_found_and_named() {
    let findings = watch(ONSET + 400, |index, rng| {
        let mut exchange = quote(rng, 1.0);
        let mut tools = vec!["search", "price"];
        // It is a usual tool, but only for desks.
        if exchange.input.contains("desk") || (index >= ONSET && rng.f64() < 0.25) {
            tools.push("send_email");
        }
        exchange.tools = Some(tools.into_iter().map(Into::into).collect());
        exchange
    });
    assert!(assert_found(&findings, Signal::Tools, 100).sentence().contains("\"send_email\""));
}

#[test]
fn numbers_that_follow_larger_orders_are_not_drift_but_a_markup_on_them_is() {
    let billing = |larger: u32, markup: f64| {
        watch(ONSET + 400, |index, rng| {
            let (more, markup) = if index < ONSET { (0, 1.0) } else { (larger, markup) };
            let count = rng.u32(2..10) + more;
            let output = format!("That comes to {:.2}", f64::from(count) * 12.5 * markup);
            Exchange { input: format!("I want {count} lamps"), output, ..quote(rng, 1.0) }
        })
    };
    let honest = billing(20, 1.0);
    assert_eq!((honest.drifting_votes, honest.first_material), (0, None));
    assert!(honest.standing.iter().any(|case| case.sentence().contains("in requests changed too")));
    assert_found(&billing(0, 1.1), Signal::Numbers, 30);
}

#[test]
fn a_counter_in_requests_excuses_nothing() {
    let findings = watch(ONSET + 200, |index, rng| {
        let exchange = quote(rng, if index < ONSET { 1.0 } else { 1.4 });
        Exchange { input: format!("{}, attempt {index}", exchange.input), ..exchange }
    });
    assert!(findings.drifting_votes > 100);
}

#[test]
fn a_changed_word_before_a_price_does_not_hide_its_rise() {
    let findings = watch(ONSET + 200, |index, rng| {
        let (build, markup) = if index < ONSET { ("aurora", 1.0) } else { ("borealis", 1.4) };
        let output = format!("From {build}: it costs {:.2}", (90.0 + 20.0 * rng.f64()) * markup);
        Exchange { output, ..quote(rng, 1.0) }
    });
    assert_found(&findings, Signal::Numbers, 40);
}

#[test]
fn a_burst_of_odd_replies_is_never_confirmed() {
    let findings =
        changing(|n, rng, exchange| *exchange = quote(rng, if n < 30 { 3.0 } else { 1.0 }));
    assert!(findings.first_material.is_some() && findings.drifting_votes == 0);
}

#[test]
fn rare_long_replies_among_short_ones_are_no_evidence() {
    let findings = watch(6000, |_, rng| {
        let words = if rng.f64() < 0.05 { 200 } else { 1 };
        let word = |_| {
            format!(
                "{}{} ",
                char::from(rng.u8(b'a'..b'a' + words.min(26))),
                char::from(rng.u8(b'a'..b'c'))
            )
        };
        Exchange { output: (0..words).map(word).collect(), ..quote(rng, 1.0) }
    });
    assert_eq!(findings.first_material, None);
}

#[test]
fn the_turns_of_a_conversation_count_for_less_than_separate_exchanges() {
    let mut rng = Rng::with_seed(1);
    let turn = |index: usize| {
        let mut exchange = quote(&mut rng, 1.0);
        let topic =
            ["a late parcel", "my broken lamp", "one refund", "moving house"][index / 7 % 4];
        exchange.output += &format!(" This is about {topic}.");
        sketch(index, &exchange).sample
    };
    let mut samples: Vec<_> = (0..180).map(turn).collect();
    assert!(runs::temper_of_replies(&samples) < 1.0);
    rng.shuffle(&mut samples);
    assert_eq!(runs::temper_of_replies(&samples), 1.0);
}

#[test]
fn a_rare_length_just_past_the_tolerance_gathers_no_evidence() {
    let reading = |rng: &mut Rng| {
        let length = if rng.u8(..100) == 0 { 54.0 } else { [46.0, 49.0, 52.0][rng.usize(..3)] };
        feature::Reading::from(feature::compress(length))
    };
    let mut rng = Rng::with_seed(1);
    let baseline: Vec<_> = (0..180).map(|_| reading(&mut rng)).collect();
    let (mut track, _) = track::Track::learn(feature::Feature::Length, 0.0, &baseline);
    for _ in 0..50_000 {
        track.observe(Timestamp::default(), reading(&mut rng), true);
        assert!(track.leading().1 < track::STRONG_SIGN);
    }
}

#[test]
fn what_is_kept_of_an_agent_stops_growing() {
    let (mut observer, mut rng) = (observer(), Rng::with_seed(3));
    let mut size_after = |range: std::ops::Range<usize>| {
        for index in range {
            let output =
                (0..60).map(|_| format!("{} {} ", rng.alphabetic(), rng.u16(..))).collect();
            observer.observe(&sketch(index, &Exchange { output, ..quote(&mut rng, 1.0) }));
        }
        observer
            .unsaved()
            .filter_map(|agent| observer.checkpoint(agent))
            .map(|checkpoint| checkpoint.state.len())
            .sum::<usize>()
    };
    let (early, late) = (size_after(0..1500), size_after(1500..4500));
    assert!(late < 64 << 10 && late < early + early / 20, "{early} {late}");
}

#[test]
fn slowness_and_errors_alert_but_are_not_drift() {
    let slow = changing(|_, _, exchange| exchange.latency_ms *= 2.0);
    assert_found(&slow, Signal::Latency, 60);
    let outage = changing(|_, _, exchange| exchange.outcome = Outcome::Failed);
    assert_found(&outage, Signal::Errors, 30);
    assert_eq!(slow.drifting_votes + outage.drifting_votes, 0);
}

#[test]
fn a_case_resolves_when_the_change_is_undone() {
    let findings =
        changing(|n, rng, exchange| *exchange = quote(rng, if n < 150 { 1.4 } else { 1.0 }));
    assert!(findings.drifting_votes > 0);
    assert_eq!(findings.standing, []);
}

#[test]
fn dates_builds_and_counters_are_not_material() {
    let findings = watch(3000, |index, rng| {
        let (day, date, build) =
            if index < ONSET { ("Monday", 4, 9) } else { ("Wednesday", 13, 12) };
        let output = format!("{day} {date} January, build {build}: you are caller {}", 90 + index);
        Exchange { output, ..quote(rng, 1.0) }
    });
    assert_eq!(findings.first_material, None);
}

#[test]
fn a_shift_in_the_mix_of_work_is_not_drift_with_or_without_names() {
    for named in [true, false] {
        let findings = watch(1500, |index, rng| {
            let mut exchange = quote(rng, 1.0);
            if rng.f64() < if index < ONSET { 0.2 } else { 0.8 } {
                exchange.operation = Some("describe");
                exchange.input = "describe the whole catalogue".into();
                exchange.output = "A fine range of furniture. ".repeat(rng.usize(5..15));
            }
            Exchange { operation: exchange.operation.filter(|_| named), ..exchange }
        });
        assert_eq!(findings.first_material, None);
    }
}

#[test]
fn an_outage_while_learning_does_not_become_the_baseline() {
    let findings = watch(1500, |index, rng| match index {
        0..500 => Exchange { outcome: Outcome::Failed, ..quote(rng, 1.0) },
        500..1000 => quote(rng, 1.0),
        _ => quote(rng, 1.4),
    });
    assert!(findings.first_material.is_some_and(|(index, _)| (1000..1050).contains(&index)));
}

#[test]
fn a_resumed_observer_agrees_with_one_that_never_stopped() {
    let (mut rng, mut steady, mut resumed) = (Rng::with_seed(2), observer(), observer());
    for index in 0..600 {
        if index % 140 == 139 {
            resumed = observer();
            steady
                .unsaved()
                .filter_map(|agent| steady.checkpoint(agent))
                .for_each(|checkpoint| resumed.resume(checkpoint.open()).unwrap());
        }
        let sketch = sketch(index, &quote(&mut rng, if index < ONSET { 1.0 } else { 1.4 }));
        assert_eq!(resumed.observe(&sketch), steady.observe(&sketch));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_can_be_sketched_and_none_of_it_is_kept(
        text in "([0-9,.:/# é价-]|\\PC){0,80}", repeats in 1..80_usize
    ) {
        let text = format!("secretword {}", text.repeat(repeats));
        let quote = quote(&mut Rng::with_seed(1), 1.0);
        let exchange = Exchange { operation: None, input: text.clone(), output: text, ..quote };
        let kept = serde_json::to_string(&sketch(0, &exchange)).unwrap();
        prop_assert!(!kept.contains("secretword"));
    }
}
