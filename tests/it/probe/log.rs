//! What is signed and logged.

use super::*;

#[test]
fn a_real_agent_is_jagged_and_both_verifiers_accept_only_what_was_signed() {
    let ((_agent, url), sandbox) = (start_peer("a2a1-agent"), Sandbox::new());
    let report = sandbox.run(&format!("probe {url} --battery basics --out signed --json")).json();
    assert_eq!(
        coverage(&report),
        [("arithmetic", true), ("letter-counting", false), ("reversal", true)]
    );
    assert_eq!(report["battery_digest"], sandbox.run("battery hash basics").ok());
    assert_eq!(sandbox.run(&format!("surface show {url} --json")).json(), report["surface"]);

    let documents = files(&sandbox.path("signed"));
    assert_eq!(documents.len(), 4);
    for path in &documents {
        assert_eq!(verdicts(&sandbox, path), [0, 0], "{path:?}");
    }
    let weak: Value =
        serde_json::from_str(&std::fs::read_to_string(&documents[1]).unwrap()).unwrap();
    let edits = [
        ("/statement/result/covered", json!(true)),
        ("/log/index", json!(0)),
        ("/log/announcement/statement/run_id", json!("x")),
    ];
    for (pointer, value) in edits {
        let mut edited = weak.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        sandbox.write("edited.json", &edited.to_string());
        assert_eq!(verdicts(&sandbox, &sandbox.path("edited.json")), [1, 1], "{pointer}");
    }

    let stranger = Sandbox::new();
    stranger.run("key export").ok();
    assert!(
        stranger
            .run_with("verify", &[documents[0].to_str().unwrap()])
            .stdout
            .contains("no trusted key")
    );
}

#[test]
fn a_run_that_is_interrupted_or_killed_is_closed_as_aborted() {
    let sandbox = with_echo_battery(Sandbox::new());
    let stalling =
        Mock::chat(|_| refusal((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "100")])));
    let start = || {
        let before = stalling.seen().len();
        let mut command = sandbox
            .command(&format!("probe {}/v1 --battery echo.toml --concurrency 1", stalling.url));
        let probe = Process(command.stderr(std::process::Stdio::null()).spawn().unwrap());
        eventually("the first task", || {
            stalling.seen()[before..].iter().any(|seen| seen.body["model"] == "m")
        });
        probe
    };
    assert_eq!(start().terminate(), Some(2));
    drop(start());
    sandbox
        .run(&format!(
            "probe {}/v1 --battery echo.toml",
            Mock::chat(|prompt| Ok(prompt.into())).url
        ))
        .ok();
    let expected =
        ["announcement", "abort", "announcement", "abort", "announcement", "result", "surface"];
    assert_eq!(types(&verified_log(&sandbox)), expected);
}

#[test]
fn probes_started_together_on_a_new_folder_make_one_chain_of_results() {
    let (sandbox, chat) =
        (with_echo_battery(Sandbox::new()), Mock::chat(|prompt| Ok(prompt.into())));
    let line = format!("probe {}/v1 --battery echo.toml", chat.url);
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| sandbox.run(&line).ok()))));
    let log = verified_log(&sandbox);
    assert_eq!(types(&log), ["announcement", "result", "surface"].repeat(3));
    let link =
        |index: usize| log[index].plan().map(|plan| (plan.previous, plan.incumbent)).unwrap();
    let after = |index: usize| (Some(log[index].to_json().digest()), true);
    assert_eq!([link(1), link(4), link(7)], [(None, false), after(1), after(4)]);
}

#[test]
fn pbr1_a_rerun_adds_a_result_and_none_can_be_changed() {
    let ([right, state], sandbox) = (switch(), with_echo_battery(Sandbox::new()));
    let chat = Mock::chat(move |prompt| {
        Ok(if state.load(Ordering::SeqCst) { prompt } else { "no" }.into())
    });
    let probe = || sandbox.run(&format!("probe {}/v1 --battery echo.toml --json", chat.url)).json();
    let (first, before) = (probe(), verified_log(&sandbox));
    right.store(false, Ordering::SeqCst);
    assert_ne!(probe()["results"][0]["id"], first["results"][0]["id"]);

    let db = rusqlite::Connection::open(sandbox.path(".nerve/nerve.db")).unwrap();
    for edit in ["UPDATE log SET leaf = x'00'", "DELETE FROM log"] {
        assert!(db.execute(edit, []).unwrap_err().to_string().contains("PBR-1"));
    }
    let after = verified_log(&sandbox);
    assert_eq!((&after[..3], after.len()), (&before[..], 6));
}
