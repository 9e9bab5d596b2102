use std::fmt;
use std::time::Duration;

/// At most so many calls in any window of time. It is displayed as `5/hour`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub(super) max: u64,
    pub(super) window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Window {
    Second,
    Minute,
    Hour,
    Day,
}

impl RateLimit {
    /// How many calls it admits.
    pub fn max(self) -> u64 {
        self.max
    }

    /// How far back calls are counted.
    pub fn window(self) -> Duration {
        match self.window {
            Window::Second => Duration::from_secs(1),
            Window::Minute => Duration::from_mins(1),
            Window::Hour => Duration::from_hours(1),
            Window::Day => Duration::from_hours(24),
        }
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.max, self.window.name())
    }
}

impl Window {
    pub const ALL: [Self; 4] = [Self::Second, Self::Minute, Self::Hour, Self::Day];

    pub fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
        }
    }
}
