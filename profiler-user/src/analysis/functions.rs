//! The time of each function and of each line.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::clock::Nanos;
use crate::profile::{FunctionId, Line, Profile};

#[derive(Clone, Copy, Default)]
pub struct Times {
    /// At the top of the stack.
    pub own: Nanos,
    /// Anywhere in the stack. Recursion counts once.
    pub total: Nanos,
}

/// Hottest first.
pub fn function_times(profile: &Profile) -> Vec<(FunctionId, Times)> {
    times_by(profile, |line| line.function)
}

/// Hottest first.
pub fn line_times(profile: &Profile) -> Vec<(Line, Times)> {
    times_by(profile, |line| line)
}

fn times_by<K: Hash + Eq>(profile: &Profile, key_of: impl Fn(Line) -> K) -> Vec<(K, Times)> {
    // With the last sample that counted towards the total.
    let mut times: IndexMap<K, (Times, Option<usize>), RandomState> = IndexMap::default();
    for (sample, (key, weight)) in profile.samples.iter().enumerate() {
        for (depth, line) in profile.lines(key.stack).enumerate() {
            let (times, counted) = times.entry(key_of(line)).or_default();
            if depth == 0 {
                times.own += weight.cpu;
            }
            if counted.replace(sample) != Some(sample) {
                times.total += weight.cpu;
            }
        }
    }
    let mut ranked: Vec<_> = times.into_iter().map(|(key, (times, _))| (key, times)).collect();
    ranked.sort_by_key(|(_, times)| Reverse((times.own, times.total)));
    ranked
}
