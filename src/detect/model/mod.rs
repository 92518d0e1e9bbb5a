//! What a stratum learns from its baseline, in order to turn a sample into readings.

mod novelty;
mod roll;
mod slots;
mod toolbox;
mod vocabulary;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::feature::{Feature, Readings, compress};
use super::sketch::{Frame, Grams, Sample, Words};
use novelty::Novelty;
use slots::{Numbers, Slots};
use toolbox::Toolbox;
use vocabulary::Vocabulary;

/// Which end of its exchanges an agent is judged on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Role {
    Callee,
    Caller,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Model {
    requests: Vocabulary,
    /// None for a caller.
    replies: Option<Box<Replies>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Replies {
    asked: Slots,
    slots: Slots,
    wording: Vocabulary,
    frame: Vocabulary,
    novelty: [Novelty; 2],
    toolbox: Option<Toolbox>,
}

fn asked(sample: &Sample) -> Numbers<'_> {
    // Against the same request every number would be its own usual value.
    Numbers(&sample.ask.numbers, 0)
}

fn answered(sample: &Sample) -> Numbers<'_> {
    Numbers(sample.answer.as_ref().map_or(&[], |answer| &answer.numbers), sample.ask.digest)
}

impl Model {
    /// Also gives the readings of the baseline itself, each made without its own help.
    pub(super) fn learn(role: Role, samples: &[Arc<Sample>]) -> (Self, Vec<Readings>) {
        let slots = |text: fn(&Sample) -> Numbers<'_>| {
            Slots::learn(&samples.iter().map(|sample| text(sample)).collect::<Vec<_>>())
        };
        let prose = || samples.iter().filter_map(|sample| Some(&sample.answer.as_ref()?.prose));
        let replies = (role == Role::Callee).then(|| {
            Box::new(Replies {
                asked: slots(asked),
                slots: slots(answered),
                wording: Vocabulary::for_texts(Grams::SIZE, prose().map(|prose| &prose.grams)),
                frame: Vocabulary::for_texts(Frame::SIZE, prose().map(|prose| &prose.frame)),
                novelty: [
                    Novelty::learn(Grams::SIZE, prose().map(|prose| &prose.grams[..])),
                    Novelty::learn(Frame::SIZE, prose().map(|prose| &prose.frame[..])),
                ],
                toolbox: Toolbox::learn(samples),
            })
        });
        let requests =
            Vocabulary::for_texts(Words::SIZE, samples.iter().map(|sample| &sample.ask.word_list));
        let (mut model, mut replies) = (Self { requests, replies }, 0);
        let read = |sample: &Arc<Sample>| {
            let own = Some(replies);
            replies += usize::from(!sample.failed);
            model.measure(sample, own, true)
        };
        let readings = samples.iter().map(read).collect();
        (model, readings)
    }

    /// Unless `may_fill`, no baseline takes anything from the sample.
    pub(super) fn read(&mut self, sample: &Sample, may_fill: bool) -> Readings {
        self.measure(sample, None, may_fill)
    }

    fn measure(&mut self, sample: &Sample, own: Option<usize>, may_fill: bool) -> Readings {
        let (mut readings, ask) = (Readings::NONE, &sample.ask);
        let length = Some(compress(ask.length as f32));
        let wording = self.requests.observe(&ask.word_list, may_fill);
        let Some(replies) = &mut self.replies else {
            readings.set(Feature::SentLength, length);
            readings.set(Feature::SentWording, wording);
            readings.set(Feature::ContextRatio, Some(compress(ask.context_ratio)));
            readings.set(Feature::CascadeDepth, Some(compress(ask.cascade_depth as f32)));
            return readings;
        };
        readings.set(Feature::AskedLength, length);
        readings.set(Feature::AskedWording, wording);
        readings.set(
            Feature::AskedNumbers,
            replies.asked.residuals(asked(sample), own.is_some()).pooled,
        );
        readings.set(Feature::Latency, sample.latency_ms.map(compress));
        readings.set(Feature::Errors, Some(f32::from(sample.failed)));
        if let Some(toolbox) = replies.toolbox.as_mut().filter(|_| !sample.failed) {
            toolbox.read(sample, own, may_fill, &mut readings);
        }
        let Some(answer) = &sample.answer else { return readings };
        let numbers = replies.slots.residuals(answered(sample), own.is_some());
        readings.set(Feature::Numbers, numbers.pooled);
        Feature::SLOTS.into_iter().zip(numbers.slots).for_each(|(f, value)| readings.set(f, value));
        readings.set(Feature::Highest, numbers.beyond[0]);
        readings.set(Feature::Lowest, numbers.beyond[1]);
        readings.set(Feature::Length, Some(compress(answer.length as f32)));
        for (feature, value) in Feature::STYLE.into_iter().zip(answer.prose.style) {
            readings.set(feature, Some(value));
        }
        readings.set(Feature::Wording, replies.wording.observe(&answer.prose.grams, may_fill));
        readings.set(Feature::Frame, replies.frame.observe(&answer.prose.frame, may_fill));
        readings.set(
            Feature::Novelty,
            Some(replies.novelty[0].share(&answer.prose.grams, own.is_some())),
        );
        readings.set(
            Feature::FrameNovelty,
            Some(replies.novelty[1].share(&answer.prose.frame, own.is_some())),
        );
        readings
    }

    /// What turns the feature's residuals back into quantities.
    pub(super) fn level(&self, feature: Feature) -> f32 {
        let slot = Feature::SLOTS.iter().position(|slot| *slot == feature);
        match &self.replies {
            Some(replies) if feature == Feature::AskedNumbers => replies.asked.level(None),
            Some(replies) if feature == Feature::Numbers || slot.is_some() => {
                replies.slots.level(slot)
            }
            _ => 0.0,
        }
    }

    /// Whether it is sure to have readings of a feature in time, even if a short baseline gave none.
    pub(super) fn will_read(&self, feature: Feature) -> bool {
        match (feature, &self.replies) {
            (Feature::SentWording, None) => true,
            (Feature::AskedWording | Feature::Wording | Feature::Frame, Some(_)) => true,
            (Feature::ToolChoice, Some(replies)) => replies.toolbox.is_some(),
            _ => false,
        }
    }

    pub(super) fn rising_tool(&self, feature: Feature) -> Option<&str> {
        self.replies.as_ref()?.toolbox.as_ref()?.riser(feature)
    }

    pub(super) fn drop_evidence(&mut self) {
        self.requests.drop_evidence();
        if let Some(replies) = &mut self.replies {
            replies.wording.drop_evidence();
            replies.frame.drop_evidence();
            replies.toolbox.iter_mut().for_each(Toolbox::drop_evidence);
        }
    }
}
