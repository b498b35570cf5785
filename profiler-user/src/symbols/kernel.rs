//! Names the kernel's functions.

use std::fs::File;
use std::io::{BufRead as _, BufReader};

use crate::text::until_nul;

/// No kernel function is this long, so an address further from a symbol is in code that came later.
const MAX_FUNCTION_BYTES: u64 = 128 * 1024;

/// `/proc/kallsyms` in about 2 MiB. blazesym's reader keeps several times that, and wants `/proc/modules`.
#[derive(Default)]
pub struct KernelSymbols {
    /// Sorted addresses, each with where its name starts.
    symbols: Vec<(u64, u32)>,
    /// Each ends in a NUL.
    names: Vec<u8>,
}

impl KernelSymbols {
    pub fn read() -> Self {
        let mut table = Self::default();
        if let Ok(file) = File::open("/proc/kallsyms") {
            let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, file), String::new());
            while reader.read_line(&mut line).is_ok_and(|length| length > 0) {
                table.add(&line);
                line.clear();
            }
        }
        table.symbols.sort_by_key(|(address, _)| *address);
        table
    }

    fn add(&mut self, line: &str) {
        let mut fields = line.split_ascii_whitespace();
        if let (Some(address), Some("t" | "T" | "w" | "W"), Some(name)) = (fields.next(), fields.next(), fields.next())
            && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
            // These mark the padding before each function.
            && !name.starts_with("__pfx_")
        {
            self.symbols.push((address, self.names.len() as u32));
            self.names.extend(name.bytes().chain([0]));
        }
    }

    /// The kernel hides the addresses from a reader without `CAP_SYSLOG`.
    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    pub fn name(&self, address: u64) -> Option<&[u8]> {
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|(start, _)| *start <= address)].last()?;
        (address - start < MAX_FUNCTION_BYTES).then(|| until_nul(&self.names[*name as usize..]))
    }
}
