//! What stable Rust lacks for compiling BPF: a linker, and the source of `core`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context as _, Result};

use super::{conda, ensure};
use crate::shell::{Run as _, cargo};

const LINKER_VERSION: &str = "0.13.0";

pub struct Toolchain {
    /// What `rustc --version` prints.
    pub compiler: String,
    pub linker: PathBuf,
    pub objcopy: PathBuf,
    /// The `library` folder of Rust's source.
    pub library: PathBuf,
}

pub fn toolchain() -> Result<Toolchain> {
    let sysroot = PathBuf::from(Command::new("rustc").args(["--print", "sysroot"]).read()?);
    let about = Command::new("rustc").arg("-vV").read()?;
    let field = |name: &str| {
        about
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .with_context(|| format!("rustc -vV has no {name}"))
    };
    let release = field("release: ")?;
    let llvm = field("LLVM version: ")?.split('.').next().unwrap_or_default();

    // It links against rustc's own LLVM, so that both speak the same bitcode.
    let linker = ensure(&format!("bpf-linker-{LINKER_VERSION}-rust-{release}"), |tool| {
        let shared = fs::read_dir(sysroot.join("lib"))?
            .filter_map(Result::ok)
            .find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."))
            .context("this Rust has no shared LLVM: install Rust through rustup")?;
        fs::create_dir(tool.join("lib"))?;
        symlink(shared.path(), tool.join("lib").join(shared.file_name()))?;
        symlink(shared.path(), tool.join("lib/libLLVM.so"))?;
        cargo()
            .args([
                "install",
                &format!("bpf-linker@{LINKER_VERSION}"),
                "--locked",
                "--no-default-features",
            ])
            .args(["--features", &format!("llvm-{llvm}"), "--root"])
            .arg(tool)
            .env("LLVM_PREFIX", tool)
            .run()
    })?;

    let source = "lib/rustlib/src/rust/library";
    let has_source = || sysroot.join(source).exists();
    if !has_source() && Command::new("rustup").args(["component", "add", "rust-src"]).run().is_err()
    {
        eprintln!("xtask: rustup cannot add rust-src, so it comes from conda-forge");
    }
    let prefix = if has_source() {
        sysroot.clone()
    } else {
        conda::environment(
            &format!("rust-src-{release}"),
            &["--no-deps", &format!("rust-src={release}")],
        )?
    };

    Ok(Toolchain {
        compiler: about.lines().next().unwrap_or_default().to_owned(),
        linker: linker.join("bin/bpf-linker"),
        objcopy: sysroot.join("lib/rustlib").join(field("host: ")?).join("bin/rust-objcopy"),
        library: prefix.join(source),
    })
}
