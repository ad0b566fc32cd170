//! The files in a tar or a zip, each as a stream. Nothing is unpacked to disk.

use std::io::{self, ErrorKind, Read, Seek};

use crate::model::{HOUR, MINUTE, SECOND, Time};

/// A file inside an input, or with no path the input itself.
#[derive(Clone, Default)]
pub struct ArchiveEntry {
    pub path: String,
    pub modified: Option<Time>,
}

impl ArchiveEntry {
    /// The file at `path` in this archive. `None` if it is hidden by a leading dot, since such files are skipped in
    /// folders too.
    fn inside(&self, path: &str, modified: Option<Time>) -> Option<ArchiveEntry> {
        let steps: Vec<&str> = path.split(['/', '\\']).filter(|step| !matches!(*step, "" | "." | "..")).collect();
        if steps.iter().any(|step| step.starts_with('.')) {
            return None;
        }
        // Tools that want the same archive every time write a time in 1970 or 1980.
        let real_time = modified.filter(|time| Some(*time) > Time::from_date(2000, 1, 1));
        Some(ArchiveEntry { path: format!("{}/{}", self.path, steps.join("/")), modified: real_time.or(self.modified) })
    }
}

/// Takes each file, or why it cannot be opened.
pub type Visit<'a> = &'a mut dyn FnMut(ArchiveEntry, Result<&mut dyn Read, String>);

/// By itself, a file in a tar that is cut short would only seem shorter.
struct ExactLength<R> {
    bytes: R,
    remaining: u64,
}

impl<R: Read> Read for ExactLength<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(into)?;
        if read == 0 && self.remaining > 0 && !into.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.remaining = self.remaining.saturating_sub(read as u64);
        Ok(read)
    }
}

/// Visits each file in a tar, except hidden ones. Fails with `UnexpectedEof` if the blocks of zeros that end every tar
/// are missing.
pub fn each_in_tar(bytes: impl Read, archive: &ArchiveEntry, visit: Visit) -> io::Result<()> {
    let mut tar = tar::Archive::new(bytes);
    for entry in tar.entries()? {
        let entry = entry?;
        let seconds = entry.header().mtime().ok().and_then(|seconds| u32::try_from(seconds).ok());
        let modified = seconds.map(|seconds| Time(i64::from(seconds) * SECOND));
        let archived = archive.inside(&String::from_utf8_lossy(&entry.path_bytes()), modified);
        let kind = entry.header().entry_type();
        let is_file = kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous();
        let size = entry.size();
        if is_file && let Some(archived) = archived {
            visit(archived, Ok(&mut ExactLength { bytes: entry, remaining: size }));
        }
    }
    check_end_of_tar(tar.into_inner())
}

/// Fails unless only zeros follow the last file, at least one block of them. This catches a second tar joined on.
/// Reading to the very end also makes the decompressor verify its checksum.
fn check_end_of_tar(mut rest: impl Read) -> io::Result<()> {
    let mut block = [0; 512];
    rest.read_exact(&mut block)?;
    let mut filled = block.len();
    while filled > 0 {
        if block[..filled].iter().any(|byte| *byte != 0) {
            return Err(io::Error::other("there is more after its end"));
        }
        filled = rest.read(&mut block)?;
    }
    Ok(())
}

pub enum ZipKind {
    Archive,
    /// An Excel `.xlsx` file, which is a zip too.
    Workbook,
}

/// Visits each file in a zip, except hidden ones. Visits none if the zip is a workbook.
pub fn each_in_zip(bytes: impl Read + Seek, archive: &ArchiveEntry, visit: Visit) -> zip::result::ZipResult<ZipKind> {
    let mut zip = zip::ZipArchive::new(bytes)?;
    if zip.index_for_name("xl/workbook.xml").is_some() {
        return Ok(ZipKind::Workbook);
    }
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index)?;
        if !entry.is_file() {
            continue;
        }
        let path = String::from_utf8_lossy(entry.name_raw());
        // A zip's times have no zone.
        let modified = entry.last_modified().and_then(|at| {
            let day = Time::from_date(at.year() as i16, at.month() as i8, at.day() as i8)?;
            Some(day + i64::from(at.hour()) * HOUR + i64::from(at.minute()) * MINUTE)
        });
        let Some(archived) = archive.inside(&path, modified) else { continue };
        match zip.by_index(index) {
            Ok(mut file) => visit(archived, Ok(&mut file)),
            Err(cause) => {
                visit(archived, Err(format!("it cannot be taken out of its zip ({cause}); unpack that first")))
            }
        }
    }
    Ok(ZipKind::Archive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zeros_may_follow_the_last_file_of_a_tar() {
        let (zeros, text) = ([0_u8; 512], [b'x'; 512]);
        assert!(check_end_of_tar(&[zeros, zeros].concat()[..]).is_ok());
        assert!(check_end_of_tar(&[text, zeros].concat()[..]).is_err());
        assert!(check_end_of_tar(&[zeros, text].concat()[..]).is_err());
        assert!(check_end_of_tar(&zeros[..100]).is_err());
    }
}
