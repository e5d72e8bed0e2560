//! Rules that act on objects: the script's `stage`, kwok's Stage files, and the modules that build on them.

mod files;
mod modules;
mod script;

/// Defines the kind `shop`, whose status is a subresource, and waits until the cluster serves it.
const SHOPS: &str = r#"
    local schema = { openAPIV3Schema = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true } }
    apply {
      apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition",
      metadata = { name = "shops.example.com" },
      spec = { group = "example.com", scope = "Namespaced", names = { kind = "Shop", plural = "shops" },
        versions = { { name = "v1", served = true, storage = true, schema = schema, subresources = { status = {} } } } },
    }
    define("shop", {
      object = { apiVersion = "example.com/v1", kind = "Shop", spec = { size = 1 } },
      states = { open = '.status.phase == "Open"', closed = '.status.phase == "Closed"' },
    })
"#;
