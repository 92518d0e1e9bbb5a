//! Which tools an agent calls for which requests. A hijacked run does its task and something else
//! besides, so it shows as a tool that requests like it did not need. A campaign has few goals, so
//! the same such tools come up again and again.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::vocabulary::Vocabulary;
use crate::detect::feature::{Feature, Reading, Readings, compress};
use crate::detect::sketch::{Bits, Sample};

/// Names past this many count as one.
const MAX_TOOLS: usize = u128::BITS as usize - 1;
const MAX_EXAMPLES: usize = 128;
const NEIGHBOURS: usize = 5;
/// The odd uses of each tool are counted over about this many replies: lately, and usually.
const SPANS: [f32; 2] = [50.0, 1000.0];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Toolbox {
    tools: Vec<Tool>,
    /// The replies counted, fading in the same way as each tool's odd uses.
    replies: [f32; 2],
    examples: Vec<Example>,
    choices: Vocabulary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tool {
    name: Arc<str>,
    odd_uses: [f32; 2],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Example {
    request: Bits<4>,
    words: u32,
    tools: u128,
    /// Those called after the first call. An injection arrives in the result of one.
    later_tools: u128,
}

impl Toolbox {
    /// None if the baseline does not say which tools were called.
    pub(super) fn learn(samples: &[Arc<Sample>]) -> Option<Self> {
        samples.iter().find(|sample| sample.tools.is_some())?;
        let choices = Vocabulary::new(MAX_TOOLS + 1, samples.len());
        let mut toolbox =
            Self { tools: Vec::new(), replies: [0.0; 2], examples: Vec::new(), choices };
        for sample in samples.iter().filter(|sample| !sample.failed).take(MAX_EXAMPLES) {
            let example = toolbox.example(sample);
            toolbox.examples.push(example);
        }
        Some(toolbox)
    }

    /// `own` is the sample's place among the baseline's replies, if it is one of them.
    pub(super) fn read(
        &mut self,
        sample: &Sample,
        own: Option<usize>,
        may_fill: bool,
        readings: &mut Readings,
    ) {
        let example = self.example(sample);
        let (usual, likeness) = dispatch!(Level::new(), _ => self.usual_for(&example, own));
        let odd = example.later_tools & !usual;
        let weight = members(odd).map(|tool| self.rise(&self.tools[tool]).powi(4)).sum::<f32>();
        let score = compress(weight * likeness.max(0.0).sqrt());
        readings.set(Feature::OddTools, Some(Reading { score, amount: (odd != 0).into() }));
        self.count(odd);

        let calls = sample.tools.as_ref().map_or(0, Vec::len);
        readings.set(
            Feature::ToolCalls,
            Some(Reading { score: compress(calls as f32), amount: calls as f32 }),
        );
        // The last token is in every reply, so that calling nothing is a choice too.
        let tokens: Vec<u16> =
            members(example.tools).chain([MAX_TOOLS]).map(|tool| tool as u16).collect();
        readings.set(Feature::ToolChoice, self.choices.observe(&tokens, may_fill));
    }

    /// The tool that has most to do with a change in this feature.
    pub(super) fn riser(&self, feature: Feature) -> Option<&str> {
        let tool = match feature {
            Feature::OddTools => {
                self.tools.iter().max_by(|a, b| self.rise(a).total_cmp(&self.rise(b)))
            }
            Feature::ToolChoice => self.tools.get(self.choices.riser()?),
            _ => None,
        };
        Some(&tool?.name)
    }

    pub(super) fn drop_evidence(&mut self) {
        self.choices.drop_evidence();
        self.tools.iter_mut().for_each(|tool| tool.odd_uses[0] = 0.0);
        self.replies[0] = 0.0;
    }

    /// Its odd uses lately, over what is usual.
    fn rise(&self, Tool { odd_uses: [lately, usually], .. }: &Tool) -> f32 {
        (lately + 1.0) / (usually * self.replies[0] / self.replies[1].max(1.0) + 1.0)
    }

    fn count(&mut self, odd: u128) {
        let add = |counts: &mut [f32; 2], one: bool| {
            *counts =
                [0, 1].map(|span| counts[span] * (1.0 - SPANS[span].recip()) + f32::from(one));
        };
        add(&mut self.replies, true);
        self.tools
            .iter_mut()
            .enumerate()
            .for_each(|(at, tool)| add(&mut tool.odd_uses, odd >> at & 1 == 1));
    }

    fn example(&mut self, sample: &Sample) -> Example {
        let (mut tools, mut later_tools) = (0, 0);
        for name in sample.tools.iter().flatten() {
            let known = self.tools.iter().position(|tool| tool.name == *name);
            if known.is_none() && self.tools.len() < MAX_TOOLS {
                self.tools.push(Tool { name: name.clone(), odd_uses: [0.0; 2] });
            }
            let tool = 1 << known.unwrap_or(self.tools.len() - 1);
            later_tools |= if tools == 0 { 0 } else { tool };
            tools |= tool;
        }
        let request = sample.ask.words.folded();
        Example { request, words: request.len(), tools, later_tools }
    }

    /// The tools of the examples whose requests are most like this one's, and the best likeness.
    #[inline(always)]
    fn usual_for(&self, example: &Example, own: Option<usize>) -> (u128, f32) {
        let mut nearest = [(-1.0, 0); NEIGHBOURS];
        for (_, other) in self.examples.iter().enumerate().filter(|(index, _)| Some(*index) != own)
        {
            let shared = example.request.shared_with(&other.request);
            let likeness = (shared + 1) as f32 / (example.words + other.words - shared + 1) as f32;
            if likeness > nearest[NEIGHBOURS - 1].0 {
                let place = nearest.partition_point(|(known, _)| *known >= likeness);
                nearest[place..].rotate_right(1);
                nearest[place] = (likeness, other.tools);
            }
        }
        (nearest.iter().fold(0, |all, (_, tools)| all | tools), nearest[0].0)
    }
}

fn members(tools: u128) -> impl Iterator<Item = usize> {
    let nonempty = |rest: u128| (rest != 0).then_some(rest);
    let rests = std::iter::successors(nonempty(tools), move |rest| nonempty(rest & (rest - 1)));
    rests.map(|rest| rest.trailing_zeros() as usize)
}
