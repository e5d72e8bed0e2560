//! The cluster breaks, and the objects and counts stay right. Every test here needs kubectl.

mod real_server;
mod watches;
mod writes;

use crate::support::{Fault, Finished, Proxy, Served, run};

const UP_AND_DOWN: &str = r#"
    options { qps = 0, concurrency = 16, request_timeout = 2 }
    scale("node", "n", 3):wait "ready"
    scale("pod", "p", 120):wait "ready"
    scale("pod", "p", 40):wait "gone"
"#;

/// Runs `UP_AND_DOWN` through a proxy with the faults that `choose` picks, and checks the cluster and the counts.
#[track_caller]
fn up_and_down(choose: impl FnMut(&str, usize) -> Option<Fault> + Send + 'static) -> Finished {
    let served = Served::start(&["--kubelet", "off"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, choose);

    let done = run(UP_AND_DOWN, &proxy.flags(&["--keep"])).exits(0);

    let oldest: Vec<String> = (0..40).map(|serial| format!("p-{serial:06}")).collect();
    assert_eq!(served.kubectl.names("pods"), oldest, "the cluster has the wrong pods");
    done.assert_complete("api.create.pods", 120);
    done.assert_complete("pod.ready", 120);
    done.assert_complete("api.delete.pods", 80);
    done.assert_complete("pod.gone", 80);
    done
}
