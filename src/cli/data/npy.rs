//! NumPy's `.npy` format.

use std::io::{self, Write};

use npyz::{
    AutoSerialize, DType, NpyFile, NpyHeader, NpyWriter, Order, TypeChar, WriteOptions, WriterBuilder,
};

use super::{DataProblem, check_room, new_array, subscripts};
use crate::Array;
use crate::text::unravel;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

const RECORDS: &str = "the array holds records; save its numbers as a plain array";

pub(super) fn parse(bytes: &[u8]) -> Result<Array, DataProblem> {
    screen_header(bytes)?;
    let mut body = bytes;
    let header = NpyHeader::from_reader(&mut body).map_err(|_| "the .npy header is damaged")?;
    let DType::Plain(element) = header.dtype() else { return Err(RECORDS.into()) };
    let kind = (element.type_char(), element.size_field());
    let read: fn(NpyFile<&[u8]>) -> io::Result<Vec<f64>> = match kind {
        (TypeChar::Float, 2) => |file| elements(file, npyz::half::f16::to_f64),
        (TypeChar::Float, 4) => |file| elements(file, |x: f32| x.into()),
        (TypeChar::Float, 8) => |file| elements(file, |x: f64| x),
        (TypeChar::Int, 1) => |file| elements(file, |x: i8| x.into()),
        (TypeChar::Int, 2) => |file| elements(file, |x: i16| x.into()),
        (TypeChar::Int, 4) => |file| elements(file, |x: i32| x.into()),
        (TypeChar::Int, 8) => |file| elements(file, |x: i64| x as f64),
        (TypeChar::Uint, 1) => |file| elements(file, |x: u8| x.into()),
        (TypeChar::Uint, 2) => |file| elements(file, |x: u16| x.into()),
        (TypeChar::Uint, 4) => |file| elements(file, |x: u32| x.into()),
        (TypeChar::Uint, 8) => |file| elements(file, |x: u64| x as f64),
        (TypeChar::Bool, 1) => |file| elements(file, |x: bool| x.into()),
        (TypeChar::Float, 16) if element.endianness() == npyz::Endianness::Little => long_doubles,
        (TypeChar::Complex, _) => return Err("the array is complex, and values are real".into()),
        _ => return Err(format!("the array's type is `{element}`; convert it with .astype(float)")),
    };
    let expected = u128::from(header.len()) * u128::from(kind.1);
    if expected != body.len() as u128 {
        return Err(format!("the header promises {expected} bytes of data, but {} follow it", body.len()));
    }
    if header.len() == 0 {
        return Err("the array is empty".into());
    }
    let copies = if header.order() == Order::Fortran { 2 } else { 1 };
    check_room(copies * size_of::<f64>() * header.len() as usize)?;
    let shape: Vec<usize> = header.shape().iter().map(|axis| *axis as usize).collect();
    let mut data = read(NpyFile::with_header(header.clone(), body)).map_err(|error| error.to_string())?;
    if header.order() == Order::Fortran {
        let stored_at = |index: Vec<usize>| -> usize {
            index.iter().zip(header.strides()).map(|(place, stride)| place * *stride as usize).sum()
        };
        data = (0..data.len()).map(|flat| data[stored_at(unravel(flat, &shape))]).collect();
    }
    match data.iter().position(|x| !x.is_finite()) {
        Some(flat) => Err(format!("the element{} is {}", at(&unravel(flat, &shape)), data[flat])),
        None => new_array(shape, data),
    }
}

/// Refuses the headers that the parser would trust too far: huge, deeply nested, or with a shape that overflows.
fn screen_header(bytes: &[u8]) -> Result<(), DataProblem> {
    let damaged = || "the .npy header is damaged".to_owned();
    let (length, rest) = match *bytes.get(MAGIC.len()..).unwrap_or_default() {
        [1, _, a, b, ref rest @ ..] => (usize::from(u16::from_le_bytes([a, b])), rest),
        [2 | 3, _, a, b, 0, 0, ref rest @ ..] => (usize::from(u16::from_le_bytes([a, b])), rest),
        _ => return Err(damaged()),
    };
    let text = String::from_utf8_lossy(rest.get(..length).ok_or_else(damaged)?);
    if text.matches(['(', '[', '{']).count() > 2 {
        return Err(RECORDS.into());
    }
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .try_fold(1u64, |product, word| product.checked_mul(word.parse::<u64>().ok()?.max(2)))
        .map(drop)
        .ok_or_else(damaged)
}

fn elements<T: npyz::Deserialize>(file: NpyFile<&[u8]>, widen: impl Fn(T) -> f64) -> io::Result<Vec<f64>> {
    let mut numbers = Vec::with_capacity(file.len() as usize);
    for element in file.data().map_err(io::Error::other)? {
        numbers.push(widen(element?));
    }
    Ok(numbers)
}

/// `longdouble` is x87's 80 bits on x86 and IEEE's 128 elsewhere, and the file does not say which. An x87
/// number shows its leading 1, so the array is x87's if that bit agrees with the exponent throughout.
/// Where both fit, this machine's layout is taken, as NumPy does.
fn long_doubles(file: NpyFile<&[u8]>) -> io::Result<Vec<f64>> {
    const BIAS: i32 = 16383;
    let words = file.into_inner().as_chunks().0.iter().map(|bytes| u128::from_le_bytes(*bytes));
    let x87 = |word: u128| (word >> 79 & 1, (word >> 64 & 0x7fff) as i32, word as u64);
    let quad = |word: u128| (word >> 127, (word >> 112 & 0x7fff) as i32, (word >> 49) as u64 | 1 << 63);
    let fits_x87 = words.clone().map(x87).all(|(_, exponent, digits)| match exponent {
        0 => digits == 0,
        _ => digits >> 63 == 1 && (exponent - BIAS).abs() < 1000,
    });
    let fits_quad = words.clone().all(|word| word << 1 == 0 || (quad(word).1 - BIAS).abs() < 1000);
    let value = |(sign, exponent, digits): (u128, i32, u64)| {
        (1.0 - 2.0 * sign as f64) * (digits as f64 / 2f64.powi(63)) * 2f64.powi(exponent - BIAS)
    };
    match (fits_x87, fits_quad) {
        (true, _) if !fits_quad || cfg!(target_arch = "x86_64") => Ok(words.map(x87).map(value).collect()),
        (_, true) => Ok(words.map(quad).map(value).collect()),
        _ => {
            Err(io::Error::other("the layout of its long doubles is unclear; convert it with .astype(float)"))
        }
    }
}

fn at(index: &[usize]) -> String {
    if index.is_empty() { String::new() } else { format!(" at {}", subscripts(index)) }
}

/// Writes a row-major array that comes in pieces.
pub(crate) struct NpyPieces<'a, T: AutoSerialize> {
    /// Until the first piece, which brings the shape.
    file: Option<&'a mut dyn Write>,
    writer: Option<NpyWriter<T, io::BufWriter<&'a mut dyn Write>>>,
}

impl<'a, T: AutoSerialize> NpyPieces<'a, T> {
    pub fn new(file: &'a mut dyn Write) -> Self {
        Self { file: Some(file), writer: None }
    }

    /// `proceed` is asked now and then, and its error stops the writing.
    pub fn add(
        &mut self,
        shape: &[usize],
        data: &[T],
        proceed: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(file) = self.file.take() {
            let shape: Vec<u64> = shape.iter().map(|axis| *axis as u64).collect();
            let file = io::BufWriter::with_capacity(1 << 20, file);
            self.writer = Some(WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?);
        }
        let Some(writer) = &mut self.writer else {
            return Err(io::Error::other("its header could not be written"));
        };
        for chunk in data.chunks(1 << 20) {
            proceed()?;
            chunk.iter().try_for_each(|element| writer.push(element))?;
        }
        Ok(())
    }

    /// Fails unless the pieces have filled the shape.
    pub fn finish(self) -> io::Result<()> {
        self.writer.ok_or_else(|| io::Error::other("there was nothing to write"))?.finish()
    }
}
