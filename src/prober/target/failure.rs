//! Why a task got no answer, and what to do next.

use std::time::Duration;

use crate::attest::ErrorKind;
use crate::support::Problem;

pub(super) const CREDENTIALS: &str =
    "give valid credentials with --bearer-env VARIABLE or --header, or under [agents.NAME.auth]";
pub(in crate::prober) const QUOTA: &str = "raise the quota, or wait until it is renewed";
pub(in crate::prober) const REACH: &str =
    "check that the agent is running, and the address and port";

#[derive(Clone, Debug)]
pub(in crate::prober) struct Failure {
    pub(in crate::prober) kind: ErrorKind,
    pub(in crate::prober) cause: String,
    pub(in crate::prober) next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::prober) enum Next {
    Retry,
    /// The agent wants fewer calls, and may have said how long to wait.
    Throttled(Option<Duration>),
    GiveUp,
    /// No other task can succeed either; the text is the remedy.
    Halt(&'static str),
}

impl Failure {
    /// The agent replied, but not with an answer.
    pub(in crate::prober) fn unusable(cause: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Protocol, cause: cause.into(), next: Next::GiveUp }
    }

    pub(super) fn broken(cause: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Connect, cause: cause.into(), next: Next::Retry }
    }

    pub(in crate::prober) fn too_large(cause: &str) -> Self {
        Self { kind: ErrorKind::Limit, cause: cause.into(), next: Next::GiveUp }
    }

    pub(in crate::prober) fn timed_out(allowed: Duration) -> Self {
        Self {
            kind: ErrorKind::Timeout,
            cause: format!("no answer in {allowed:?}"),
            next: Next::GiveUp,
        }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let remedy = match failure.next {
            Next::Halt(remedy) => remedy,
            Next::Throttled(_) => "try again later",
            _ if failure.cause.contains("certificate") => {
                "if a private CA signed it, name that CA's file with --ca-file, or as `ca_file`"
            }
            _ => REACH,
        };
        Self::new(failure.cause, remedy)
    }
}
