//! Trains QAOA on an edge list and samples a cut: `cargo run --example qaoa [EDGES.csv]`.
//! The file has a header, then `from,to,weight` on each line. The default is the Petersen graph.

use std::error::Error;

use qcc::{Array, Options, Program, Source, Values};

type Edge = [f64; 3];

pub fn main() -> Result<(), Box<dyn Error>> {
    let text = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read_to_string(path)?,
        None => include_str!("petersen.csv").to_owned(),
    };
    solve(&text).map(drop)
}

/// The expected weight of the cut after training, and the weight of the best one sampled.
pub fn solve(edge_list: &str) -> Result<(f64, f64), Box<dyn Error>> {
    let lines = edge_list.lines().skip(1).filter(|line| !line.trim().is_empty());
    let edges: Vec<Edge> = lines.map(edge).collect::<Result<_, _>>()?;
    let nodes = edges.iter().map(|[from, to, _]| from.max(*to)).fold(0.0, f64::max) + 1.0;
    let source = Source::text(include_str!("qaoa.qcc")).define("n", nodes);
    let source = source.define("edges", Array::new([edges.len(), 3], edges.as_flattened())?);
    let program = Program::new(source.parse()?, &Options::new())?;

    // Start from a slow anneal, and climb.
    let (mut gamma, mut beta) = ([0.2, 0.4, 0.6], [-0.6, -0.4, -0.2]);
    let rate = 0.3 / edges.iter().map(|[_, _, weight]| weight.abs()).sum::<f64>();
    for _ in 0..100 {
        let gradients =
            program.vjp(&Values::new().with("gamma", gamma).with("beta", beta), &Array::from([1.0]))?;
        for (angles, (_, slopes)) in [&mut gamma, &mut beta].into_iter().zip(gradients.iter()) {
            angles.iter_mut().zip(slopes.data()).for_each(|(angle, slope)| *angle += rate * slope);
        }
    }
    let trained = Values::new().with("gamma", gamma).with("beta", beta);
    let expected = program.expect(&trained)?.data()[0];
    println!("gamma = {gamma:.3?}, beta = {beta:.3?}: the expected cut weighs {expected:.3}");

    let cuts = program.sample(&trained, 200, Some(1))?[0]
        .counts()
        .into_keys()
        .map(|bits| (weigh(&edges, &bits), bits));
    let (best, sides) = cuts.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or("nothing was sampled")?;
    println!("the best of 200 shots weighs {best}: {sides}, with node 0 on the right");
    Ok((expected, best))
}

fn edge(line: &str) -> Result<Edge, String> {
    let numbers: Option<Vec<f64>> = line.split(',').map(|cell| cell.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| format!("`{line}` is not from,to,weight"))
}

fn weigh(edges: &[Edge], bits: &str) -> f64 {
    let side = |node: f64| bits.as_bytes()[bits.len() - 1 - node as usize];
    edges.iter().filter(|[from, to, _]| side(*from) != side(*to)).map(|[_, _, weight]| weight).sum()
}
