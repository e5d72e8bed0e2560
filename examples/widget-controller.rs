//! A small controller to stress: it takes a known time over each Widget, one at a time.
//!
//! `widget-controller [MILLISECONDS]`, with `KUBECONFIG` set. The default of 10 ms puts its knee below 100 a second.

use std::time::Duration;

use futures_util::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let milliseconds = match std::env::args().nth(1) {
        Some(text) => text.parse()?,
        None => 10,
    };

    let client = Client::try_default().await?;
    run(client, Duration::from_millis(milliseconds)).await;
    Ok(())
}

/// Reconciles Widgets for ever, and spends `work` on each.
pub async fn run(client: Client, work: Duration) {
    loop {
        // The scenario installs the CRD after this has started, and a watch can end at any time.
        if let Err(error) = list_and_watch(&client, work).await {
            eprintln!("starting again after: {error}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"))
}

/// Reconciles the Widgets that exist, and then each one that changes, until the watch ends.
async fn list_and_watch(client: &Client, work: Duration) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let widgets: Api<DynamicObject> = Api::all_with(client.clone(), &resource());
    let list = widgets.list(&ListParams::default()).await?;
    for widget in &list.items {
        reconcile(client, widget, work).await?;
    }

    let version = list.metadata.resource_version.unwrap_or_default();
    let mut events = std::pin::pin!(widgets.watch(&WatchParams::default(), &version).await?);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(widget) | WatchEvent::Modified(widget) => reconcile(client, &widget, work).await?,
            WatchEvent::Error(status) => return Err(status.message.into()),
            _ => {}
        }
    }
    Ok(())
}

/// Copies the Widget's generation into its status, which is what the scenario waits for.
async fn reconcile(client: &Client, widget: &DynamicObject, work: Duration) -> kube::Result<()> {
    let generation = widget.metadata.generation;
    let observed_generation = widget.data["status"]["observedGeneration"].as_i64();
    if observed_generation == generation {
        return Ok(());
    }

    tokio::time::sleep(work).await;

    let namespace = widget.namespace().unwrap_or_default();
    let widgets: Api<DynamicObject> = Api::namespaced_with(client.clone(), &namespace, &resource());
    let status = Patch::Merge(json!({"status": {"observedGeneration": generation}}));
    widgets.patch_status(&widget.name_any(), &PatchParams::default(), &status).await?;
    Ok(())
}
