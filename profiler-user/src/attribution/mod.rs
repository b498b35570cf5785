//! Says what each sample's thread is doing, and for whom.

mod pools;
mod reading;
mod submitter;
mod waits;

pub use pools::{Job, Pools};
pub use reading::{Reader, Reading, Worker};
pub use waits::{OpenWaits, Stretch, is_switching};
