//! What a running program uses, with its children.

use std::fs;

pub const MIB: f64 = 1024.0 * 1024.0;

fn read_each(folder: &str, file: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| fs::read_to_string(format!("{}{file}", entry.path().display())).ok())
        .collect()
}

fn field(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

pub fn with_children(pid: u32) -> Vec<u32> {
    let lists = read_each(&format!("/proc/{pid}/task"), "/children");
    lists
        .iter()
        .flat_map(|list| list.split_whitespace().flat_map(str::parse))
        .chain([pid])
        .collect()
}

/// `kind` is `VmRSS:` for the present size, or `VmHWM:` for the peak.
pub fn resident_mib(pid: u32, kind: &str) -> Option<f64> {
    Some(field(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, kind)? / 1024.0)
}

/// Of the threads that live.
pub fn cpu_seconds(pid: u32) -> f64 {
    let accounts = with_children(pid)
        .into_iter()
        .flat_map(|pid| read_each(&format!("/proc/{pid}/task"), "/schedstat"));
    accounts.filter_map(|account| field(&account, "")).sum::<f64>() / 1e9
}

/// With that of every child that it has waited for.
pub fn lifetime_cpu_seconds(pid: &str) -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
    Some(times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

pub fn descriptors(pid: u32) -> usize {
    with_children(pid)
        .iter()
        .map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count))
        .sum()
}

/// The kernel's own count of the memory in its BPF maps.
pub fn maps_mib(pid: u32) -> f64 {
    let infos = read_each(&format!("/proc/{pid}/fdinfo"), "");
    let sizes: std::collections::BTreeMap<_, _> = infos
        .iter()
        .filter_map(|info| Some((field(info, "map_id:")? as u32, field(info, "memlock:")?)))
        .collect();
    sizes.values().fold(0.0, |sum, bytes| sum + bytes / MIB)
}
