//! Runs the real binary against real programs. `cargo xtask test` installs what these need.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accounts;
mod blas;
mod cli;
mod diff;
mod findings;
mod guest;
mod haskell;
mod jit;
mod julia;
mod memory;
mod metrics;
mod names;
mod namespaces;
mod openmp;
mod phases;
mod postgres;
mod python;
mod reports;
mod stacks;
mod support;
mod waits;
