//! What a probe tells a person or a CI job, then and later.

use super::*;

#[test]
fn a_diff_shows_what_got_worse_and_a_report_what_stands_behind_a_score() {
    let ([right, state], sandbox) = (switch(), with_echo_battery(Sandbox::new()));
    let chat = Mock::chat(move |prompt| {
        Ok(if state.load(Ordering::SeqCst) || prompt < "task 6" { prompt } else { "\x1b[2Jno" }
            .into())
    });
    let line = format!("probe {}/v1 --battery echo.toml --agent-id m --census", chat.url);
    sandbox.run(&line).ok();
    sandbox.run("runs diff m").fails_with("not two runs");
    assert!(!sandbox.run(&line).ok().contains("REGRESSION"));
    right.store(false, Ordering::SeqCst);
    assert!(
        sandbox.run(&line).ok().contains("REGRESSION: right answers went from 100.0% to 75.0%")
    );

    let diff = sandbox.run("runs diff m").ok();
    assert!(
        diff.contains("Of 8 tasks in both runs, 2 got worse") && diff.contains("before    task 7"),
        "{diff}"
    );
    assert!(!diff.contains('\x1b'));
    let runs = sandbox.run("runs list m --json").json();
    assert_eq!([0, 1, 2].map(|at| runs[at]["verdict"].clone()), ["fail", "pass", "pass"]);
    let [last, first] = [0, 2].map(|at| runs[at]["run_id"].as_str().unwrap());
    assert_eq!(sandbox.run(&format!("runs diff {last} {first} --json")).json()["better"], 2);
    sandbox.run("runs show nobody").fails_with("there is no run or probed agent");

    sandbox.write(
        "one.toml",
        "name = 'b'\n[[regions]]\nid = 'r'\ntasks = [{ prompt = 'a', expected = 'a' }]",
    );
    let run =
        &sandbox.run(&format!("probe {}/v1 --battery one.toml --json", chat.url)).json()["runs"][0];
    assert_eq!((&run["counts"]["passed"], &run["distinct_tasks"]), (&json!(26), &json!(1)));
}

#[test]
fn a_task_that_always_fails_cannot_hide_in_a_passing_mean() {
    let (sandbox, chat) = (Sandbox::new(), Mock::chat(|prompt| Ok(prompt.replace("hard", "?"))));
    sandbox.write(
        "tasks.csv",
        &format!("prompt,expected\n{}{}", "easy,easy\n".repeat(30), "hard,hard\n".repeat(3)),
    );
    let report = sandbox
        .run(&format!("probe {}/v1 --battery tasks.csv --require all --json", chat.url))
        .json();
    assert_eq!(report["runs"][0]["always_wrong"], json!(["hard"]));
}

/// Each test case as its name and the element in it, read by Python's XML parser.
fn junit_cases(sandbox: &Sandbox) -> String {
    let script = "import sys, xml.etree.ElementTree as x\n\
                  print(*(f\"{c.get('name')}:{c[0].tag}\" for c in x.parse(sys.argv[1]).iter('testcase')))";
    let mut python = std::process::Command::new("python3");
    crate::sandbox::Ran::of(python.args(["-c", script]).arg(sandbox.path("out/junit.xml"))).ok()
}

#[test]
fn in_ci_a_weak_region_is_a_failure_and_an_outage_an_error() {
    let (sandbox, chat) = (Sandbox::new(), Mock::chat(|_| Ok("<yes> & ]]>\u{1}\u{ffff}".into())));
    let region = |(id, expected)| {
        format!(
            "[[regions]]\nid = '{id}'\ngrader = 'contains'\ntasks = [{{ prompt = 'p', expected = '{expected}' }}]\n"
        )
    };
    sandbox.write(
        "b.toml",
        &format!("name = 'b'\n{}", [("good", "yes"), ("a\"<b", "no")].map(region).concat()),
    );
    let probe = |url: &str, required: &str| {
        let line = format!(
            "probe {url}/v1 --battery b.toml --trial --junit out/junit.xml --require {required}"
        );
        (sandbox.run(&line).code, junit_cases(&sandbox))
    };
    assert_eq!(probe(&chat.url, "all"), (1, "good:system-out a\"<b:failure".into()));
    assert_eq!(probe(&chat.url, "good"), (0, "good:system-out a\"<b:skipped".into()));
    let broken = Mock::chat(|_| refusal(StatusCode::BAD_REQUEST));
    assert_eq!(probe(&broken.url, "all"), (2, "good:error a\"<b:error probe:error".into()));
    let (_socket, dead) = crate::mock::dead_address();
    assert_eq!(probe(&dead, "all"), (2, "probe:error".into()));
    assert!(!sandbox.path(".nerve/prober.key").exists(), "a trial signs nothing");
}
