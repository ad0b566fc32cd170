//! The store's small files of JSON, and what follows if one is damaged.

use anyhow::{Result, bail};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;

pub trait StateFile: Default + Serialize + DeserializeOwned {
    const KEY: &'static str;
    /// What its user must do if it is damaged. `None` if it only saves work, and can simply begin again.
    const REMEDY: Option<&'static str>;
}

impl Store {
    /// `None` if it has never been written.
    pub fn state<T: StateFile>(&self) -> Result<Option<T>> {
        self.blobs.get(T::KEY)?.map(|(content, _)| self.parse_state(&content)).transpose()
    }

    /// Parses a state file. Damage is an error that names the remedy, or gives the default if the file needs none.
    pub(super) fn parse_state<T: StateFile>(&self, content: &[u8]) -> Result<T> {
        match (serde_json::from_slice(content), T::REMEDY) {
            (Ok(state), _) => Ok(state),
            (Err(_), None) => Ok(T::default()),
            (Err(cause), Some(remedy)) => bail!("{} is damaged ({cause}); {remedy}", self.blobs.locate(T::KEY)),
        }
    }

    /// Applies `change` to a state file and saves it. `change` runs again if another writer gets in between.
    pub fn update_state<T: StateFile, R>(&self, mut change: impl FnMut(&mut T) -> R) -> Result<R> {
        self.try_update_state(|state| Ok(change(state)))
    }

    /// Like [`Store::update_state`], for a change that can fail. If it does, nothing is written.
    pub fn try_update_state<T: StateFile, R>(&self, mut change: impl FnMut(&mut T) -> Result<R>) -> Result<R> {
        let (result, _version) = self.blobs.update(T::KEY, |old| {
            let mut state = match &old {
                Some(content) => self.parse_state::<T>(content)?,
                None => T::default(),
            };
            let result = change(&mut state)?;
            let new = Bytes::from(serde_json::to_vec_pretty(&state)?);
            let is_changed = old.as_ref() != Some(&new);
            Ok((is_changed.then_some(new), result))
        })?;
        Ok(result)
    }
}
