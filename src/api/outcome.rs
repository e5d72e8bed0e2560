//! What an attempt tells about the cluster: which object it made, whether it may yet make one, and what is broken.

use std::{error::Error, io, sync::Arc};

use serde::Deserialize;

use super::{call::Call, client::Api, failure::Failure};

/// The uid of the object in an answer.
pub(crate) fn uid_in(body: &[u8]) -> Option<Arc<str>> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Identity,
    }

    #[derive(Deserialize)]
    struct Identity {
        uid: String,
    }

    let object: Object = serde_json::from_slice(body).ok()?;
    Some(object.metadata.uid.into())
}

impl Failure {
    /// Whether the write may still be on its way, so that the server could store it at any later time.
    pub fn may_act_later(&self) -> bool {
        if !self.may_have_acted() {
            return false;
        }

        match self.code {
            None => self.is_transient() && !self.is_turned_away() && !self.is_connection_refused(),
            // The server gives up on etcd with a 500, though etcd may go on.
            Some(500) => ["timed out", "timeout", "deadline"].iter().any(|sign| self.message.contains(sign)),
            Some(code) => matches!(code, 408 | 502 | 504),
        }
    }

    fn is_connection_refused(&self) -> bool {
        let causes = std::iter::successors(self.source(), |cause| (*cause).source());
        let mut io_errors = causes.filter_map(|cause| cause.downcast_ref::<io::Error>());
        io_errors.any(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }

    /// Whether the server has refused this path and may well serve others. Bad credentials and overload hit them all.
    pub fn is_about_one_path(&self) -> bool {
        self.code.is_some_and(|code| !matches!(code, 401 | 429))
    }
}

impl Api {
    /// Whether a failure is about one path while the server answers others.
    ///
    /// This tells a broken webhook or aggregated API from a cluster that is away.
    pub async fn is_up_despite(&self, failure: &Failure) -> bool {
        failure.is_about_one_path() && self.send(&Call::get("/api".into())).await.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Key, Resource};

    fn create() -> Call {
        Call::create(&Resource::pods(), &Key::new("ns", "a"), "{}")
    }

    #[test]
    fn the_uid_is_the_objects_and_not_its_owners() {
        let body = br#"{"metadata": {"ownerReferences": [{"uid": "owner"}], "uid": "own"}}"#;
        assert_eq!(uid_in(body).as_deref(), Some("own"));
    }

    #[test]
    fn a_refused_write_may_act_later_only_if_someone_gave_up_waiting_for_it() {
        let cases = [(504, "", true), (500, "etcdserver: request timed out", true), (500, "", false), (503, "", false)];
        for (code, message, expected) in cases {
            assert_eq!(Failure::from_status(&create(), code, message.as_bytes()).may_act_later(), expected, "{code}");
        }
    }

    #[test]
    fn a_write_that_found_no_server_never_acts() {
        let broken = |kind: io::ErrorKind| Failure::transport(&create(), "test", io::Error::from(kind).into());
        assert!(!broken(io::ErrorKind::ConnectionRefused).may_act_later());
        assert!(broken(io::ErrorKind::ConnectionReset).may_act_later());
    }
}
