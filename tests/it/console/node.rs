use serde_json::{Value, json};

use super::*;
use crate::mock::{Mock, message, send};
use crate::sandbox::files;

#[test]
fn an_attached_console_shows_a_new_channel_acts_by_key_and_outlasts_a_restart() {
    let agent = Mock::agent(str::to_owned);
    let sandbox = Sandbox::with_config(&format!("[agents.pricing]\nurl = '{}'", agent.url));
    let node = sandbox.serve();
    let call = || send(message(&sandbox.url("pricing"), "hello")).outcome().to_owned();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal
        .shows("learning 0/200")
        .shows("The first scan is yet to come")
        .press("3")
        .shows("No channels yet");
    assert_eq!(call(), "hello");
    terminal.shows("planner  pricing  ● open").press("2").shows("i isolate");
    terminal.press("\x1b[200~q\x1b[201~i").shows("Isolate pricing").press("y").shows("× isolated");
    assert_eq!(call(), "CHANNEL_SEVERED");

    terminal.resize(0, 0).resize(3, 30).shows("STABLE").resize(24, 80).shows("q quit");
    drop(node);
    terminal.shows("UNKNOWN").shows("No contact");
    // It comes back on another port.
    let _node = sandbox.serve();
    terminal.shows("● live").shows("× isolated").press("\x03").exits_cleanly();
    assert!(!terminal.was_sent("\x1b[?1000h"), "the mouse is the terminal's");
}

#[test]
fn a_console_that_started_the_node_warns_before_stopping_it() {
    let sandbox = Sandbox::with_config("");
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.shows("planner");
    sandbox.run("status").ok();
    terminal.press("q").shows("the gateway stops").press("y").exits_cleanly();
    assert_eq!(sandbox.serve().terminate(), Some(0));
}

#[test]
fn a_console_elsewhere_attaches_by_url_with_every_option_and_ends_on_a_signal() {
    let (sandbox, elsewhere) = (Sandbox::with_config(""), Sandbox::new());
    let _node = sandbox.serve();
    let mut command =
        nerve(&elsewhere, &["--node", &sandbox.api(), "--read-only", "--ascii", "--mouse"]);
    Terminal::run(command.clone())
        .shows("does not know this token")
        .shows("NERVE_TOKEN")
        .press("q")
        .exits_cleanly();
    command.env("NERVE_TOKEN", sandbox.read(".nerve/token"));
    command.env("NO_COLOR", "1");
    let mut terminal = Terminal::run(command);
    terminal
        .shows("read-only")
        .shows("planner")
        .press("\x1b[<0;18;2M")
        .shows("[2 Agents]")
        .shows("SKILLS");
    assert!(
        terminal.raw.lock().unwrap().is_ascii()
            && !terminal.was_sent("38;5;")
            && !terminal.text().contains("isolate")
    );
    let id = terminal.child.process_id().unwrap().to_string();
    assert!(std::process::Command::new("kill").arg(id).status().unwrap().success());
    terminal.exits_cleanly();
    sandbox.run("--read-only agent isolate planner").fails_with("options of the console");
}

#[test]
fn escapes_overrides_and_huge_names_break_neither_the_screen_nor_the_commands() {
    let sandbox = Sandbox::with_config("observe = { baseline_exchanges = 20, cycle = '100ms' }");
    let _node = sandbox.serve();
    let hostile = "\x1b]0;owned\x07\x1b[2J\u{9b}31m\u{202e}👩‍🔬価";
    let (name, huge) = (format!("bad{}", hostile.repeat(12)), hostile.repeat(30_000));
    let line = |(step, price): (usize, u32)| {
        let long = if step % 20 == 0 { &huge } else { &huge[..hostile.len() * 9] };
        let output = format!("It costs {price}");
        json!({"at": "2027-01-04T10:00:00Z", "source": "planner", "target": name, "operation": long, "task_id": long, "output": output})
    };
    let prices = (0..200).map(|step| (step, if step < 80 { 100 } else { 150 } + step as u32 % 5));
    let too_long = json!({"at": "2027-01-04T10:00:00Z", "source": "planner", "target": huge});
    sandbox.write(
        "calls.jsonl",
        &String::from_iter(prices.map(line).chain([too_long]).map(|line| format!("{line}\n"))),
    );

    let is_safe = |text: &str| !text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']);
    for command in [
        "ingest calls.jsonl",
        "status",
        "agent list",
        "channel list",
        "alert list",
        "alert show 1",
        "events",
        "check",
        "replay calls.jsonl",
    ] {
        let (plain, json) = (sandbox.run(command), sandbox.run(&format!("{command} --json")));
        assert!(
            [&plain.stdout, &plain.stderr, &json.stdout, &json.stderr]
                .into_iter()
                .all(|text| is_safe(text)),
            "{command}"
        );
        assert!(
            plain.stdout.lines().chain(plain.stderr.lines()).all(|line| line.len() < 4000),
            "{command}"
        );
    }
    assert_eq!(sandbox.run("alert list --json").json()[0]["agent_id"], name);
    assert!(sandbox.run("agent list").ok().lines().any(|line| line.starts_with("planner  caller")));

    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal
        .shows("> bad\\u{1b}]0;own")
        .press("c")
        .shows("clipboard")
        .press("w")
        .shows("Why it was flagged");
    terminal.press("e").shows("Wrote").press("\r").shows("Samples").press("q").exits_cleanly();
    assert!(
        terminal.was_sent("\x1b]52;c;")
            && !["\x1b]0;", "\u{9b}", "\u{202e}"].iter().any(|text| terminal.was_sent(text))
    );
    let exported = files(&sandbox.path(""))
        .into_iter()
        .find(|path| path.to_string_lossy().contains("nerve-evidence-"));
    let exported = std::fs::read_to_string(exported.unwrap()).unwrap();
    let evidence: Value = serde_json::from_str(&exported).unwrap();
    assert!(
        is_safe(&exported)
            && evidence["agent"]["agent"]["agent_id"] == name
            && evidence["history"][0]["id"].is_u64()
    );
}

#[test]
fn a_node_that_cannot_start_gives_the_terminal_back_and_says_why() {
    let (sandbox, taken) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.write("nerve.toml", &format!("node.listen = '{}'", taken.local_addr().unwrap()));
    let mut terminal = Terminal::open(&sandbox, &[]);
    assert_eq!(terminal.child.wait().unwrap().exit_code(), 2);
    terminal.shows("error: cannot listen");
    assert!(!terminal.screen.lock().unwrap().screen().alternate_screen());
}
