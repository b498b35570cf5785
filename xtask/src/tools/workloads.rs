//! The libraries and languages that the tests and benchmarks profile.

use anyhow::Result;

use super::{apt, conda, python_environment};

const PACKAGES: &[&str] = &[
    "g++",
    "libblis4-openmp",
    "libblis4-pthread",
    "libgmp-dev",
    "libomp-dev",
    "libopenblas0-openmp",
    "libopenblas0-pthread",
    "nodejs",
    "postgresql",
];

pub fn install() -> Result<()> {
    apt::install(PACKAGES)?;
    python_environment("numpy", &["numpy"])?;
    conda::environment("mkl", &["--no-deps", "mkl", "llvm-openmp"])?;
    for release in ["1.10", "1.12"] {
        conda::environment(&format!("julia-{release}"), &[&format!("julia={release}")])?;
    }
    Ok(())
}
