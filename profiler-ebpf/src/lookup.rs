//! Finds the rule for an address in the tables that the daemon has installed.

use profd_common::arch::Rule;
use profd_common::tables::{
    BLOCK_BITS, BlockKey, MAX_MAPPINGS, MappingEntry, MappingTable, ROWS_PER_CHUNK, Row,
};

use crate::maps::{BLOCKS, MAPPINGS, ROWS, RULES};
use crate::scratch::{CACHE_BITS, CachedRule, scratch};
use crate::sys::{self, BREAK, CONTINUE};

/// A binary search for the last row that starts at or before `offset`. It lies in `low..high`.
#[repr(C)]
pub struct Search {
    low: u32,
    high: u32,
    offset: u64,
}

pub fn cache_slot(address: u64) -> usize {
    sys::hash(address, CACHE_BITS)
}

/// Puts the rule for `address` into its cache slot. Gives 0 if there is none.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn cache_rule(address: u64) -> u32 {
    try_cache_rule(address).is_some().into()
}

fn try_cache_rule(address: u64) -> Option<()> {
    let state = scratch()?;
    let serial = state.output.record.table;
    // The daemon may have replaced the table since the walk began. No table has serial 0.
    let table = sys::find(&MAPPINGS, &state.output.record.image.tgid)
        .filter(|table| table.serial == serial)?;
    let mapping = find_mapping(table, address)?;
    let offset = address.wrapping_sub(mapping.start).wrapping_add(mapping.offset);
    let span = sys::find(&BLOCKS, &BlockKey::containing(mapping.module, offset))?;

    state.search = Search {
        low: span.first,
        high: span.first + span.count,
        offset: offset % (1 << BLOCK_BITS),
    };
    sys::repeat(BLOCK_BITS + 1, narrow_search);
    let state = scratch()?;
    let rule =
        RULES.get(row(state.search.low)?.rule.into()).filter(|rule| rule.kind != Rule::UNKNOWN)?;
    state.cache[cache_slot(address)] = CachedRule { address, table: serial, rule: *rule };
    Some(())
}

/// Unused entries start above every address, so the search needs no length.
fn find_mapping(table: &MappingTable, address: u64) -> Option<&MappingEntry> {
    let entry = |index: usize| &table.entries[sys::bounded(index, MAX_MAPPINGS - 1)];
    let mut index = 0;
    for bit in (0..MAX_MAPPINGS.ilog2()).rev() {
        // Arithmetic in place of a branch, which would make the verifier follow every outcome.
        let is_above = address.wrapping_sub(entry(index | 1 << bit).start) >> 63;
        index |= (sys::opaque(is_above) as usize ^ 1) << bit;
    }
    let mapping = entry(index);
    (address.wrapping_sub(mapping.start) < mapping.length.into()).then_some(mapping)
}

fn row(index: u32) -> Option<&'static Row> {
    Some(&ROWS.get(index / ROWS_PER_CHUNK as u32)?[index as usize % ROWS_PER_CHUNK])
}

extern "C" fn narrow_search(_: u32) -> u64 {
    let Some(state) = scratch() else { return BREAK };
    let search = &mut state.search;
    let middle = search.low + (search.high - search.low) / 2;
    match row(middle) {
        Some(row) if middle > search.low => {
            if u64::from(row.offset) <= search.offset {
                search.low = middle;
            } else {
                search.high = middle;
            }
            CONTINUE
        }
        _ => BREAK,
    }
}
