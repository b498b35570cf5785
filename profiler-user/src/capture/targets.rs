//! Tells the kernel programs which processes to follow.

use std::process;

use anyhow::{Context as _, Result, bail};
use aya::maps::HashMap;
use foldhash::HashSet;
use profd_common::records::ProcessRecord;
use profd_common::tables::{MAX_TARGETS, Target};

use super::programs::LIST_PROCESSES;
use super::{Plain, Programs};

/// The fork hook finds all that are born after their parent was added, so two rounds nearly always do.
const MAX_ROUNDS: usize = 16;

impl Programs {
    /// Follows running processes, given by their ids in this PID namespace.
    pub fn follow(&mut self, pids: &[u32], with_descendants: bool) -> Result<()> {
        let generations = if with_descendants { u32::MAX } else { 0 };
        let mut followed = HashSet::default();
        let mut processes = self.list_processes()?;
        for pid in pids {
            let Some(found) = processes.iter().find(|process| process.pid == *pid) else {
                bail!("process {pid} ended before profd could attach");
            };
            self.add(found, generations, Target::SAMPLED)?;
            followed.insert(found.tgid);
        }
        for _ in 0..if with_descendants { MAX_ROUNDS } else { 0 } {
            processes = self.list_processes()?;
            // Parents first.
            processes.sort_by_key(|process| process.start_time);
            let known = followed.len();
            // profd may itself descend from a target, such as the shell that it was started in.
            for child in processes.iter().filter(|child| child.pid != process::id()) {
                if followed.contains(&child.parent_tgid) && followed.insert(child.tgid) {
                    self.add(child, generations, Target::SAMPLED)?;
                }
            }
            if followed.len() == known {
                break;
            }
        }
        Ok(())
    }

    /// Follows the processes that profd starts from now on.
    pub fn follow_commands(&mut self, with_descendants: bool) -> Result<()> {
        let processes = self.list_processes()?;
        let own = processes
            .iter()
            .find(|found| found.pid == process::id())
            .context("profd cannot see itself")?;
        self.add(own, if with_descendants { u32::MAX } else { 1 }, Target::LAUNCHER)
    }

    fn list_processes(&mut self) -> Result<Vec<ProcessRecord>> {
        self.iterate(LIST_PROCESSES)
    }

    fn add(&mut self, process: &ProcessRecord, generations: u32, stage: u32) -> Result<()> {
        let map = self.ebpf.map_mut("TARGETS").context("the BPF object has no map TARGETS")?;
        let ProcessRecord { start_time, pid, level, tgid, .. } = *process;
        HashMap::try_from(map)?
            .insert(tgid, Plain(Target { start_time, pid, level, generations, stage }), 0)
            .with_context(|| format!("cannot follow more than {MAX_TARGETS} processes: name fewer, or add --no-children"))
    }
}
