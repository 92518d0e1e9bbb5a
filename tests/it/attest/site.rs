//! The published site.

use nerve::protocol::card;

use super::*;
use crate::sandbox::start_peer;

#[test]
fn a_stranger_verifies_a_hosted_site_and_the_second_verifier_agrees_on_each_document() {
    let ((_agent, url), prober) = (start_peer("a2a1-agent"), Sandbox::new());
    prober.run(&format!("probe {url} --battery basics --agent-id maths")).ok();
    prober.run("publish site").ok();
    let (web, reader) = (host(prober.path("site")), Reader::of(&prober));
    for path in ["", "/index.html", "/agents/maths/", "/agents/maths/surface.json"] {
        let said = reader.verify(format!("{}{path}", web.url), "--require arithmetic").ok();
        assert_eq!(
            said.lines().next().unwrap(),
            r#"VALID: maths covers "arithmetic", "reversal", and does NOT cover "letter-counting""#
        );
        assert_eq!(said.lines().filter(|line| line.starts_with("ok ")).count(), 9, "{said}");
    }
    assert_says(&reader.rejects(&web.url, "--require all"), r#"not cover "letter-counting""#);
    assert_says(&reader.rejects(&web.url, "--min-threshold 0.9"), "below your 0.9");
    assert_says(&reader.rejects(&web.url, "--endpoint http://127.0.0.1:9"), "measured at");

    let mut documents = files(&prober.path("site/results"));
    documents.push(prober.path("site/agents/maths/surface.json"));
    assert_eq!(documents.len(), 4);
    let keys = reader.0.path("keys.json");
    for path in documents {
        let [path, keys] = [&path, &keys].map(|own| own.to_str().unwrap());
        run_peer("verify-attestation", &[path, "--jwks", keys, "--require-log", "--at", "now"])
            .ok();
    }
}

#[test]
fn publishing_again_gives_the_same_bytes_and_keeps_other_files() {
    let prober = Prober::published();
    prober.write("site/CNAME", "example.com");
    prober.run("probe pricing").ok();
    assert_says(&prober.run("publish other --dry-run").ok(), &prober.agent.url);
    assert!(!prober.path("other").exists());
    prober.run("publish site").ok();
    prober.run("publish other").ok();
    std::fs::remove_file(prober.path("site/CNAME")).unwrap();
    assert_eq!(contents(&prober.path("site")), contents(&prober.path("other")));
}

#[test]
fn it_does_not_publish_over_what_is_not_its_own_or_around_its_secrets() {
    let prober = Prober::published();
    std::fs::create_dir(prober.path("blog")).unwrap();
    prober.write("blog/index.html", "mine");
    prober.run("publish blog").fails_with("its own `index.html`");
    prober.run("publish .").fails_with("private keys");

    let other = prober_of(&prober.agent, "other.example", "");
    other.run("publish site").fails_with("signed nothing yet");
    other.run("probe pricing").ok();
    other.run_with("publish", &[prober.path("site").to_str().unwrap()]).fails_with(PROBER);
}

#[test]
fn only_a_public_battery_shows_its_tasks_and_no_reply_or_key_is_ever_shown() {
    let (prober, agent) = (with_echo_battery(Sandbox::new()), Mock::agent(|_| "CANARY".into()));
    let publish = || {
        prober.run(&format!("probe {} --battery echo.toml", agent.url)).ok();
        prober.run("publish site").ok();
        String::from_iter(contents(&prober.path("site")).into_iter().map(|(_, text)| text))
    };
    let (private, battery) = (publish(), prober.read("echo.toml"));
    prober.write("echo.toml", &format!("public = true\n{battery}"));
    let public = publish();
    prober.write("echo.toml", &battery);
    assert_eq!(
        [&private, &public, &publish()].map(|site| site.contains("task 3")),
        [false, true, false]
    );

    let secret = serde_json::from_str::<Value>(&prober.read(".nerve/prober.key")).unwrap();
    assert!(!public.contains("CANARY") && !public.contains(&secret["log_key"].to_string()));
}

#[test]
fn names_from_agents_are_text_in_the_pages() {
    let (prober, agent) = (with_echo_battery(Sandbox::new()), Mock::agent(str::to_owned));
    let name = "../<script>alert(1)</script>\"'";
    prober.run_with(&format!("probe {} --battery echo.toml --agent-id", agent.url), &[name]).ok();
    prober.run("publish site").ok();
    let mut pages = contents(&prober.path("site"));
    pages.retain(|(path, _)| path.ends_with("index.html"));
    assert_eq!(pages.len(), 2);
    for (_, page) in pages {
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"), "{page}");
    }
    Reader::of(&prober).verify(prober.path("site"), "--require all").ok();
}

#[test]
fn a_node_keeps_its_site_fresh_serves_it_read_only_and_links_cards_to_it() {
    let prober = Prober::new("prober.public_listen = '127.0.0.1:0'\nprober.publish_dir = 'site'");
    let (_node, reader) = (prober.serve(), Reader::of(&prober));
    let site = format!("http://{}", listener(&prober, "site"));
    prober.run(&format!("probe pricing --node {}", prober.api())).ok();
    let mut link = Value::Null;
    eventually("the card's link", || {
        let card = send(client().get(prober.url("pricing") + card::WELL_KNOWN)).body;
        let mut extensions = card["capabilities"]["extensions"].as_array().unwrap().iter();
        link = extensions.next_back().unwrap()["params"]["attestations"].clone();
        !link.is_null()
    });
    reader.verify(link["surface"].as_str().unwrap(), "--agent pricing --require all").ok();

    prober.run("probe search").ok();
    reader.verify(&site, "--agent search --require all").ok();
    prober.write("site/notes.txt", "not for the web");
    for path in ["/notes.txt", "/%2e%2e/nerve.toml", "/v1/status"] {
        assert_eq!(send(client().get(format!("{site}{path}"))).status, 404, "{path}");
    }
    assert_eq!(send(client().put(format!("{site}/checkpoint"))).status, 405);
}
