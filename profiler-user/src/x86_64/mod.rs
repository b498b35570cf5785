//! Reads x86-64 machine code and its unwind info.

mod backward;
mod cfi;
mod decode;
mod entries;
mod forward;
mod graph;
mod infer;
mod plt;

use std::ops::Range;

pub use cfi::FrameIndex;
pub use decode::Code;
pub use entries::Entries;
pub use infer::infer_rules;
pub use plt::{jump_target, plt_slot};
pub use profd_common::arch::{Rule, step};

/// A rule, and the offsets for which it holds.
pub type RuleRange = (Range<u64>, Rule);
