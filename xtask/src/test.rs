//! Runs the tests, as root and with the tools that they need.

use std::{env, thread};

use anyhow::{Result, anyhow};

use crate::shell::{Run as _, cargo, is_root};
use crate::{tools, web};

const CARGO_TEST: [&str; 6] =
    ["test", "--profile=quick", "--locked", "--no-fail-fast", "--package", "profd"];
const PACKAGES: &[&str] = &[
    "binutils",
    "chromium",
    "curl",
    "debuginfod",
    "dwz",
    "golang-go",
    "libc6-dbg",
    "libfuse3-dev",
    "libxml2-utils",
    "lld",
    "mold",
    "openssl",
    "procps",
    "prometheus",
    "sudo",
    "tmux",
    "util-linux",
    "xz-utils",
];

pub fn run(filters: &[String]) -> Result<()> {
    prepare()?;
    cargo_test(filters)
}

pub fn prepare() -> Result<()> {
    let install = || {
        tools::apt::install(PACKAGES)?;
        tools::workloads::install()?;
        tools::guest::install()?;
        web::install()
    };
    // Installing mostly waits, so the build goes on beside it.
    thread::scope(|scope| {
        let installing = scope.spawn(install);
        let built = cargo().args(CARGO_TEST).arg("--no-run").run();
        installing.join().map_err(|_| anyhow!("cannot install the tools"))?.and(built)
    })
}

pub fn run_in_guests() -> Result<()> {
    tools::guest::install()?;
    cargo_test(&["guest::".to_owned(), "machine::".to_owned(), "--nocapture".to_owned()])
}

fn cargo_test(arguments: &[String]) -> Result<()> {
    let mut command = cargo();
    command.args(CARGO_TEST);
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
