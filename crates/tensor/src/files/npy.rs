//! NumPy's `.npy` format: a Python dictionary literal, then the elements.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{FileError, describe_io};
use crate::{DType, Tensor, Text, element_count};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

const TYPE_CODES: &[(&str, DType)] = &[
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

/// Reads the array that `numpy.save` wrote.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor, FileError> {
    let path = path.as_ref();
    let tensor = File::open(path).map_err(describe_io).and_then(decode);
    tensor.map_err(|cause| FileError::new("read", path, cause))
}

/// The buffer grows with what arrives, so a false length costs nothing.
fn read_up_to(source: &mut impl Read, length: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take(length as u64).read_to_end(&mut bytes).map_err(describe_io)?;
    Ok(bytes)
}

fn read_part(source: &mut impl Read, length: usize, part: &str) -> Result<Vec<u8>, String> {
    let bytes = read_up_to(source, length)?;
    match bytes.len() {
        found if found < length => {
            Err(format!("it is truncated: {part} takes {length} bytes, but only {found} are there"))
        }
        _ => Ok(bytes),
    }
}

struct Header {
    descr: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(source: &mut impl Read) -> Result<Header, String> {
        const LONGEST: usize = 1 << 20;
        match &read_up_to(source, MAGIC.len())?[..] {
            MAGIC => {}
            [] => return Err("it is empty".into()),
            [b'P', b'K', ..] => return Err("it is a zip or .npz archive, not one array".into()),
            _ => return Err("it is not a NumPy .npy file".into()),
        }
        let width = match read_part(source, 2, "the version")?[0] {
            1 => 2,
            2 | 3 => 4,
            other => return Err(format!("version {other} of the .npy format is not supported")),
        };
        let length = read_part(source, width, "the header's length")?;
        let length = length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        if length > LONGEST {
            return Err(format!("its header of {length} bytes is too large"));
        }
        let text = read_part(source, length, "the header")?;
        Self::parse(&String::from_utf8_lossy(&text)).ok_or_else(|| "its header is malformed".into())
    }

    fn parse(text: &str) -> Option<Header> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        let entry = |key: &str| Some(text.split_once(&format!("'{key}':"))?.1);
        let descr = match entry("descr")? {
            fields if fields.starts_with('[') => "structured",
            quoted => quoted.strip_prefix('\'')?.split_once('\'')?.0,
        };
        let fortran_order = match entry("fortran_order")? {
            rest if rest.starts_with("True") => true,
            rest if rest.starts_with("False") => false,
            _ => return None,
        };
        let sizes = entry("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
        // Python 2 wrote long integers with an L.
        let shape = sizes.map(|size| size.trim_end_matches('L').parse().ok());
        Some(Header {
            descr: descr.to_owned(),
            fortran_order,
            shape: shape.collect::<Option<_>>()?,
        })
    }
}

/// The element type, the bytes of one element, and the bytes of each number within it.
fn layout(code: &str) -> Result<(DType, usize, usize), String> {
    let known = TYPE_CODES.iter().find(|(known, _)| *known == code).map(|&(_, dtype)| dtype);
    if let Some((dtype, size)) = known.and_then(|dtype| Some((dtype, dtype.byte_len(1)?))) {
        return Ok((dtype, size, if code.starts_with('c') { size / 2 } else { size }));
    }
    if code.starts_with('O') {
        return Err("object arrays hold pickled Python objects, and are not read; \
                    convert with astype(str) or to a numeric type"
            .into());
    }
    let text = [('U', 4), ('S', 1)].into_iter().find_map(|(kind, unit)| {
        let length: usize = code.strip_prefix(kind)?.parse().ok().filter(|&length| length > 0)?;
        Some((DType::String, length.checked_mul(unit)?, unit))
    });
    text.ok_or_else(|| format!("its element type {code:?} has no counterpart in ONNX"))
}

pub(super) fn decode(mut source: impl Read) -> Result<Tensor, String> {
    let Header { descr, fortran_order, shape } = Header::read(&mut source)?;
    let (dtype, size, unit) = layout(descr.trim_start_matches(['<', '>', '|', '=']))?;
    let length = element_count(&shape).and_then(|count| count.checked_mul(size));
    let length = length.ok_or_else(|| format!("the shape {shape:?} is too large"))?;
    let mut data = read_part(&mut source, length, &format!("the data of shape {shape:?}"))?;
    // Reaching the end also makes an archive verify its checksum.
    if !read_up_to(&mut source, 1)?.is_empty() {
        return Err(format!("it is too long: more data follows the array of shape {shape:?}"));
    }
    if descr.starts_with('>') {
        data.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
    }
    if fortran_order {
        data = to_row_major(&data, &shape, size);
    }
    let tensor = if dtype == DType::String {
        let strings = data.chunks_exact(size).map(|padded| decode_string(padded, unit));
        Tensor::new(&shape, strings.collect::<Result<_, _>>()?)
    } else {
        Tensor::from_bytes(dtype, &shape, data)
    };
    tensor.map_err(|error| error.to_string())
}

fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let mut result = Vec::with_capacity(data.len());
    for mut position in 0..data.len() / size {
        let mut source = 0;
        for &length in shape.iter().rev() {
            source = source * length + position % length;
            position /= length;
        }
        result.extend_from_slice(&data[source * size..][..size]);
    }
    result
}

fn decode_string(padded: &[u8], unit: usize) -> Result<Text, String> {
    let used = padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let used = &padded[..used.next_multiple_of(unit)];
    if unit == 1 {
        return Ok(used.to_vec());
    }
    let points = used.as_chunks().0.iter().map(|&point| char::from_u32(u32::from_le_bytes(point)));
    let text: Option<String> = points.collect();
    text.map(String::into_bytes).ok_or_else(|| "a string holds invalid Unicode".into())
}

/// The header of a tensor's file, and its elements as they are to follow.
pub(super) fn encode(tensor: &Tensor) -> Result<(Vec<u8>, Tensor), String> {
    let code = TYPE_CODES.iter().find(|&&(_, dtype)| dtype == tensor.dtype());
    let (descr, data) = match (code, tensor.as_slice::<Text>()) {
        (Some((code, _)), _) => {
            let order = if tensor.dtype().bits() == Some(8) { '|' } else { '<' };
            (format!("{order}{code}"), tensor.clone())
        }
        (None, Ok(strings)) => encode_strings(strings),
        _ => return Err(format!("NumPy has no {} type", tensor.dtype())),
    };
    let shape: String = tensor.shape().iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    let preamble = MAGIC.len() + 4;
    let width = (preamble + text.len() + 1).next_multiple_of(64) - preamble - 1;
    let length = u16::try_from(width + 1).map_err(|_| "it has too many axes")?;
    let text = format!("{text:width$}\n");
    Ok(([MAGIC, &[1, 0], &length.to_le_bytes(), text.as_bytes()].concat(), data))
}

/// As Unicode if all strings are UTF-8, and otherwise as bytes.
fn encode_strings(strings: &[Text]) -> (String, Tensor) {
    let widen = |text: &str| text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    let wide: Option<Vec<Text>> =
        strings.iter().map(|s| str::from_utf8(s).ok().map(widen)).collect();
    let (kind, unit, items) = wide.as_deref().map_or(("|S", 1, strings), |wide| ("<U", 4, wide));
    let size = items.iter().map(Vec::len).fold(unit, usize::max);
    let mut data = vec![0u8; items.len() * size];
    for (slot, item) in data.chunks_exact_mut(size).zip(items) {
        slot[..item.len()].copy_from_slice(item);
    }
    (format!("{kind}{}", size / unit), Tensor::vector(data))
}
