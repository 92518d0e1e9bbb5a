//! The manual stays true to the code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::sandbox::{Sandbox, files, fixture};

fn root(path: &str) -> PathBuf {
    fixture("..").join(path)
}

fn text(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn page(name: &str) -> String {
    text(root(&format!("docs/{name}.md")))
}

fn with_extension(folder: &str, extension: &str) -> Vec<PathBuf> {
    let is_wanted = |path: &PathBuf| path.extension().is_some_and(|own| own == extension);
    files(&root(folder)).into_iter().filter(is_wanted).collect()
}

/// The first group of each match.
fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|groups| groups.get(1).unwrap().as_str()).collect()
}

fn example(name: &str) -> String {
    found("(?s)```toml\n(.*?)```", &page(name))[0].into()
}

#[test]
fn its_examples_are_accepted() {
    let sandbox = Sandbox::new();
    for (name, command) in
        [("configuration", "agent token planner --config"), ("batteries", "battery check")]
    {
        sandbox.write("example.toml", &example(name));
        sandbox.run(&format!("{command} example.toml")).ok();
    }
}

/// The error for an unknown key lists the known ones.
#[test]
fn it_names_every_key_of_the_config() {
    let (sandbox, example) = (Sandbox::new(), example("configuration"));
    let manual = ["configuration", "publishing", "cluster"].map(page).concat();
    let words = BTreeSet::from_iter(found(r"(\w+)", &manual));
    let inline = ["[tokens.a]", "[cluster]", "[service]", "[service.clients.a]", "[prober.judge]"];
    let tables = found(r"(?m)^(\[[\[\w.\]]+)", &example).into_iter().chain(inline).chain([""]);
    for table in tables.filter(|table| *table != "[tokens]") {
        sandbox.write("nerve.toml", &format!("{table}\nno_such_key = 1"));
        let error = sandbox.run("serve").fails_with("unknown key").stderr;
        for key in found("Known here: (.*)", &error)[0].split(", ") {
            assert!(words.contains(key), "{table} {key}");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = ["README.md", "CHANGELOG.md"].map(root);
    for path in with_extension("docs", "md").into_iter().chain(pages) {
        for link in found(r"\]\(([^):]+)\)", &text(&path)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_anchor = |heading: &&str| heading.to_lowercase().replace(' ', "-") == anchor;
            let has_heading = || found("(?m)^#+ (.*)", &text(&target)).iter().any(is_anchor);
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{path:?}: {link}");
        }
    }
}

#[test]
fn every_invariant_has_its_files_and_its_tests() {
    let sources = ["src", "tests/it"].into_iter().flat_map(|folder| with_extension(folder, "rs"));
    let (code, page) = (String::from_iter(sources.map(text)), page("invariants"));
    let (tests, mut named) = (found(r"test\]\s*(?:async )?fn (\w+)", &code), BTreeSet::new());
    for row in found(r"(?m)^\| ([A-Z]+-\d.*)", &page) {
        let cells = Vec::from_iter(row.split('|'));
        named.extend(cells[0].trim().split(", ").map(String::from));
        let [files, claims] = [2, 3].map(|column| found("`(.*?)`", cells[column]));
        assert!(!files.is_empty() && !claims.is_empty(), "{row}");
        files.iter().for_each(|file| assert!(root("src").join(file).exists(), "{file}"));
        for claim in claims {
            assert!(tests.iter().any(|test| test.contains(claim)), "{claim}");
        }
    }
    let counts = "N18 AN3 MO3 SC5 NTE2 HT2 GL4 PBR2 CS3".split(' ').flat_map(|family| {
        let (letters, count) = family.split_at(family.find(char::is_numeric).unwrap());
        (1..=count.parse().unwrap()).map(move |number: u8| format!("{letters}-{number}"))
    });
    assert_eq!(named, counts.collect());
}

/// Tests may wire any modules together.
#[test]
fn modules_use_only_what_the_architecture_says() {
    let (page, mut above) = (page("architecture"), Vec::new());
    for row in found(r"(?m)^\| `([a-z]+` \|.*) \|$", &page) {
        let (module, uses) = (row.split('`').next().unwrap(), row.rsplit('|').next().unwrap());
        let allowed = if uses.contains("All") { above.clone() } else { found("`(.*?)`", uses) };
        assert!(allowed.iter().all(|used| above.contains(used)), "{module}");
        for path in with_extension(&format!("src/{module}"), "rs") {
            let (code, own) = (text(&path), path.strip_prefix(root("src")).unwrap());
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let is_test = own.to_string_lossy().contains("tests");
            for used in found(r"crate::(\w+)::", code).into_iter().filter(|_| !is_test) {
                assert!(used == module || allowed.contains(&used), "{own:?} uses {used}");
            }
        }
        above.push(module);
    }
    assert_eq!(above.len(), found(r"pub mod (\w+)", &text(root("src/lib.rs"))).len());
}

/// `cargo install --git` searches the whole repository, and gives up if it finds two.
#[test]
fn only_the_product_has_a_binary() {
    let manifests = ["tests", "benches"].map(|folder| with_extension(folder, "toml")).concat();
    for path in manifests.iter().filter(|path| path.ends_with("Cargo.toml")) {
        assert!(
            !text(path).contains("[[bin]]") && !path.with_file_name("src").exists(),
            "{path:?}"
        );
    }
}
