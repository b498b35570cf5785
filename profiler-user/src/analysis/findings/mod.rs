//! Plain sentences on what is wrong. docs/findings.md gives each threshold.

mod quality;
mod threads;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::clock::Nanos;
use crate::profile::Profile;

#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    /// With the measured figure.
    pub message: String,
    pub advice: String,
}

/// The program's own faults first. A profile with part of its samples filtered out has none.
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let checks = [
        threads::throttled,
        threads::oversubscribed,
        threads::spin,
        threads::serial,
        quality::few_samples,
        quality::incomplete_stacks,
        quality::missing_symbols,
    ];
    checks.iter().filter(|_| !profile.info.is_partial).filter_map(|check| check(profile)).collect()
}

/// The key with the largest total, and that total.
fn largest<K: Ord>(amounts: impl Iterator<Item = (K, Nanos)>) -> Option<(K, Nanos)> {
    let mut totals = BTreeMap::new();
    for (key, amount) in amounts {
        let total: &mut Nanos = totals.entry(key).or_default();
        *total = total.saturating_add(amount);
    }
    totals.into_iter().min_by_key(|(_, total)| Reverse(*total))
}

fn whole_percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
