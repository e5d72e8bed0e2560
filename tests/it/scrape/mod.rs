//! What programs say about themselves: `--scrape`, `scrape`, `--profile` and `--arg`.

mod faults;
mod figures;
mod programs;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use kwok_sim::{Cluster, Report, Scenario, Simulation};
use serde_json::Value;

/// A program with metrics, which a script drives by calling `work(n)`.
struct Exporter {
    url: String,
    work: Arc<AtomicUsize>,
    /// The head of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Exporter {
    /// `answer` gets the work so far and the number of earlier requests. With `None`, the request gets a 500.
    fn start(answer: impl Fn(usize, usize) -> Option<String> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exporter = Self { url, work: Arc::default(), requests: Arc::default() };

        let work = exporter.work.clone();
        let requests = exporter.requests.clone();
        std::thread::spawn(move || {
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                requests.lock().unwrap().push(lines.take_while(|line| !line.is_empty()).collect());

                let body = answer(work.load(Ordering::SeqCst), earlier);
                let status = if body.is_some() { 200 } else { 500 };
                _ = write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{}", body.unwrap_or_default());
            }
        });
        exporter
    }

    fn run(&self, script: &str) -> Report {
        self.try_run(script).unwrap()
    }

    fn try_run(&self, script: &str) -> Result<Report, kwok_sim::Error> {
        let work = self.work.clone();
        let simulation = Simulation::new(Scenario::from_source("test", script))
            .scrape("op", Some(&self.url))
            .function("work", move |amount| {
                Ok(work.fetch_add(amount.as_u64().unwrap() as usize, Ordering::SeqCst).into())
            });
        simulation.start(&Cluster::embedded().unwrap()).unwrap().wait()
    }
}

/// The metrics of a controller that has reconciled so often, each time in 30 ms.
fn controller(started: u64, reconciles: usize) -> String {
    let family = "controller_runtime_reconcile_time_seconds";
    format!(
        "process_start_time_seconds {started}\n\
         # TYPE {family} histogram\n\
         {family}_bucket{{controller=\"app\",le=\"0.01\"}} 0\n\
         {family}_bucket{{controller=\"app\",le=\"0.05\"}} {reconciles}\n\
         {family}_bucket{{controller=\"app\",le=\"+Inf\"}} {reconciles}\n\
         {family}_sum{{controller=\"app\"}} {}\n\
         {family}_count{{controller=\"app\"}} {reconciles}\n",
        reconciles as f64 * 0.03
    )
}

/// Each check, as `ok` or as what it found.
fn findings(report: &Report) -> Vec<String> {
    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    let finding =
        |check: &Value| if check["passed"] == true { "ok" } else { check["found"].as_str().unwrap() }.to_owned();
    json["checks"].as_array().unwrap().iter().map(finding).collect()
}
