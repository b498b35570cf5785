//! Bundles the web page.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{Run as _, on_path, workspace};
use crate::tools::apt;

pub fn folder() -> PathBuf {
    workspace().join("profiler-user/web")
}

pub fn install() -> Result<()> {
    if !on_path("npm") {
        apt::install(&["npm"])?;
    }
    let changed = |name| fs::metadata(folder().join(name)).and_then(|file| file.modified()).ok();
    if changed("node_modules/.package-lock.json") < changed("package-lock.json") {
        npm(&["ci", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    }
    Ok(())
}

pub fn npm(arguments: &[&str]) -> Result<()> {
    Command::new("npm").arg("--silent").args(arguments).current_dir(folder()).run()
}

/// One of those in `scripts/`, which drive a browser.
pub fn script(name: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(folder().join("scripts").join(name));
    command
}

pub fn build(check: bool) -> Result<()> {
    install()?;
    if !check {
        return npm(&["run", "build"]);
    }
    let fresh = tempfile::tempdir()?;
    npm(&["run", "build", "--", &format!("--outdir={}", fresh.path().display())])?;
    for name in ["page.js", "page.css"] {
        ensure!(
            fs::read(fresh.path().join(name))? == fs::read(folder().join("dist").join(name))?,
            "the committed {name} is not what its sources give: run `cargo xtask web`"
        );
    }
    Ok(())
}
