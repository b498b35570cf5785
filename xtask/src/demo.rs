//! Profiles matrix products on a real BLAS.

use std::process::Command;

use anyhow::Result;

use crate::shell::{Run as _, as_root, build_profd};
use crate::tools::apt;
use crate::workload::{self, OPENBLAS, Workload};

pub fn run() -> Result<()> {
    apt::install(&["gcc", "libc6-dev", "libopenblas0-pthread"])?;
    let profd = build_profd()?;
    let folder = workload::folder("demo")?;
    let mut products = Command::new(workload::compile("products.c", &folder)?);
    // Two callers, 3 to 1, and a pause of 50 ms after each round.
    products.args([OPENBLAS, "60", "600", "50"]).envs(workload::blas_settings(2));
    let running = Workload::start(&mut products)?;

    let recording = folder.join("demo.pb.gz");
    as_root(&profd)
        .args(["--duration", "5", "--frequency", "997", "--quiet", "--pid", &running.pid(), "-o"])
        .args([&recording, std::path::Path::new("-o"), &folder.join("demo.svg")])
        .run()?;
    drop(running);
    println!("\nWho asked for the BLAS time, the worker's included:\n");
    Command::new(profd)
        .arg("report")
        .arg(recording)
        .args(["--view", "tree", "--activity", "blas", "--own-code"])
        .run()
}
