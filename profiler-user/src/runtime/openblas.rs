//! OpenBLAS. Its pthreads build has a pool of its own; its OpenMP build uses OpenMP's.

use super::{Library, Meaning, Pool, Runtime, blas};
use crate::profile::{Activity, Role};

pub struct OpenBlas;

impl Runtime for OpenBlas {
    fn name(&self) -> &'static str {
        "openblas"
    }

    fn owns_library(&self, library: &Library<'_>) -> bool {
        // Builds add prefixes and suffixes to the BLAS names, but not to this.
        library.exports(|name| name == b"exec_blas") && blas::is_only_numerical(library)
    }

    fn owns_function(&self, name: &str) -> bool {
        ["exec_blas", "blas_thread_", "blas_memory_", "blas_level1_"]
            .iter()
            .any(|start| name.starts_with(start))
            || ["inner_thread", "exec_threads"].contains(&name)
    }

    fn meaning(&self, function: &str) -> Meaning {
        // LU factorization alone goes on with its own work after it has queued the workers'.
        let submits = function.starts_with("exec_blas") || function.ends_with("getrf_parallel");
        Meaning { activity: Some(Activity::Blas), submits, is_machinery: false }
    }

    fn pool(&self) -> Option<&'static Pool> {
        Some(&Pool {
            role: Role::Blas,
            serves_its_creator: false,
            title: "OpenBLAS",
            less_spinning: "OPENBLAS_THREAD_TIMEOUT=16",
            fewer_threads: "OPENBLAS_NUM_THREADS",
        })
    }
}
