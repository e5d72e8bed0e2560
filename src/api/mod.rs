//! Requests to a Kubernetes API server, as raw bytes: connections, the one retry loop, lists and discovery.
//!
//! kube supplies the configuration's types. Its default client is not used: it retries
//! in silence, speaks only HTTP/1.1 and has no deadline.
//!
//! This module owns all of the client's network I/O. It also reads the kubeconfig and runs its credential plugin. It
//! reports to the run's audit, and knows nothing of groups or the state. Its locks (discovery's cache, the credential
//! and the connections) are never held across an `await`.
//!
//! A server's message may quote a Secret, so logs show a failure only through [`Failure::class`].

mod answer;
mod auth;
mod authorize;
mod backoff;
mod call;
mod client;
mod connect;
mod discovery;
mod endpoint;
mod failure;
mod kubeconfig;
mod line;
mod list;
mod outcome;
mod redact;
mod request_log;
mod resource;
mod retry;
mod skim;
mod tls;
mod tunnel;

pub(crate) use backoff::Backoff;
pub(crate) use call::{Call, Patch, ReadOptions};
pub(crate) use client::{Answer, Api, Exchange, Patience};
pub(crate) use connect::{Connector, STREAMS_PER_CONNECTION};
pub(crate) use discovery::Discovery;
pub(crate) use endpoint::Endpoint;
pub(crate) use failure::Failure;
pub(crate) use kubeconfig::Access;
pub(crate) use line::{Body, Transport};
pub(crate) use list::{Metadata, OwnerReference, Query, WithMetadata};
pub(crate) use outcome::uid_in;
pub(crate) use resource::{Key, Resource};
pub(crate) use retry::{Retryable, retry};
pub(crate) use skim::Skimmed;
