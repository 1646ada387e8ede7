//! File operations that differ between platforms, and listing a tree.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// Every regular file below `folder`, sorted. Links are not followed, and a missing folder is empty.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Makes `link` point at `target`.
pub fn symlink(target: &Path, link: &Path) {
    #[cfg(unix)]
    let made = std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    let made = if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
    made.unwrap_or_else(|error| panic!("cannot link {}: {error}", link.display()));
}

/// Sets Unix permission bits. Windows keeps only whether the owner may write.
pub fn set_mode(path: &Path, mode: u32) {
    let mut permissions = fs::metadata(path).expect("the file exists").permissions();
    #[cfg(unix)]
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, mode);
    #[cfg(windows)]
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions).expect("the file is ours");
}

/// Writes a file, creating the folders above it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// A folder that is deleted when dropped. It is not under the system's temp folder, which dsh's sandbox treats as
/// writable, nor under the repository, which dsh would take for the project.
pub(crate) fn scratch(prefix: &str) -> tempfile::TempDir {
    let parent = dirs::cache_dir().expect("the user has a cache folder").join("paseo-dsh-tests");
    fs::create_dir_all(&parent).expect("the cache folder is writable");
    let parent = if cfg!(unix) { parent.canonicalize().expect("the folder exists") } else { parent };
    tempfile::Builder::new().prefix(prefix).tempdir_in(parent).expect("the cache folder is writable")
}
