//! The builder makes what source text makes.

use qcc::{Block, Builder, Expr, Integer, Result};

use super::parse;

#[test]
fn calls_match_statements() -> Result<()> {
    let mut builder = Builder::new(3)?;
    let (x, w) = (builder.input("x", &[2])?, builder.param("w", &[])?);
    let (c, hidden) = (builder.register("x", 2)?, builder.variable(1)?);
    builder.prepare(&x, &[], &[2])?;
    builder.begin(Block::NegControl(0))?;
    builder.begin(Block::Inverse)?;
    builder.gate("ry", &[Expr::call("sin", &w)? * &x[1] + 1.0], &[1])?;
    builder.evolve(&0.5.into(), "XIZ", &[2, 0, 1])?;
    builder.end()?;
    builder.end()?;
    builder.measure(0, c.start)?;
    builder.assign(&[hidden.start, c.start], &2.into())?;
    builder.begin(Block::If(Integer::bits(&[1, 0]).apply("%", 2)?))?;
    builder.reset(1)?;
    builder.otherwise()?;
    builder.gate("x", &[], &[1])?;
    builder.end()?;
    builder.probs(&[1])?;
    let text = "qubits 3; input x[2]; param w; bits x_[2]; var v
        prepare(x) 2
        negctrl @ inv @ { ry(sin(w) * x[1] + 1) 1; evolve(0.5) X(2) * Z(1) } 0
        measure 0 -> x_[0]
        let both = [v, x_[0]]; both = 2
        if remainder(x_[[1, 0]], 2) { reset 1 } else { x 1 }
        probs 1";
    let printed = builder.finish()?.to_string();
    assert_eq!(printed, parse(text).to_string());
    assert_eq!(parse(&printed).to_string(), printed);
    Ok(())
}

#[test]
fn wrong_calls_are_errors() -> Result<()> {
    let (mut builder, foreign) = (Builder::new(2)?, Builder::new(1)?.input("x", &[])?);
    for (result, cause) in [
        (builder.gate("cz", &[], &[0, 0]), "given twice"),
        (builder.gate("h", &[], &[2]), "out of range"),
        (builder.gate("swp", &[], &[0, 1]), "did you mean `swap`"),
        (builder.gate("rx", &[], &[0]), "takes 1 angle"),
        (builder.gate("rx", &[f64::NAN.into()], &[0]), "finite"),
        (builder.gate("rx", &foreign, &[0]), "another builder"),
        (builder.measure(0, 0), "out of range"),
        (builder.end(), "no block"),
    ] {
        assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
    }
    builder.begin(Block::Inverse)?;
    assert!(builder.reset(0).is_err() && builder.finish().is_err());
    Ok(())
}
