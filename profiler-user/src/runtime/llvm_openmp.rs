//! LLVM's OpenMP runtime, libomp, which is Intel's libiomp5 too. A worker can change teams.

use super::{Library, Meaning, Pool, Runtime};
use crate::profile::Role;

pub struct LlvmOpenMp;

impl Runtime for LlvmOpenMp {
    fn name(&self) -> &'static str {
        "libomp"
    }

    fn owns_library(&self, library: &Library<'_>) -> bool {
        library.exports(|name| name == b"__kmpc_fork_call")
    }

    fn owns_function(&self, name: &str) -> bool {
        name.contains("__kmp")
    }

    fn meaning(&self, function: &str) -> Meaning {
        Meaning { submits: !function.starts_with("omp_"), is_machinery: true, activity: None }
    }

    fn pool(&self) -> Option<&'static Pool> {
        Some(&Pool {
            role: Role::OpenMp,
            // It changes teams only once its creator has ended or has asked for fewer threads.
            serves_its_creator: true,
            title: "OpenMP",
            less_spinning: "KMP_BLOCKTIME=0",
            fewer_threads: "OMP_NUM_THREADS",
        })
    }
}
