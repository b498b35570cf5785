//! Reads x86-64 machine code and its unwind info.

mod backward;
mod cfi;
mod decode;
mod entries;
mod forward;
mod go;
mod graph;
mod haskell;
mod infer;
#[cfg(test)]
mod oracle_tests;
mod plt;
mod spin;
mod trap;

use std::ops::Range;

pub use cfi::{FrameIndex, eh_frame_rules};
pub use decode::Code;
pub use entries::Entries;
pub use go::go_rules;
pub use haskell::haskell_rules;
pub use infer::{infer_jit_rules, infer_rules};
pub use plt::{jump_target, plt_slot};
pub use profd_common::arch::{Rule, step};
pub use spin::{has_pause, is_in_spin_loop};
pub use trap::TrappedCall;

/// A rule, and the offsets for which it holds.
pub type RuleRange = (Range<u64>, Rule);
