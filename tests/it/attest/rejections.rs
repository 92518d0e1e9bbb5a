//! Each way of cheating a reader has its own message.

use super::*;

const SURFACE: &str = "site/agents/pricing/surface.json";

fn result_in(prober: &Sandbox) -> PathBuf {
    files(&prober.path("site/results")).remove(0)
}

#[test]
fn a_host_cannot_edit_strip_or_withhold_anything() {
    let prober = Prober::published();
    let (reader, site, result) = (Reader::of(&prober), prober.path("site"), result_in(&prober));
    copy(&site, &prober.path("original"));
    let after = |change: &dyn Fn(), words: &str| {
        copy(&prober.path("original"), &site);
        reader.verify(&site, "").ok();
        change();
        assert_says(&reader.rejects(&site, ""), words);
    };
    let rename = |own: &mut Value| own["statement"]["plan"]["agent"]["id"] = json!("search");
    after(&|| edit(&result, rename), "changed after signing");
    after(&|| edit(&result, |own| own["log"] = Value::Null), "no proof of being in");
    after(&|| edit(&result, |own| own["log"]["index"] = json!(2)), "is not in the log");
    for file in
        [result.clone(), prober.path(SURFACE), site.join("log.jsonl"), site.join("checkpoint")]
    {
        after(&|| std::fs::remove_file(&file).unwrap(), "it is not there");
    }
    let log = prober.read("site/log.jsonl");
    after(&|| prober.write("site/log.jsonl", &log.replace("pass", "fail")), "edited or cut");
    after(&|| prober.write("site/log.jsonl", log.lines().next().unwrap()), "edited or cut");
}

#[test]
fn an_unknown_key_a_revoked_key_and_an_expired_result() {
    let prober = Prober::published();
    let (reader, site) = (Reader::of(&prober), prober.path("site"));
    assert_says(&reader.rejects(&site, "--at 2099-01-01T00:00:00Z"), "it expired at");
    // The site's own jwks.json grants nothing.
    let impostor = prober_of(&prober.agent, PROBER, "");
    assert_says(&Reader::of(&impostor).rejects(&site, ""), "no trusted key");
    edit(&reader.0.path("keys.json"), |own| own["keys"][0]["nerve_status"] = json!("revoked"));
    assert_says(&reader.rejects(&site, ""), "which is revoked");
}

#[test]
fn another_agents_result() {
    let prober = Prober::published();
    let reader = Reader::of(&prober);
    assert_says(&reader.rejects(result_in(&prober), "--agent search"), "pricing, not search");
    prober.run("probe search").ok();
    prober.run("publish site").ok();
    prober.write(SURFACE, &prober.read("site/agents/search/surface.json"));
    assert_says(&reader.rejects(prober.path("site"), ""), "it holds the surface of search");
    assert_says(&reader.rejects(prober.path("site/agents/pricing"), ""), "the surface of search");
}

#[test]
fn a_swapped_battery() {
    let prober = Prober::new("");
    prober.write("echo.toml", &format!("public = true\n{}", prober.read("echo.toml")));
    prober.run("probe pricing").ok();
    prober.run("publish site").ok();
    let (reader, site) = (Reader::of(&prober), prober.path("site"));
    reader.verify(&site, &format!("--battery {}", prober.run("battery hash echo.toml").ok())).ok();
    assert_says(&reader.rejects(&site, "--battery basics"), "measured with the battery");
    edit(&files(&site.join("batteries"))[0], |own| own["name"] = json!("harder"));
    assert_says(&reader.rejects(&site, ""), "it is not the battery");
}

#[test]
fn an_older_result_offered_as_the_newest() {
    let prober = Prober::published();
    copy(&prober.path("site"), &prober.path("old"));
    prober.write("result.json", &std::fs::read_to_string(result_in(&prober)).unwrap());
    prober.run("probe pricing").ok();
    prober.run("publish site").ok();
    let (reader, old) = (Reader::of(&prober), prober.path("result.json"));
    assert_says(&reader.verify(&old, "").ok(), "a newer result may exist");
    let with_log = format!("--log {}", prober.path("site").display());
    assert_says(&reader.rejects(&old, &with_log), "it is not the newest");
    assert_says(&reader.rejects(prober.path("old"), ""), "rolled back");
    prober.write(SURFACE, &prober.read("old/agents/pricing/surface.json"));
    copy(&prober.path("old/results"), &prober.path("site/results"));
    assert_says(&Reader::of(&prober).rejects(prober.path("site"), ""), "it is not the newest");
}

#[test]
fn a_run_announced_and_never_closed() {
    let prober = Prober::new("prober.cadence_hours = 720\nprober.timeout = '60s'");
    prober.run("probe pricing").ok();
    let stalling = Mock::chat(|_| {
        Err(Box::new((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "50")]).into_response()))
    });
    let line = format!("probe {}/v1 --battery echo.toml", stalling.url);
    let _probe = Process(prober.command(&line).stderr(Stdio::null()).spawn().unwrap());
    eventually("the first task", || stalling.seen().iter().any(|seen| seen.body["model"] == "m"));
    prober.run("publish site").ok();
    let (reader, site) = (Reader::of(&prober), prober.path("site"));
    assert_says(&reader.verify(&site, "").ok(), "1 under way");
    let later = nerve::support::clock::now() + 10 * nerve::node::DAY;
    assert_says(&reader.rejects(&site, &format!("--at {later}")), "announced and never closed");
}

#[test]
fn a_forked_log() {
    let prober = Prober::published();
    copy(&prober.path(".nerve"), &prober.path("twin"));
    let reader = Reader::of(&prober);
    prober.run("probe pricing").ok();
    prober.run("publish newer").ok();
    reader.verify(prober.path("newer"), "").ok();
    // The fork is seen at the same length, and when it has grown longer.
    for _ in 0..2 {
        prober.run("probe search --home twin").ok();
        prober.run("publish fork --home twin").ok();
        Reader::of(&prober).verify(prober.path("fork"), "").ok();
        assert_says(&reader.rejects(prober.path("fork"), ""), "the log is forked");
    }
    reader.verify(prober.path("newer"), "").ok();
}
