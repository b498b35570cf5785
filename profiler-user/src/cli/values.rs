//! Parses the values of flags. Each error says what is accepted.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs as _};
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};

use crate::clock::Nanos;
use crate::export::Output;
use crate::profile::Label;

/// The kernel's timer has a floor of 10 microseconds.
const FASTEST_TIMER: u32 = 100_000;
const YEAR: Duration = Duration::from_hours(365 * 24);

pub fn pid(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|pid| *pid > 0)
        .ok_or("a process id is a number from 1 up; `pgrep NAME` finds it")
}

/// The kernel throttles a faster timer, and lowers its limit by itself when interrupts are slow.
pub fn max_frequency() -> u32 {
    let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate")
        .ok()
        .and_then(|text| text.trim().parse().ok());
    limit.unwrap_or(FASTEST_TIMER).clamp(1, FASTEST_TIMER)
}

pub fn frequency(text: &str) -> Result<u32, String> {
    let most = max_frequency();
    let frequency = text.to_ascii_lowercase().trim_end_matches("hz").trim().parse().ok();
    frequency.filter(|frequency| (1..=most).contains(frequency)).ok_or_else(|| {
        format!("give a whole number from 1 to {most}, which is this machine's limit (kernel.perf_event_max_sample_rate)")
    })
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let usable = Duration::from_millis(1)..=YEAR;
    duration
        .filter(|duration| usable.contains(duration))
        .ok_or("give a time from 1ms to 365d, such as 10, 2.5s or 1h30m")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    // A port alone opens nothing to the network.
    let local = text
        .trim_start_matches(':')
        .parse()
        .ok()
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    local
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("give an address and a port, such as 127.0.0.1:9747 or 0.0.0.0:9747")
}

#[derive(Clone, Copy)]
pub enum Moment {
    AfterStart(Nanos),
    BeforeEnd(Nanos),
    /// Since the Unix epoch.
    At(Nanos),
}

pub fn moment(text: &str) -> Result<Moment, &'static str> {
    let length = |text: &str| {
        if text.trim_end_matches('s') == "0" {
            Ok(0)
        } else {
            duration(text).map(|found| found.as_nanos() as Nanos)
        }
    };
    let local = || {
        text.parse::<jiff::civil::DateTime>()
            .ok()?
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .ok()
            .map(|time| time.timestamp())
    };
    let date = || {
        Nanos::try_from(text.parse::<jiff::Timestamp>().ok().or_else(local)?.as_nanosecond()).ok()
    };
    let relative = text.strip_prefix('-').map_or_else(
        || length(text).map(Moment::AfterStart),
        |rest| length(rest).map(Moment::BeforeEnd),
    );
    relative.ok().or_else(|| date().map(Moment::At)).ok_or(
        "give a time after the start (10s), before the end (-15m), or a date (2026-05-01T14:30)",
    )
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("give a percentage from 0 up, such as 10")
}

pub fn phase(text: &str) -> Result<String, &'static str> {
    (1..=200).contains(&text.len()).then(|| text.to_owned()).ok_or("give a name of 1 to 200 bytes")
}

pub fn output() -> impl TypedValueParser<Value = Output> {
    PathBufValueParser::new().try_map(Output::new)
}

pub fn label<L: Label + Send + Sync>() -> impl TypedValueParser<Value = L> {
    PossibleValuesParser::new(L::ALL.iter().map(|label| label.name()))
        .try_map(|name| L::from_name(&name).ok_or("unknown"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in
            [("10", 10_000), ("0.5", 500), ("2.5s", 2500), ("250ms", 250), ("1h30m", 5_400_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["0", "-1", "nan", "inf", "1e30", "2y", "soon", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_port_alone_means_loopback() {
        assert_eq!(address(":8000"), Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, 8000))));
        assert_eq!(address("[::1]:1").map(|address| address.port()), Ok(1));
        assert!(address("127.0.0.1").is_err());
    }
}
