//! What the targets consist of: their threads and what those have used, their mappings, their files.

mod cgroup;
mod contents;
mod files;
mod labels;
mod ledger;
mod matcher;
mod memory;
mod module;
pub mod patience;
mod quota;
mod root;
mod space;
mod usage;

pub use contents::Contents;
pub use files::{Files, open_mapped, read_regions};
pub use labels::read_labels;
pub use ledger::{Ledger, ProcessChange, ProcessId, Threads};
pub use matcher::Matcher;
pub use memory::Memory;
pub use module::{Description, Module, ModuleFile, ModuleId};
pub use quota::Quotas;
pub use root::{Root, open_regular};
pub use space::{AddressSpace, Mapping};
