//! A cluster that has answered, and been found safe to put fake nodes into.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tracing::info;

use super::health::counted;
use crate::{
    api::{Api, Connector, Patience, Resource},
    cluster::Cluster,
    context::Context,
    error::{Error, Result},
    kubelet::{self, Behaviour, Kubelet},
    load::{self, Load, Placement, Surroundings},
    names::EMBEDDED_BUILD,
    request::Limits,
    stage::{self, StageFiles, Stages},
    state::{Detail, Observed, State, Tracker},
    template::Stamp,
    watch::Watches,
};

/// The patience of the first request. It must not take minutes to find that a cluster is not there.
const FIRST_CONTACT: Patience = Patience { request_timeout: Duration::from_secs(4), retry_for: Duration::from_secs(2) };
const REAL_NODES_HINT: &str = "--allow-real-nodes goes on, with fake nodes tainted and pods held to them";

/// What a scenario's run stamps on its objects. Other commands have no run id, and use the seed 1.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub run_id: &'a str,
    pub seed: u64,
}

pub(crate) struct Connection {
    context: Context,
    pub connector: Connector,
    limits: Limits,
    /// The client for requests that are not measured.
    pub control: Api,
    default_namespace: String,
    stamp: Stamp,
    /// Someone else runs the cluster.
    is_shared: bool,
    /// The API server's version.
    pub version: String,
    pub tracker: Arc<Tracker>,
    pub watches: Arc<Watches>,
}

impl Connection {
    pub async fn open(
        cluster: &Cluster,
        context: &Context,
        limits: Limits,
        identity: Option<Identity<'_>>,
        allow_real_nodes: bool,
    ) -> Result<Self> {
        limits.check()?;
        let run_id = identity.map(|identity| identity.run_id);
        let seed = identity.map_or(1, |identity| identity.seed);

        info!("connecting to {cluster}");
        for warning in cluster.access().warnings() {
            context.audit.warn(warning);
        }

        let connector = Connector::new(cluster.access()).await?.with_direct(cluster.direct_transport());
        let mut control = connector.shortest_api(1, limits.patience(), &context.background, context).untimed();
        control.patience = FIRST_CONTACT;
        let first_contact = control.warm_up().await;
        let version = first_contact.map_err(|failure| Error::from(failure).at(cannot_reach(cluster)))?;
        control.patience = limits.patience();
        info!(version, "connected");

        // A run times what its watches see, so their connection is on the thread that stamps.
        let watch_api = match identity {
            Some(_) => connector.shortest_api(1, limits.patience(), &context.io, context),
            None => control.clone(),
        };
        let tracker = Arc::new(Tracker::new(State::new(run_id)));
        let watches = Arc::new(Watches::new(watch_api, context.clone(), tracker.clone()));

        let scheduler_name = choose_profile(cluster.other_profiles(), identity.is_some(), context);
        let mut connection = Self {
            context: context.clone(),
            connector,
            limits,
            control,
            default_namespace: cluster.access().default_namespace().to_owned(),
            stamp: Stamp { run_id: run_id.map(str::to_owned), seed, scheduler_name, real_nodes: None },
            is_shared: cluster.is_shared(),
            version,
            tracker,
            watches,
        };

        let real_nodes = connection.find_real_nodes(allow_real_nodes).await?;
        if allow_real_nodes {
            let audit = context.audit.clone();
            connection.stamp.keep_apart_from(real_nodes, move |warning| audit.warn(warning));
            connection.tracker.edit(State::avoid_routed_addresses);
        } else {
            refuse_real_nodes(&real_nodes)?;
        }
        Ok(connection)
    }

    /// The names of the real nodes. A user who may not list nodes gets none if they are allowed, and else an error.
    async fn find_real_nodes(&self, are_allowed: bool) -> Result<HashSet<String>> {
        let table = match self.watches.list(&Resource::nodes(), "", "").await {
            Err(failure) if failure.is(403) && are_allowed => return Ok(HashSet::new()),
            Err(failure) if failure.is(403) => {
                let error = Error::from(failure).at("cannot tell whether the cluster has real nodes");
                return Err(error.hint(REAL_NODES_HINT));
            }
            table => table?,
        };

        Ok(self.tracker.read(|state| {
            let real = state.objects(table).filter(|object| is_real_node(object));
            real.map(|node| node.key.name().to_owned()).collect()
        }))
    }

    /// Opens the connections for measured requests. `namespace` wins over that of templates and of the kubeconfig.
    pub async fn load(&self, namespace: Option<String>, surroundings: Surroundings) -> Result<Arc<Load>> {
        let api = self.connector.shortest_api(
            self.limits.concurrency,
            self.limits.patience(),
            &self.context.io,
            &self.context,
        );
        api.warm_up().await?;

        // Reads and watchers are there to load a server's connections, so they always have their own.
        let connector = self.connector.clone();
        let context = self.context.clone();
        let patience = self.limits.patience();
        let dial = Arc::new(move |concurrency| connector.api(concurrency, patience, &context.reading, &context));

        Ok(Load::new(load::Setup {
            context: self.context.clone(),
            api,
            control: self.control.clone(),
            dial,
            tracker: self.tracker.clone(),
            watches: self.watches.clone(),
            limits: self.limits.clone(),
            stamp: self.stamp.clone(),
            surroundings,
            is_embedded: self.version.ends_with(EMBEDDED_BUILD),
            placement: Placement { forced: namespace, fallback: self.default_namespace.clone() },
        }))
    }

    /// Starts the engine that plays stages. Its connection is opened only by its first request.
    pub async fn stages(&self, load: &Load, files: &StageFiles, has_kubelet: bool) -> Result<Arc<Stages>> {
        let context = &self.context;
        let api = self.connector.shortest_api(stage::CONCURRENCY, self.limits.patience(), &context.background, context);
        if !files.is_empty() {
            api.warm_up().await?;
        }

        let continues_on_error = self.limits.continue_on_error;
        let stages = Stages::start(stage::Setup { shared: load.shared.clone(), api, has_kubelet, continues_on_error });
        stages.add_files(files).await?;
        Ok(stages)
    }

    /// Starts the fake kubelet. Its leases have a connection of their own, so that they never queue behind pods.
    pub async fn kubelet(&self, behaviour: Behaviour, files: &StageFiles) -> Result<Kubelet> {
        info!("starting the fake kubelet");
        let context = &self.context;
        let has_pod_stages = files.have(&Resource::pods());
        if has_pod_stages && behaviour != Behaviour::default() {
            context
                .audit
                .warn("Stages have taken pods over, so the kubelet's times and failures have no effect on them");
        }

        let connect =
            || self.connector.shortest_api(kubelet::CONCURRENCY, self.limits.patience(), &context.background, context);
        let api = connect();
        let lease_api = connect().untimed();
        tokio::try_join!(api.warm_up(), lease_api.warm_up())?;

        let nodes = self.watches.follow(&Resource::nodes()).await?;
        let pods = self.watches.follow(&Resource::pods()).await?;

        let setup = kubelet::Setup {
            context: context.clone(),
            api,
            lease_api,
            tracker: self.tracker.clone(),
            nodes,
            pods,
            run_id: self.stamp.run_id.clone(),
            is_on_shared_cluster: self.is_shared,
            is_beside_real_nodes: self.stamp.real_nodes.is_some(),
            has_node_stages: files.have(&Resource::nodes()),
            has_pod_stages,
            behaviour,
            seed: self.stamp.seed,
        };
        Ok(Kubelet::start(setup).await)
    }
}

/// The `schedulerName` for a run's pods that have none. Where no profile can be chosen for them, the user is told.
fn choose_profile(profiles: &[String], is_run: bool, context: &Context) -> Option<String> {
    match profiles {
        [] => None,
        [only] if is_run => Some(only.clone()),
        _ => {
            let names = profiles.join(" or ");
            context.audit.warn(format!("the scheduler has no default profile, so pods need the schedulerName {names}"));
            None
        }
    }
}

fn cannot_reach(cluster: &Cluster) -> String {
    match cluster.access().proxy_address() {
        Some(proxy) => format!("cannot reach {cluster} through the proxy at {proxy}"),
        None => format!("cannot reach {cluster}"),
    }
}

/// A member of a group is no real node, even if its template leaves the annotation out.
fn is_real_node(object: &Observed) -> bool {
    let Detail::Node(node) = &object.detail else { return false };
    !node.is_fake && object.group.is_none()
}

fn refuse_real_nodes(names: &HashSet<String>) -> Result<()> {
    let Some(example) = names.iter().min() else { return Ok(()) };

    let message = format!("the cluster has real nodes, such as {example}: load could harm what runs there");
    let detail = counted(names.len() as u64, "lacks", "lack") + " the annotation kwok.x-k8s.io/node=fake";
    Err(Error::input(message).detail(detail).hint(REAL_NODES_HINT))
}
