//! Profiles a bundled workload.

use std::process::Command;

use anyhow::Result;

use crate::shell::{Run as _, as_root, build_profd, target_dir, workspace};

pub fn run() -> Result<()> {
    let profd = build_profd()?;
    let folder = target_dir().join("demo");
    std::fs::create_dir_all(&folder)?;
    let program = folder.join("threads");
    Command::new("cc")
        .args(["-O2", "-g", "-pthread", "-o"])
        .arg(&program)
        .arg(workspace().join("tests/workloads/threads.c"))
        .run()?;
    let mut workload = Command::new(program).spawn()?;
    let result = as_root(profd)
        .args(["--duration", "5", "--pid", &workload.id().to_string(), "-o"])
        .arg(folder.join("demo.svg"))
        .run();
    workload.kill()?;
    workload.wait()?;
    result
}
