//! One reader for each provider, whatever the container: which records are calls, whose, and which are the same call.

mod azure;
mod bigquery;
pub mod cloudtrail;
mod gcp;
mod identity;
pub mod kubernetes;
pub mod marks;
pub mod openshift;
pub mod outcome;

use super::record::Record;
use crate::model::{Call, Provider, Time};

pub type Emit<'a> = &'a mut dyn FnMut(Call);

pub struct Reader {
    /// False for the provider's other logs, which share names with this one.
    pub accepts: fn(&Record) -> bool,
    pub is_call: fn(&Record) -> bool,
    /// Takes the call's time, and the account that the user gave.
    pub read: fn(&Record, Time, Option<&str>, Emit),
}

pub fn reader(provider: Provider) -> &'static Reader {
    match provider {
        Provider::Aws => &cloudtrail::READER,
        Provider::Azure => &azure::READER,
        Provider::Gcp => &gcp::READER,
        Provider::Kubernetes => &kubernetes::READER,
    }
}
