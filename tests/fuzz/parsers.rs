//! Feeds arbitrary bytes to the parser that `PARSER` names. tests/README.md has the command.

#![no_main]

use std::sync::LazyLock;

use nerve::attest::canonical::Json;
use nerve::attest::{Audit, Document, Identity, KeySet, TrustedKeys};
use nerve::detect::{Reported, Sketcher};
use nerve::gateway::Report;
use nerve::ingest::otlp::{Encoding, Traces, decode};
use nerve::ingest::{Recording, Tape};
use nerve::network::{Network, Settings, Timestamp};
use nerve::node::{Config, Replay};
use nerve::prober::{Battery, Grading};
use nerve::protocol::{Call, EventSplitter, Protocol, Reply};
use nerve::support::TomlFile;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("document") => document,
    Ok("config") => config,
    Ok("battery") => battery,
    Ok("recording") => recording,
    Ok("otlp") => otlp,
    Ok("sse") => sse,
    Ok("message") => message,
    _ => panic!("set PARSER; see tests/README.md"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));

static SIGNER: LazyLock<Identity> =
    LazyLock::new(|| Identity::new(Some("prober.example/nerve"), [1; 32], [2; 32]));
static KEYS: LazyLock<TrustedKeys> = LazyLock::new(|| {
    let (mut keys, example) = (TrustedKeys::default(), include_bytes!("../vectors/example/jwks.json"));
    keys.add(KeySet::parse(example).unwrap()).unwrap();
    keys.add(SIGNER.public_keys()).unwrap();
    keys
});

/// As a key file, a log and a document. A document is also signed afresh, since a changed one
/// would never get past its signature.
fn document(bytes: &[u8]) {
    let _ = KeySet::parse(bytes);
    let mut audit = Audit::new(SIGNER.prober().into(), None);
    let _ = audit.feed(bytes).and_then(|()| audit.finish(&KEYS));
    let Ok(mut document) = Document::parse(bytes) else { return };
    let _ = document.authenticate(&KEYS);
    let leaf = document.statement.bytes();
    assert_eq!(Json::parse(&leaf).unwrap().bytes(), leaf);
    document.signatures = SIGNER.sign(&leaf);
    let _ = document.authenticate(&KEYS);
}

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// A path in the text must not lead out of the empty folder.
fn names_no_path(text: &str) -> bool {
    !["battery", "tasks_file"].iter().any(|key| text.contains(key)) || !text.contains(['/', '\\'])
}

fn config(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if names_no_path(&text) && let Ok(config) = Config::parse(&TomlFile::new("fuzz", text), FOLDER.path()) {
        let (network, _) = Network::new(Timestamp::default(), config.settings, Vec::new());
        network.audit(Timestamp::default(), false);
    }
}

fn battery(bytes: &[u8]) {
    if names_no_path(&String::from_utf8_lossy(bytes)) {
        for name in ["fuzz.toml", "fuzz.csv", "fuzz.jsonl"] {
            std::fs::write(FOLDER.path().join(name), bytes).unwrap();
            let _ = Battery::open(name.as_ref(), FOLDER.path(), &Grading::default()).map(|own| own.digest());
        }
    }
}

/// Observations, or spans in any form of file, through the whole pipeline.
fn recording(bytes: &[u8]) {
    if let Ok(recording) = Recording::new(std::io::Cursor::new(bytes.to_vec())) {
        judge(Tape::new(recording, Sketcher::new(&[0; 16])).flatten());
    }
}

fn otlp(bytes: &[u8]) {
    for spans in [Encoding::Protobuf, Encoding::Json].into_iter().flat_map(|own| decode(bytes, own)) {
        let (mut traces, sketcher) = (Traces::default(), Sketcher::new(&[0; 16]));
        let first = traces.advance(Timestamp::default(), spans, &sketcher);
        judge(first.into_iter().chain(traces.finish(&sketcher)));
    }
}

fn judge(exchanges: impl Iterator<Item = Reported>) {
    let settings = Settings { baseline_exchanges: 20, ..Settings::default() };
    let mut replay = Replay::new(Timestamp::default(), settings, None);
    exchanges.for_each(|own| _ = replay.feed(own.sketch.at, Report::Reported(own)));
    replay.finish();
}

/// However it is cut into chunks, no byte is lost or changed.
fn sse(bytes: &[u8]) {
    let Some((size, stream)) = bytes.split_first() else { return };
    let (mut splitter, mut whole) = (EventSplitter::default(), Vec::new());
    for chunk in stream.chunks(usize::from(*size) + 1) {
        splitter.feed(chunk);
        for frame in splitter.by_ref() {
            let _ = (frame.data(), frame.has_id(), frame.with_data("{}"));
            whole.extend(frame.0);
        }
    }
    whole.extend(splitter.finish().0);
    assert_eq!(whole, stream);
}

/// As a request and as a reply, in either protocol.
fn message(bytes: &[u8]) {
    for protocol in [Protocol::A2a, Protocol::Mcp] {
        let _ = Call::read(protocol, "", bytes);
        Reply::default().absorb(protocol, bytes);
    }
}
