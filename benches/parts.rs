//! Rendering, scheduling, watch decoding and the store: `cargo bench --features benchmarks`.

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (_inside, mut criterion) = (runtime.enter(), criterion::Criterion::default().configure_from_args());
    for (name, mut turn) in kwok_sim::benchmarks::all() {
        criterion.bench_function(name, |bencher| bencher.iter(&mut turn));
    }
    criterion.final_summary();
    Ok(())
}
