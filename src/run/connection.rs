//! A cluster that has answered, and been found safe to put fake nodes into.

use std::{collections::HashSet, sync::Arc, time::Duration};

use crate::{
    api::{Api, Connector, Patience, Resource},
    cluster::Cluster,
    context::Context,
    error::{Error, Result},
    kubelet::{self, Behaviour, Kubelet},
    load::{self, Load, Placement, Surroundings},
    names::EMBEDDED_BUILD,
    request::Limits,
    state::{Detail, Observed, State, Tracker},
    template::Stamp,
    watch::Watches,
};

/// For the first request. A cluster that is not there should not take minutes to say so.
const FIRST_CONTACT: Patience = Patience { request_timeout: Duration::from_secs(4), retry_for: Duration::from_secs(2) };

pub(crate) struct Connection {
    context: Context,
    connector: Connector,
    limits: Limits,
    pub control: Api,
    default_namespace: String,
    stamp: Stamp,
    /// Someone else runs the cluster.
    is_shared: bool,
    pub version: String,
    pub tracker: Arc<Tracker>,
    pub watches: Arc<Watches>,
}

impl Connection {
    /// `run` is the id and seed of a scenario's run. Other commands have none.
    pub async fn open(
        cluster: &Cluster,
        context: &Context,
        limits: Limits,
        run: Option<(&str, u64)>,
        allow_real_nodes: bool,
    ) -> Result<Self> {
        limits.check()?;
        let (run_id, seed) = (run.map(|(id, _)| id), run.map_or(1, |(_, seed)| seed));
        let connector = Connector::new(cluster.access()).await?;
        let mut control = connector.api(1, limits.patience(), &context.background, context);
        control.patience = FIRST_CONTACT;
        let version =
            control.warm_up().await.map_err(|failure| Error::from(failure).at(format!("cannot reach {cluster}")))?;
        control.patience = limits.patience();
        let tracker = Arc::new(Tracker::new(State::new(run_id)));
        // A watch is timed, so its connection is on the thread that stamps.
        let watching =
            run_id.map_or_else(|| control.clone(), |_| connector.api(1, limits.patience(), &context.io, context));
        let watches = Arc::new(Watches::new(watching, context.clone(), tracker.clone()));
        let stamp = Stamp { run_id: run_id.map(str::to_owned), seed, real_nodes: None };
        let default_namespace = cluster.access().default_namespace().to_owned();
        let mut connection = Self {
            context: context.clone(),
            connector,
            limits,
            control,
            default_namespace,
            stamp,
            is_shared: cluster.programs().is_none(),
            version,
            tracker,
            watches,
        };
        connection.stamp.real_nodes = connection.guard(allow_real_nodes).await?.map(Arc::new);
        Ok(connection)
    }

    /// Refuses a cluster with real nodes. Where they are allowed, returns their names.
    async fn guard(&self, allow_real_nodes: bool) -> Result<Option<HashSet<String>>> {
        let hint = "--allow-real-nodes goes on, with fake nodes tainted and pods held to them";
        let table = match self.watches.list(&Resource::nodes(), "", "").await {
            Err(failure) if failure.is(403) && allow_real_nodes => return Ok(Some(HashSet::new())),
            Err(failure) if failure.is(403) => {
                return Err(Error::from(failure).at("cannot tell whether the cluster has real nodes").hint(hint));
            }
            table => table?,
        };
        // A group's node is no real one, even if its template leaves the annotation out.
        let is_real = |object: &&Observed| matches!(&object.detail, Detail::Node(node) if !node.is_fake && object.group.is_none());
        let real: HashSet<String> = self
            .tracker
            .read(|state| state.objects(table).filter(is_real).map(|node| node.key.name().to_owned()).collect());
        match real.iter().min() {
            _ if allow_real_nodes => Ok(Some(real)),
            None => Ok(None),
            Some(example) => Err(Error::input(format!(
                "the cluster has real nodes, such as {example}: load could harm what runs there"
            ))
            .detail(format!("{} lack the annotation kwok.x-k8s.io/node=fake", real.len()))
            .hint(hint)),
        }
    }

    pub async fn load(&self, namespace: Option<String>, surroundings: Surroundings) -> Result<Arc<Load>> {
        let api = self.connector.api(self.limits.concurrency, self.limits.patience(), &self.context.io, &self.context);
        api.warm_up().await?;
        Ok(Load::new(load::Setup {
            context: self.context.clone(),
            api,
            control: self.control.clone(),
            tracker: self.tracker.clone(),
            watches: self.watches.clone(),
            limits: self.limits.clone(),
            stamp: self.stamp.clone(),
            surroundings,
            is_embedded: self.version.ends_with(EMBEDDED_BUILD),
            placement: Placement { forced: namespace, fallback: self.default_namespace.clone() },
        }))
    }

    pub async fn kubelet(&self, behaviour: Behaviour) -> Result<Kubelet> {
        let context = &self.context;
        let [api, lease_api] = [(); 2]
            .map(|()| self.connector.api(kubelet::CONCURRENCY, self.limits.patience(), &context.background, context));
        tokio::try_join!(api.warm_up(), lease_api.warm_up())?;
        let (nodes, pods) =
            (self.watches.follow(&Resource::nodes()).await?, self.watches.follow(&Resource::pods()).await?);
        let setup = kubelet::Setup {
            context: context.clone(),
            api,
            lease_api,
            tracker: self.tracker.clone(),
            nodes,
            pods,
            run_id: self.stamp.run_id.clone(),
            is_on_shared_cluster: self.is_shared,
            behaviour,
            seed: self.stamp.seed,
        };
        Ok(Kubelet::start(setup).await)
    }
}
