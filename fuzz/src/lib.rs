//! What must hold for any text. The fuzz targets and the seeded mutation test share it.

use qcc::{Circuit, Error, Result, Source};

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

fn accepted<T>(result: Result<T>) -> Option<T> {
    let check = |error: &Error| {
        assert!(!matches!(error, Error::Internal(_)) && !error.to_string().is_empty(), "{error}")
    };
    result.inspect_err(check).ok()
}
