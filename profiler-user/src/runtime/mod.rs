//! What profd knows of particular thread pools and languages. The rest of profd knows none.

mod blas;
mod gnu_openmp;
mod llvm_openmp;
mod mkl;
mod openblas;
mod system;

use std::fmt;

use crate::process::Module;
use crate::profile::{Activity, Role};

/// The first that owns a function describes it.
const ALL: &[&dyn Runtime] = &[
    &system::System,
    &openblas::OpenBlas,
    &gnu_openmp::GnuOpenMp,
    &llvm_openmp::LlvmOpenMp,
    &mkl::Mkl,
    &blas::Blas,
];

pub trait Runtime: Sync {
    /// Recordings hold it.
    fn name(&self) -> &'static str;

    /// Whether all of the library is this runtime's. It must hold for a stripped one too.
    fn owns_library(&self, library: &Library<'_>) -> bool;

    /// Whether a function of another module is this runtime's, as when it is linked statically.
    fn owns_function(&self, name: &str) -> bool;

    /// What it means to be in one of its functions. An unnamed one is `libfoo.so+0x1a20`.
    fn meaning(&self, function: &str) -> Meaning;

    /// The pool whose workers start in its functions.
    fn pool(&self) -> Option<&'static Pool> {
        None
    }
}

impl PartialEq for dyn Runtime {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

pub type RuntimeRef = &'static dyn Runtime;

#[derive(Clone, Copy, Default)]
pub struct Meaning {
    /// That of all that runs inside. The innermost one holds.
    pub activity: Option<Activity>,
    /// A thread in here has handed work to the pool.
    pub submits: bool,
    /// It only runs the pool or talks to the kernel, so a worker that is in nothing else has no job.
    pub is_machinery: bool,
}

pub struct Pool {
    pub role: Role,
    /// Whether a worker works only for the thread that started it.
    pub serves_its_creator: bool,
    /// What users call it, and the settings that they can try.
    pub title: &'static str,
    pub less_spinning: &'static str,
    pub fewer_threads: &'static str,
}

impl fmt::Display for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.title)
    }
}

/// A module, by what stripping leaves of it.
pub struct Library<'a> {
    module: &'a Module,
}

impl Library<'_> {
    fn file_name(&self) -> &str {
        crate::text::base_name(&self.module.name)
    }

    /// Whether some exported function's name passes `test`. A program that has a runtime linked
    /// into it may export that, and is still not the runtime's own.
    fn exports(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        let is_library = self.file_name().contains(".so");
        is_library
            && self
                .module
                .elf()
                .is_some_and(|elf| elf.symbols().exports(elf).any(|(_, name)| test(name)))
    }
}

pub fn of_library(module: &Module) -> Option<RuntimeRef> {
    ALL.iter().copied().find(|runtime| runtime.owns_library(&Library { module }))
}

/// `library` is what [`of_library`] gave for the function's module.
pub fn of_function(name: &str, library: Option<RuntimeRef>) -> Option<RuntimeRef> {
    ALL.iter().copied().find(|runtime| {
        Some(*runtime) == library
            || runtime.owns_function(name) && (library.is_none() || name.ends_with("@plt"))
    })
}

pub fn by_name(name: &str) -> Option<RuntimeRef> {
    ALL.iter().copied().find(|runtime| runtime.name() == name)
}
