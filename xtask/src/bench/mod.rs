//! Sets profd beside other profilers, on the same work in the same run.

mod callers;
mod cost;
mod growth;
mod meter;
mod profilers;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{build_profd, continue_as_root};
use crate::{tools, workload};

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    Native,
    Deep,
    Steady,
    Python,
    Julia,
    Build,
    Threads,
    Waits,
    Tenfold,
    LargeHost,
    Page,
    Callers,
}

struct Bench {
    profd: PathBuf,
    folder: PathBuf,
    rounds: u32,
}

impl Bench {
    fn chain(&self, words: &str) -> Command {
        let mut command = Command::new(self.folder.join("chain"));
        command.args(words.split(' '));
        command
    }
}

pub fn run(parts: &[Part], rounds: u32) -> Result<()> {
    tools::apt::install(&["linux-perf"])?;
    tools::workloads::install()?;
    let bench = &Bench { profd: build_profd()?, folder: workload::folder("bench")?, rounds };
    if continue_as_root()? {
        return Ok(());
    }
    workload::compile("chain.c", &bench.folder)?;
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        match part {
            Part::Native => cost::native(bench, 33),
            Part::Deep => cost::native(bench, 300),
            Part::Steady => cost::steady(bench),
            Part::Python => cost::python(bench),
            Part::Julia => cost::julia(bench),
            Part::Build => cost::build(bench),
            Part::Threads => cost::threads(bench),
            Part::Waits => growth::waits(bench),
            Part::Tenfold => growth::tenfold(bench),
            Part::LargeHost => growth::large_host(bench),
            Part::Page => growth::page(bench),
            Part::Callers => callers::run(&bench.profd, &bench.folder),
        }?;
    }
    Ok(())
}

/// NaN if there are none.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The median, with the least and the most.
fn spread(values: &[f64]) -> String {
    let [least, most] =
        [f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick));
    if least.is_nan() {
        return "-".to_owned();
    }
    format!("{:.1} ({least:.1} to {most:.1})", median(values.to_vec()))
}
