//! The text of `profd diff`.

use super::columns::table;
use super::{amount, amount_with_unit, measure_name, unit};
use crate::analysis::{Change, Comparison, Verdict};
use crate::profile::Measure;

const MAX_CHANGES: usize = 40;
/// The largest of the differences that say nothing.
const MAX_NOISE: usize = 5;

pub fn difference(comparison: &Comparison, width: usize) -> String {
    let measure = comparison.measure;
    let verdict = |change: &Change| match (change.verdict(), measure) {
        (Verdict::Noise, _) => "within noise",
        (Verdict::Slower, Measure::Memory) => "more",
        (Verdict::Faster, Measure::Memory) => "less",
        (Verdict::Slower, _) => "slower",
        (Verdict::Faster, _) => "faster",
    };
    let percent = |change: &Change| {
        if change.before == 0 { "new".to_owned() } else { format!("{:+.0}%", change.percent()) }
    };
    let clear = comparison
        .functions
        .iter()
        .filter(|function| function.deciding().verdict() != Verdict::Noise)
        .count();
    let mut rows = Vec::new();
    for function in comparison.functions.iter().take(if clear < MAX_CHANGES {
        clear + MAX_NOISE
    } else {
        MAX_CHANGES
    }) {
        let change = function.deciding();
        let sign = if change.after < change.before { '-' } else { '+' };
        rows.push(vec![
            amount(measure, change.before),
            amount(measure, change.after),
            format!("{sign}{}", amount(measure, change.size())),
            percent(change),
            verdict(change).to_owned(),
            if std::ptr::eq(change, &raw const function.own) { "self" } else { "total" }.to_owned(),
            function.name.to_string(),
        ]);
    }
    let total = &comparison.total;
    let [before, after] = [total.before, total.after].map(|value| amount_with_unit(measure, value));
    let first = format!(">BEFORE {}", unit(measure));
    format!(
        "The {} went from {before} to {after} ({}, {}).\n\n{}",
        measure_name(measure),
        percent(total),
        verdict(total),
        table(&[&first, ">AFTER", ">CHANGE", ">", "", "OF", "FUNCTION"], &rows, width)
    )
}
