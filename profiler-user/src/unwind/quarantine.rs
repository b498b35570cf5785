//! The processes that are not read any more, because reading one made an unwinder hang or panic.

use foldhash::{HashMap, HashSet};

use crate::process::ProcessId;

/// After so many of a user's processes, all of them are left alone.
const MAX_PER_USER: u32 = 2;

#[derive(Clone, Copy, Default)]
pub struct Suspect {
    pub process: Option<ProcessId>,
    pub uid: u32,
}

#[derive(Clone, Default)]
pub struct Quarantine {
    processes: HashSet<ProcessId>,
    users: HashMap<u32, u32>,
}

impl Quarantine {
    pub fn add(&mut self, suspect: Suspect) {
        self.processes.extend(suspect.process);
        *self.users.entry(suspect.uid).or_default() += u32::from(suspect.uid != 0);
    }

    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
    }

    pub fn holds(&self, suspect: Suspect) -> bool {
        suspect.process.is_some_and(|process| self.processes.contains(&process))
            || self.users.get(&suspect.uid) >= Some(&MAX_PER_USER)
    }
}
