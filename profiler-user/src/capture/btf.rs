//! Reads the offsets of structure members from the kernel's BTF. aya keeps members private.

use std::fs;

use anyhow::{Context as _, Result, ensure};
use profd_common::layout::{ABSENT, KernelLayout};

use crate::text::until_nul;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// Typedef, volatile, const, restrict and type tag.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];

pub fn kernel_layout(bytes: &[u8]) -> Result<KernelLayout> {
    let btf = Btf::parse(bytes)
        .with_context(|| format!("{BTF_PATH} is in a form that this profd cannot read"))?;
    KernelLayout::resolve(|path| {
        let offset = btf.offset(path.trim_end_matches('?'));
        ensure!(
            offset.is_some() || path.ends_with('?'),
            "this kernel has no {path}: it needs a newer profd"
        );
        Ok(offset.unwrap_or(ABSENT))
    })
}

pub fn read() -> Result<Vec<u8>> {
    fs::read(BTF_PATH).with_context(|| format!("cannot read {BTF_PATH}"))
}

struct Btf<'a> {
    /// Type `n` is at index `n - 1`.
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

struct Type<'a> {
    name: u32,
    kind: u32,
    /// For an alias, the type that it stands for. For a structure, its size.
    target: u32,
    members: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.get(4 * index..)?.first_chunk().copied().map(u32::from_le_bytes)
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section = |index| {
            body.get(word(bytes, index)? as usize..)?.get(..word(bytes, index + 1)? as usize)
        };
        let mut rest = section(2)?;
        let mut types = Vec::new();
        while !rest.is_empty() {
            let info = word(rest, 1)?;
            let (kind, count) = (info >> 24 & 0x7f, (info & 0xff_ffff) as usize);
            let length = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 4,
                ARRAY => 12,
                6 | 13 => 8 * count,
                STRUCT | UNION | 15 | 19 => 12 * count,
                // A newer kind, of unknown length. The core structures come long before such types.
                _ => break,
            };
            let members = rest.get(12..12 + length)?;
            types.push(Type { name: word(rest, 0)?, kind, target: word(rest, 2)?, members });
            rest = &rest[12 + length..];
        }
        Some(Self { types, strings: section(4)? })
    }

    fn name(&self, offset: u32) -> &[u8] {
        until_nul(self.strings.get(offset as usize..).unwrap_or_default())
    }

    fn resolve(&self, id: u32) -> Option<&Type<'a>> {
        let found = self.types.get((id as usize).checked_sub(1)?)?;
        if ALIASES.contains(&found.kind) { self.resolve(found.target) } else { Some(found) }
    }

    fn offset(&self, path: &str) -> Option<u32> {
        let mut names = path.trim_start_matches('#').split('.').map(str::as_bytes);
        let outermost = names.next()?;
        let structure = self
            .types
            .iter()
            .find(|found| found.kind == STRUCT && self.name(found.name) == outermost)?;
        let descend = |(outer, offset), name| {
            self.member(self.element(outer).unwrap_or(outer), name)
                .map(|(inner, more)| (inner, offset + more))
        };
        let (member, offset) = names.try_fold((structure, 0), descend)?;
        if path.starts_with('#') {
            self.element(member).map(|element| element.target)
        } else {
            Some(offset)
        }
    }

    fn element(&self, array: &Type<'a>) -> Option<&Type<'a>> {
        self.resolve(word(array.members, 0).filter(|_| array.kind == ARRAY)?)
    }

    /// Looks into anonymous members too.
    fn member(&self, structure: &Type<'a>, name: &[u8]) -> Option<(&Type<'a>, u32)> {
        if ![STRUCT, UNION].contains(&structure.kind) {
            return None;
        }
        structure.members.chunks_exact(12).find_map(|member| {
            let member_type = self.resolve(word(member, 1)?)?;
            let offset = (word(member, 2)? & 0xff_ffff) / 8;
            match self.name(word(member, 0)?) {
                b"" => self.member(member_type, name).map(|(inner, more)| (inner, offset + more)),
                found => (found == name).then_some((member_type, offset)),
            }
        })
    }
}
