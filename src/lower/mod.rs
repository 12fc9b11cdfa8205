pub(crate) mod source;

use crate::circuit::Circuit;
use crate::circuit::observable::Observable;
use crate::error::{Error, Result};

fn circuit(_source: &source::Source) -> Result<Circuit> {
    Err(Error::Circuit("not supported: source text".into()))
}

fn observable(_source: &source::Source) -> Result<Observable> {
    Err(Error::Circuit("not supported: source text".into()))
}

impl std::fmt::Display for Circuit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

fn constant(_source: &source::Source) -> Result<crate::Array> {
    Err(Error::Circuit("not supported: source text".into()))
}
