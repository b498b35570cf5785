//! Time, in nanoseconds.

use rustix::time::{ClockId, clock_gettime};

pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLISECOND;

/// The clock of the kernel programs and of perf's records.
pub fn now() -> Nanos {
    read(ClockId::Monotonic)
}

pub fn unix_time() -> Nanos {
    read(ClockId::Realtime)
}

/// The CPU time of the calling thread.
pub fn thread_time() -> Nanos {
    read(ClockId::ThreadCPUTime)
}

pub fn since_boot() -> Nanos {
    read(ClockId::Boottime)
}

fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / SECOND as f64
}

/// `part` as a fraction of `whole`, or 0 if that is 0.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
