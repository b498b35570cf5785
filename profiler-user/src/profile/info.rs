use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Nanos;

/// What is known of a recording as a whole. A recording stores it as it is, so fields are only added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// Since the Unix epoch.
    pub start: Nanos,
    pub duration: Nanos,
    pub frequency: u32,
    /// Samples that were taken and not kept, by reason.
    pub lost: BTreeMap<String, u64>,
    /// How many samples the kernel unwound alone, and how many needed the daemon.
    pub unwound_in_kernel: u64,
    pub unwound_in_daemon: u64,
    /// Some of its threads' samples were filtered out, so they cannot add up to the account.
    pub is_partial: bool,
    /// How many the machine has.
    pub cpus: u32,
    /// Of the targets' cgroups, the one that its CPU quota stopped most often.
    pub throttling: Option<Throttling>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throttling {
    /// In cores.
    pub quota: f64,
    /// The quota's periods in which the cgroup ran, and those in which it was stopped.
    pub periods: u64,
    pub throttled_periods: u64,
}

impl Info {
    pub fn lost_samples(&self) -> u64 {
        self.lost.values().fold(0, |total, count| total.saturating_add(*count))
    }

    /// The part of a recording that came after `earlier` was taken of it.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut rest = Self {
            start: self.start + earlier.duration,
            duration: self.duration - earlier.duration,
            ..self.clone()
        };
        rest.combine_counts(earlier, u64::saturating_sub);
        rest
    }

    pub(super) fn merge(mut infos: Vec<&Self>) -> Self {
        infos.sort_by_key(|info| info.start);
        let mut merged =
            Self { start: infos.first().map_or(0, |info| info.start), ..Self::default() };
        let mut covered_until = 0;
        for info in infos {
            // Wall time is the time during which any of them was recording.
            let end = info.start.saturating_add(info.duration);
            merged.duration += end.saturating_sub(info.start.max(covered_until));
            covered_until = covered_until.max(end);
            merged.frequency = merged.frequency.max(info.frequency);
            merged.cpus = merged.cpus.max(info.cpus);
            merged.throttling = merged
                .throttling
                .into_iter()
                .chain(info.throttling)
                .max_by_key(|found| found.throttled_periods);
            merged.is_partial |= info.is_partial;
            merged.combine_counts(info, u64::saturating_add);
        }
        merged
    }

    fn combine_counts(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        self.unwound_in_kernel = combine(self.unwound_in_kernel, other.unwound_in_kernel);
        self.unwound_in_daemon = combine(self.unwound_in_daemon, other.unwound_in_daemon);
        for (reason, count) in &other.lost {
            let own = self.lost.entry(reason.clone()).or_default();
            *own = combine(*own, *count);
        }
    }
}
