//! Folded stacks: one line for each, root first, with its number of samples.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use crate::profile::{Profile, Weight};

pub fn encode(profile: &Profile) -> String {
    let mut text = String::new();
    for (stack, weight) in fold(profile) {
        let _ = writeln!(text, "{stack} {}", weight.count);
    }
    text
}

pub(super) fn fold(profile: &Profile) -> BTreeMap<String, Weight> {
    let names: Vec<_> =
        profile.functions.iter().map(|(_, function)| frame_name(&function.name)).collect();
    let mut stacks: BTreeMap<String, Weight> = BTreeMap::new();
    for (key, weight) in &profile.samples {
        let frames: Vec<_> = profile
            .lines(key.stack)
            .rev()
            .map(|line| &*names[usize::from(line.function)])
            .collect();
        *stacks
            .entry(if frames.is_empty() { frame_name("") } else { frames.join(";") })
            .or_default() += *weight;
    }
    stacks
}

/// The format has no escapes. A `;` would split the name, and a final number would read as a count.
pub(super) fn frame_name(name: &str) -> String {
    let name = name.trim().replace(';', ",");
    match name.rsplit_once(' ') {
        _ if name.is_empty() => "[unnamed]".to_owned(),
        Some((start, last)) if last.parse::<f64>().is_ok() => format!("{start}_{last}"),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::frame_name;

    #[test]
    fn a_name_cannot_pass_for_two_frames_or_for_a_count() {
        assert_eq!(frame_name("<[u8; 4] as Hash>::hash"), "<[u8, 4] as Hash>::hash");
        assert_eq!(frame_name("worker 12"), "worker_12");
        assert_eq!(frame_name(" "), "[unnamed]");
    }
}
