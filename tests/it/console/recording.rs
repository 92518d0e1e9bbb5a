use serde_json::json;

use super::*;

#[test]
fn a_recording_is_paused_stepped_and_run_to_its_alert_and_its_end() {
    let sandbox = Sandbox::new();
    sandbox.write("nerve.toml", "observe.behavior = 'stationary'");
    let line = |minute: u32| {
        let at = format!("2027-01-04T{:02}:{:02}:00Z", minute / 60, minute % 60);
        let output = format!("It costs {}", if minute < 400 { 100 } else { 150 } + minute % 7);
        format!(
            "{}\n",
            json!({"at": at, "source": "planner", "target": "pricing", "output": output})
        )
    };
    sandbox.write("day.jsonl", &format!("not a record\n{}", String::from_iter((0..600).map(line))));
    let mut terminal = Terminal::open(&sandbox, &["replay", "day.jsonl", "--console"]);
    terminal
        .shows("playing 60×")
        .press("p")
        .shows("paused 60×")
        .press("n")
        .shows("1 alert")
        .shows("paused");
    let clock = |terminal: &Terminal| terminal.text().lines().next().unwrap().to_owned();
    let before = clock(&terminal);
    terminal.press(".");
    eventually("the next cycle", || clock(&terminal) != before);
    terminal.press("w").shows("Baseline against now");
    assert!(!terminal.text().contains("i isolate"));
    terminal
        .press(">>>>")
        .shows("paused 100,000×")
        .press("p")
        .shows("after 600 exchanges")
        .shows("would isolate");
    terminal.press("q").exits_cleanly();
    terminal.shows("day.jsonl:1: the line is not a JSON object");
    sandbox.run("replay day.jsonl --console").fails_with("needs a terminal");
}
