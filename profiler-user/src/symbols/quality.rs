//! How much can be said about a module's code.

use super::debug_file;
use crate::elf::Elf;
use crate::process::Module;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quality {
    Unreadable,
    ExportsOnly,
    Functions,
    Lines,
}

impl Quality {
    /// With its debug file, if it has one.
    pub fn of(module: &Module) -> Self {
        let (Some(file), Some(elf)) = (&module.file, module.elf()) else { return Self::Unreadable };
        debug_file::find(file, elf).map_or_else(|| Self::of_file(elf), |(_, quality)| quality)
    }

    pub(super) fn has_dwarf(elf: &Elf) -> bool {
        elf.section(".debug_info").or_else(|| elf.section(".zdebug_info")).is_some()
    }

    pub(super) fn of_file(elf: &Elf) -> Self {
        let has_any = |names: [&str; 2]| names.into_iter().any(|name| elf.section(name).is_some());
        if Self::has_dwarf(elf) || elf.go().is_some() {
            Self::Lines
        } else if has_any([".symtab", ".gnu_debugdata"]) {
            Self::Functions
        } else {
            Self::ExportsOnly
        }
    }
}
