//! Floods of names, and what is kept.

use super::*;

#[test]
fn a_flood_of_names_meets_a_limit_and_known_agents_stay_watched() {
    let (sandbox, _agent, price) = shop("limits = { agents = 50, channels = 100 }");
    let _node = sandbox.serve();
    observe(&sandbox, [["early", "bird", "sing"]]);
    call_until(&sandbox, "healthy");
    let series = || metrics(&sandbox).lines().count();
    let before = series();

    let agents =
        observe(&sandbox, (0..2000).map(|n| ["early".into(), format!("agent-{n}"), "x".into()]))
            .body;
    assert_eq!((&agents["accepted"], &agents["rejected"][0][0]), (&json!(48), &json!(49)));
    let pairs = (0..48 * 48)
        .map(|n| [format!("agent-{}", n / 48), format!("agent-{}", n % 48), "x".into()]);
    assert_eq!(observe(&sandbox, pairs).body["accepted"], 50);
    observe(
        &sandbox,
        (0..150).map(|n| ["planner".into(), "pricing".into(), format!("operation-{n}")]),
    );
    let status = sandbox.status();
    assert_eq!(
        ["agents", "channels"].map(|list| status[list].as_array().unwrap().len()),
        [52, 100]
    );
    assert!(sandbox.run("status").stderr.contains("past the limit of agents or channels"));
    assert!(sandbox.events("nerve/new-operation").len() <= 64);
    assert_eq!(series(), before);

    assert_eq!(observe(&sandbox, [["early", "bird", "sing"]]).body["accepted"], 1);
    price.store(140, Ordering::SeqCst);
    assert_eq!(call_until(&sandbox, "severed"), "CHANNEL_SEVERED");
}

#[test]
fn retention_deletes_old_events_and_transcripts_and_never_an_action_or_a_result() {
    let (sandbox, _agent, _) = shop("retention = { events = 5, probe_answers = 1 }");
    let node = sandbox.serve();
    sandbox.run("probe pricing --battery basics").ok();
    for _ in 0..20 {
        sandbox.run("agent rebaseline pricing").ok();
    }
    drop(node);
    let _node = sandbox.serve();
    eventually("the trimming", || sandbox.events("nerve/rebaseline").len() <= 5);
    assert_eq!(sandbox.events("nerve/operator-action").len(), 21);
    let store = rusqlite::Connection::open(sandbox.path(".nerve/nerve.db")).unwrap();
    let count = |sql| store.query_one(sql, [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!(count("SELECT count(*) FROM history WHERE event NOT IN (SELECT id FROM events)"), 0);
    assert_eq!(count("SELECT count(*) FROM answers"), 0);
    sandbox.run("attestation verify pricing").ok();
}
