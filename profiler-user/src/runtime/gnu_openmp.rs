//! GCC's OpenMP runtime, libgomp. Each thread that starts a region has workers of its own.

use super::{Library, Meaning, Pool, Runtime};
use crate::profile::Role;

pub struct GnuOpenMp;

impl Runtime for GnuOpenMp {
    fn name(&self) -> &'static str {
        "gomp"
    }

    fn owns_library(&self, library: &Library<'_>) -> bool {
        // LLVM's runtime offers GCC's interface too.
        library.exports(|name| name == b"GOMP_parallel")
            && !library.exports(|name| name == b"__kmpc_fork_call")
    }

    fn owns_function(&self, name: &str) -> bool {
        name.starts_with("gomp_") || name.starts_with("GOMP_")
    }

    fn meaning(&self, function: &str) -> Meaning {
        Meaning { submits: !function.starts_with("omp_"), is_machinery: true, activity: None }
    }

    fn pool(&self) -> Option<&'static Pool> {
        Some(&Pool {
            role: Role::OpenMp,
            serves_its_creator: true,
            title: "OpenMP",
            less_spinning: "OMP_WAIT_POLICY=passive",
            fewer_threads: "OMP_NUM_THREADS",
        })
    }
}
