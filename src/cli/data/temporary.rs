//! Files that are being written, and that vanish however the process ends.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::{NamedTempFile, TempPath};

/// The temporary files that have a name. The lock is held while one gets or loses it.
static NAMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn named() -> MutexGuard<'static, Vec<PathBuf>> {
    NAMED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to end: removes them all, and lets no other appear while the result lives.
pub(crate) fn remove_temporary_files() -> impl Sized {
    let named = named();
    named.iter().for_each(|path| drop(std::fs::remove_file(path)));
    named
}

pub(super) struct TemporaryFile {
    pub file: File,
    /// Most of Linux's file systems need none until the file is whole, so not even SIGKILL leaves it behind.
    name: Option<TempPath>,
}

impl TemporaryFile {
    pub fn beside(destination: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = nameless::create(folder(destination)) {
            return Ok(Self { file, name: None });
        }
        let mut named = named();
        // Opened by hand to get the permissions of an ordinary new file, not a private one's.
        let (file, name) = with_new_name(destination, |path| File::create_new(path))?.into_parts();
        named.push(name.to_path_buf());
        Ok(Self { file, name: Some(name) })
    }

    pub fn replace(mut self, destination: &Path) -> io::Result<()> {
        let mut named = named();
        #[cfg(target_os = "linux")]
        if self.name.is_none() {
            self.name =
                Some(with_new_name(destination, |path| nameless::link(&self.file, path))?.into_temp_path());
        }
        self.take_name(&mut named)
            .map_or(Ok(()), |name| name.persist(destination).map_err(|failure| failure.error))
    }

    fn take_name(&mut self, named: &mut Vec<PathBuf>) -> Option<TempPath> {
        self.name.take().inspect(|name| named.retain(|other| **other != **name))
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let mut named = named();
        drop(self.take_name(&mut named));
    }
}

fn folder(destination: &Path) -> &Path {
    destination.parent().unwrap_or(destination)
}

fn with_new_name<T>(
    destination: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".qcc-").make_in(folder(destination), make)
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::ffi::CString;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    pub fn create(folder: &Path) -> Option<File> {
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
        Path::new(&entry(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let (from, to) = (CString::new(entry(file))?, CString::new(name.as_os_str().as_bytes())?);
        let here = libc::AT_FDCWD;
        // SAFETY: both paths end in NUL and outlive the call.
        match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn entry(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}
