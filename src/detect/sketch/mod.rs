//! What is kept of an exchange. A sketch is made once, needs no baseline, and holds no text.

mod bits;
mod canary;
mod numbers;
mod prose;
mod shape;
mod tokens;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

pub(super) use bits::Bits;
use canary::CanarySample;
pub(super) use canary::TextHashes;
pub(super) use numbers::Number;
pub(super) use prose::{Frame, Grams, Prose};
pub(super) use shape::{Affix, AffixTokens, Format, JsonKey, MIN_NEW_TOKENS, Shape};
pub(super) use tokens::{Kind, Tokenizer};
use tokens::{Token, join};

use super::{Classifier, Observation, Outcome, Placement, Question};
use crate::network::{AgentId, CanaryId, ChannelId, ChannelType, ExchangeSample, Timestamp};

/// Only the two ends of a long text are read, which bounds the cost of a sketch.
const HEAD_BYTES: usize = 1536;
const TAIL_BYTES: usize = 512;
const MAX_NAME_BYTES: usize = 128;
const MAX_TOOL_CALLS: usize = 64;

/// The words of a request.
pub(super) type Words = Bits<16>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketch {
    pub at: Timestamp,
    pub channel: ChannelId,
    pub kind: ChannelType,
    pub outcome: Outcome,
    pub placement: Option<Placement>,
    /// Whether the callee's surface leaves this work out (N-16). Whoever has the policy sets it.
    #[serde(skip)]
    pub is_uncovered: bool,
    /// Whether it was reported to nerve, and did not pass through a gateway.
    pub is_ingested: bool,
    /// The model that is reported to have answered.
    pub model: Option<Arc<str>>,
    pub operation: Option<Arc<str>>,
    /// Present if it is a check, and not live traffic.
    pub(super) canary: Option<Box<CanarySample>>,
    #[serde(default)]
    reference: Option<Arc<str>>,
    /// Shared by every baseline that is learning from it.
    pub(super) sample: Arc<Sample>,
}

/// The first half of a sketch. It is made at once, so a prompt is not held while a task runs.
#[derive(Clone, Debug)]
pub struct Request {
    pub channel: ChannelId,
    kind: ChannelType,
    operation: Option<Arc<str>>,
    placement: Option<Placement>,
    ask: Ask,
}

/// The part of a sketch that is compared with a baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sample {
    pub(super) ask: Ask,
    pub(super) failed: bool,
    pub(super) latency_ms: Option<f32>,
    pub(super) answer: Option<Answer>,
    /// The names of the tools that were called on the way to the answer, if those are known.
    pub(super) tools: Option<Vec<Arc<str>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ask {
    /// In characters.
    pub(super) length: u32,
    pub(super) words: Words,
    /// The members of `words`.
    pub(super) word_list: Vec<u16>,
    pub(super) numbers: Vec<Number>,
    /// The same for requests that are the same.
    pub(super) digest: u32,
    pub(super) context_ratio: f32,
    pub(super) cascade_depth: u32,
    /// Hashes of its caller, and of its tokens with figures masked. None in a migrated sample.
    pub(super) caller: Option<u32>,
    pub(super) template: Option<u32>,
    pub(super) canary_id: CanaryId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Answer {
    /// In characters.
    pub(super) length: u32,
    pub(super) numbers: Vec<Number>,
    pub(super) prose: Prose,
    /// None in a migrated sample.
    pub(super) shape: Option<Shape>,
}

impl Sample {
    pub(super) fn get_shape(&self) -> Option<&Shape> {
        self.answer.as_ref()?.shape.as_ref()
    }
}

impl Request {
    /// The same for requests with the same operation and input.
    pub fn canary_id(&self) -> CanaryId {
        self.ask.canary_id
    }
}

impl Sketch {
    #[must_use]
    pub fn with_origin(self, is_ingested: bool) -> Self {
        Self { is_ingested, ..self }
    }

    pub fn is_canary(&self) -> bool {
        self.canary.is_some()
    }

    #[must_use]
    pub fn with_model(self, model: Option<&str>) -> Self {
        Self { model: model.filter(|model| !model.is_empty()).map(name), ..self }
    }

    /// With the trace or task id by which an operator can find the exchange.
    #[must_use]
    pub fn referring_to(self, reference: Option<&str>) -> Self {
        Self { reference: reference.map(name), ..self }
    }

    pub(super) fn to_sample(&self) -> ExchangeSample {
        let Sample { ask, failed, latency_ms, answer, .. } = &*self.sample;
        ExchangeSample {
            at: self.at,
            channel_id: self.channel.clone(),
            operation: self.operation.as_deref().map(Into::into),
            request_chars: ask.length,
            reply_chars: answer.as_ref().map(|answer| answer.length),
            latency_ms: latency_ms.map(|millis| millis as u32),
            failed: *failed,
            reference: self.reference.as_deref().map(Into::into),
        }
    }

    pub fn cascade_depth(&self) -> u32 {
        self.sample.ask.cascade_depth
    }

    pub fn region(&self) -> Option<&Arc<str>> {
        self.placement.as_ref().map(|placement| &placement.region)
    }

    pub fn context_ratio(&self) -> f64 {
        self.sample.ask.context_ratio.into()
    }
}

/// For each agent that declares a battery.
pub type Classifiers = HashMap<AgentId, Arc<Classifier>>;

/// Makes sketches. Words are hashed under the network's secret, so a stored baseline cannot be
/// searched with a dictionary.
#[derive(Clone)]
pub struct Sketcher {
    hasher: SipHasher13,
    tokenizer: Tokenizer,
    classifiers: Arc<Classifiers>,
}

impl Sketcher {
    pub fn new(secret: &[u8; 16]) -> Self {
        let hasher = SipHasher13::new_with_key(secret);
        Self {
            tokenizer: Tokenizer::new(hasher.hash(b"tokens")),
            hasher,
            classifiers: Arc::default(),
        }
    }

    #[must_use]
    pub fn classifying(self, classifiers: Classifiers) -> Self {
        Self { classifiers: classifiers.into(), ..self }
    }

    pub fn place(
        &self,
        callee: &AgentId,
        operation: Option<&str>,
        input: &str,
    ) -> Option<Placement> {
        self.classifiers.get(callee)?.classify(operation, input)
    }

    pub fn request(&self, question: Question<'_>) -> Request {
        let text = ends(question.input);
        let tokens = self.tokenizer.tokens(&text);
        let length = characters(question.input);
        let (mut words, mut digest, mut template) = (Words::default(), length, 0);
        for token in &tokens {
            digest = join(digest, token.hash);
            template = join(template, token.meaning());
            words.insert_if(matches!(token.kind, Kind::Word | Kind::Label), token.hash as usize);
        }
        let hash_name = |name: &str| self.hasher.hash(name.as_bytes()) as u32;
        let digest = self.seal(digest);
        let ask = Ask {
            length,
            words,
            word_list: words.members(),
            numbers: self.numbers(&text, &tokens),
            digest,
            context_ratio: question.context_ratio as f32,
            cascade_depth: question.cascade_depth,
            caller: Some(hash_name(question.channel.source.as_str())),
            template: Some(self.seal(template)),
            canary_id: CanaryId(digest ^ question.operation.map_or(0, hash_name)),
        };
        let Question { channel, kind, operation, input, .. } = question;
        let placement = self.place(&channel.target, operation, input);
        Request { channel, kind, operation: operation.map(name), placement, ask }
    }

    pub fn sketch(&self, observation: Observation<'_>) -> Sketch {
        let Observation { at, request, outcome, .. } = observation;
        let Request { channel, kind, operation, placement, ask } = request;
        // An error message is not the agent's usual work, and an outage is not a compromise.
        let answered = outcome == Outcome::Ok;
        let tools = observation.tools.filter(|_| answered);
        let sample = Sample {
            failed: outcome == Outcome::Failed,
            latency_ms: observation.latency_ms.filter(|_| answered).map(|millis| millis as f32),
            answer: observation.output.filter(|_| answered).map(|text| self.answer(text, &ask)),
            tools: tools.map(|calls| calls.iter().take(MAX_TOOL_CALLS).map(|t| name(t)).collect()),
            ask,
        };
        Sketch {
            at,
            channel,
            kind,
            outcome,
            placement,
            is_uncovered: false,
            is_ingested: false,
            model: None,
            canary: None,
            operation,
            reference: None,
            sample: Arc::new(sample),
        }
    }

    /// For a call that was made as a check. It has no caller, so its channel is from its target to
    /// its target. `repetition` tells apart the copies of one request within a round.
    pub fn sketch_canary(&self, observation: Observation<'_>, repetition: u8) -> Sketch {
        let output = observation.output.filter(|_| observation.outcome == Outcome::Ok);
        let text = output.map(|output| {
            TextHashes::read(output, &self.tokenizer.tokens(&ends(output)), &self.hasher)
        });
        let id = observation.request.canary_id();
        let mut sketch = self.sketch(observation);
        sketch.channel.source = sketch.channel.target.clone();
        Sketch { canary: Some(CanarySample { id, repetition, text }.into()), ..sketch }
    }

    /// Whether a word that is put through it can be found in what comes out (N-7).
    pub fn leaks(&self) -> bool {
        let word = "confidential";
        let request = self.request(Question {
            channel: ChannelId { source: AgentId::anonymous(), target: AgentId::anonymous() },
            kind: ChannelType::default(),
            operation: None,
            input: word,
            context_ratio: 0.0,
            cascade_depth: 0,
        });
        let (at, outcome, output) = (Timestamp::default(), Outcome::Ok, Some(word));
        let sketch = self.sketch(Observation {
            at,
            request,
            latency_ms: None,
            outcome,
            output,
            tools: None,
        });
        let bytes = postcard::to_vec(&sketch).expect("a sketch is plain data");
        memchr::memmem::find(&bytes, word.as_bytes()).is_some()
    }

    fn answer(&self, output: &str, ask: &Ask) -> Answer {
        let text = ends(output);
        let tokens = self.tokenizer.tokens(&text);
        let mut numbers = self.numbers(&text, &tokens);
        numbers
            .iter_mut()
            .for_each(|number| number.echoed = ask.numbers.iter().any(|n| n.value == number.value));
        let shape = Some(Shape::read(output, &tokens, &ask.words, &self.hasher));
        Answer { length: characters(output), numbers, prose: Prose::read(&text, &tokens), shape }
    }

    fn numbers(&self, text: &str, tokens: &[Token]) -> Vec<Number> {
        let mut numbers = numbers::read(text, tokens, &self.tokenizer);
        for number in &mut numbers {
            (number.phrase, number.word) = (self.seal(number.phrase), self.seal(number.word));
        }
        numbers
    }

    /// For a hash that is stored whole, which must not give away the tokenizer's seed.
    fn seal(&self, hash: u32) -> u32 {
        self.hasher.hash(&hash.to_le_bytes()) as u32
    }
}

fn name(text: &str) -> Arc<str> {
    text[..text.floor_char_boundary(MAX_NAME_BYTES)].into()
}

fn characters(text: &str) -> u32 {
    u32::try_from(text.chars().count()).unwrap_or(u32::MAX)
}

/// The start and the end of a text. Each is cut outside a number, so none is read in part.
fn ends(text: &str) -> Cow<'_, str> {
    if text.len() <= HEAD_BYTES + TAIL_BYTES {
        return text.into();
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.' || c == ',';
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - TAIL_BYTES)..];
    [head.trim_end_matches(in_number), tail.trim_start_matches(in_number)].join(" ").into()
}
