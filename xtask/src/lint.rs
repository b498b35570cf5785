//! Formatters and linters, with warnings denied.

use std::process::Command;

use anyhow::Result;

use crate::shell::{Run as _, cargo, workspace};
use crate::{ebpf, tools};

pub fn run() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets", "--", "-Dwarnings"])
        .run()?;
    ebpf::cargo(&tools::bpf::toolchain()?, "clippy")?.args(["--", "-Dwarnings"]).run()?;

    tools::apt::install(&["shellcheck", "cppcheck"])?;
    lint_files(Command::new("shellcheck"), &[".ci/run", "*.sh"])?;
    let mut cppcheck = Command::new("cppcheck");
    cppcheck.args([
        "--quiet",
        "--error-exitcode=1",
        "--enable=warning,portability",
        "--inline-suppr",
    ]);
    lint_files(cppcheck, &["*.c", "*.cpp"])?;
    let mut ruff = Command::new(tools::python_environment("ruff", &["ruff"])?.join("ruff"));
    ruff.args(["check", "--no-cache"]);
    lint_files(ruff, &["*.py"])
}

fn lint_files(mut linter: Command, patterns: &[&str]) -> Result<()> {
    let files =
        Command::new("git").arg("ls-files").args(patterns).current_dir(workspace()).read()?;
    linter.args(files.lines()).current_dir(workspace()).run()
}
