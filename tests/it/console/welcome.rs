use super::*;
use crate::mock::{Mock, dead_address};

#[test]
fn a_first_run_leads_to_the_demo() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.shows("> Watch the demo").press("\r").shows("pricing-eu").press("q").exits_cleanly();
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn a_first_agent_is_added_after_a_wrong_address() {
    let (sandbox, agent, (_held, dead)) =
        (Sandbox::new(), Mock::agent(str::to_owned), dead_address());
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.shows("Add your first agent").press(&format!("j\rpricing\r{dead}\r")).shows("refused");
    assert!(!sandbox.path("nerve.toml").exists());
    terminal
        .press(&format!("\x15{}\r", agent.url))
        .shows("/agents/pricing")
        .press("q")
        .exits_cleanly();
    assert!(sandbox.read("nerve.toml").contains("[agents.pricing]"));
}
