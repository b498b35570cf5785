//! Writes unwind rules and mappings into the kernel's maps.

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData};
use bytemuck::Zeroable as _;
use foldhash::HashSet;
use profd_common::arch::Rule;
use profd_common::python::Interpreter;
use profd_common::records::ImageId;
use profd_common::tables::{
    BlockKey, MAX_BLOCKS, MAX_CHUNKS, MAX_MAPPINGS, MappingEntry, MappingTable, ROWS_PER_CHUNK,
    Row, RowChunk, RowSpan,
};
use rustix::thread::{MembarrierCommand, membarrier};

use super::programs::take_map;
use super::{Plain, Programs};
use crate::limits::Limit;

pub struct Tables {
    mappings: HashMap<MapData, u32, Plain<MappingTable>>,
    blocks: HashMap<MapData, Plain<BlockKey>, Plain<RowSpan>>,
    rows: Array<MapData, Plain<RowChunk>>,
    rules: Array<MapData, Plain<Rule>>,
    interpreters: HashMap<MapData, u32, Plain<Interpreter>>,
    sent_code: HashMap<MapData, u64, u8>,
    installed: HashSet<BlockKey>,
    used_chunks: u32,
    used_rules: usize,
    serial: u64,
}

impl Tables {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        let ebpf = &mut programs.ebpf;
        Ok(Self {
            mappings: take_map(ebpf, "MAPPINGS")?,
            blocks: take_map(ebpf, "BLOCKS")?,
            rows: take_map(ebpf, "ROWS")?,
            rules: take_map(ebpf, "RULES")?,
            interpreters: take_map(ebpf, "INTERPRETERS")?,
            sent_code: take_map(ebpf, "SENT_CODE")?,
            installed: HashSet::default(),
            used_chunks: 0,
            used_rules: 0,
            serial: 0,
        })
    }

    /// Replaces a process's table, and gives the new one's serial. `entries` are sorted.
    pub fn set_mappings(
        &mut self,
        image: ImageId,
        entries: impl Iterator<Item = MappingEntry>,
    ) -> Result<u64> {
        self.serial += 1;
        let mut table = MappingTable {
            image,
            serial: self.serial,
            entries: [MappingEntry::UNUSED; MAX_MAPPINGS],
        };
        table.entries.iter_mut().zip(entries).for_each(|(slot, entry)| *slot = entry);
        self.mappings.insert(image.tgid, Plain(table), 0)?;
        Ok(self.serial)
    }

    pub fn remove_mappings(&mut self, image: ImageId) {
        // The kernel removes it too, when the process is freed.
        let _ = self.mappings.remove(&image.tgid);
    }

    pub fn set_interpreter(&mut self, pid: u32, interpreter: Interpreter) -> Result<()> {
        Ok(self.interpreters.insert(pid, Plain(interpreter), 0)?)
    }

    pub fn remove_interpreter(&mut self, pid: u32) {
        // The kernel removes it too, at an exec.
        let _ = self.interpreters.remove(&pid);
    }

    /// Has the kernel send that code again when it next sees it.
    pub fn forget_code(&mut self, fingerprint: u64) {
        let _ = self.sent_code.remove(&fingerprint);
    }

    pub fn has_block(&self, key: BlockKey) -> bool {
        self.installed.contains(&key)
    }

    /// `rules` are all that rows refer to by index. The list may only grow, until [`Self::clear`].
    pub fn set_block<'a>(
        &mut self,
        key: BlockKey,
        rows: &[Row],
        rules: impl Iterator<Item = &'a Rule>,
    ) -> Result<()> {
        let chunks = rows.len().div_ceil(ROWS_PER_CHUNK) as u32;
        if self.used_chunks + chunks > MAX_CHUNKS || self.installed.len() >= MAX_BLOCKS as usize {
            self.clear();
        }
        for rule in rules.skip(self.used_rules) {
            self.rules.set(self.used_rules as u32, Plain(*rule), 0)?;
            self.used_rules += 1;
        }
        // Rows are never overwritten, so a walk that is under way sees either the old block or the new.
        let span =
            RowSpan { first: self.used_chunks * ROWS_PER_CHUNK as u32, count: rows.len() as u32 };
        for part in rows.chunks(ROWS_PER_CHUNK) {
            let mut chunk = RowChunk::zeroed();
            chunk[..part.len()].copy_from_slice(part);
            self.rows.set(self.used_chunks, Plain(chunk), 0)?;
            self.used_chunks += 1;
        }
        self.blocks.insert(Plain(key), Plain(span), 0)?;
        self.installed.insert(key);
        Ok(())
    }

    /// Makes room by forgetting every rule. Those that are still hot come back with the next miss.
    pub fn clear(&mut self) {
        Limit::Rules.reach();
        for key in self.installed.drain() {
            let _ = self.blocks.remove(&Plain(key));
        }
        // Waits for the walks that may still be reading rows. `nohz_full` kernels lack the call.
        if membarrier(MembarrierCommand::Global).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        self.used_chunks = 0;
        self.used_rules = 0;
    }
}
