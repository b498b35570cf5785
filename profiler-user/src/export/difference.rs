//! Writes the comparison of two profiles.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::flame_graph;
use super::folded::fold;
use crate::analysis::{Change, Comparison, Verdict};
use crate::clock::seconds;
use crate::profile::{Measure, Profile};

/// Lines of a stack and its amounts before and after, in `unit`s.
pub fn folded(before: &Profile, after: &Profile, unit: u64) -> Vec<String> {
    let mut stacks: BTreeMap<_, [u64; 2]> = BTreeMap::new();
    for (side, profile) in [before, after].into_iter().enumerate() {
        for (stack, weight) in fold(profile) {
            stacks.entry(stack).or_default()[side] = weight.of(profile.measure) / unit;
        }
    }
    stacks.into_iter().map(|(stack, [before, after])| format!("{stack} {before} {after}")).collect()
}

pub fn flame_graph(before: &Profile, after: &Profile) -> Result<Vec<u8>> {
    let mut options = flame_graph::options(after.measure);
    options.title = "After, against before".into();
    options.subtitle = Some("widths are those after | red: more than before | blue: less".into());
    flame_graph::draw(&mut options, &folded(before, after, flame_graph::unit(after.measure)))
}

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    measure: Measure,
    /// `seconds` or `bytes`.
    unit: &'static str,
    total: Amounts,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    verdict: Verdict,
    #[serde(rename = "self")]
    own: Amounts,
    total: Amounts,
}

#[derive(Serialize)]
struct Amounts {
    before: f64,
    after: f64,
    change: f64,
    noise: f64,
    verdict: Verdict,
}

pub fn json(comparison: &Comparison) -> serde_json::Result<String> {
    let is_memory = comparison.measure == Measure::Memory;
    let value = |amount: u64| if is_memory { amount as f64 } else { seconds(amount) };
    let amounts = |change: &Change| {
        let (before, after) = (value(change.before), value(change.after));
        Amounts {
            before,
            after,
            change: after - before,
            noise: value(change.noise),
            verdict: change.verdict(),
        }
    };
    let functions = comparison.functions.iter().map(|function| Function {
        name: &function.name,
        verdict: function.deciding().verdict(),
        own: amounts(&function.own),
        total: amounts(&function.total),
    });
    let unit = if is_memory { "bytes" } else { "seconds" };
    let report = Report {
        schema: 1,
        measure: comparison.measure,
        unit,
        total: amounts(&comparison.total),
        functions: functions.collect(),
    };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}
