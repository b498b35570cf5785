//! The JSON report. Scripts depend on it, so fields are only added.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::{Finding, findings, function_times, thread_times};
use crate::clock::seconds;
use crate::profile::{Activity, Integrity, Profile, Role};

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    wall_seconds: f64,
    frequency_hz: u32,
    cpu_seconds: f64,
    sampled_cpu_seconds: f64,
    samples: Samples,
    broken_by: BTreeMap<&'static str, u64>,
    unwound_by: UnwoundBy,
    threads: Vec<Thread<'a>>,
    functions: Vec<Function<'a>>,
    findings: Vec<Finding>,
}

#[derive(Serialize, Default)]
struct Samples {
    complete: u64,
    cut: u64,
    broken: u64,
    lost: u64,
}

#[derive(Serialize)]
struct UnwoundBy {
    kernel: u64,
    daemon: u64,
}

#[derive(Serialize)]
struct Thread<'a> {
    pid: u32,
    tid: u32,
    process: &'a str,
    name: &'a str,
    role: Role,
    cpu_seconds: f64,
    user_seconds: f64,
    system_seconds: f64,
    runnable_seconds: f64,
    blocked_seconds: f64,
    activities: BTreeMap<Activity, f64>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    module: &'a str,
    file: &'a str,
    self_seconds: f64,
    total_seconds: f64,
}

pub fn encode(profile: &Profile) -> serde_json::Result<String> {
    let info = &profile.info;
    let mut samples = Samples { lost: info.lost_samples(), ..Samples::default() };
    let mut broken_by = BTreeMap::new();
    for (key, weight) in &profile.samples {
        match key.integrity {
            Integrity::Complete => samples.complete += weight.count,
            Integrity::Cut => samples.cut += weight.count,
            Integrity::Broken(reason) => {
                samples.broken += weight.count;
                *broken_by.entry(reason.name()).or_default() += weight.count;
            }
        }
    }
    let threads = thread_times(profile).into_iter().map(|times| Thread {
        pid: times.thread.pid,
        tid: times.thread.tid,
        process: &times.thread.process,
        name: &times.thread.name,
        role: times.thread.role,
        cpu_seconds: seconds(times.thread.usage.cpu()),
        user_seconds: seconds(times.thread.usage.user),
        system_seconds: seconds(times.thread.usage.system),
        runnable_seconds: seconds(times.thread.usage.runnable),
        blocked_seconds: seconds(times.thread.blocked()),
        activities: times
            .activities
            .into_iter()
            .map(|(activity, time)| (activity, seconds(time)))
            .collect(),
    });
    let functions = function_times(profile).into_iter().map(|(id, times)| {
        let function = &profile.functions[id];
        let (self_seconds, total_seconds) = (seconds(times.own), seconds(times.total));
        Function {
            name: &function.name,
            module: &function.module,
            file: &function.file,
            self_seconds,
            total_seconds,
        }
    });
    let report = Report {
        schema: 1,
        wall_seconds: seconds(info.duration),
        frequency_hz: info.frequency,
        cpu_seconds: seconds(profile.usage().cpu()),
        sampled_cpu_seconds: seconds(profile.total(|_| true).cpu),
        samples,
        broken_by,
        unwound_by: UnwoundBy { kernel: info.unwound_in_kernel, daemon: info.unwound_in_daemon },
        threads: threads.collect(),
        functions: functions.collect(),
        findings: findings(profile),
    };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}
