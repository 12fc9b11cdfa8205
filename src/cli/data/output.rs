//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Held for reading while a temporary file exists.
static WRITING: RwLock<()> = RwLock::new(());

/// Waits until no file is half written, and starts no other while the result lives.
pub(crate) fn pause_writing() -> impl Sized {
    WRITING.write().unwrap_or_else(PoisonError::into_inner)
}

/// A place that is known to be writable, so that a long run does not end in a bad path.
#[derive(Debug)]
pub(crate) struct PendingFile {
    path: PathBuf,
}

impl PendingFile {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Err(Error::Io("cannot write to `-`: name a file".to_owned()));
        }
        // Renaming over a link would replace the link, not the file that it names.
        let pending = Self { path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()) };
        if pending.path.is_dir() {
            return Err(pending.failure(&io::Error::other("it is a folder")));
        }
        if !pending.is_stream() {
            pending.temporary().map_err(|error| pending.failure(&error))?;
        }
        Ok(pending)
    }

    /// Writes a temporary file beside the destination, and renames it once `fill` has succeeded.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill_file = |file: &File| {
            let mut writer = BufWriter::new(file);
            fill(&mut writer).and_then(|()| writer.flush())
        };
        let written = if self.is_stream() {
            File::options().write(true).open(&self.path).and_then(|file| fill_file(&file))
        } else {
            let _writing = WRITING.read();
            self.temporary().and_then(|temporary| {
                fill_file(temporary.as_file())?;
                if let Ok(existing) = self.path.metadata() {
                    temporary.as_file().set_permissions(existing.permissions())?;
                }
                temporary.persist(&self.path).map(drop).map_err(|failure| failure.error)
            })
        };
        written.map_err(|error| error.downcast::<Error>().unwrap_or_else(|error| self.failure(&error)))
    }

    /// Pipes and devices cannot be replaced.
    fn is_stream(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        // Opened by hand to get the permissions of an ordinary new file, not a private one's.
        tempfile::Builder::new()
            .prefix(".qcc-")
            .make_in(folder.unwrap_or(Path::new(".")), |path| File::create_new(path))
    }

    fn failure(&self, error: &io::Error) -> Error {
        // The kind alone, where the full text would name the temporary file.
        let error = match error.kind() {
            io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
            kind @ io::ErrorKind::PermissionDenied => kind.to_string(),
            _ => error.to_string(),
        };
        Error::Io(format!("cannot write {}: {error}", self.path.display()))
    }
}

pub(crate) fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    PendingFile::new(path)?.write(|file| file.write_all(content))
}
