//! How many of the samples in a BLAS's compute kernel reach the program that called it?

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run as _, as_root};
use crate::tools;
use crate::workload::{self, OPENBLAS, Workload};

const BLIS: &str = "/usr/lib/x86_64-linux-gnu/blis-pthread/libblis.so.4";
const SECONDS: &str = "2";

/// Function names, innermost first, and a number of samples.
type Stacks = Vec<(Vec<String>, u64)>;

pub fn run(profd: &Path, folder: &Path) -> Result<()> {
    let products = workload::compile("products.c", folder)?;
    let in_c = |library| {
        let mut command = Command::new(&products);
        command.args([library, "600", "600"]);
        command
    };
    let mut numpy = Command::new(tools::folder()?.join("numpy/bin/python"));
    numpy.arg(workload::source("products.py")).args(["600", "800", "0"]);

    println!("\nSamples in the BLAS's hottest function that reach the program's start\n");
    println!("{:<20}{:>8}{:>16}{:>16}{:>16}", "", "THREADS", "profd", "perf dwarf", "perf fp");
    for (name, mut command) in
        [("C, OpenBLAS", in_c(OPENBLAS)), ("NumPy", numpy), ("C, BLIS", in_c(BLIS))]
    {
        for threads in [1, 2] {
            let running = Workload::start(command.envs(workload::blas_settings(threads)))?;
            let pid = running.pid();
            let [ours, dwarf, fp] = [
                with_profd(profd, &pid, folder)?,
                with_perf("dwarf,65528", &pid, folder)?,
                with_perf("fp", &pid, folder)?,
            ]
            .map(|stacks| score(&stacks));
            println!("{name:<20}{threads:>8}{ours:>16}{dwarf:>16}{fp:>16}");
        }
    }
    Ok(())
}

fn score(stacks: &Stacks) -> String {
    let samples = |picks: &dyn Fn(&[String]) -> bool| -> u64 {
        stacks.iter().filter(|(frames, _)| picks(frames)).map(|(_, count)| count).sum()
    };
    let leaves = stacks.iter().map(|(frames, _)| frames.first());
    let hottest = leaves.max_by_key(|leaf| samples(&|frames| frames.first() == *leaf)).flatten();
    let reaches_start =
        |frames: &[String]| frames.iter().any(|name| name.starts_with("__libc_start_"));
    let all = samples(&|frames| frames.first() == hottest);
    let reached = samples(&|frames| frames.first() == hottest && reaches_start(frames));
    format!("{:.1}% of {all}", 100.0 * reached as f64 / all.max(1) as f64)
}

fn with_profd(profd: &Path, pid: &str, folder: &Path) -> Result<Stacks> {
    let output = folder.join("stacks.folded");
    as_root(profd)
        .args(["-F", "997", "-d", SECONDS, "-p", pid, "-o"])
        .arg(&output)
        .read_quietly()?;
    let parse = |line: &str| {
        let (frames, count) = line.rsplit_once(' ')?;
        Some((frames.rsplit(';').map(str::to_owned).collect(), count.parse().ok()?))
    };
    Ok(fs::read_to_string(output)?.lines().filter_map(parse).collect())
}

fn with_perf(call_graph: &str, pid: &str, folder: &Path) -> Result<Stacks> {
    let data = folder.join("perf.data");
    as_root("perf")
        .args([
            "record",
            "-N",
            "-e",
            "cpu-clock",
            "-F",
            "997",
            "--call-graph",
            call_graph,
            "-p",
            pid,
            "-o",
        ])
        .arg(&data)
        .args(["sleep", SECONDS])
        .read_quietly()?;
    let script = as_root("perf")
        .args(["script", "--no-inline", "-F", "ip,sym", "-i"])
        .arg(data)
        .read_quietly()?;
    let frames = |sample: &str| {
        sample.lines().filter_map(|line| Some(line.split_whitespace().nth(1)?.to_owned())).collect()
    };
    Ok(script.split("\n\n").map(|sample| (frames(sample), 1)).collect())
}
