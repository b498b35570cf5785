//! Says what each sample's thread is doing, and for whom.

mod pools;
mod reading;
mod submitter;

pub use pools::{Job, Pools};
pub use reading::{Reader, Reading, Worker};
