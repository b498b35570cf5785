//! Runs the tests, as root and with the tools that they need.

use std::env;

use anyhow::Result;

use crate::shell::{Run as _, cargo, is_root};
use crate::tools;

const PACKAGES: &[&str] =
    &["binutils", "util-linux", "sudo", "golang-go", "prometheus", "libxml2-utils"];

pub fn run(filters: &[String]) -> Result<()> {
    tools::apt::install(PACKAGES)?;
    tools::workloads::install()?;
    tools::guest::install()?;
    cargo_test(filters)
}

pub fn run_in_guests() -> Result<()> {
    tools::guest::install()?;
    cargo_test(&["guest::".to_owned(), "--nocapture".to_owned()])
}

fn cargo_test(arguments: &[String]) -> Result<()> {
    let mut command = cargo();
    command.args(["test", "--release", "--locked", "--no-fail-fast", "--package", "profd"]);
    if !is_root() {
        // Only the tests run as root, not the build.
        let runner = serde_json::json!([
            "sudo",
            "--preserve-env",
            "env",
            format!("PATH={}", env::var("PATH")?)
        ]);
        command.args(["--config", &format!("target.'cfg(unix)'.runner={runner}")]);
    }
    // The tests measure CPU time, so they must not compete for it.
    command
        .args(["--", "--test-threads=1"])
        .args(arguments)
        .env(tools::FOLDER_VARIABLE, tools::folder()?)
        .run()
}
