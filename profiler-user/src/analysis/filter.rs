//! Narrows a profile down.

use regex::Regex;

use crate::profile::{Activity, Importer, Profile, SampleKey, Thread, ThreadId};

/// An empty list lets everything through.
#[derive(Default)]
pub struct Filter {
    pub pids: Vec<u32>,
    /// Names or ids.
    pub threads: Vec<String>,
    pub activities: Vec<Activity>,
    /// Some function in the stack must match it.
    pub focus: Option<Regex>,
}

impl Filter {
    fn keeps_thread(&self, thread: &Thread) -> bool {
        let is_named =
            |wanted: &String| **wanted == *thread.name || wanted.parse() == Ok(thread.tid);
        (self.pids.is_empty() || self.pids.contains(&thread.pid))
            && (self.threads.is_empty() || self.threads.iter().any(is_named))
    }

    pub fn apply(&self, profile: &Profile) -> Profile {
        let mut kept = Profile { info: profile.info.clone(), ..Profile::default() };
        kept.info.is_partial |= !self.activities.is_empty() || self.focus.is_some();
        let keep = |thread: &Thread| {
            self.keeps_thread(thread).then(|| {
                kept.threads.push(thread.clone());
                ThreadId::from(kept.threads.len() - 1)
            })
        };
        let threads: Vec<_> = profile.threads.iter().map(keep).collect();
        let in_focus: Option<Vec<_>> = self.focus.as_ref().map(|focus| {
            profile.functions.iter().map(|(_, function)| focus.is_match(&function.name)).collect()
        });

        let mut importer = Importer::new(profile);
        for (key, weight) in &profile.samples {
            if let Some(thread) = threads[usize::from(key.thread)]
                && (self.activities.is_empty() || self.activities.contains(&key.activity))
                && in_focus.as_ref().is_none_or(|matches| {
                    profile.lines(key.stack).any(|line| matches[usize::from(line.function)])
                })
            {
                let stack = importer.stack(&mut kept, key.stack);
                kept.add_sample(SampleKey { thread, stack, ..*key }, *weight);
            }
        }
        kept
    }
}
