//! Trusting, rotating and revoking keys.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn kid(prober: &Sandbox, role: &str) -> String {
    let keys = prober.run("key export").json();
    let own = keys["keys"].as_array().unwrap().iter().find(|key| key["nerve_role"] == role);
    own.unwrap()["kid"].as_str().unwrap().into()
}

fn verdict(reader: &Sandbox, prober: &Sandbox) -> Ran {
    reader.run_with("verify", &[prober.path("site").to_str().unwrap()])
}

#[test]
fn keys_are_trusted_only_with_their_thumbprint() {
    let (prober, reader) = (Prober::published(), Sandbox::with_config(""));
    let web = host(prober.path("site"));
    reader.run(&format!("key trust {}", web.url)).fails_with("not confirmed");
    reader.run(&format!("key trust {} --thumbprint abc", web.url)).fails_with("another thumbprint");
    reader.write("secret.json", &prober.read(".nerve/prober.key"));
    reader.run("key trust secret.json --thumbprint abc").fails_with("secret.json");
    verdict(&reader, &prober).fails_with("no trusted keys");
    trust(&reader, &prober);
    verdict(&reader, &prober).ok();

    reader.run_with("key revoke", &[&kid(&prober, "statement")]).ok();
    // Trusting the same file again does not bring the key back.
    trust(&reader, &prober);
    assert_says(&verdict(&reader, &prober).stdout, "which is revoked");
}

#[test]
fn no_key_changes_without_an_entry_in_the_audit_history() {
    let prober = Prober::published();
    let reader = Sandbox::with_config("");
    reader.write("offered.json", &prober.run("key export").ok());
    let shown = prober.run("key show --json").json();
    let (thumbprint, essay) = (shown["thumbprint"].as_str().unwrap(), "why ".repeat(600));
    reader
        .run_with("key trust offered.json --thumbprint", &[thumbprint, "--reason", &essay])
        .fails_with("the reason is over");
    verdict(&reader, &prober).fails_with("no trusted keys");

    prober.write("in-the-way", "");
    let config = prober.read("nerve.toml");
    prober.write("nerve.toml", &format!("prober.publish_dir = 'in-the-way/site'\n{config}"));
    prober.run("key rotate").fails_with("in-the-way");
    prober.run_with("key revoke", &[&kid(&prober, "statement")]).fails_with("in-the-way");
    prober.write("nerve.toml", &config);
    let _node = prober.serve();
    let history = prober.run("events --actions --json").ok();
    assert_says(&history, "rotate-keys");
    assert_says(&history, "revoke-key");
}

#[test]
fn across_a_rotation_both_old_and_new_readers_verify() {
    let prober = Prober::published();
    let (old, old_kid) = (Reader::of(&prober), kid(&prober, "statement"));
    prober.run("key rotate").ok();
    prober.run("probe search").ok();
    prober.run("publish site").ok();
    assert_ne!(kid(&prober, "statement"), old_kid);
    for reader in [old, Reader::of(&prober)] {
        reader.verify(prober.path("site"), "--require all").ok();
    }
}

#[test]
fn a_revoked_key_voids_its_results_until_they_are_measured_again() {
    let (prober, reader) = (Prober::published(), Sandbox::with_config(""));
    trust(&reader, &prober);
    prober.run_with("key revoke", &[&kid(&prober, "statement")]).ok();
    trust(&reader, &prober);
    assert_says(&verdict(&reader, &prober).stdout, "which is revoked");
    prober.run("probe pricing").ok();
    prober.run("publish site").ok();
    verdict(&reader, &prober).ok();

    let log_key = kid(&prober, "log");
    prober.run_with("key revoke", &[&log_key]).fails_with("a new log needs a new name");
    prober.write("nerve.toml", &prober.read("nerve.toml").replace(PROBER, "second.example"));
    prober.run_with("key revoke", &[&log_key]).ok();
    prober.run("probe pricing").ok();
    prober.run("publish site").ok();
    trust(&reader, &prober);
    assert_says(&verdict(&reader, &prober).ok(), "3 entries of second.example");
}

#[test]
fn a_key_file_keeps_one_identity_and_never_starts_a_second_log() {
    let prober = Prober::new("prober.key_file = 'secrets/ci.key'");
    prober.run("probe pricing --out signed").ok();
    let mode = prober.path("secrets/ci.key").metadata().unwrap().permissions().mode();
    assert_eq!((mode & 0o777, prober.path(".nerve/prober.key").exists()), (0o600, false));
    assert_eq!(prober.run("key export --home empty").ok(), prober.run("key export").ok());
    prober.run("probe pricing --home empty").fails_with("the log is behind");
}
