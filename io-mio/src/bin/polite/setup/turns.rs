//! The store of shared turns.

use politeness::share::TurnStore;
use politeness_mio::share::{LocalTurns, RedisTurns};

use crate::exit::Fatal;
use crate::options::{Options, Shared};

/// The store that `--shared` names, unless it is off.
pub fn open_turns(options: &Options) -> Result<Option<Box<dyn TurnStore>>, Fatal> {
    let sharing = &options.door.sharing;
    match sharing.shared.clone().unwrap_or_default() {
        Shared::Off => Ok(None),
        Shared::Local => {
            match sharing.state_dir.as_deref().map_or_else(LocalTurns::for_user, LocalTurns::open) {
                Ok(store) => Ok(Some(Box::new(store))),
                Err(error) => Err(Fatal::Usage(format!(
                    "{error} with --state-dir, or keep this process's pace to itself with --shared off"
                ))),
            }
        }
        Shared::Redis(server) => match RedisTurns::open(server) {
            Ok(store) => Ok(Some(Box::new(store))),
            Err(error) => Err(Fatal::Usage(format!("--shared: {error}"))),
        },
    }
}
