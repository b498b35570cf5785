//! Names the code of one ELF file, through blazesym.

use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};

use super::protocol::Names;
use super::stubs::Stubs;
use super::{Quality, by_offset, debug_file, sandbox};
use crate::elf::Elf;
use crate::profile::SourceLine;
use crate::text::{Name, clean};

const MAX_INLINED: usize = 256;

pub struct ElfNames {
    name: Name,
    elf: Elf,
    symbolizer: Symbolizer,
    /// In the order in which they are asked.
    sources: Vec<Source<'static>>,
    stubs: Stubs,
    /// The file that its DWARF shares with others: how its name ends, and its descriptor.
    shared: Option<(Vec<u8>, i32)>,
    /// The sources name them by their descriptors.
    _files: Vec<File>,
}

impl ElfNames {
    /// `files` are those of an open request.
    pub fn new(
        name: Name,
        files: Vec<File>,
        has_debug_file: bool,
        with_dwarf: bool,
    ) -> Result<Self> {
        let (own, shared) =
            files.split_at_checked(1 + usize::from(has_debug_file)).context("a file is missing")?;
        let (elf, described) = (Elf::map(&own[0])?, &own[own.len() - 1]);
        let source = |file: &File, with_dwarf| {
            let mut source = source::Elf::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
            source.debug_syms = with_dwarf;
            Source::Elf(source)
        };
        let dwarf =
            Elf::map(described).ok().filter(|found| with_dwarf && Quality::has_dwarf(found));
        let ending = dwarf
            .as_ref()
            .and_then(debug_file::shared_link)
            .and_then(|(path, _)| Some(path.file_name()?.as_encoded_bytes().to_vec()));
        // If the DWARF is damaged, the symbol table still has names.
        let sources = dwarf
            .map(|_| source(described, true))
            .into_iter()
            .chain(own.iter().rev().map(|file| source(file, false)));
        Ok(Self {
            name,
            symbolizer: Symbolizer::builder()
                .enable_auto_reload(false)
                .set_debug_dirs(Some([PathBuf::from(debug_file::DEBUG_FOLDER)]))
                .build(),
            sources: sources.collect(),
            stubs: Stubs::new(&elf),
            shared: ending.zip(shared.first().map(File::as_raw_fd)),
            elf,
            _files: files,
        })
    }

    pub fn of_all(&mut self, offsets: &[u64], mut before_each: impl FnMut()) -> Names {
        sandbox::set_alias(self.shared.clone());
        offsets.iter().inspect(|_| before_each()).map(|offset| self.lines(*offset)).collect()
    }

    /// Innermost first, and never empty.
    fn lines(&mut self, offset: u64) -> Vec<SourceLine> {
        if let Some(name) = self.stubs.plt_name(&self.elf, offset) {
            return vec![SourceLine::named(name)];
        }
        let in_go = self.elf.go().and_then(|go| go.lines(&self.elf, self.elf.address_of(offset)?));
        if let Some(lines) = in_go.or_else(|| self.look_up(offset)) {
            return lines;
        }
        // By its start, so that all samples of one function add up under one name.
        let start = self.elf.function_start(offset).unwrap_or(offset);
        vec![
            self.stubs
                .name_of_target(start)
                .map_or_else(|| by_offset(&self.name, start), SourceLine::named),
        ]
    }

    fn look_up(&mut self, offset: u64) -> Option<Vec<SourceLine>> {
        let elf = &self.elf;
        let address = elf.address_of(offset)?;
        let mut index = 0;
        while let Some(source) = self.sources.get(index) {
            match self.symbolizer.symbolize_single(source, Input::VirtOffset(address)) {
                Ok(found) => {
                    if let Some(symbol) =
                        found.into_sym().filter(|symbol| covers(elf, symbol, offset))
                    {
                        return Some(to_lines(elf, &symbol, offset));
                    }
                    index += 1;
                }
                Err(_) => drop(self.sources.remove(index)),
            }
        }
        None
    }
}

/// A symbol with no size would otherwise lend its name to every unnamed function after it.
fn covers(elf: &Elf, symbol: &Sym<'_>, offset: u64) -> bool {
    let within_its_stretch = || {
        let (Ok(stretch) | Err(stretch)) = elf.frames().locate(elf, offset);
        elf.offset_of(symbol.addr).is_some_and(|start| stretch.contains(&start))
    };
    !symbol.name.is_empty() && (symbol.size.is_some() || symbol.addr == 0 || within_its_stretch())
}

fn to_lines(elf: &Elf, symbol: &Sym<'_>, offset: u64) -> Vec<SourceLine> {
    let line = |name: &str, place: Option<&CodeInfo<'_>>| SourceLine {
        // glibc calls its own functions by hidden aliases.
        function: clean(name.trim_start_matches("__GI_")),
        file: place
            .map(|place| clean(place.to_path().as_os_str().as_encoded_bytes()))
            .unwrap_or_default(),
        number: place.and_then(|place| place.line).unwrap_or(0),
    };
    let inlined = symbol.inlined.iter().filter(|call| !call.name.is_empty()).take(MAX_INLINED);
    let mut lines = vec![line(&symbol.name, symbol.code_info.as_deref())];
    lines.extend(inlined.map(|call| line(&call.name, call.code_info.as_ref())));

    // The name that callers use (`malloc`, not `__libc_malloc`), with debug files or without.
    if let Some((_, exported)) = elf.symbols().export_at(elf, offset)
        && !exported.starts_with(b"_Z")
        && !exported.starts_with(b"_R")
    {
        // A function that the compiler has split shows as inlined into itself.
        if lines.get(1).is_some_and(|inner| inner.function == lines[0].function) {
            lines.remove(0);
        }
        lines[0].function = clean(exported);
    }
    lines.reverse();
    lines
}
