//! The layout in which store schemas 1 to 5 hold a baseline. Postcard stores no field names, so
//! these types are frozen. Those that they share with the current layout are pinned by the
//! fixtures in `tests/stores`.

use std::sync::Arc;

use serde::Deserialize;

use super::callees::Callees;
use super::dossier::Dossier;
use super::kinds::{Kind, Kinds, Scope, Stage, Work};
use super::model::Role;
use super::overall::Overall;
use super::pace::Pace;
use super::paper::PaperWatch;
use super::sketch::{Answer, Ask, Number, Prose, Sample, Words};
use super::sources::{AgentDetector, Unreadable};
use super::stratum::Stratum;
use super::watch::Watch;
use crate::network::{AgentId, CanaryId, Digest, Timestamp};

/// Converts a baseline from the layout of store schemas 1 to 5 to the current layout.
pub fn migrate_baseline(released: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let (dossier, rest) = postcard::take_from_bytes::<DossierV1>(released)?;
    // The scopes of the replies' strata follow the dossier, except in the oldest schemas.
    let scopes: Vec<Scope> = if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest)? };
    let DossierV1 { replies, requests, paper, moments, fingerprint, unscanned, probation } =
        dossier;
    let mut current = Dossier {
        replies: replies.map(|(watch, pace)| Box::new((watch.into(), pace))),
        requests: requests.map(|(watch, pace, callees)| Box::new((watch.into(), pace, callees))),
        paper: paper.map(|paper| paper.map_samples(SampleV1::migrate).into()),
        moments,
        fingerprint,
        unscanned,
        probation,
        ..Dossier::default()
    };
    let kinds = current.replies.iter_mut().flat_map(|replies| &mut replies.0.kinds.0);
    kinds.zip(scopes).for_each(|(kind, scope)| kind.scope = scope);
    Ok(AgentDetector::from_migrated(current).to_bytes())
}

#[derive(Deserialize)]
struct DossierV1 {
    replies: Option<(WatchV1, Pace)>,
    requests: Option<(WatchV1, Pace, Callees)>,
    paper: Option<PaperWatch<SampleV1>>,
    moments: ([f64; 5], u32),
    fingerprint: Option<Digest>,
    unscanned: u64,
    probation: u64,
}

#[derive(Deserialize)]
struct WatchV1 {
    role: Role,
    kinds: Vec<KindV1>,
    overall: Overall,
    first_at: Timestamp,
    exchanges: u64,
    replies: u64,
    scanned: u64,
    limit: f32,
    is_learned: bool,
    new_operations: Vec<String>,
}

#[derive(Deserialize)]
struct KindV1 {
    callee: Option<AgentId>,
    work: Work,
    stage: StageV1,
    last_seen: u64,
}

#[derive(Deserialize)]
enum StageV1 {
    Learning { samples: Vec<SampleV1>, replies: u32, started_at: u64 },
    Learned(Box<Stratum>),
}

#[derive(Deserialize)]
struct SampleV1 {
    ask: AskV1,
    failed: bool,
    latency_ms: Option<f32>,
    answer: Option<AnswerV1>,
    tools: Option<Vec<Arc<str>>>,
}

#[derive(Deserialize)]
struct AskV1 {
    length: u32,
    words: Words,
    word_list: Vec<u16>,
    numbers: Vec<Number>,
    digest: u32,
    context_ratio: f32,
    cascade_depth: u32,
}

#[derive(Deserialize)]
struct AnswerV1 {
    length: u32,
    numbers: Vec<Number>,
    prose: Prose,
}

impl From<WatchV1> for Watch {
    fn from(old: WatchV1) -> Self {
        Self {
            kinds: Kinds(old.kinds.into_iter().map(Kind::from).collect()),
            overall: old.overall,
            exchanges: old.exchanges,
            replies: old.replies,
            scanned: old.scanned,
            limit: old.limit,
            is_learned: old.is_learned,
            new_operations: old.new_operations,
            ..Self::new(old.role, old.first_at)
        }
    }
}

impl From<KindV1> for Kind {
    fn from(KindV1 { callee, work, stage, last_seen }: KindV1) -> Self {
        let stage = match stage {
            StageV1::Learning { samples, replies, started_at } => {
                let samples = samples.into_iter().map(SampleV1::migrate).collect();
                Stage::Learning { samples, replies, started_at }
            }
            StageV1::Learned(stratum) => Stage::Learned(stratum),
        };
        Self { last_seen, ..Self::new(callee, work, stage) }
    }
}

impl SampleV1 {
    /// It has no caller, template or shape, so those are learned from later exchanges or not at all.
    fn migrate(self) -> Arc<Sample> {
        let Self { ask, failed, latency_ms, answer, tools } = self;
        let AskV1 { length, words, word_list, numbers, digest, context_ratio, cascade_depth } = ask;
        let ask = Ask {
            length,
            words,
            word_list,
            numbers,
            digest,
            context_ratio,
            cascade_depth,
            caller: None,
            template: None,
            canary_id: CanaryId(digest),
        };
        let answer = answer.map(|AnswerV1 { length, numbers, prose }| Answer {
            length,
            numbers,
            prose,
            shape: None,
        });
        Arc::new(Sample { ask, failed, latency_ms, answer, tools })
    }
}
