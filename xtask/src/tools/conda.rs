//! Programs from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{apt, ensure};
use crate::shell::{Run as _, on_path};

const MICROMAMBA: &str =
    "https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.9.0-0.tar.bz2";

/// The prefix of an environment. `arguments` are package specifications and options.
pub fn environment(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let tool = ensure(name, |tool| {
        Command::new(micromamba()?)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(tool.join("env"))
            .args(arguments)
            .run()
    })?;
    Ok(tool.join("env"))
}

fn micromamba() -> Result<PathBuf> {
    if on_path("micromamba") {
        return Ok("micromamba".into());
    }
    let tool = ensure("micromamba", |tool| {
        apt::install(&["curl", "ca-certificates", "bzip2"])?;
        Command::new("curl")
            .args(["-fsSL", "-o", "archive", MICROMAMBA])
            .current_dir(tool)
            .run()?;
        Command::new("tar").args(["-xjf", "archive", "bin/micromamba"]).current_dir(tool).run()
    })?;
    Ok(tool.join("bin/micromamba"))
}
