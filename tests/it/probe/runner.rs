//! When the prober stops, waits and gives up.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn the_sequential_rule_stops_early_and_a_census_asks_each_task_once() {
    let sandbox = with_echo_battery(Sandbox::new());
    let perfect = Mock::chat(|prompt| Ok(prompt.into()));
    let report = sandbox
        .run(&format!("probe {}/v1 --battery echo.toml --require all --json", perfect.url))
        .json();
    assert_eq!(report["agent_id"], format!("{}/v1#m", perfect.url));
    assert_eq!(report["results"][0]["task_results"].as_array().unwrap().len(), 26);
    assert!((26..30).contains(&asked(&perfect).len()));

    let weak = Mock::chat(|prompt| Ok(prompt.replace(['2', '5'], "?")));
    let census =
        format!("probe {}/v1 --battery echo.toml --census --concurrency 1 --json", weak.url);
    assert_eq!(sandbox.run(&census).json()["results"][0]["aggregate_score"], 0.75);
    assert_eq!(asked(&weak), (0..8).map(|task| format!("task {task}")).collect::<Vec<_>>());
    assert_eq!(sandbox.run(&format!("{census} --require echo --trial")).code, 1);
    assert_eq!(types(&verified_log(&sandbox)), ["announcement", "result", "surface"].repeat(2));
}

#[test]
fn a_throttled_task_is_asked_again_and_is_not_a_wrong_answer() {
    let (sandbox, calls) = (with_echo_battery(Sandbox::new()), AtomicUsize::new(0));
    let chat = Mock::chat(move |prompt| match calls.fetch_add(1, Ordering::SeqCst) % 3 {
        2 => Ok(prompt.into()),
        _ => refusal((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")])),
    });
    let report = sandbox
        .run(&format!("probe {}/v1 --battery echo.toml --census --concurrency 1 --json", chat.url))
        .json();
    assert_eq!(report["results"][0]["aggregate_score"], 1.0);
}

/// The agent takes its time, so that the window is always full.
#[test]
fn regions_share_one_limit_and_each_wastes_less_than_its_share_of_it() {
    let (sandbox, flight) = (Sandbox::new(), Arc::new([0, 0].map(AtomicUsize::new)));
    let counters = flight.clone();
    let chat = Mock::chat(move |_| {
        let [now, most] = &*counters;
        most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(10)));
        now.fetch_sub(1, Ordering::SeqCst);
        Ok("yes".into())
    });
    let region = |id| {
        format!("[[regions]]\nid = '{id}'\ntasks = [{{ prompt = '{id}', expected = 'yes' }}]\n")
    };
    sandbox
        .write("three.toml", &format!("name = 'three'\n{}", ["a", "b", "c"].map(region).concat()));
    let report = sandbox
        .run(&format!("probe {}/v1 --battery three.toml --concurrency 6 --json", chat.url))
        .json();
    assert_eq!(coverage(&report), [("a", true), ("b", true), ("c", true)]);
    let asked = asked(&chat);
    // A share grows as other regions end: 2, then 3, then 6.
    assert!((3 * 26..=3 * 26 + 1 + 2 + 5).contains(&asked.len()), "{}", asked.len());
    assert!(["a", "b", "c"].iter().all(|id| asked[..26].iter().any(|prompt| prompt == id)));
    assert!(flight[1].load(Ordering::SeqCst) <= 6);
}

#[test]
fn retry_after_holds_every_task_back() {
    let (sandbox, until) = (with_echo_battery(Sandbox::new()), Mutex::new(None));
    let chat = Mock::chat(move |prompt| {
        let opens = *until.lock().unwrap().get_or_insert(Instant::now() + Duration::from_secs(1));
        if Instant::now() < opens {
            return refusal((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]));
        }
        Ok(prompt.into())
    });
    let report =
        sandbox.run(&format!("probe {}/v1 --battery echo.toml --census --json", chat.url)).json();
    assert_eq!(report["results"][0]["aggregate_score"], 1.0);
    assert!(asked(&chat).len() <= 8 + 4, "only the first window may be turned away");
}

#[test]
fn an_agent_that_takes_two_calls_at_once_gets_a_full_score_from_a_prober_that_began_with_sixteen() {
    let (sandbox, flight) = (with_echo_battery(Sandbox::new()), AtomicUsize::new(0));
    let chat = Mock::chat(move |prompt| {
        let is_over = flight.fetch_add(1, Ordering::SeqCst) >= 2;
        if !is_over {
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(20)));
        }
        flight.fetch_sub(1, Ordering::SeqCst);
        if is_over {
            refusal((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]))
        } else {
            Ok(prompt.into())
        }
    });
    let report = sandbox
        .run(&format!("probe {}/v1 --battery echo.toml --concurrency 16 --json", chat.url))
        .json();
    assert_eq!(report["runs"][0]["counts"], json!({"passed": 26, "failed": 0, "errors": 0}));
}

#[test]
fn a_spent_quota_stops_the_calls_at_once_and_says_so() {
    let spent = || Json(json!({"error": {"message": "You exceeded your daily quota"}}));
    for wait in [None, Some([("retry-after", "86400")])] {
        let chat = Mock::chat(move |_| refusal((StatusCode::TOO_MANY_REQUESTS, wait, spent())));
        let line = format!("probe {}/v1 --battery general --concurrency 1", chat.url);
        let ran = Sandbox::new().run(&line).fails_with("daily quota");
        assert!(ran.stderr.contains("hint: raise the quota"), "{ran:?}");
        assert_eq!(asked(&chat).len(), 1);
    }
}

#[test]
fn wrong_answers_errors_and_timeouts_are_kept_apart() {
    let sandbox = with_echo_battery(Sandbox::new());
    let chat = Mock::chat(|prompt| match prompt {
        "task 0" | "task 1" | "task 2" => Ok("<think>hm</think> no".into()),
        "task 3" => refusal(StatusCode::INTERNAL_SERVER_ERROR),
        "task 4" => {
            let never = futures_util::stream::pending::<std::io::Result<String>>();
            refusal(axum::body::Body::from_stream(never))
        }
        _ => Ok(prompt.into()),
    });
    let report = sandbox
        .run(&format!("probe {}/v1 --battery echo.toml --census --timeout 4 --json", chat.url))
        .json();
    let run = &report["runs"][0];
    assert_eq!(
        (&run["counts"], &run["timeouts"]),
        (&json!({"passed": 3, "failed": 3, "errors": 2}), &json!(1))
    );
    let times = |prompt| asked(&chat).iter().filter(|seen| *seen == prompt).count();
    assert_eq!(["task 0", "task 3", "task 4"].map(times), [1, 3, 1]);

    let shown = sandbox.run(&format!("runs show {}", &run["run_id"].as_str().unwrap()[..8])).ok();
    for line in [
        "wrong: `no` is not the expected text",
        "<think>hm</think>",
        "(status): it answered 500",
        "(timeout)",
    ] {
        assert!(shown.contains(line), "{line} in {shown}");
    }
}
