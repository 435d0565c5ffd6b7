//! A ZIP file as PyTorch writes it: everything under one folder, and the weights not compressed.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use bytes::Bytes;
use onnxsmith_ambient::limits::INFLATION;
use zip::{CompressionMethod, ZipArchive};

const ALWAYS_INFLATED: u64 = 64 << 20;

pub(super) struct Archive {
    file: Bytes,
    zip: ZipArchive<Cursor<Bytes>>,
    /// Each entry's number, by its path within the folder.
    entries: HashMap<String, usize>,
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("the archive is truncated or damaged ({error})")
}

impl Archive {
    pub(super) fn open(file: Bytes) -> Result<Archive, String> {
        let mut zip = ZipArchive::new(Cursor::new(file.clone())).map_err(damaged)?;
        let mut names = Vec::new();
        for index in 0..zip.len() {
            names.push(
                String::from_utf8_lossy(zip.by_index_raw(index).map_err(damaged)?.name_raw())
                    .into_owned(),
            );
        }
        let has_folder = names.iter().all(|name| name.contains('/'));
        let inner = |name: &str| {
            name.split_once('/').filter(|_| has_folder).map_or(name, |it| it.1).to_owned()
        };
        let entries = names.iter().enumerate().map(|(index, name)| (inner(name), index)).collect();
        Ok(Archive { file, zip, entries })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// What is stored plainly is not copied.
    pub(super) fn read(&self, name: &str) -> Result<Bytes, String> {
        let index = *self.entries.get(name).ok_or_else(|| format!("the archive has no {name}"))?;
        let mut zip = self.zip.clone();
        let entry = zip.by_index(index).map_err(damaged)?;
        let (size, packed) = (entry.size(), entry.compressed_size());
        if let (CompressionMethod::Stored, Some(start)) = (entry.compression(), entry.data_start())
        {
            let end = start.checked_add(size).filter(|&end| end <= self.file.len() as u64);
            return Ok(self.file.slice(start as usize..end.ok_or_else(|| damaged(name))? as usize));
        }
        let most = packed.min(self.file.len() as u64).saturating_mul(INFLATION.get() as u64);
        if size > ALWAYS_INFLATED.max(most) {
            return Err(format!("{name} unpacks to {size} bytes, over {INFLATION}"));
        }
        let mut bytes = Vec::new();
        entry.take(size).read_to_end(&mut bytes).map_err(damaged)?;
        Ok(bytes.into())
    }

    pub(super) fn check_byte_order(&self) -> Result<(), String> {
        match self.read("byteorder") {
            Ok(order) if order.starts_with(b"big") => {
                Err("it was written on a big-endian machine".to_owned())
            }
            _ => Ok(()),
        }
    }
}
