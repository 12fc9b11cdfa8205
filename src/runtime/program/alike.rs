//! Makes sure that all ranks have the same program and the same request, before any of them starts on it.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use rand::RngExt;

use super::{Program, Request, generator};
use crate::runtime::bind::Values;
use crate::runtime::ranks::Ranks;
use crate::support::error::{Error, Result};

/// Hashes text as it is printed, so that a long circuit's is never held.
#[derive(Default)]
struct TextHasher(DefaultHasher);

impl Write for TextHasher {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

fn of_text(text: std::fmt::Arguments<'_>) -> u64 {
    let mut hasher = TextHasher::default();
    // Both ends only ever succeed.
    let _ = hasher.write_fmt(text);
    hasher.0.finish()
}

/// `first` has the fingerprints of rank 0.
fn check_alike<const N: usize>(own: [u64; N], first: [u64; N], complaints: [&str; N]) -> Result<()> {
    (0..N).find(|at| own[*at] != first[*at]).map_or(Ok(()), |at| Err(Error::Value(complaints[at].to_owned())))
}

impl Program {
    pub(super) fn agree_on_program(&mut self, ranks: &Ranks) -> Result<()> {
        let options = self.engine.options();
        let noisy = self
            .model
            .as_ref()
            .map(|model| [false, true].map(|shots| model.applied_to(&self.circuit, shots)));
        let noise = noisy.iter().flatten().flatten().fold(0, |all, it| of_text(format_args!("{all} {it}")));
        let choices =
            (self.precision(), options.optimize, options.method, options.trajectories, options.split);
        let own = [of_text(format_args!("{}", self.circuit)), noise, of_text(format_args!("{choices:?}"))];
        let complaints = [
            "the circuit differs from that of rank 0",
            "the noise model differs from that of rank 0",
            "the precision, the optimisation, the method, the trajectories or the split differ from those of rank 0",
        ];
        check_alike(own, ranks.first(own)?, complaints)?;
        self.fingerprint = of_text(format_args!("{own:?}"));
        self.engine.agree_on_room(ranks.reduce(self.engine.own_room(), u64::min)?);
        self.engine.agree_on_gpus(ranks)?;
        self.engine.pool_warnings()
    }

    /// Gives the seed of rank 0, which all take.
    pub(super) fn agree_on_request(
        &self,
        ranks: &Ranks,
        values: &Values<'_>,
        request: &Request<'_>,
    ) -> Result<u64> {
        let [mut asked, mut numbers] = [(); 2].map(|()| DefaultHasher::new());
        (self.fingerprint, request.cotangent.is_some()).hash(&mut asked);
        request.fingerprint(&mut asked);
        let mut names = Vec::from_iter(values.names());
        names.sort_unstable();
        let arrays = names.iter().filter_map(|name| values.get(name));
        for (shape, data) in arrays.chain(request.cotangent.map(|it| (it.shape(), it.data()))) {
            (shape, bytemuck::cast_slice::<_, u64>(data)).hash(&mut numbers);
        }
        names.hash(&mut numbers);
        let own = [asked.finish(), numbers.finish()];
        let seed = request.seed.map_or_else(|| generator(None).map(|mut it| it.random()), Ok)?;
        let (first, seed, room) =
            ranks.reduce((own, seed, self.engine.own_room()), |a, b| (a.0, a.1, a.2.min(b.2)))?;
        self.engine.agree_on_room(room);
        let complaints = [
            "the call differs from that of rank 0; all ranks must make the same calls, in the same order",
            "the values or the cotangent differ from those of rank 0; all ranks must pass the same",
        ];
        check_alike(own, first, complaints)?;
        ranks.agree().map(|()| seed)
    }
}
