//! Unmaps the pages of the files that the symbol reader has read, whose addresses only blazesym knows.

use std::fs::File;
use std::io::{self, Seek as _};
use std::ops::Range;

use rustix::mm::{Advice, madvise};

use crate::elf::Residency;

pub struct Pages {
    residency: Residency,
    maps: File,
    /// The program and its libraries. Parts of them have been written to.
    own: Vec<Range<usize>>,
}

impl Pages {
    pub fn new() -> Option<Self> {
        let maps = File::open("/proc/self/maps").ok()?;
        Some(Self { residency: Residency::new()?, own: read_only_files(&maps), maps })
    }

    pub fn bound(&mut self) {
        self.residency.bound(|| {
            for range in
                read_only_files(&self.maps).iter().filter(|range| !self.own.contains(range))
            {
                // SAFETY: the process has one thread, so it is still a file that nothing has written to.
                let _ =
                    unsafe { madvise(range.start as *mut _, range.len(), Advice::LinuxDontNeed) };
            }
        });
    }
}

fn read_only_files(mut maps: &File) -> Vec<Range<usize>> {
    let mut text = Vec::new();
    let _ = maps.rewind().and_then(|()| io::Read::read_to_end(&mut maps, &mut text));
    let parse = |line: &str| {
        let (range, rest) = line.split_once(" r--")?;
        rest.split(' ').nth(3).filter(|inode| *inode != "0")?;
        let (start, end) = range.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    String::from_utf8_lossy(&text).lines().filter_map(parse).collect()
}
