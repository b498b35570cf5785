//! Builds and runs the programs of tests/workloads.

use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context as _, Result, ensure};

use crate::shell::{Run as _, target_dir, workspace};

pub const OPENBLAS: &str = "/usr/lib/x86_64-linux-gnu/openblas-pthread/libopenblas.so.0";

/// OpenBLAS's Haswell kernels are those that have no unwind info.
pub fn blas_settings(threads: u32) -> Vec<(&'static str, String)> {
    let mut settings = vec![("OMP_NUM_THREADS", threads.to_string())];
    if is_x86_feature_detected!("avx2") {
        settings.push(("OPENBLAS_CORETYPE", "Haswell".to_owned()));
    }
    settings
}

pub fn folder(name: &str) -> Result<PathBuf> {
    let folder = target_dir().join(name);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub fn source(name: &str) -> PathBuf {
    workspace().join("tests/workloads").join(name)
}

pub fn compile(name: &str, folder: &Path) -> Result<PathBuf> {
    let program = folder.join(name).with_extension("");
    Command::new("gcc")
        .args(["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-o"])
        .args([&program, &source(name)])
        .run()?;
    Ok(program)
}

/// A workload that has warmed up and is at work. Dropping it ends it.
pub struct Workload(Child);

impl Workload {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut workload = Self(child.with_context(|| format!("cannot start {command:?}"))?);
        let mut line = String::new();
        BufReader::new(workload.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        ensure!(line.starts_with("ready"), "the workload did not get ready: {line}");
        workload.0.stdin.as_mut().context("no pipe")?.write_all(b"\n")?;
        Ok(workload)
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
