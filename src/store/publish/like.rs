//! An empty store that can be merged with another.

use std::path::Path;

use super::snapshot::begin_copy;
use super::staging::Staging;
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::store::locate;
use crate::store::write::create;
use crate::{Result, ShipOptions};

/// Makes a store that has all but the keys, the bookmark and the id of the one at `model`.
pub fn stage_like(model: &Path, destination: &Path, options: &ShipOptions) -> Result<Staging> {
    let (source, original) = locate::retry_if_replaced(model, |directory| {
        Ok((directory.clone(), locate::manifest(directory)?))
    })?;
    let staging = begin_copy(&source, destination, options)?;
    let identity = Identity {
        id: create::new_id()?,
        ..original.identity
    };
    let mut manifest = Manifest::new(identity, original.max_size);
    if let Some(text) = original.key_options() {
        manifest.set_key_options(&text);
    }
    create::store_with(&staging.directory, manifest)?;
    staging.directory.sync()?;
    Ok(staging)
}
