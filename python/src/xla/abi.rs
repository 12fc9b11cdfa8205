//! The part of XLA's foreign function interface that a handler on the CPU needs. All its unsafe code is here.
//!
//! XLA only ever adds fields at the end of a struct, so each of these has just the first ones.

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

/// The versions whose layout this file has been compared with.
const OLDEST: (c_int, c_int) = (0, 1);
const NEWEST: (c_int, c_int) = (0, 3);

const METADATA: c_int = 1;
const UNKNOWN_ERROR: c_int = 2;
const SCALAR_ATTRIBUTE: c_int = 3;
const U64: c_int = 9;
const F32: c_int = 11;
const F64: c_int = 12;

/// Every struct but a scalar starts with this.
#[repr(C)]
struct Header {
    size: usize,
    extension: *const Extension,
}

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *const Extension,
    /// Only if the kind is `METADATA`.
    metadata: *mut Metadata,
}

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct Version {
    header: Header,
    major: c_int,
    minor: c_int,
}

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    create_error: unsafe extern "C" fn(*mut NewError) -> *mut c_void,
}

#[repr(C)]
struct NewError {
    header: Header,
    message: *const c_char,
    code: c_int,
}

#[repr(C)]
pub struct CallFrame {
    header: Header,
    api: *const Api,
    context: *const c_void,
    stage: c_int,
    operands: Buffers,
    results: Buffers,
    attributes: Attributes,
}

#[repr(C)]
struct Buffers {
    header: Header,
    count: i64,
    kinds: *const c_int,
    each: *const *const Buffer,
}

#[repr(C)]
struct Attributes {
    header: Header,
    count: i64,
    kinds: *const c_int,
    names: *const c_void,
    each: *const *const Scalar,
}

#[repr(C)]
struct Scalar {
    dtype: c_int,
    value: *const c_void,
}

/// A row-major array. Only XLA makes one, so its pointers hold for as long as it is borrowed.
#[repr(C)]
pub struct Buffer {
    header: Header,
    dtype: c_int,
    data: *mut c_void,
    rank: i64,
    shape: *const i64,
}

/// What a call comes with: the number that is its only attribute, its operands and the room for its results.
pub type Work = fn(u64, &[&Buffer], &[&Buffer]) -> Result<(), String>;

/// Answers one call of a handler, and gives XLA's error or null.
///
/// # Safety
///
/// The frame is the one that XLA has passed to that call.
pub unsafe fn handle(frame: *const CallFrame, work: Work) -> *mut c_void {
    // SAFETY: XLA keeps the frame, its table of functions and any extension alive until the handler returns.
    // The oldest version has no table in the frame that asks for the metadata.
    let (frame, api) = unsafe { (&*frame, (*frame).api.as_ref()) };
    let extension = frame.header.extension;
    // SAFETY: As above. An extension of this kind has the metadata, which is there for the handler to fill.
    unsafe {
        if !extension.is_null() && (*extension).kind == METADATA {
            let (major, minor) = api.map_or(OLDEST, |api| NEWEST.min((api.version.major, api.version.minor)));
            let header = Header { size: size_of::<Version>(), extension: ptr::null() };
            (*(*extension).metadata).version = Version { header, major, minor };
            (*(*extension).metadata).traits = 0;
            return ptr::null_mut();
        }
    }
    let answer = || work(frame.attributes.only_number()?, frame.operands.all(), frame.results.all());
    let message = match catch_unwind(AssertUnwindSafe(answer)) {
        Ok(Ok(())) => return ptr::null_mut(),
        Ok(Err(message)) => message,
        Err(_) => "an internal error in qcc".to_owned(),
    };
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    let header = Header { size: size_of::<NewError>(), extension: ptr::null() };
    // SAFETY: A frame with work has the table, and XLA copies the message.
    unsafe {
        ((*frame.api).create_error)(&mut NewError { header, message: message.as_ptr(), code: UNKNOWN_ERROR })
    }
}

/// # Safety
///
/// Unless the count is 0, so many elements start at the pointer, and nothing writes to them meanwhile.
unsafe fn elements<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: The caller's promise. The pointer of an empty list may be null.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

impl Attributes {
    fn only_number(&self) -> Result<u64, String> {
        // SAFETY: The count is checked before the lists are read, and each kind before what it describes.
        unsafe {
            let is_number = self.count == 1 && *self.kinds == SCALAR_ATTRIBUTE && (**self.each).dtype == U64;
            is_number.then(|| (**self.each).value.cast::<u64>().read_unaligned())
        }
        .ok_or_else(|| "qcc's custom call takes one attribute, a 64-bit number".to_owned())
    }
}

impl Buffers {
    fn all(&self) -> &[&Buffer] {
        // SAFETY: Buffers are the only kind of operand and result, and none is null.
        unsafe { elements(self.each.cast(), self.count as usize) }
    }
}

impl Buffer {
    pub fn shape(&self) -> Vec<usize> {
        // SAFETY: The shape has an entry for each axis.
        unsafe { elements(self.shape, self.rank as usize) }.iter().map(|size| *size as usize).collect()
    }

    pub fn count(&self) -> usize {
        self.shape().iter().product()
    }

    /// The numbers of an operand.
    pub fn read(&self) -> Result<Vec<f64>, String> {
        let count = self.count();
        // SAFETY: The data has this type and fills the shape, and an operand does not change during the call.
        match self.dtype {
            F32 => Ok(unsafe { elements::<f32>(self.data.cast(), count) }
                .iter()
                .map(|it| f64::from(*it))
                .collect()),
            F64 => Ok(unsafe { elements(self.data.cast(), count) }.to_vec()),
            _ => Err("qcc's custom call takes only float32 and float64".to_owned()),
        }
    }

    /// Fills a result.
    pub fn write(&self, numbers: impl ExactSizeIterator<Item = f64>) -> Result<(), String> {
        let count = self.count();
        if numbers.len() != count || ![F32, F64].contains(&self.dtype) {
            return Err(format!(
                "qcc has {} floats for a result of the shape {:?}",
                numbers.len(),
                self.shape()
            ));
        }
        for (at, number) in (0..count).zip(numbers) {
            // SAFETY: The place is within the shape, the type is the buffer's, and only this call has the result.
            unsafe {
                match self.dtype {
                    F32 => self.data.cast::<f32>().add(at).write(number as f32),
                    _ => self.data.cast::<f64>().add(at).write(number),
                }
            }
        }
        Ok(())
    }
}
