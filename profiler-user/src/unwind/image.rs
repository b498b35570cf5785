//! The code of one program that a process runs.

use std::sync::Arc;

use anyhow::Result;

use super::mirror::Mirror;
use super::{Batch, Frame};
use crate::capture::{Region, Tables};
use crate::clock::{self, Nanos};
use crate::jit::JitCode;
use crate::process::{AddressSpace, Files, Mapping, Module, Root, read_regions};

pub struct Image {
    pub pid: u32,
    pub root: Option<Arc<Root>>,
    pub space: AddressSpace,
    pub mirror: Mirror,
    pub jit: JitCode,
    /// Stands for all of its executable memory that no file backs.
    anonymous: Arc<Module>,
    /// It has such memory from its parent, and has not been looked at since.
    has_inherited_code: bool,
}

impl Image {
    pub fn new(pid: u32, root: Option<Arc<Root>>) -> Self {
        let (space, mirror, jit) = Default::default();
        Self {
            pid,
            root,
            space,
            mirror,
            jit,
            anonymous: Arc::new(Module::anonymous()),
            has_inherited_code: false,
        }
    }

    pub fn fork(&self, pid: u32) -> Self {
        Self {
            space: self.space.clone(),
            has_inherited_code: self.jit.is_active() || self.has_inherited_code,
            ..Self::new(pid, self.root.clone())
        }
    }

    pub fn map(&mut self, region: &Region, files: &mut Files, tables: &mut Tables) -> Result<()> {
        let now = clock::now();
        let mapping = if let Some(module) = files.module(region, self.root.as_ref(), now) {
            Mapping::new(region.start, region.end, region.offset, module)
        } else {
            self.jit.observe(region, self.root.as_ref());
            Mapping::new(region.start, region.end, region.start, self.anonymous.clone())
        };
        let outdates_table = self.space.is_hot_code_under(&mapping);
        self.space.map(mapping, now);
        if outdates_table { self.mirror.write(tables, &mut self.space) } else { Ok(()) }
    }

    pub fn read_mappings(&mut self, files: &mut Files, tables: &mut Tables) -> Result<()> {
        let regions = read_regions(self.pid);
        self.root = regions.first().and_then(|region| files.root(region.tid)).or(self.root.take());
        regions.iter().try_for_each(|region| self.map(region, files, tables))
    }

    /// Before a sample of that `time` is unwound: drops the rules of run-time code, if some of it
    /// has been replaced. They are kept under one module, so that is replaced.
    pub fn catch_up(&mut self, time: Nanos, tables: &mut Tables) -> Result<()> {
        // Most children run another program before their first sample.
        if std::mem::take(&mut self.has_inherited_code) {
            self.jit.activate(self.pid, self.root.as_ref());
        } else if !self.jit.catch_up(time) {
            return Ok(());
        }
        self.anonymous = Arc::new(Module::anonymous());
        for mapping in
            self.space.mappings_mut().iter_mut().filter(|found| found.module.is_anonymous)
        {
            mapping.module = self.anonymous.clone();
        }
        self.mirror.write(tables, &mut self.space)
    }

    /// Moves the frames of run-time code into the modules that describe them.
    pub fn describe(&mut self, frames: &mut [Frame], batch: &mut Batch) {
        for frame in frames.iter_mut().filter(|frame| frame.module == self.anonymous.id) {
            // With no name to tell them apart, one frame stands for all of them.
            let (module, offset) =
                self.jit.describe(&self.space, frame.offset).unwrap_or((&self.anonymous, 0));
            *frame = Frame { module: module.id, offset };
            batch.keep(module);
        }
    }
}
