//! The text views of `profd report`.

use regex::Regex;

use super::columns::table;
use super::summary::summary;
use super::threads::thread_table;
use super::{percent, seconds};
use crate::analysis::{CallTree, function_times, line_times, thread_times};
use crate::clock::{Nanos, share};
use crate::profile::{Function, FunctionId, Profile};
use crate::text::base_name;

const MAX_ROWS: usize = 100;
/// Trees leave out the branches under one part in so many.
const TREE_DETAIL: u64 = 200;
/// Beyond this, depth is given as a number.
const MAX_INDENT: usize = 40;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum View {
    /// Findings, the busiest threads and the hottest functions
    #[default]
    Summary,
    /// Functions by self time
    Flat,
    /// Calls, from the roots down
    Tree,
    /// The callers of the hottest functions, or of those that --focus matches
    Callers,
    /// Source lines by self time
    Lines,
    /// Every thread
    Threads,
}

pub fn render(profile: &Profile, view: View, focus: Option<&Regex>, width: usize) -> String {
    match view {
        View::Summary => summary(profile, width),
        View::Flat => flat(profile, MAX_ROWS, 0, width),
        View::Tree => tree(profile, width),
        View::Callers => callers(profile, focus, width),
        View::Lines => lines(profile, width),
        View::Threads => thread_table(thread_times(profile), usize::MAX, width),
    }
}

fn describe(function: &Function) -> String {
    if function.is_marker() || function.is_unnamed() {
        function.name.to_string()
    } else {
        format!("{}  ({})", function.name, function.module)
    }
}

fn time_cells(own: Nanos, total: Nanos, all: Nanos) -> Vec<String> {
    vec![seconds(own), percent(share(own, all)), seconds(total), percent(share(total, all))]
}

/// At most `most` functions, each with at least `least` self time.
pub(super) fn flat(profile: &Profile, most: usize, least: Nanos, width: usize) -> String {
    let all = profile.total(|_| true).cpu;
    let mut rows = Vec::new();
    for (id, times) in
        function_times(profile).into_iter().filter(|(_, times)| times.own >= least).take(most)
    {
        rows.push(
            [time_cells(times.own, times.total, all), vec![describe(&profile.functions[id])]]
                .concat(),
        );
    }
    table(&[">SELF s", ">", ">TOTAL s", ">", "FUNCTION"], &rows, width)
}

fn lines(profile: &Profile, width: usize) -> String {
    let all = profile.total(|_| true).cpu;
    let mut rows = Vec::new();
    for (line, times) in line_times(profile).into_iter().take(MAX_ROWS) {
        let function = &profile.functions[line.function];
        let place = if line.number == 0 {
            function.module.to_string()
        } else {
            format!("{}:{}", base_name(&function.file), line.number)
        };
        rows.push(
            [time_cells(times.own, times.total, all), vec![place, function.name.to_string()]]
                .concat(),
        );
    }
    table(&[">SELF s", ">", ">TOTAL s", ">", "LINE", "FUNCTION"], &rows, width)
}

fn tree(profile: &Profile, width: usize) -> String {
    let mut tree = CallTree::default();
    for (key, weight) in &profile.samples {
        tree.add(profile.lines(key.stack).rev().map(|line| line.function), weight.cpu);
    }
    let rows = tree_rows(profile, &tree, true);
    table(&[">TOTAL s", ">", ">SELF s", "CALLS"], &rows, width)
}

fn callers(profile: &Profile, focus: Option<&Regex>, width: usize) -> String {
    let mut tree = CallTree::default();
    let is_below_focus = |function: &FunctionId| {
        focus.is_some_and(|focus| !focus.is_match(&profile.functions[*function].name))
    };
    for (key, weight) in &profile.samples {
        tree.add(
            profile.lines(key.stack).map(|line| line.function).skip_while(is_below_focus),
            weight.cpu,
        );
    }
    table(
        &[">TIME s", ">", "FUNCTION, AND ITS CALLERS BELOW"],
        &tree_rows(profile, &tree, false),
        width,
    )
}

fn tree_rows(profile: &Profile, tree: &CallTree, with_self: bool) -> Vec<Vec<String>> {
    let all = profile.total(|_| true).cpu;
    let mut rows = Vec::new();
    for node in tree.walk(all / TREE_DETAIL) {
        let depth =
            if node.depth > MAX_INDENT { format!("({}) ", node.depth) } else { String::new() };
        let name = format!(
            "{}{depth}{}",
            " ".repeat(node.depth.min(MAX_INDENT)),
            describe(&profile.functions[node.function])
        );
        let own = with_self.then(|| if node.own == 0 { String::new() } else { seconds(node.own) });
        rows.push(
            [seconds(node.total), percent(share(node.total, all))]
                .into_iter()
                .chain(own)
                .chain([name])
                .collect(),
        );
    }
    rows
}
