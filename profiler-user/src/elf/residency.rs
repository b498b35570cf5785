//! Keeps the pages of mapped files from piling up in the resident size.
//!
//! A read of one byte can map 2 MiB of the page cache. Unmapping them loses nothing.

use std::fs::File;
use std::os::unix::fs::FileExt as _;

use profd_common::PAGE_SIZE;

pub struct Residency {
    statm: File,
    window_pages: usize,
    /// What was left after the last time.
    floor: usize,
}

impl Residency {
    /// A smaller window means more page faults.
    pub fn new(window_mib: usize) -> Option<Self> {
        let mut residency = Self {
            statm: File::open("/proc/self/statm").ok()?,
            window_pages: (window_mib << 20) / PAGE_SIZE,
            floor: 0,
        };
        residency.floor = residency.file_pages()?;
        Some(residency)
    }

    fn file_pages(&self) -> Option<usize> {
        let mut text = [0; 128];
        let length = self.statm.read_at(&mut text, 0).ok()?;
        str::from_utf8(&text[..length]).ok()?.split(' ').nth(2)?.parse().ok()
    }

    /// Calls `unmap` if it is time to.
    pub fn bound(&mut self, unmap: impl FnOnce()) {
        if self.file_pages() > Some(self.floor + self.window_pages) {
            unmap();
            self.floor = self.file_pages().unwrap_or(0);
        }
    }
}
