//! A fault on one rank is the same error on all, and leaves them in step.

use super::{RING, cpu, on_ranks};
use crate::{Circuit, Error, Options, Precision, Program, Ranks, Request, Result, Source, Split, Values};

fn ring(qubits: u8, options: Options, ranks: &Ranks) -> Result<Program> {
    Program::new(
        Source::text(RING).define("n", f64::from(qubits)).parse()?,
        &options.threads(1).ranks(ranks.clone()),
    )
}

/// `fault` is given whether this rank is the odd one.
fn assert_all_fail(part: &str, fault: impl Fn(&Ranks, bool) -> Result<()> + Sync) {
    let messages = on_ranks(4, |ranks| {
        let message = fault(&ranks, ranks.rank() == 2).unwrap_err().to_string();
        let outputs = ring(5, cpu(), &ranks).unwrap().expect(&Values::new().with("t", 0.0)).unwrap();
        assert!((outputs.data()[0] - 1.0).abs() < 1e-6);
        message
    });
    assert!(messages.iter().all(|message| *message == messages[0] && message.contains(part)), "{messages:?}");
}

#[test]
fn ranks_that_differ_are_refused() {
    assert_all_fail("on rank 2: the circuit differs", |ranks, is_odd| {
        ring(5 + u8::from(is_odd), cpu(), ranks).map(drop)
    });
    assert_all_fail("on rank 2: the precision", |ranks, is_odd| {
        ring(5, cpu().precision(if is_odd { Precision::F64 } else { Precision::F32 }), ranks).map(drop)
    });
    assert_all_fail("on rank 2: the values", |ranks, is_odd| {
        ring(5, cpu(), ranks)?.expect(&Values::new().with("t", f64::from(is_odd))).map(drop)
    });
    assert_all_fail("on rank 2: the call differs", |ranks, is_odd| {
        ring(5, cpu(), ranks)?.top(&Values::new().with("t", 0.1), 1 + usize::from(is_odd)).map(drop)
    });
    assert_all_fail("out of step", |ranks, is_odd| {
        let program = ring(5, cpu(), ranks)?;
        if is_odd {
            ring(5, cpu(), ranks).map(drop)
        } else {
            program.expect(&Values::new().with("t", 0.1)).map(drop)
        }
    });
}

#[test]
fn an_error_on_one_rank_reaches_the_others_wherever_they_are() {
    assert_all_fail("on rank 2: `cuda` is not a device", |ranks, is_odd| {
        ring(5, if is_odd { cpu().device("cuda") } else { cpu() }, ranks).map(drop)
    });
    assert_all_fail("on rank 2: ", |ranks, is_odd| {
        ranks
            .together(|| {
                Circuit::parse(if is_odd { "qubits" } else { "qubits 1" }).and_then(|_| ring(5, cpu(), ranks))
            })
            .map(drop)
    });
    assert_all_fail("on rank 0: the disk is full", |ranks, _| {
        let full = |_: &[usize], _: &_| Err(Error::Io("the disk is full".to_owned()));
        ring(13, cpu(), ranks)?.run(&Values::new().with("t", 0.1), &Request::new().state_to(&full)).map(drop)
    });
}

#[test]
fn a_rank_that_is_stopped_stops_the_others_in_the_middle_of_their_work() {
    for split in [Split::State, Split::Batch] {
        assert_all_fail("interrupted", |ranks, is_odd| {
            let hook = |done: f64| {
                assert!(done < 0.5);
                !is_odd
            };
            let values = Values::new().with("t", vec![0.3; 20_000]);
            ring(16, cpu().split(split), ranks)?
                .run(&values, &Request::new().outputs().progress(&hook))
                .map(drop)
        });
    }
}

#[test]
fn a_state_that_fits_on_no_rank_is_refused_by_all() {
    assert_all_fail("each of the 4 parts of a state of 44 qubits needs 32", |ranks, _| {
        let circuit = Circuit::parse("qubits 44; h 0; for i in 1..44 { cry(0.3) i - 1, i }; expect X(43)")?;
        Program::new(circuit, &cpu().ranks(ranks.clone()))?.top(&Values::new(), 1).map(drop)
    });
}

#[test]
fn ranks_beyond_a_power_of_two_are_told_that_they_hold_nothing() {
    for warnings in on_ranks(6, |ranks| {
        let program = ring(6, cpu(), &ranks).unwrap();
        program.expect(&Values::new().with("t", 0.1)).unwrap();
        program.take_warnings()
    }) {
        assert!(warnings.len() == 1 && warnings[0].contains("only 4 of the 6 ranks"), "{warnings:?}");
    }
}
