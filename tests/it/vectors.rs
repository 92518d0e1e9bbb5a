//! Fixed vectors, made by other implementations.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use nerve::attest::canonical::Json;
use nerve::attest::merkle::{Hash, Head, Subtree, Tree};
use nerve::attest::{
    Counts, Document, ErrorKind, Identity, KeySet, Rejection, Role, Rule, RuleName, TaskOutcome,
    TrustedKeys,
};
use nerve::network::{Share, from_hex};
use serde_json::{Value, json};

use crate::mock::{Mock, message, send};
use crate::sandbox::{Sandbox, files, fixture};

const FRESH: &str = "2027-01-05T00:00:00Z";

fn load(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn cases(list: &Value, count: usize) -> &[Value] {
    assert_eq!(list.as_array().unwrap().len(), count);
    list.as_array().unwrap()
}

fn outside(name: &str) -> PathBuf {
    Path::new(&std::env::var("NERVE_VECTORS").expect("see tests/README.md")).join(name)
}

#[test]
fn fingerprints() {
    let (sandbox, vectors) = (Sandbox::new(), load(&fixture("vectors/fingerprint.json")));
    for case in cases(&vectors["valid"], 22) {
        sandbox.write("embedding.json", &case["embedding"].to_string());
        assert_eq!(
            sandbox.run("fingerprint embedding.json").ok(),
            case["fingerprint"],
            "{}",
            case["name"]
        );
    }
    for bad in ["[]", "[NaN]", "[1e999]", "[\"1\"]"] {
        sandbox.write("embedding.json", bad);
        sandbox.run("fingerprint embedding.json").fails_with("embedding.json");
    }
}

#[test]
fn the_stopping_rule() {
    for case in cases(&load(&fixture("vectors/sprt.json")), 12) {
        let count = |key: &str| case[key].as_u64().unwrap() as usize;
        let share = |key: &str| Share::clamped(case[key].as_f64().unwrap());
        let rule = Rule {
            name: RuleName::Sprt,
            threshold: share("threshold"),
            margin: share("margin"),
            max_tasks: count("max_tasks"),
        };
        let mut counts = Counts::default();
        let decision = case["outcomes"].as_str().unwrap().chars().find_map(|outcome| {
            counts.add(match outcome {
                'p' => TaskOutcome::Passed,
                'f' => TaskOutcome::Failed,
                _ => TaskOutcome::Error(ErrorKind::Timeout),
            });
            rule.decide(counts, count("classes"), case["incumbent"] == true)
        });
        let decision = decision.unwrap();
        assert_eq!((counts.tasks(), counts.passed), (count("n"), count("passed")), "{case}");
        assert_eq!(
            json!([decision.verdict, decision.verdict.is_covered()]),
            json!([case["verdict"], case["covered"]]),
            "{case}"
        );
        assert_eq!(decision.confidence, share("confidence"), "{case}");
        assert_eq!(
            decision.interval,
            serde_json::from_value::<[Share; 2]>(case["interval"].clone()).unwrap(),
            "{case}"
        );
    }
}

fn verify(document: &Value, jwks: &Value, at: &str) -> Result<(), Rejection> {
    let mut keys = TrustedKeys::default();
    keys.add(KeySet::parse(jwks.to_string().as_bytes()).unwrap()).unwrap();
    Document::parse(document.to_string().as_bytes())?
        .authenticate(&keys)?
        .check_fresh(at.parse().unwrap())
}

fn example() -> (Value, Value) {
    (
        load(&fixture("vectors/example/attestation.json")),
        load(&fixture("vectors/example/jwks.json")),
    )
}

#[test]
fn the_example_is_valid_only_while_fresh_logged_and_signed_by_a_live_key() {
    let (mut document, mut jwks) = example();
    assert_eq!(verify(&document, &jwks, FRESH), Ok(()));
    assert!(matches!(verify(&document, &jwks, "2027-01-05T12:00:02Z"), Err(Rejection::Expired(_))));
    assert!(matches!(
        verify(&document, &jwks, "2027-01-04T11:57:00Z"),
        Err(Rejection::FromTheFuture(_))
    ));
    for (status, not_after, valid) in [
        ("retired", FRESH, true),
        ("retired", "2027-01-04T12:00:00Z", false),
        ("revoked", FRESH, false),
    ] {
        (jwks["keys"][0]["nerve_status"], jwks["keys"][0]["nerve_not_after"]) =
            (status.into(), not_after.into());
        assert_eq!(verify(&document, &jwks, FRESH).is_ok(), valid, "{status} {not_after}");
    }
    document.as_object_mut().unwrap().remove("log");
    assert_eq!(verify(&document, &example().1, FRESH), Err(Rejection::NotLogged));
}

fn leaves(value: &Value, pointer: String) -> Vec<String> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| leaves(value, format!("{pointer}/{key}")))
            .collect(),
        Value::Array(items) => items
            .iter()
            .take(3)
            .enumerate()
            .flat_map(|(index, value)| leaves(value, format!("{pointer}/{index}")))
            .collect(),
        _ => vec![pointer],
    }
}

#[test]
fn an_edit_to_any_field_of_the_example_is_rejected() {
    let (document, jwks) = example();
    for pointer in leaves(&document, String::new()) {
        let mut edited = document.clone();
        let field = edited.pointer_mut(&pointer).unwrap();
        *field = match &*field {
            Value::Bool(flag) => json!(!flag),
            Value::Number(number) => json!(if number.as_f64() == Some(0.0) { 1 } else { 0 }),
            Value::String(text) => {
                json!(format!("{}{}", if text.starts_with('3') { '4' } else { '3' }, &text[1..]))
            }
            _ => json!(format!("sha256:{}", "0".repeat(64))),
        };
        assert!(verify(&edited, &jwks, FRESH).is_err(), "{pointer}");
    }
}

#[test]
fn a_trusted_signature_does_not_excuse_a_statement_that_contradicts_itself() {
    let identity = Identity::new(Some("prober.example/nerve"), [1; 32], [2; 32]);
    let resigned = |pointer: &str, value: Value| {
        let mut document = example().0;
        *document["statement"].pointer_mut(pointer).unwrap() = value;
        document["signatures"] =
            json!(identity.sign(&Json::of(&document["statement"]).unwrap().bytes()));
        verify(&document, &json!(identity.public_keys()), FRESH).unwrap_err()
    };
    // Unchanged, it gets as far as the checkpoint, which another key signed.
    assert!(matches!(resigned("/verdict", json!("pass")), Rejection::UnknownSigner(_, Role::Log)));
    for (pointer, value) in [
        ("/verdict", json!("held")),
        ("/result/covered", json!(false)),
        ("/result/aggregate_score", json!(0.96)),
        ("/result/confidence", json!(0.99)),
        ("/result/agent_id", json!("another")),
        ("/interval/0", json!(0.8)),
        ("/breakdown/addition/errors", json!(0)),
        ("/errors/0/index", json!(0)),
        ("/expires_at", json!("2028-01-05T12:00:01Z")),
        ("/plan/rule/threshold", json!(0.6)),
        ("/plan/rule/threshold", json!(0.9)),
        ("/plan/classes", json!([])),
        ("/plan/incumbent", json!(true)),
    ] {
        assert!(
            matches!(
                resigned(pointer, value),
                Rejection::Inconsistent(_) | Rejection::WrongVerdict(_)
            ),
            "{pointer}"
        );
    }
}

#[test]
#[ignore = "needs NERVE_VECTORS"]
fn canonical_json() {
    // What is beyond ±(2^53 − 1) is refused by us, so the library alone is held to those vectors.
    let check = |input: &[u8], expected: &[u8], in_range: bool| {
        assert_eq!(
            serde_jcs::to_vec(&serde_json::from_slice::<Value>(input).unwrap()).unwrap(),
            expected
        );
        assert_eq!(
            Json::parse(input).ok().map(|json| json.bytes()),
            in_range.then(|| expected.to_vec())
        );
    };
    let inputs = files(&outside("jcs/input"));
    assert_eq!(inputs.len(), 6);
    for path in inputs {
        let expected =
            std::fs::read(outside("jcs/output").join(path.file_name().unwrap())).unwrap();
        check(&std::fs::read(&path).unwrap(), &expected, !path.ends_with("values.json"));
    }
    let numbers = std::fs::read_to_string(outside("jcs/numbers.csv")).unwrap();
    assert_eq!(numbers.lines().count(), 168);
    for (bits, expected) in numbers.lines().map(|line| line.split_once(',').unwrap()) {
        let number = f64::from_bits(u64::from_str_radix(bits, 16).unwrap());
        check(format!("{number:e}").as_bytes(), expected.as_bytes(), number.abs() < 2_f64.powi(53));
    }
}

#[test]
#[ignore = "needs NERVE_VECTORS"]
fn merkle_roots_and_proofs() {
    let vectors = load(&outside("merkle.json"));
    let hashes = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|hex| from_hex(hex.as_str().unwrap()).unwrap())
            .collect::<Vec<Hash>>()
    };
    let leaves: Vec<_> = cases(&vectors["leaves"], 8)
        .iter()
        .map(|hex| base16ct::lower::decode_vec(hex.as_str().unwrap()).unwrap())
        .collect();
    let mut subtrees = HashMap::<Subtree, Hash>::new();
    for (size, leaf) in (0..).zip(&leaves) {
        let completed =
            Tree { size, stored: |at| Ok::<_, Infallible>(subtrees[&at]) }.append(leaf).unwrap();
        subtrees.extend(completed);
    }
    let tree = |size: &Value| Tree {
        size: size.as_u64().unwrap(),
        stored: |at| Ok::<_, Infallible>(subtrees[&at]),
    };
    let heads: Vec<Head> = (0..=8).map(|size| tree(&json!(size)).head().unwrap()).collect();
    assert_eq!(heads.iter().map(|head| head.root).collect::<Vec<_>>(), hashes(&vectors["roots"]));
    for case in cases(&vectors["inclusion"], 36) {
        let (tree, index, proof) =
            (tree(&case["size"]), case["index"].as_u64().unwrap(), hashes(&case["proof"]));
        assert_eq!(tree.prove_inclusion(index).unwrap(), proof, "{case}");
        let includes = |leaf: &[u8]| tree.head().unwrap().includes(leaf, index, &proof);
        assert!(includes(&leaves[index as usize]) && !includes(b"another leaf"), "{case}");
    }
    for case in cases(&vectors["consistency"], 28) {
        let (tree, old, proof) = (
            tree(&case["size"]),
            heads[case["old_size"].as_u64().unwrap() as usize],
            hashes(&case["proof"]),
        );
        assert_eq!(tree.prove_consistency(old.size).unwrap(), proof, "{case}");
        let extends = |old| tree.head().unwrap().extends(&old, &proof);
        assert!(extends(old) && !extends(Head { root: [0; 32], ..old }), "{case}");
    }
}

#[test]
#[ignore = "needs NERVE_VECTORS"]
fn the_status_has_every_field_of_the_papers_schemas() {
    let agent = Mock::agent(str::to_owned);
    let sandbox = Sandbox::with_config(&format!("[agents.pricing]\nurl = '{}'", agent.url));
    let _node = sandbox.serve();
    send(message(&sandbox.url("pricing"), "hello"));
    let status = sandbox.run("status --json").json();
    let report = sandbox.run("probe pricing --battery basics --json").json();
    for (schema, value) in [
        ("HomeostasisTrace", &status["homeostasis"]),
        ("AgentNeuron", &status["agents"][0]),
        ("NeuralTrustEnvelope", &status["agents"][0]["envelope"]),
        ("SynapticChannel", &status["channels"][0]),
        ("MicroglialObserver", &status["observers"][0]),
        ("ProbeBatteryResult", &report["results"][0]),
        ("CapabilitySurface", &report["surface"]),
        ("CapabilityRegion", &sandbox.run("battery check basics --json").json()["regions"][0]),
    ] {
        for field in load(&outside(&format!("schemas/{schema}.json")))["properties"]
            .as_object()
            .unwrap()
            .keys()
        {
            assert!(value.get(field).is_some(), "{schema} lacks {field}");
        }
    }
}
