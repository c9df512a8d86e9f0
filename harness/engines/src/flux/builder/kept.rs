//! Builds that outlast a run, in the cache folder.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use driftsim_core::object::Object;
use serde_json::Value;

/// A build of this age is removed, and made again if it is still wanted.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A folder with a file of objects for each build. A folder that cannot be used only costs time.
pub(super) struct KeptBuilds {
    dir: PathBuf,
    sweep: Once,
}

impl KeptBuilds {
    pub fn in_cache(cache: &Path) -> Self {
        Self { dir: cache.join("builds"), sweep: Once::new() }
    }

    /// The objects that were kept under `name`, unless their file is missing or damaged.
    pub fn read(&self, name: &str) -> Option<Vec<Object>> {
        let objects: Vec<Value> = serde_json::from_slice(&fs::read(self.dir.join(name)).ok()?).ok()?;
        Some(objects.into_iter().map(Object::from).collect())
    }

    /// Keeps objects in a file that only this user can read, and that is whole or absent.
    pub fn write(&self, name: &str, objects: &[Object]) {
        self.sweep.call_once(|| self.remove_old());
        let write = || -> io::Result<()> {
            fs::create_dir_all(&self.dir)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(&serde_json::to_vec(objects)?)?;
            Ok(file.persist(self.dir.join(name)).map(drop)?)
        };
        let _ = write();
    }

    fn remove_old(&self) {
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for entry in self.dir.read_dir().into_iter().flatten().flatten().filter(|entry| age(entry) > Some(LIFETIME)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_build_comes_back_unless_it_is_damaged_or_old() {
        let cache = tempfile::tempdir().unwrap();
        let objects = vec![Object::from(json!({"kind": "ConfigMap", "metadata": {"name": "shop"}}))];
        let earlier = KeptBuilds::in_cache(cache.path());
        ["sound", "damaged", "old"].iter().for_each(|name| earlier.write(name, &objects));
        fs::write(earlier.dir.join("damaged"), "[{").unwrap();
        fs::File::open(earlier.dir.join("old")).unwrap().set_modified(SystemTime::now() - 2 * LIFETIME).unwrap();

        let later = KeptBuilds::in_cache(cache.path());
        later.write("new", &[]);
        assert_eq!(["sound", "damaged", "old"].map(|name| later.read(name)), [Some(objects), None, None]);
    }
}
