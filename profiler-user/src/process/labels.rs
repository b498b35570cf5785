//! What a process is part of.

use std::fs::File;
use std::io::Read as _;

use crate::profile::Labels;
use crate::text::clean;

/// The first that is set gives the label.
const VARIABLES: [(&str, &[&str]); 2] = [
    (
        "rank",
        &["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"],
    ),
    ("job", &["SLURM_JOB_ID"]),
];
const MAX_ENVIRONMENT_BYTES: u64 = 256 * 1024;

/// None if the process has ended. Nothing else of its environment is kept.
pub fn read_labels(pid: u32) -> Option<Labels> {
    let mut environment = Vec::new();
    File::open(format!("/proc/{pid}/environ"))
        .ok()?
        .take(MAX_ENVIRONMENT_BYTES)
        .read_to_end(&mut environment)
        .ok()?;
    let number = |name: &&str| {
        let mut settings = environment.split(|byte| *byte == 0);
        let value = settings
            .find_map(|setting| setting.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        str::from_utf8(value).ok()?.parse::<u64>().ok()
    };
    let label = |(label, names): &(&str, &[&str])| {
        Some(((*label).into(), clean(names.iter().find_map(number)?.to_string())))
    };
    Some(VARIABLES.iter().filter_map(label).collect())
}
