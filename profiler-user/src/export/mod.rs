//! Writes a profile in each format.

pub mod difference;
mod file;
mod flame_graph;
mod folded;
mod input;
pub mod json;
pub mod pprof;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::file::OutputFile;
pub use self::input::read;
use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Recording,
    Folded,
    FlameGraph,
    Json,
    Text,
}

const SUFFIXES: [(&str, Format); 6] = [
    (".pb.gz", Format::Recording),
    (".pprof", Format::Recording),
    (".folded", Format::Folded),
    (".svg", Format::FlameGraph),
    (".json", Format::Json),
    (".txt", Format::Text),
];

/// A file to write, whose name says its format.
#[derive(Clone, Debug)]
pub struct Output {
    pub path: PathBuf,
    pub format: Format,
}

impl Output {
    pub fn new(path: impl AsRef<Path>) -> Result<Self, String> {
        let name = path.as_ref().as_os_str().as_encoded_bytes().to_ascii_lowercase();
        // It would be taken for profd's own JSON.
        let found = SUFFIXES.iter().find(|(suffix, _)| {
            name.ends_with(suffix.as_bytes()) && !name.ends_with(b".speedscope.json")
        });
        let unknown = || {
            format!("the name must end in one of {}", SUFFIXES.map(|(suffix, _)| suffix).join(" "))
        };
        Ok(Self { path: path.as_ref().to_owned(), format: found.ok_or_else(unknown)?.1 })
    }
}

/// A recording holds `whole`. Every other format holds `seen`, which is that through a lens, and a
/// text file holds the view that `text` gives.
pub fn encode(
    whole: &Profile,
    seen: &Profile,
    format: Format,
    text: impl FnOnce() -> String,
) -> Result<Vec<u8>> {
    Ok(match format {
        Format::Recording => pprof::encode(whole)?,
        Format::Folded => folded::encode(seen).into_bytes(),
        Format::FlameGraph => flame_graph::encode(seen)?,
        Format::Json => json::encode(seen)?.into_bytes(),
        Format::Text => text().into_bytes(),
    })
}
