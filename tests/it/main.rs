//! The product as its users meet it. Tests that need Kubernetes' own programs are ignored unless
//! asked for; `tests/run` finds the programs and asks.

mod apply;
mod benchmarks;
mod blame;
mod clean;
mod contract;
mod credentials;
mod groups;
mod guest;
mod kubeconfig;
mod kubelet;
mod layers;
mod library;
mod logs;
mod manual;
mod nodegroup;
mod reading;
mod real;
mod real_nodes;
mod refusals;
mod render;
mod reports;
mod run;
mod scale;
mod scenarios;
mod scrape;
mod script;
mod secrets;
mod serve;
mod stages;
mod support;
mod survival;
mod tracebacks;
mod verdicts;
