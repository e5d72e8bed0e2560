//! Reads an object's `scale` subresource.

use k8s_openapi::api::autoscaling::v1::Scale;

use crate::api::{Api, Call, Failure, Key, Resource};

/// How many replicas the object asks for.
pub(super) async fn read(api: &Api, resource: &Resource, key: &Key) -> Result<u64, Failure> {
    let scale: Scale = api.read(&Call::read(resource, key).subresource("scale")).await?;

    // The server leaves out a count of 0.
    let replicas = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
    Ok(u64::try_from(replicas).unwrap_or(0))
}
