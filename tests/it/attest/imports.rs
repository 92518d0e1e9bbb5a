//! Several probers.

use super::*;

fn second_of(first: &Prober, options: &str) -> (Sandbox, String) {
    let second = prober_of(&first.agent, "second.example", "");
    second.run(&format!("probe pricing {options}")).ok();
    second.run("publish site").ok();
    let site = second.path("site").display().to_string();
    (second, site)
}

#[test]
fn agreement_counts_probers_and_not_keys_or_copies() {
    let first = Prober::published();
    let (second, site) = second_of(&first, "");
    trust(&first, &second);
    first.run("key rotate").ok();
    assert_says(&first.run("verify site site --min-probers 2").stdout, "1 of the 2 probers");
    first.run(&format!("verify site {site} --min-probers 2")).ok();
}

#[test]
fn a_trusted_probers_result_enters_the_surface_and_is_published_with_it() {
    let first = Prober::new("");
    let (second, site) = second_of(&first, "");
    first.run("key export").ok();
    let import = format!("surface import pricing {site} --json");
    assert_eq!(first.run(&import).code, 1);
    trust(&first, &second);
    assert_eq!(first.run(&format!("surface import search {site}")).code, 1);
    assert_eq!(first.run(&import).json()["imported"], json!(["echo"]));
    assert_eq!(first.run(&import).json()["imported"], json!([]));
    assert_eq!(first.run("surface show pricing --json").json()["regions"]["echo"]["covered"], true);

    first.run("publish site").ok();
    assert_eq!(first.run("verify site --json").json()["regions"][0]["prober"], "second.example");
    assert_says(&Reader::of(&first).rejects(first.path("site"), ""), "second.example");
}

#[test]
fn a_result_of_another_battery_stays_out() {
    let first = Prober::published();
    let (second, site) = second_of(&first, "--battery basics");
    trust(&first, &second);
    let ran = first.run(&format!("surface import pricing {site}"));
    assert_eq!(ran.code, 1);
    assert_says(&ran.stdout, "measured with the battery");
}
