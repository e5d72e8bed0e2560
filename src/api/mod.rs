//! Requests to a Kubernetes API server, as raw bytes: connections, the one retry loop, lists and discovery.
//!
//! kube supplies the configuration and the credentials. Its default client is not used: it retries
//! in silence, speaks only HTTP/1.1 and has no deadline.
//!
//! This module owns all of the client's network I/O. It also reads the kubeconfig and runs its credential plugin. It
//! reports to the run's audit, and knows nothing of groups or the state. Its two locks (discovery's cache and the token
//! file) are never held across an `await`.
//!
//! A server's message may quote a Secret, so logs show a failure only through [`Failure::class`].

mod answer;
mod auth;
mod backoff;
mod call;
mod client;
mod connect;
mod discovery;
mod failure;
mod kubeconfig;
mod list;
mod outcome;
mod redact;
mod request_log;
mod resource;
mod retry;
mod tls;
mod token_file;
mod tunnel;

pub(crate) use backoff::Backoff;
pub(crate) use call::{Call, Patch};
pub(crate) use client::{Answer, Api, Patience};
#[cfg(test)]
pub(crate) use client::{Body, Transport};
pub(crate) use connect::Connector;
pub(crate) use discovery::Discovery;
pub(crate) use failure::Failure;
pub(crate) use kubeconfig::Access;
pub(crate) use list::{Metadata, OwnerReference, Query, WithMetadata};
pub(crate) use outcome::uid_in;
pub(crate) use resource::{Key, Resource};
pub(crate) use retry::{Retryable, retry};
