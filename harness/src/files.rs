//! Reading and writing users' files, within limits and without losing anything.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::NamedTempFile;

/// The longest line of a case file or a saved run, and the longest expectations file.
pub(crate) const MAX_BYTES: u64 = 64 << 20;

fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::new(
        encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file),
    ))
}

/// A whole text file.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!("{} is past the limit of {MAX_BYTES} bytes", path.display());
    }
    String::from_utf8(bytes).map_err(|error| {
        let lines = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow!("{}:{lines}: this is not UTF-8", path.display())
    })
}

/// Passes each line that is not blank to `visit` with its number. An error names the file and line.
pub(crate) fn for_each_line(path: &Path, mut visit: impl FnMut(usize, &str) -> Result<()>) -> Result<()> {
    let (mut reader, mut line) = (open(path)?, String::new());
    for number in 1.. {
        line.clear();
        let place = || format!("{}:{number}", path.display());
        match (&mut reader).take(MAX_BYTES + 1).read_line(&mut line).with_context(place)? as u64 {
            0 => break,
            length if length > MAX_BYTES => {
                bail!("{}: the line is past the limit of {MAX_BYTES} bytes", place())
            }
            // Files that were joined end to end keep their byte-order marks.
            _ => match line.trim_start_matches('\u{feff}').trim() {
                "" => {}
                text => visit(number, text).with_context(place)?,
            },
        }
    }
    Ok(())
}

/// Returns whether `path` is a file with contents, which writing it would destroy.
pub(crate) fn has_contents(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Returns the first line of a file that is not blank.
pub(crate) fn read_first_line(path: &Path) -> Result<String> {
    let mut lines = open(path)?.take(MAX_BYTES).lines();
    let line = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    Ok(line.transpose()?.unwrap_or_default())
}

/// The temporary file of every [`Replacement`] so far.
static TEMPORARY_FILES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes unfinished replacements, for an exit that runs no destructor.
pub(crate) fn remove_temporary_files() {
    for path in TEMPORARY_FILES.lock().iter().flat_map(|paths| paths.iter()) {
        let _ = std::fs::remove_file(path);
    }
}

/// A file that takes the place of `path` only once it is whole.
pub(crate) struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    pub fn new(path: &Path) -> Result<Replacement> {
        use std::os::unix::fs::PermissionsExt;
        // Through a link, it is the target that is replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            bail!("cannot write {}: it is not a regular file", path.display());
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let context = || format!("cannot write {}", path.display());
        let file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(folder)
            .with_context(context)?;
        existing
            .map(|existing| file.as_file().set_permissions(existing.permissions()))
            .transpose()
            .with_context(context)?;
        if let Ok(mut paths) = TEMPORARY_FILES.lock() {
            paths.push(file.path().into());
        }
        Ok(Replacement { file, path })
    }

    pub fn writer(&self) -> &File {
        self.file.as_file()
    }

    /// Keeps the file without replacing any other: at `path` if that is free, or else beside it with the
    /// suffix `.partial`. Returns where it is.
    pub fn finish_without_replacing(self) -> Result<PathBuf> {
        let mut path = self.path.clone();
        for number in 1.. {
            if !has_contents(&path) {
                break;
            }
            let suffix = if number == 1 { "partial".into() } else { format!("partial{number}") };
            path = self.path.with_added_extension(suffix);
        }
        self.file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn finish(self) -> Result<()> {
        let context = || format!("cannot write {}", self.path.display());
        self.file.as_file().sync_all().with_context(context)?;
        self.file.persist(&self.path).map(drop).with_context(context)
    }
}

/// Replaces a file's text.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let replacement = Replacement::new(path)?;
    replacement
        .writer()
        .write_all(text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    replacement.finish()
}

/// Replaces a file's text with a changed form of it, and keeps its line endings.
pub(crate) fn rewrite(path: &Path, text: &str) -> Result<()> {
    if path.exists() && read(path)?.contains("\r\n") {
        write(path, &text.replace("\r\n", "\n").replace('\n', "\r\n"))
    } else {
        write(path, text)
    }
}

/// Adds `text` to a file, which need not exist, on a line of its own.
pub(crate) fn append(path: &Path, text: &str) -> Result<()> {
    let old = if path.exists() { read(path)? } else { String::new() };
    rewrite(path, &format!("{old}{}{text}", if old.is_empty() || old.ends_with('\n') { "" } else { "\n" }))
}
