use super::*;
use crate::sandbox::files;

#[test]
fn the_demo_drifts_by_key_severs_one_agent_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &["demo"]);
    terminal.shows("d start drift").press("d").shows("> pricing-eu  × isolated");

    let home = sandbox.path("").read_dir().unwrap().next().unwrap().unwrap().path();
    let events = sandbox.run_with("events --json --home", &[home.to_str().unwrap()]).ok();
    for event in events.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
    {
        let lost_trust = event["trust_score"].as_f64() < event["previous"].as_f64();
        // A busy test machine can really slow the agents down, so latency is left out.
        let alerted = event["type"] == "nerve/observer-alert" && event["signal"] != "latency";
        if lost_trust || alerted || event["type"] == "nerve/pruning-notice" {
            assert!(event["agents"].as_array().unwrap().contains(&"pricing-eu".into()), "{event}");
        }
    }

    terminal
        .press("\r")
        .shows("× lasting")
        .press("\r")
        .shows("nerve keeps no text")
        .press("\x1b")
        .shows("[Why]")
        .press("r")
        .shows("Probe pricing-eu on demo?")
        .press("y");
    terminal.shows("Done: ordered a probe").press("\x1b[Z").shows("no longer covers \"quotes\"");
    terminal
        .press("b")
        .shows("type the name")
        .press("new price list\rpricing-eu\r")
        .shows("learning a new baseline");
    terminal
        .press("u")
        .shows("Restore pricing-eu")
        .press("checked\rpricing-eu\r")
        .shows("back in the network");
    terminal.press("6").shows("enter tasks").press("\r").shows("regressions first");
    terminal.press("7").shows("v verify").press("v").shows("the log audits clean");
    terminal.press("P").shows("This discloses").press("y").shows("Published in");
    let audit = sandbox.run_with("events --actions --home", &[home.to_str().unwrap()]).ok();
    let deeds = [
        "ordered a probe of pricing-eu",
        "ordered a new baseline for pricing-eu: new price list",
        "restored pricing-eu: checked",
        "published",
    ];
    assert_eq!(audit.lines().count(), deeds.len(), "{audit}");
    assert!(
        audit.lines().zip(deeds).all(|(line, deed)| line.contains(&format!("tester {deed}"))),
        "{audit}"
    );
    terminal.press("q").exits_cleanly();
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0, "{:?}", files(&sandbox.path("")));
}

#[test]
fn closing_the_terminal_ends_the_demo_in_good_order() {
    let (sandbox, pty) = (Sandbox::new(), native_pty_system().openpty(size(24, 80)).unwrap());
    let mut child = pty.slave.spawn_command(nerve(&sandbox, &["demo", "--agents", "3"])).unwrap();
    let (mut output, mut drawn) = (pty.master.try_clone_reader().unwrap(), Vec::new());
    while !String::from_utf8_lossy(&drawn).contains("STABLE") {
        let mut bytes = [0; 4096];
        let length = output.read(&mut bytes).unwrap();
        drawn.extend(&bytes[..length]);
    }
    drop((output, pty));
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn the_menu_starts_an_attack_and_a_hint_leads_to_its_evidence() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &["demo"]);
    terminal.shows("Press A").press("A").shows("session-smuggling").shows("error-cascade");
    terminal.press("tool\r").shows("× isolated").press("w").shows("Overview › fx-rates");
    terminal.press("/descr\r").shows("payment details").press("A").shows("End the tool-poisoning");
    terminal.press("\r").shows("Press A").press("q").exits_cleanly();
}
