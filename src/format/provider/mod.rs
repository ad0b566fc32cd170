//! One reader for each provider, whatever the container: which records are calls, whose, and which are the same call.

mod access;
mod azure;
mod bigquery;
pub mod cloudtrail;
mod gcp;
mod identity;
pub mod kubernetes;
mod kubernetes_object;
mod kubernetes_request;
pub mod openshift;
pub mod outcome;
mod reader;
pub mod signatures;

pub use reader::{Emit, Reader};

use crate::model::Provider;

pub fn reader(provider: Provider) -> &'static Reader {
    match provider {
        Provider::Aws => &cloudtrail::READER,
        Provider::Azure => &azure::READER,
        Provider::Gcp => &gcp::READER,
        Provider::Kubernetes => &kubernetes::READER,
    }
}
