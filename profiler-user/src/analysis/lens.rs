//! Reshapes stacks for reading. A recording keeps them as they were.

use crate::profile::{Importer, LocationId, Profile, SampleKey, marker};

/// A thread's stack starts with two frames of the C library's.
const THREAD_START_FRAMES: usize = 2;

#[derive(Clone, Copy, Default)]
pub struct Lens {
    /// Shows a pool's workers on their own stacks.
    pub by_thread: bool,
}

impl Lens {
    pub fn apply(self, profile: &Profile) -> Profile {
        let mut seen = Profile {
            info: profile.info.clone(),
            threads: profile.threads.clone(),
            ..Profile::default()
        };
        let mut importer = Importer::new(profile);
        for (key, weight) in &profile.samples {
            let locations = self.reshape(profile, &profile.stacks[key.stack]);
            let stack = locations
                .into_iter()
                .map(|location| importer.location(&mut seen, location))
                .collect();
            let stack = seen.stacks.add(stack);
            seen.add_sample(SampleKey { stack, ..*key }, *weight);
        }
        seen
    }

    fn reshape(self, profile: &Profile, stack: &[LocationId]) -> Vec<LocationId> {
        let is_joint = |location: &LocationId| {
            let function = &profile.functions[profile.locations[*location].lines[0].function];
            function.is_marker()
                && [marker::POOL_WORKER, marker::UNATTRIBUTED].contains(&&*function.name)
        };
        match stack.iter().position(is_joint) {
            Some(joint) if self.by_thread => stack[..joint].to_vec(),
            Some(joint) => {
                [&stack[..joint.saturating_sub(THREAD_START_FRAMES)], &stack[joint..]].concat()
            }
            None => stack.to_vec(),
        }
    }
}
