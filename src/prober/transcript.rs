//! What is kept of a run: every answer, and a summary. It stays with the prober.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::target::Failure;
use crate::attest::{Counts, Plan, TaskOutcome, Verdict};
use crate::network::{WholeSecond, display_as_serde};

/// For one task, with its retries and polls.
const MAX_TASK_BYTES: usize = 16 << 20;
/// A task is called always wrong after this many tries.
const MIN_REPEATS: usize = 3;

/// One entry of a run's transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub task_id: String,
    pub prompt: String,
    pub expected: String,
    /// None for a task that was in flight when the rule ended the run. It counts for nothing.
    pub outcome: Option<TaskOutcome>,
    /// The agent's answer, or why there was none.
    pub text: String,
    /// Why the answer is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    pub exchanges: Exchanges,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchanges(Vec<Exchange>);

/// A request and its reply: bodies only, with no credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Exchange {
    request: String,
    pub(super) status: Option<u16>,
    pub(super) reply: Option<String>,
}

impl Exchanges {
    /// A request is noted before it is sent, so one that gets no reply is kept too.
    pub(super) fn begin(&mut self, request: String) -> Result<&mut Exchange, Failure> {
        let replies = self.0.iter().flat_map(|exchange| &exchange.reply);
        if replies.map(String::len).sum::<usize>() > MAX_TASK_BYTES {
            return Err(Failure::too_large("its replies are over the limit of 16 MiB together"));
        }
        self.0.push(Exchange { request, status: None, reply: None });
        Ok(self.0.last_mut().expect("one was just added"))
    }

    pub(super) fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    pub plan: Plan,
    pub origin: Origin,
    /// Who asked for it through the prober service.
    pub client: Option<String>,
    pub started_at: WholeSecond,
    /// Each try at a task. Until the run is closed, the most tasks that it may ask.
    pub calls: usize,
    /// None until the run is closed.
    pub summary: Option<RunSummary>,
}

/// Who started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Operator,
    /// An operator's run that is neither signed nor logged.
    Trial,
    Schedule,
    Alert,
    Client,
}

display_as_serde!(Origin);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// None if the run was aborted.
    pub verdict: Option<Verdict>,
    pub counts: Counts,
    /// A small pool is drawn from again and again, and a score speaks only for these.
    pub distinct_tasks: usize,
}

impl Answer {
    pub fn class(&self) -> &str {
        self.task_id.rsplit_once('/').map_or("", |(class, _)| class)
    }

    /// The same for two draws of the same task.
    pub fn task(&self) -> (&str, &str) {
        (&self.prompt, &self.expected)
    }
}

/// The outcomes of the tasks that counted, grouped by `key`.
pub(super) fn counts_by<'a, K: Ord>(
    answers: &'a [Answer],
    key: impl Fn(&'a Answer) -> K,
) -> BTreeMap<K, Counts> {
    let mut groups = BTreeMap::<K, Counts>::new();
    for (answer, outcome) in answers.iter().filter_map(|answer| Some((answer, answer.outcome?))) {
        groups.entry(key(answer)).or_default().add(outcome);
    }
    groups
}

/// The prompts that were asked several times and never answered rightly. A mean can hide them.
pub fn always_wrong(answers: &[Answer]) -> Vec<&str> {
    let tasks = counts_by(answers, Answer::task).into_iter();
    let hopeless = tasks.filter(|(_, counts)| counts.passed == 0 && counts.failed >= MIN_REPEATS);
    hopeless.map(|((prompt, _), _)| prompt).collect()
}
