//! Installs what the other tasks need: Debian's packages on the system, the rest in one folder.

pub mod apt;
pub mod bpf;
pub mod conda;
pub mod guest;
pub mod workloads;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result};

use crate::shell::Run as _;

/// The tests are told of the folder through this variable. Set it to move the folder.
pub const FOLDER_VARIABLE: &str = "XTASK_TOOLS";

pub fn folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable(FOLDER_VARIABLE)
        .or_else(|| Some(cache()?.join("profd-tools")))
        .with_context(|| format!("there is no home folder for the tools: set {FOLDER_VARIABLE}"))
}

/// The tool's own folder, which `install` fills unless an earlier run has finished doing so.
pub fn ensure(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let tool = folder()?.join(name);
    let done = tool.join(".installed");
    if !done.exists() {
        eprintln!("xtask: {name} is missing; installing it in {}", tool.display());
        if tool.exists() {
            fs::remove_dir_all(&tool)?;
        }
        fs::create_dir_all(&tool)?;
        install(&tool).with_context(|| format!("cannot install {name}"))?;
        fs::write(done, "")?;
    }
    Ok(tool)
}

/// The `bin` folder of a virtual environment with packages from `PyPI`.
pub fn python_environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let tool = ensure(name, |tool| {
        apt::install(&["python3-venv"])?;
        Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(tool).run()?;
        Command::new(tool.join("bin/pip")).args(["install", "--quiet"]).args(packages).run()
    })?;
    Ok(tool.join("bin"))
}
