//! Measures what an agent can do: batteries, task generation, graders, targets and the runner.
//! It returns records and stores nothing.

mod battery;
mod compare;
mod grade;
mod judge;
mod line;
mod replay;
mod runner;
mod target;
mod template;
mod transcript;

pub use battery::{BUILT_IN, Battery, Draft, Grading, Region, Task, Upload};
pub use compare::{Comparison, Side};
pub use grade::Mark;
pub use judge::Judge;
pub use replay::{ReplayRequest, replay_requests};
pub use runner::{Limits, Run, Runner};
pub use target::{Address, Auth, Target, TargetProtocol, TargetSpec, introduction};
pub use template::Wrapper;
pub use transcript::{Answer, Origin, RunRecord, RunSummary, always_wrong};
