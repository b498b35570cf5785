//! Compiles the kernel programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};

use crate::fingerprint::{STAMP, fingerprint};
use crate::shell::{self, Run as _, target_dir, workspace};
use crate::tools::bpf::{self, Toolchain};

const TARGET: &str = "bpfel-unknown-none";
const OBJECT: &str = "object/profd.bpf.o";

fn package() -> PathBuf {
    workspace().join("profiler-ebpf")
}

pub fn rebuild() -> Result<()> {
    let toolchain = bpf::toolchain()?;
    fs::write(package().join(OBJECT), compile(&toolchain)?)?;
    Ok(fs::write(
        package().join(STAMP),
        format!("{}\n{}\n", fingerprint(&package())?, toolchain.compiler),
    )?)
}

pub fn check() -> Result<()> {
    let toolchain = bpf::toolchain()?;
    let object = compile(&toolchain)?;
    let stamp = fs::read_to_string(package().join(STAMP))?;
    let made_by = stamp.lines().nth(1).unwrap_or_default();
    if made_by == toolchain.compiler {
        let committed = fs::read(package().join(OBJECT))?;
        ensure!(
            object == committed,
            "the committed BPF object is not what its sources give: run `cargo xtask ebpf`"
        );
        eprintln!("xtask: the committed BPF object is what its sources give");
    } else {
        eprintln!(
            "xtask: the BPF sources compile; the committed object was made by {made_by}, so it is not compared"
        );
    }
    Ok(())
}

fn compile(toolchain: &Toolchain) -> Result<Vec<u8>> {
    cargo(toolchain, "build")?.run()?;
    let built = target_dir().join("ebpf").join(TARGET).join("bpf/profd-ebpf");
    let stripped = built.with_extension("o");
    Command::new(&toolchain.objcopy).arg("--strip-debug").arg(built).arg(&stripped).run()?;
    Ok(fs::read(stripped)?)
}

/// A cargo command for the BPF target.
pub fn cargo(toolchain: &Toolchain, subcommand: &str) -> Result<Command> {
    let mut flags = vec![
        r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        format!("-Clinker={}", toolchain.linker.display()),
        "-Clink-arg=--btf".to_owned(),
        "-Ctarget-cpu=v3".to_owned(),
    ];
    // The object's line table names source files, and must not depend on where they are.
    let mut remap =
        |from: &Path, to| flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    remap(workspace(), "/profd");
    remap(&toolchain.library, "/rust");
    let cargo_home =
        PathBuf::from(env::var_os("CARGO_HOME").context("run this through `cargo xtask`")?);
    for registry in fs::read_dir(cargo_home.join("registry/src"))? {
        remap(&registry?.path(), "/crates");
    }

    let mut command = shell::cargo();
    command
        .args([
            subcommand,
            "--locked",
            "--package",
            "profd-ebpf",
            "--features",
            "bpf",
            "--profile",
            "bpf",
        ])
        .args(["--target", TARGET, "-Zbuild-std=core", "--target-dir"])
        .arg(target_dir().join("ebpf"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_INCREMENTAL", "0")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &toolchain.library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}
