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
    /// As it stands in "it would replace …".
    description: String,
    is_replaced: bool,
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
        files.keep(Path::new("/dev/stdout"), "the file that takes standard output".to_owned());
        files.keep(Path::new("/dev/stderr"), "the file that takes standard error".to_owned());
        files
    }

    pub fn input(&mut self, path: &Path) {
        self.keep(path, format!("the input {}", path.display()));
    }

    fn keep(&mut self, path: &Path, description: String) {
        self.0.extend(FileIdentity::of(path).map(|file| (file, FileUse { description, is_replaced: false })));
    }

    /// Claims a place that is known to be writable, so that a long run does not end in a bad path.
    pub fn output(&mut self, path: &Path) -> Result<PendingFile> {
        let pending = PendingFile::new(path)?;
        let Some(file) = FileIdentity::of(path) else { return Ok(pending) };
        if let Some(other) = self.0.get(&file).filter(|other| other.is_replaced || !pending.is_stream) {
            let clash = format!("it is the same file as {}; choose another name", other.description);
            return Err(failure(path, &io::Error::other(clash)));
        }
        let description = format!("the output {}", path.display());
        self.0.insert(file, FileUse { description, is_replaced: !pending.is_stream });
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
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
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
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill_file = |file: &File| {
            let mut writer = BufWriter::new(file);
            fill(&mut writer).and_then(|()| writer.flush())
        };
        let written = if self.is_stream {
            self.open_stream().and_then(|file| fill_file(&file))
        } else {
            TemporaryFile::beside(&self.resolved).and_then(|temporary| {
                if let Ok(existing) = self.resolved.metadata() {
                    temporary.file.set_permissions(existing.permissions())?;
                }
                fill_file(&temporary.file)?;
                temporary.replace(&self.resolved)
            })
        };
        written.map_err(|error| error.downcast::<Error>().unwrap_or_else(|error| failure(&self.path, &error)))
    }

    pub fn write_whole(&self, content: &[u8]) -> Result<()> {
        self.write(|file| file.write_all(content))
    }

    fn open_stream(&self) -> io::Result<File> {
        // Opened anew, the file would have a position of its own, and what is printed later would overwrite this.
        #[cfg(unix)]
        if self.resolved.parent() == fs::canonicalize("/dev/fd").ok().as_deref()
            && self.resolved.exists()
            && let Some(number) = self.resolved.file_name().and_then(|name| name.to_str()?.parse().ok())
        {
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
    files.output(path)?.write_whole(content)
}
