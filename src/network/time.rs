//! Points in time as plain values. The shells read the clock and pass them in.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::serde_as_text;

/// The last millisecond that the calendar library can print, in the year 9999.
const LATEST: i64 = 253_402_207_200_000;

/// Milliseconds since 1970 in UTC, written as `2027-01-04T10:00:00.123Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a time such as 2027-01-04T10:00:00Z")]
pub struct BadTime(String);

impl Timestamp {
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, LATEST))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// `14:32:07`, in UTC.
    pub fn time_of_day(self) -> String {
        self.calendar().strftime("%H:%M:%S").to_string()
    }

    /// `2027-01-04`, in UTC.
    pub fn day(self) -> String {
        self.calendar().strftime("%F").to_string()
    }

    fn calendar(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).expect("constructors keep the value in range")
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let millis = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        Self::from_millis(self.0.saturating_add(millis))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self::from_millis(self.0 - (Self::default() + span).0)
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    /// Zero when `earlier` is in fact later, as after the clock was set back.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}", self.calendar())
    }
}

impl FromStr for Timestamp {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let time: jiff::Timestamp = text.parse().map_err(|_| BadTime(text.into()))?;
        Ok(Self::from_millis(time.as_millisecond()))
    }
}

serde_as_text!(Timestamp);

/// How far the wall clock has been set, in milliseconds. Moving a remembered time by it keeps the
/// span from then to now true.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Jump(pub i64);

impl Jump {
    pub fn between(expected: Timestamp, found: Timestamp) -> Self {
        Self(found.0 - expected.0)
    }

    pub fn size(self) -> Duration {
        Duration::from_millis(self.0.unsigned_abs())
    }

    pub fn carry<'a>(self, times: impl IntoIterator<Item = &'a mut Timestamp>) {
        times.into_iter().for_each(|at| *at = Timestamp::from_millis(at.0.saturating_add(self.0)));
    }
}

impl fmt::Display for Jump {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let way = if self.0 < 0 { "back" } else { "forward" };
        write!(out, "the clock jumped {way} by {}", rough_duration(self.size()))
    }
}

/// A time in a signed document, which has exactly one spelling: `2027-01-04T10:00:00Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WholeSecond(Timestamp);

impl WholeSecond {
    pub fn time(self) -> Timestamp {
        self.0
    }

    #[must_use]
    pub fn plus_hours(self, hours: u32) -> Self {
        Self(self.0 + Duration::from_secs(u64::from(hours) * 3600))
    }
}

impl From<Timestamp> for WholeSecond {
    fn from(time: Timestamp) -> Self {
        Self(Timestamp(time.0 - time.0 % 1000))
    }
}

impl fmt::Display for WholeSecond {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.0}", self.0.calendar())
    }
}

impl FromStr for WholeSecond {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let time = Self::from(text.parse::<Timestamp>()?);
        if time.to_string() == text { Ok(time) } else { Err(BadTime(text.into())) }
    }
}

serde_as_text!(WholeSecond);

/// `90s`, `2h` or `1d 12h`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// A span in its largest unit, as an operator would say it: `42s`, `4m`, `21h`, `3d`.
pub fn rough_duration(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..100 => format!("{seconds}s"),
        seconds @ 100..6000 => format!("{}m", (seconds + 30) / 60),
        seconds @ 6000..172_800 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_offset_is_read_and_utc_is_written() {
        let time: Timestamp = "2027-01-04T11:00:00.5+01:00".parse().unwrap();
        assert_eq!(time.to_string(), "2027-01-04T10:00:00.500Z");
    }

    #[test]
    fn a_signed_time_has_one_spelling() {
        assert!("2027-01-04T10:00:00Z".parse::<WholeSecond>().is_ok());
        for other in ["2027-01-04T10:00:00.0Z", "2027-01-04T10:00:00+00:00", "2027-01-04t10:00:00z"]
        {
            assert!(other.parse::<WholeSecond>().is_err(), "{other}");
        }
    }

    #[test]
    fn arithmetic_saturates() {
        let far = Timestamp::default() + Duration::MAX;
        assert!(far.to_string().starts_with("9999-"));
        assert_eq!(Timestamp::default() - far, Duration::ZERO);
    }
}
