//! Ends a thread's waits when something that they depend on has died.

use std::{
    cell::RefCell,
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use anyhow::{Result, bail};

thread_local! {
    static HEEDED: RefCell<Option<Alarm>> = const { RefCell::new(None) };
}

/// A failure that one thread notices and others must not wait out. Clones share it.
#[derive(Clone, Default)]
pub struct Alarm(Arc<OnceLock<String>>);

/// Keeps a thread heeding an [`Alarm`] until it is dropped. It cannot leave that thread.
pub struct Heeding(PhantomData<*const ()>);

impl Alarm {
    /// Raises the alarm. If it is raised again, the first cause stands.
    pub fn raise(&self, cause: String) {
        self.0.get_or_init(|| cause);
    }

    /// Fails with the cause once the alarm has been raised.
    pub fn check(&self) -> Result<()> {
        match self.0.get() {
            Some(cause) => bail!("{cause}"),
            None => Ok(()),
        }
    }

    /// Makes the alarm fail every wait of the calling thread, as Ctrl-C does.
    #[must_use]
    pub fn heed(&self) -> Heeding {
        HEEDED.set(Some(self.clone()));
        Heeding(PhantomData)
    }
}

impl Drop for Heeding {
    fn drop(&mut self) {
        HEEDED.set(None);
    }
}

/// Fails with the cause if the alarm that this thread heeds has been raised.
pub(super) fn check_heeded() -> Result<()> {
    HEEDED.with_borrow(|alarm| alarm.as_ref().map_or(Ok(()), Alarm::check))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::process::{Command, pause};

    #[test]
    fn an_alarm_ends_the_waits_of_the_thread_that_heeds_it_and_of_no_other() {
        let alarm = Alarm::default();
        let heeding = alarm.heed();
        alarm.raise("the store died".into());
        alarm.raise("its client followed".into());
        let error = Command::new("sleep").arg("600").output(Duration::from_secs(60)).unwrap_err();
        assert_eq!(error.to_string(), "the store died");
        assert!(std::thread::spawn(|| pause(Duration::ZERO).is_ok()).join().unwrap());
        drop(heeding);
        assert!(pause(Duration::ZERO).is_ok());
    }
}
