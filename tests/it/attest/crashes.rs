//! The log audits clean whatever happens to the processes that write it.

use std::time::Instant;

use super::*;

/// Nothing is open, so nothing can become overdue.
fn assert_clean(prober: &Prober) {
    prober.run("publish site").ok();
    assert_says(&Reader::of(prober).verify(prober.path("site"), "").ok(), "0 under way");
}

#[test]
fn a_kill_at_any_moment_of_a_probe_and_its_publication() {
    let (prober, started) = (Prober::new("prober.publish_dir = 'site'"), Instant::now());
    prober.run("probe pricing").ok();
    let (whole, mut rng) = (started.elapsed(), fastrand::Rng::with_seed(6));
    let reader = Reader::of(&prober);
    for _ in 0..25 {
        let mut command = prober.command("probe pricing");
        let probe = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        std::thread::sleep(whole.mul_f64(rng.f64()));
        drop(probe);
        reader.verify(prober.path("site"), "--require all").ok();
    }
    assert_clean(&prober);
}

#[test]
fn probes_and_publications_at_once() {
    let prober = Prober::new("prober.publish_dir = 'site'");
    std::thread::scope(|scope| {
        for line in ["probe pricing", "probe search"].repeat(3) {
            scope.spawn(|| prober.run(line).ok());
        }
    });
    assert_eq!(prober.read("site/log.jsonl").lines().count(), 18);
    assert_clean(&prober);
}

#[test]
fn a_store_restored_from_a_backup_signs_nothing() {
    let prober = Prober::published();
    copy(&prober.path(".nerve"), &prober.path("backup"));
    prober.run("probe pricing").ok();
    prober.run("publish site").ok();
    copy(&prober.path("backup"), &prober.path(".nerve"));
    let calls = prober.agent.seen().len();
    for line in ["probe pricing", "publish site"] {
        prober.run(line).fails_with("the log is behind");
    }
    assert_eq!(prober.agent.seen().len(), calls);
}
