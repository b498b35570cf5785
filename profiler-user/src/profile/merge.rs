//! Moves samples from one profile into another.

use foldhash::HashMap;

use super::{Info, Line, Location, LocationId, Profile, SampleKey, StackId, ThreadId};

/// Copies what stacks refer to, and only that.
pub struct Importer<'a> {
    from: &'a Profile,
    locations: HashMap<LocationId, LocationId>,
}

impl<'a> Importer<'a> {
    pub fn new(from: &'a Profile) -> Self {
        Self { from, locations: HashMap::default() }
    }

    pub fn stack(&mut self, into: &mut Profile, stack: StackId) -> StackId {
        let locations =
            self.from.stacks[stack].iter().map(|location| self.location(into, *location)).collect();
        into.stacks.add(locations)
    }

    pub fn location(&mut self, into: &mut Profile, id: LocationId) -> LocationId {
        let from = self.from;
        *self.locations.entry(id).or_insert_with(|| {
            let location = &from.locations[id];
            let line = |line: &Line| Line {
                function: into.functions.add(from.functions[line.function].clone()),
                ..*line
            };
            let lines = location.lines.iter().map(line).collect();
            let binary =
                location.binary.map(|binary| into.binaries.add(from.binaries[binary].clone()));
            into.locations.add(Location { binary, offset: location.offset, lines })
        })
    }
}

/// One profile of all. Threads with the same ids and names become one.
pub fn merge(profiles: &[Profile]) -> Profile {
    let mut merged = Profile {
        info: Info::merge(profiles.iter().map(|profile| &profile.info).collect()),
        ..Profile::default()
    };
    let mut known = HashMap::default();
    for profile in profiles {
        let mut threads = Vec::new();
        for thread in &profile.threads {
            let next = ThreadId::from(merged.threads.len());
            let id = *known
                .entry((thread.pid, thread.tid, &thread.process, &thread.name))
                .or_insert(next);
            threads.push(id);
            match merged.threads.get_mut(usize::from(id)) {
                None => merged.threads.push(thread.clone()),
                Some(same) => {
                    same.usage += thread.usage;
                    same.lifetime = same.lifetime.saturating_add(thread.lifetime);
                    same.idle_spin = same.idle_spin.saturating_add(thread.idle_spin);
                    same.role = same.role.min(thread.role);
                }
            }
        }
        let mut importer = Importer::new(profile);
        for (key, weight) in &profile.samples {
            let stack = importer.stack(&mut merged, key.stack);
            merged.add_sample(
                SampleKey { thread: threads[usize::from(key.thread)], stack, ..*key },
                *weight,
            );
        }
    }
    merged
}
