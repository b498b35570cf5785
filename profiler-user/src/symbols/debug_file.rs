//! Finds a binary's separate debug file, in its own root and in profd's.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use object::Object as _;

use super::Quality;
use crate::elf::Elf;
use crate::process::{ModuleFile, open_regular};
use crate::text::hex;

pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// A file that belongs to another build, or tells no more than the binary, is passed over.
pub fn find(binary: &ModuleFile, elf: &Elf) -> Option<(File, Quality)> {
    let link = elf.object().and_then(|object| object.gnu_debuglink().ok()?);
    let mut paths = Vec::new();
    if let [first, rest @ ..] = &elf.build_id[..] {
        paths.push(PathBuf::from(format!(
            "{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug",
            hex(rest)
        )));
    }
    if let (Some((name, _)), Some(folder)) = (link, binary.path.parent())
        && let Some(name) = Path::new(OsStr::from_bytes(name)).file_name()
    {
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        paths.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
    }

    let check = |file: File| {
        let candidate = Elf::map(&file).ok()?;
        let same_checksum =
            || link.is_some_and(|(_, checksum)| crc32fast::hash(candidate.bytes()) == checksum);
        let matches = if elf.build_id.is_empty() {
            same_checksum()
        } else {
            candidate.build_id == elf.build_id
        };
        Some((file, Quality::of_file(&candidate)))
            .filter(|(_, quality)| matches && *quality > Quality::of_file(elf))
    };
    let in_own_root = paths.iter().filter_map(|path| binary.root.as_ref()?.open(path));
    let on_the_host =
        paths.iter().filter(|path| path.starts_with(DEBUG_FOLDER)).filter_map(open_regular);
    in_own_root.chain(on_the_host).find_map(check)
}
