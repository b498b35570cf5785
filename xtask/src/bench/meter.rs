//! Runs a profiler, and measures what it uses.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt as _;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike as _;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::shell::lines_of;
use crate::usage;

#[derive(Default)]
pub struct Used {
    /// In seconds, its children's included.
    pub cpu: f64,
    /// In cores, during the second half of the recording.
    pub steady: f64,
    /// The sum of the peaks of its processes, in MiB. Pages that they share count for each.
    pub peak: f64,
    pub maps: f64,
    /// The seconds until it said that it samples.
    pub start: Option<f64>,
}

fn children_seconds() -> Result<f64> {
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((used.user_time() + used.system_time()).num_microseconds() as f64 / 1e6)
}

/// With `seconds`, it is interrupted after that time.
pub fn run(command: &mut Command, seconds: Option<f64>) -> Result<Used> {
    // So that children who outlive it can be counted.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (before, began) = (children_seconds()?, Instant::now());
    let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let (pid, lines) = (child.id(), lines_of(child.stderr.take().context("no pipe")?));
    let (mut used, mut peaks, mut messages) = (Used::default(), BTreeMap::new(), String::new());
    let (mut halfway, mut remaining) = (None, seconds);
    let status = loop {
        // Often at the end, when the outputs are made.
        let pause = Duration::from_millis(if remaining.is_some() { 100 } else { 3 });
        match lines.recv_timeout(pause) {
            Ok(line) if line.starts_with("profd: sampling") => {
                used.start = Some(began.elapsed().as_secs_f64());
            }
            Ok(line) => messages += &(line + "\n"),
            Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => thread::sleep(pause),
            Err(_) => {}
        }
        peaks.extend(
            usage::with_children(pid)
                .into_iter()
                .filter_map(|pid| Some((pid, usage::resident_mib(pid, "VmHWM:")?))),
        );
        let now = began.elapsed().as_secs_f64();
        if let Some(seconds) = remaining.filter(|seconds| now > seconds / 2.0) {
            let (then, cpu) = *halfway.get_or_insert_with(|| (now, usage::cpu_seconds(pid)));
            if now > seconds {
                (used.steady, used.maps) =
                    ((usage::cpu_seconds(pid) - cpu) / (now - then), usage::maps_mib(pid));
                kill_process(Pid::from_child(&child), Signal::INT)?;
                remaining = None;
            }
        }
        if let Some(status) = child.try_wait()? {
            break status;
        }
    };
    // perf ends by raising the signal again.
    ensure!(
        status.success() || status.code().is_none() && remaining.is_none(),
        "{messages}{command:?} failed"
    );
    for orphan in peaks.keys().filter(|other| **other != pid) {
        // It fails for one that its parent has reaped.
        let _ = waitpid(Pid::from_raw(*orphan as i32), WaitOptions::empty());
    }
    Ok(Used { cpu: children_seconds()? - before, peak: peaks.values().sum(), ..used })
}
