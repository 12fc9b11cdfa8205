//! Checks of the generator that need no device.
