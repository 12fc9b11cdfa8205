//! Where results go: files that appear whole or not at all, and never in place of another that is in use.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::temporary::TemporaryFile;
use crate::{Error, Result};

/// Linux follows no more links than this in one path.
const MOST_LINKS: usize = 40;

/// The files that one command reads or writes, so that no output replaces any of them.
#[derive(Default)]
pub(crate) struct UsedFiles(FxHashMap<FileIdentity, FileUse>);

struct FileUse {
    /// As it stands in "it is the same file as …".
    description: String,
    /// Whether another output may add to it.
    is_shared: bool,
}

/// The same for every spelling of a path, and for every link to a file.
#[derive(PartialEq, Eq, Hash)]
enum FileIdentity {
    #[cfg(unix)]
    Inode(u64, u64),
    Name(PathBuf),
}

impl FileIdentity {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        if let Ok(metadata) = path.metadata() {
            use std::os::unix::fs::MetadataExt;
            return Some(Self::Inode(metadata.dev(), metadata.ino()));
        }
        let name = path.canonicalize().or_else(|_| resolve(path)).ok()?;
        let ignores_case = cfg!(any(windows, target_os = "macos"));
        Some(Self::Name(if ignores_case { name.to_string_lossy().to_lowercase().into() } else { name }))
    }
}

impl UsedFiles {
    /// The files behind standard output and standard error, for a command that prints its results.
    pub fn printed_to() -> Self {
        let mut files = Self::default();
        files.keep(Path::new("/dev/stdout"), "the file that takes standard output".to_owned(), true);
        files.keep(Path::new("/dev/stderr"), "the file that takes standard error".to_owned(), true);
        files
    }

    pub fn input(&mut self, path: &Path) {
        // A terminal or a socket can be both read and written.
        self.keep(path, format!("the input {}", path.display()), !path.is_file());
    }

    fn keep(&mut self, path: &Path, description: String, is_shared: bool) {
        self.0.extend(FileIdentity::of(path).map(|file| (file, FileUse { description, is_shared })));
    }

    /// Claims a place that is known to be writable, so that a long run does not end in a bad path.
    pub fn output(&mut self, path: &Path) -> Result<PendingFile> {
        let pending = PendingFile::new(path)?;
        #[cfg(unix)]
        if pending.descriptor().is_some_and(|number| !is_inherited(number)) {
            return Err(failure(path, &io::Error::other("the command was not given this descriptor")));
        }
        self.claim(pending)
    }

    fn claim(&mut self, pending: PendingFile) -> Result<PendingFile> {
        let Some(file) = FileIdentity::of(&pending.resolved) else { return Ok(pending) };
        let path = &pending.path;
        if let Some(other) = self.0.get(&file).filter(|other| !(other.is_shared && pending.is_stream)) {
            let clash = format!("it is the same file as {}; choose another name", other.description);
            return Err(failure(path, &io::Error::other(clash)));
        }
        let description = format!("the output {}", path.display());
        self.0.insert(file, FileUse { description, is_shared: pending.is_stream });
        Ok(pending)
    }
}

#[derive(Debug)]
pub(crate) struct PendingFile {
    /// As the user wrote it.
    path: PathBuf,
    /// Renaming over a link would replace the link, not the file that it names.
    resolved: PathBuf,
    /// Pipes, devices and open descriptors are added to, not replaced.
    is_stream: bool,
}

impl PendingFile {
    fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Err(Error::Io("cannot write to `-`: name a file".to_owned()));
        }
        // `Path` drops a last `/` or `/.`, and would then name the file before it.
        if path.is_dir()
            || matches!(path.to_string_lossy().rsplit(std::path::is_separator).next(), Some("" | "."))
        {
            return Err(failure(path, &io::Error::other("it is a folder")));
        }
        let resolved = resolve(path).map_err(|error| failure(path, &error))?;
        let is_stream = is_descriptor(&resolved) || path.metadata().is_ok_and(|metadata| !metadata.is_file());
        if !is_stream {
            TemporaryFile::beside(&resolved).map_err(|error| failure(path, &error))?;
        }
        Ok(Self { path: path.to_owned(), resolved, is_stream })
    }

    /// Writes a temporary file, which takes the destination's place once `fill` has succeeded.
    pub fn write<T>(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T> {
        let fill_file = |file: &File| {
            let mut writer = BufWriter::new(file);
            fill(&mut writer).and_then(|filled| writer.flush().map(|()| filled))
        };
        let written = if self.is_stream {
            self.open_stream().and_then(|file| fill_file(&file))
        } else {
            TemporaryFile::beside(&self.resolved).and_then(|temporary| {
                if let Ok(existing) = self.resolved.metadata() {
                    temporary.file.set_permissions(existing.permissions())?;
                }
                let filled = fill_file(&temporary.file)?;
                temporary.replace(&self.resolved).map(|()| filled)
            })
        };
        written.map_err(|error| self.failure(error))
    }

    pub fn failure(&self, error: io::Error) -> Error {
        error.downcast::<Error>().unwrap_or_else(|error| failure(&self.path, &error))
    }

    pub fn write_whole(&self, content: &[u8]) -> Result<()> {
        self.write(|file| file.write_all(content))
    }

    /// Its number, if it is one of this process's descriptors.
    #[cfg(unix)]
    fn descriptor(&self) -> Option<std::os::fd::RawFd> {
        let table = fs::canonicalize("/dev/fd").ok()?;
        self.resolved.strip_prefix(table).ok()?.to_str()?.parse().ok()
    }

    fn open_stream(&self) -> io::Result<File> {
        // Opened anew, the file would have a position of its own, and what is printed later would overwrite this.
        #[cfg(unix)]
        if let Some(number) = self.descriptor().filter(|_| self.resolved.exists()) {
            // SAFETY: the descriptor is open, since its entry exists, and it is borrowed only to be duplicated.
            let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
            return descriptor.try_clone_to_owned().map(File::from);
        }
        File::options().append(true).open(&self.path)
    }
}

/// The absolute path at the end of any links, where no file need be yet. It stops at an open descriptor.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(path) };
        let folder = folder.canonicalize()?;
        path = folder.join(name);
        match fs::read_link(&path) {
            Ok(target) if !is_descriptor(&path) => path = folder.join(target),
            _ => return Ok(path),
        }
    }
    Err(io::Error::other("its links go round in a circle"))
}

/// Whether the path stands for a file that some process has open, as `/dev/stdout` does once it is resolved.
fn is_descriptor(path: &Path) -> bool {
    let is_table = |folder: &Path| folder == Path::new("/dev/fd") || folder.starts_with("/proc");
    path.parent().is_some_and(|folder| folder.ends_with("fd") && is_table(folder))
}

/// Those that the command opens for itself, as it does for signals, are all marked to close on `exec`.
#[cfg(unix)]
fn is_inherited(descriptor: std::os::fd::RawFd) -> bool {
    // SAFETY: the call only reads a flag, and fails for a descriptor that is not open.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFD) };
    flags >= 0 && flags & libc::FD_CLOEXEC == 0
}

fn failure(path: &Path, error: &io::Error) -> Error {
    // The kind alone, where the full text would name the temporary file.
    let error = match error.kind() {
        io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
        kind @ io::ErrorKind::PermissionDenied => kind.to_string(),
        _ => error.to_string(),
    };
    Error::Io(format!("cannot write {}: {error}", path.display()))
}

/// Writes a file as the command writes its own, unless it is one of the `inputs`.
pub fn write_output(path: &Path, content: &[u8], inputs: &[PathBuf]) -> Result<()> {
    let mut files = UsedFiles::default();
    inputs.iter().for_each(|input| files.input(input));
    files.claim(PendingFile::new(path)?)?.write_whole(content)
}
