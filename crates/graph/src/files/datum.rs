//! Files that hold a `SequenceProto`, a `MapProto` or an `OptionalProto`, as in ONNX's tests.

use std::path::Path;

use bytes::Bytes;
use onnxsmith_ambient::limits;
use onnxsmith_tensor::{DType, Datum, Tensor, Text};

use super::external::WeightFiles;
use super::read::{read_file, read_tensor};
use super::{ReadError, encode_tensor};
use crate::Extra;
use crate::proto::elements;
use crate::proto::message::Message;

/// Which message a file holds. Nothing in the file says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatumKind {
    // A sequence or an optional states the kind of its items by these numbers.
    Tensor = 1,
    Sequence = 3,
    Map = 4,
    Optional = 5,
}

const NAME: u32 = 1;
const ITEM_KIND: u32 = 2;
const KEY_TYPE: u32 = 2;
const INTEGER_KEYS: u32 = 3;
const STRING_KEYS: u32 = 4;
const MAP_VALUES: u32 = 5;

impl DatumKind {
    const ALL: [DatumKind; 4] = [Self::Tensor, Self::Sequence, Self::Map, Self::Optional];

    fn of(datum: &Datum) -> DatumKind {
        match datum {
            Datum::Tensor(_) => Self::Tensor,
            Datum::Sequence(_) => Self::Sequence,
            Datum::Map { .. } => Self::Map,
            _ => Self::Optional,
        }
    }

    /// The field in which a sequence or an optional holds items of this kind.
    fn field(self) -> u32 {
        self as u32 + 2
    }
}

pub fn read_datum(path: impl AsRef<Path>, kind: DatumKind) -> Result<Datum, ReadError> {
    let path = path.as_ref();
    match kind {
        DatumKind::Tensor => Ok(read_tensor(path)?.1.into()),
        _ => read_file(path, |file| decode(file, kind, &WeightFiles::beside(path), 0)),
    }
}

fn decode(
    bytes: &Bytes,
    kind: DatumKind,
    files: &WeightFiles,
    depth: usize,
) -> Result<Datum, String> {
    let mistaken = || format!("it is not the {kind:?}Proto that the model's input calls for");
    let fields =
        Extra::open([bytes]).ok().filter(|_| depth < limits::NESTING.get()).ok_or_else(mistaken)?;
    // A TensorProto has its sizes where the others have their name.
    if kind != DatumKind::Tensor && (fields.int(NAME).is_some() || fields.has(8) || fields.has(9)) {
        return Err(mistaken());
    }
    let items = || {
        let items = DatumKind::ALL
            .into_iter()
            .flat_map(|kind| fields.list(kind.field()).map(move |item| (item, kind)));
        items.map(|(item, kind)| decode(item, kind, files, depth + 1))
    };
    match kind {
        DatumKind::Tensor => Ok(elements::decode(&fields, files)?.into()),
        DatumKind::Sequence => items().collect(),
        DatumKind::Optional => items().last().unwrap_or(Ok(Datum::Absent)),
        DatumKind::Map => {
            let keys = match fields.int(KEY_TYPE).and_then(DType::from_code).ok_or_else(mistaken)? {
                DType::String => {
                    Tensor::vector(fields.list(STRING_KEYS).map(|key| key.to_vec()).collect())
                }
                dtype => {
                    let keys = Tensor::vector(fields.ints(INTEGER_KEYS).map_err(|_| mistaken())?);
                    keys.cast(dtype).map_err(|error| error.to_string())?
                }
            };
            let values = fields.bytes(MAP_VALUES).ok_or_else(mistaken)?;
            let values = decode(values, DatumKind::Sequence, files, depth + 1)?;
            let values = joined(&values.tensors()).filter(|values| values.len() == keys.len());
            let values = values.ok_or("a map needs one number or string for each key")?;
            Ok(Datum::Map { keys, values })
        }
    }
}

/// Tensors of one element and of one type, as a list.
fn joined(values: &[&Tensor]) -> Option<Tensor> {
    let dtype = values.first().map_or(DType::F32, |first| first.dtype());
    values.iter().all(|value| value.len() == 1 && value.dtype() == dtype).then_some(())?;
    if dtype == DType::String {
        let texts = values.iter().map(|value| Some(value.as_slice::<Text>().ok()?[0].clone()));
        return Some(Tensor::vector(texts.collect::<Option<_>>()?));
    }
    let bytes: Vec<u8> =
        values.iter().flat_map(|value| value.bytes().unwrap_or_default()).copied().collect();
    Tensor::from_bytes(dtype, &[values.len()], bytes).ok()
}

fn scalars(list: &Tensor) -> Vec<Tensor> {
    if let Ok(texts) = list.as_slice::<Text>() {
        return texts.iter().cloned().map(Tensor::scalar).collect();
    }
    let elements = list.bytes().unwrap_or_default().chunks(list.dtype().byte_len(1).unwrap_or(1));
    elements
        .filter_map(|bytes| Tensor::from_bytes(list.dtype(), &[], bytes.to_vec()).ok())
        .collect()
}

/// The message for a value of a port whose type is of this kind.
pub fn encode_datum(name: &str, datum: &Datum, kind: DatumKind) -> Vec<u8> {
    let mut message = Message::default();
    message.name(NAME, name);
    let items = match datum {
        Datum::Absent => &[],
        _ if kind == DatumKind::Optional => std::slice::from_ref(datum),
        Datum::Tensor(tensor) => return encode_tensor(name, tensor),
        Datum::Sequence(items) => items,
        Datum::Map { keys, values } => {
            message.int(KEY_TYPE, keys.dtype().code().into());
            match keys.as_slice::<Text>() {
                Ok(texts) => texts.iter().for_each(|key| message.bytes(STRING_KEYS, key)),
                Err(_) => keys
                    .to_vec()
                    .unwrap_or_default()
                    .into_iter()
                    .for_each(|key| message.int(INTEGER_KEYS, key)),
            }
            let values = scalars(values).into_iter().collect();
            message.bytes(MAP_VALUES, &encode_datum("", &values, DatumKind::Sequence));
            return message.finish().to_vec();
        }
        _ => &[],
    };
    let item_kind = items.first().map_or(DatumKind::Tensor, DatumKind::of);
    message.int(ITEM_KIND, if *datum == Datum::Absent { 0 } else { item_kind as i64 });
    for item in items {
        message.bytes(item_kind.field(), &encode_datum("", item, item_kind));
    }
    message.finish().to_vec()
}
