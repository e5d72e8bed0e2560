//! The product as its users meet it. Tests that need Kubernetes' own programs are ignored unless
//! asked for; `tests/run` finds the programs and asks.

mod contract;
mod kubeconfig;
mod real;
mod render;
mod run;
mod scale;
mod script;
mod serve;
mod support;
