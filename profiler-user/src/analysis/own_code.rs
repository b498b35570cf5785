//! Tells the user's own code from libraries and runtimes, by what a recording holds.

use foldhash::HashMap;

use crate::profile::{Function, FunctionId, Profile};
use crate::runtime::{self, Appearance};

/// Source that is compiled into the user's binary, and is not the user's.
const LIBRARY_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/include/c++/",
    "/rustc/",
    "/.cargo/registry/",
    "/go/pkg/mod/",
];

/// By function.
pub struct Appearances(Vec<Appearance>);

impl Appearances {
    pub fn new(profile: &Profile) -> Self {
        let mut paths = vec![""; profile.functions.len()];
        for (_, location) in profile.locations.iter() {
            for line in &location.lines {
                paths[usize::from(line.function)] =
                    location.binary.map_or("", |id| &profile.binaries[id].path);
            }
        }
        let claims: Vec<_> =
            profile.functions.iter().map(|(_, function)| runtime::appearance(function)).collect();
        let functions = || profile.functions.iter().map(|(_, function)| function).zip(&claims);
        let claimants: HashMap<_, _> = functions()
            .filter_map(|(function, claim)| Some((&function.module, claim.as_ref()?.0)))
            .collect();
        let appearance =
            |((function, claim), path): ((&Function, &Option<(_, Appearance)>), &str)| {
                let beside = || claimants.get(&function.module)?.appearance_beside(function);
                let native = || {
                    if is_own_native(function, path) {
                        Appearance::Own
                    } else {
                        Appearance::Library
                    }
                };
                claim.map(|(_, appearance)| appearance).or_else(beside).unwrap_or_else(native)
            };
        Self(functions().zip(paths).map(appearance).collect())
    }

    pub fn of(&self, function: FunctionId) -> Appearance {
        self.0[usize::from(function)]
    }

    pub fn is_own(&self, function: FunctionId) -> bool {
        matches!(
            self.of(function),
            Appearance::Own
                | Appearance::Expansion { is_own: true }
                | Appearance::Bytecode { is_own: true }
        )
    }
}

/// Programs are the user's, and so are shared libraries that are not in a folder for libraries.
fn is_own_native(function: &Function, path: &str) -> bool {
    let is_for_libraries =
        |folder: &str| ["lib", "lib64", "site-packages", "dist-packages"].contains(&folder);
    let is_installed = function.module.contains(".so")
        && (path.split('/').any(is_for_libraries) && !path.starts_with("/var/lib/")
            || path.contains("/.julia/"));
    !is_installed
        && !function.is_marker()
        && (!path.starts_with('[') || !function.file.is_empty())
        && &*function.name != "_start"
        && !function.name.ends_with("@plt")
        && !LIBRARY_SOURCES.iter().any(|part| function.file.contains(part))
}
