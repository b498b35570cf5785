//! Names the code of one ELF file, through blazesym.

use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::path::PathBuf;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};

use super::stubs::Stubs;
use super::{Quality, debug_file, unnamed};
use crate::elf::Elf;
use crate::process::Module;
use crate::profile::SourceLine;
use crate::text::clean;

pub struct ElfNames {
    symbolizer: Symbolizer,
    /// In the order in which they are asked.
    sources: Vec<Source<'static>>,
    stubs: Stubs,
    /// One of the sources names it by its descriptor.
    _debug_file: Option<File>,
}

impl ElfNames {
    pub fn new(module: &Module) -> Self {
        let mut sources = Vec::new();
        let mut add = |file: &File, with_dwarf| {
            let mut source = source::Elf::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
            source.debug_syms = with_dwarf;
            sources.push(Source::Elf(source));
        };
        let mut debug_file = None;
        if let (Some(file), Some(elf)) = (&module.file, module.elf()) {
            let has_dwarf = Quality::of_file(elf) == Quality::Lines;
            debug_file =
                if has_dwarf { None } else { debug_file::find(file, elf).map(|(file, _)| file) };
            // If the DWARF is damaged, the symbol table still has names.
            if let Some(described) = debug_file.as_ref().or(has_dwarf.then_some(&file.file)) {
                add(described, true);
            }
            debug_file.iter().chain([&file.file]).for_each(|file| add(file, false));
        }
        let shared_debug_info = [PathBuf::from(debug_file::DEBUG_FOLDER)];
        Self {
            symbolizer: Symbolizer::builder()
                .enable_auto_reload(false)
                .set_debug_dirs(Some(shared_debug_info))
                .build(),
            sources,
            stubs: module.elf().map(Stubs::new).unwrap_or_default(),
            _debug_file: debug_file,
        }
    }

    /// Innermost first, and never empty.
    pub fn lines(&mut self, module: &Module, offset: u64) -> Vec<SourceLine> {
        let Some(elf) = module.elf() else { return vec![unnamed(module, offset)] };
        if let Some(name) = self.stubs.plt_name(elf, offset) {
            return vec![SourceLine::named(name)];
        }
        if let Some(lines) = self.look_up(elf, offset) {
            return lines;
        }
        // By its start, so that all samples of one function add up under one name.
        let start = elf.function_start(offset).unwrap_or(offset);
        vec![
            self.stubs
                .name_of_target(start)
                .map_or_else(|| unnamed(module, start), SourceLine::named),
        ]
    }

    fn look_up(&mut self, elf: &Elf, offset: u64) -> Option<Vec<SourceLine>> {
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
                Err(error) => {
                    tracing::debug!("dropping a source of symbols: {error:#}");
                    self.sources.remove(index);
                }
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
    let inlined = symbol.inlined.iter().filter(|call| !call.name.is_empty());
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
