//! What the targets consist of: their threads and what those have used, their mappings, their files.

mod cgroup;
mod files;
mod labels;
mod ledger;
mod matcher;
mod memory;
mod module;
mod quota;
mod space;
mod usage;

pub use files::{Files, Root, open_mapped, open_regular, read_regions};
pub use labels::read_labels;
pub use ledger::{Ledger, ProcessChange, ProcessId, Threads};
pub use matcher::Matcher;
pub use memory::Memory;
pub use module::{Description, Module, ModuleFile, ModuleId};
pub use quota::Quotas;
pub use space::{AddressSpace, Mapping};
