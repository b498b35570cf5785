//! Ties the committed BPF object to its sources. The daemon's build script and xtask include this.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest as _, Sha256};

/// Paths are relative to this folder.
pub const SOURCES: [&str; 4] = ["Cargo.toml", "src", "common/Cargo.toml", "common/src"];
/// Two lines: the fingerprint of the sources, and the compiler that made the object.
pub const STAMP: &str = "object/stamp.txt";

pub fn fingerprint(package: &Path) -> io::Result<String> {
    let mut files = Vec::new();
    for source in SOURCES {
        collect(package, Path::new(source), &mut files)?;
    }
    files.sort();
    let mut hash = Sha256::new();
    for file in files {
        hash.update(file.as_os_str().as_encoded_bytes());
        // A checkout may convert line ends.
        hash.update(fs::read_to_string(package.join(file))?.replace("\r\n", "\n"));
    }
    Ok(format!("{:x}", hash.finalize()))
}

fn collect(package: &Path, path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if package.join(path).is_dir() {
        for entry in fs::read_dir(package.join(path))? {
            collect(package, &path.join(entry?.file_name()), files)?;
        }
    } else if path.extension().is_some_and(|extension| extension == "rs" || extension == "toml") {
        files.push(path.to_owned());
    }
    Ok(())
}
