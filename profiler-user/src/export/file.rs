//! Writes a file whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{PermissionsExt as _, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use tempfile::NamedTempFile;

use super::{Format, Output};
use crate::sudo::Caller;

pub struct OutputFile {
    output: Output,
    may_replace: bool,
}

impl OutputFile {
    /// Fails now if writing would fail later.
    pub fn prepare(output: Output) -> Result<Self> {
        let path = output.path.display();
        if fs::symlink_metadata(&output.path)
            .is_ok_and(|found| !found.is_file() && !found.is_symlink())
        {
            bail!("cannot write {path}: it exists and is not a plain file; give -o another name");
        }
        if let Err(error) = temporary_beside(&output.path) {
            let advice = if error.kind() == ErrorKind::NotFound {
                "create its folder"
            } else {
                "give -o a path in a folder that you can write to"
            };
            bail!("cannot write {path} ({}): {advice}", error.kind());
        }
        Ok(Self { output, may_replace: true })
    }

    /// A recording in `folder` that is named by the time, and takes no other file's place.
    pub fn dated_recording(folder: &Path) -> Result<Self> {
        let name = jiff::ZonedDateTime::now().strftime("profd-%Y%m%d-%H%M%S.pb.gz").to_string();
        Ok(Self {
            may_replace: false,
            ..Self::prepare(Output { path: folder.join(name), format: Format::Recording })?
        })
    }

    pub fn format(&self) -> Format {
        self.output.format
    }

    /// Gives the path that it wrote.
    pub fn write(&self, bytes: &[u8]) -> Result<PathBuf> {
        self.try_write(bytes)
            .with_context(|| format!("cannot write {}", self.output.path.display()))
    }

    fn try_write(&self, bytes: &[u8]) -> io::Result<PathBuf> {
        let mut path = self.output.path.clone();
        let mut file = temporary_beside(&path)?;
        file.as_file().write_all(bytes)?;
        if let Some(caller) = Caller::of_sudo()
            && let Err(error) = fchown(&file, Some(caller.uid), Some(caller.gid))
        {
            tracing::warn!("{} stays root's: {error}", path.display());
        }
        file.as_file().sync_all()?;
        if self.may_replace {
            return file.persist(&path).map(|_| path).map_err(|failure| failure.error);
        }
        let stem = path.with_extension("").with_extension("");
        for number in 2.. {
            match file.persist_noclobber(&path) {
                Ok(_) => break,
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                    file = failure.file;
                }
                Err(failure) => return Err(failure.error),
            }
            path = format!("{}-{number}.pb.gz", stem.display()).into();
        }
        Ok(path)
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new()
        .prefix(".profd-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}
