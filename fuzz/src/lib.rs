//! What must hold for any text. The fuzz targets and the seeded mutation test share it.

use qcc::{Circuit, Error, NoiseModel, Result, Source};

/// The text is refused with a message, or gives a circuit whose printed form parses back.
/// Returns whether it was accepted.
pub fn check_circuit(bytes: &[u8]) -> bool {
    let Some(circuit) = accepted(Source::bytes(bytes).and_then(|source| source.parse())) else {
        return false;
    };
    let printed = circuit.to_string();
    let summary =
        |it: &Circuit| (it.qubits(), it.gates(), it.outputs(), it.values().len(), it.registers().len());
    match Circuit::parse(&printed) {
        Ok(again) => assert_eq!(summary(&again), summary(&circuit), "{printed}"),
        // Unrolled text may pass a limit that its source kept to.
        Err(error) => assert!(error.to_string().contains("the limit is"), "{error}\n{printed}"),
    }
    true
}

/// The text is refused with a message or accepted, as an observable and as a constant.
/// Returns whether it was accepted as either.
pub fn check_observable(bytes: &[u8]) -> bool {
    accepted(Source::bytes(bytes)).is_some_and(|source| {
        accepted(source.parse_observable()).is_some() | accepted(source.parse_constant()).is_some()
    })
}

/// The text is refused with a message, or gives a noise model that is applied or refused in its turn.
/// Returns whether it was accepted.
pub fn check_noise_model(bytes: &[u8]) -> bool {
    let Some(model) = accepted(NoiseModel::from_json(&String::from_utf8_lossy(bytes))) else { return false };
    let text = "qubits 2; bits c[1]; h 0; x 1; cx 0, 1; measure 0 -> c; if c { reset 1 }";
    let circuit = Circuit::parse(text).expect("the circuit is valid");
    for noisy in [true, false].into_iter().filter_map(|shots| accepted(model.applied_to(&circuit, shots))) {
        assert_eq!(Circuit::parse(&noisy.to_string()).ok().map(|it| it.channels()), Some(noisy.channels()));
    }
    true
}

fn accepted<T>(result: Result<T>) -> Option<T> {
    let check = |error: &Error| {
        assert!(!matches!(error, Error::Internal(_)) && !error.to_string().is_empty(), "{error}")
    };
    result.inspect_err(check).ok()
}
