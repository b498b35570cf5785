//! Reads a process's memory, without stopping it.

use std::fs::File;
use std::os::unix::fs::FileExt as _;

use bytemuck::Pod;

/// It stays bound to one program image: after an exec or an exit, every read fails.
pub struct Memory(pub File);

impl Memory {
    pub fn open(tid: u32) -> Option<Self> {
        File::open(format!("/proc/{tid}/mem")).ok().map(Self)
    }

    /// The caller bounds `length`.
    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.0.read_exact_at(bytemuck::bytes_of_mut(&mut value), address).ok().map(|()| value)
    }
}
