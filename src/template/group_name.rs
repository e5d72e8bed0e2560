//! A group's name and namespace, and the names of its members.

use crate::{
    error::{Error, Result},
    names,
};

pub(crate) const MAX_REPLICAS: usize = 1_000_000;
const DEFAULT_SERIAL_LENGTH: usize = 6;
/// A group's name is also a label's value, which may have this many bytes.
const MAX_NAME_LENGTH: usize = 63;

#[derive(Clone, Debug)]
pub(crate) struct GroupName {
    pub name: String,
    /// If set, this replaces the namespace that the template gives.
    pub namespace: Option<String>,
    /// The number of digits in a member's serial. With 0, the group's only member has the group's name.
    pub serial_length: usize,
}

impl GroupName {
    /// Reads `name` or `namespace/name`.
    pub fn parse(text: &str) -> Self {
        let serial_length = DEFAULT_SERIAL_LENGTH;
        match text.split_once('/') {
            Some((namespace, name)) => {
                Self { name: name.to_owned(), namespace: Some(namespace.to_owned()), serial_length }
            }
            None => Self { name: text.to_owned(), namespace: None, serial_length },
        }
    }

    /// The name of the member with this serial, such as `web-000007`.
    pub fn member(&self, serial: u64) -> String {
        match self.serial_length {
            0 => self.name.clone(),
            width => format!("{}-{serial:0width$}", self.name),
        }
    }

    /// Fails if the group cannot have this many members.
    pub fn check_size(&self, replicas: usize) -> Result<()> {
        if replicas > MAX_REPLICAS {
            return Err(Error::input(format!("{replicas} replicas are more than the limit of 1,000,000 a group")));
        }
        if self.serial_length == 0 && replicas > 1 {
            let message = format!("with a serial length of 0, {replicas} members would have the same name");
            return Err(Error::input(message));
        }
        Ok(())
    }

    /// Fails if Kubernetes would refuse the name or the namespace.
    pub(super) fn check(&self) -> Result<()> {
        if !names::is_dns_subdomain(&self.name) || self.name.len() > MAX_NAME_LENGTH {
            let error = Error::input(format!("{:?} cannot name a group", self.name));
            return Err(error.hint("use up to 63 lower-case letters, digits and inner - or ."));
        }

        if let Some(namespace) = &self.namespace
            && !names::is_dns_label(namespace)
        {
            let error = Error::input(format!("{namespace:?} cannot name a namespace"));
            return Err(error.hint("use up to 63 lower-case letters, digits and inner -"));
        }
        Ok(())
    }
}
