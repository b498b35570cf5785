//! Safe wrappers of the kernel's helpers.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::{self, generated};
use aya_ebpf::maps::{HashMap, PerCpuArray};
use bytemuck::Pod;
use profd_common::frame::Memory;
use profd_common::python::Bytes;

use crate::maps::RECORDS;

pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { generated::bpf_ktime_get_ns() }
}

pub fn cpu() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { generated::bpf_get_smp_processor_id() }
}

/// The kernel's jiffies, which the verifier turns into a plain load.
pub fn tick() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { generated::bpf_jiffies64() }
}

pub fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// `counter` is in a map's value.
pub fn add_atomically(counter: *mut u64, amount: u64) {
    // SAFETY: the verifier checks the pointer.
    unsafe { core::arch::asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) counter, in(reg) amount) };
}

pub fn current_tgid() -> u32 {
    (helpers::bpf_get_current_pid_tgid() >> 32) as u32
}

/// Gives zero for a bad address.
pub fn read_kernel<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let (destination, source) = (value.as_mut_ptr().cast(), address as *const c_void);
    // SAFETY: the helper checks the source, and fills all of the value even when it fails.
    unsafe {
        generated::bpf_probe_read_kernel(destination, size_of::<T>() as u32, source);
        value.assume_init()
    }
}

/// A kernel pointer as a number, on which the verifier allows arithmetic.
pub fn scalar(pointer: u64) -> u64 {
    read_kernel((&raw const pointer) as u64)
}

/// Fails on a page that is not resident.
pub fn read_user_into<T: Pod>(destination: &mut T, address: u64) -> bool {
    let destination = ptr::from_mut(destination).cast();
    // SAFETY: the helper checks the source, and writes `size_of::<T>()` bytes of plain numbers.
    unsafe {
        generated::bpf_probe_read_user(destination, size_of::<T>() as u32, address as *const c_void)
            == 0
    }
}

pub fn read_user_word(address: u64) -> Option<u64> {
    let mut word = 0;
    read_user_into(&mut word, address).then_some(word)
}

/// The memory of the current process.
pub struct UserMemory;

impl Memory for UserMemory {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        read_user_word(address)
    }
}

impl Bytes for UserMemory {
    #[inline]
    fn copy<const N: usize>(
        &mut self,
        into: &mut [u8; N],
        address: u64,
        length: u64,
    ) -> Option<usize> {
        let length = bounded(length as usize, N);
        // SAFETY: the helper checks the source, and the length fits the destination.
        let result = unsafe {
            generated::bpf_probe_read_user(
                into.as_mut_ptr().cast(),
                length as u32,
                address as *const c_void,
            )
        };
        (result == 0).then_some(length)
    }
}

/// Working memory. Any call that takes it again may change it.
#[expect(clippy::mut_from_ref, reason = "the value is the kernel's, not the map handle's")]
pub fn this_cpus<T>(map: &'static PerCpuArray<T>) -> Option<&'static mut T> {
    // SAFETY: the value is this CPU's, and the programs that use it do not nest. Each call gives a
    // pointer of unknown origin, so the compiler assumes nothing about it across calls.
    map.get_ptr_mut(0).map(|value| unsafe { &mut *value })
}

pub fn find<K, V>(map: &'static HashMap<K, V>, key: &K) -> Option<&'static V> {
    // SAFETY: an entry that is deleted meanwhile stays valid memory until the program ends.
    unsafe { map.get(key) }
}

/// The daemon drains on a timer, unless a record is `urgent`.
pub fn wakeup_flag(urgent: bool) -> u64 {
    if urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}

/// Sends the first `length` bytes of `record`.
pub fn send<T>(record: &T, length: usize, urgent: bool) -> bool {
    let length = bounded(length, size_of::<T>());
    let ring = ptr::from_ref(&RECORDS).cast_mut().cast();
    let data = ptr::from_ref(record).cast_mut().cast();
    // SAFETY: `RECORDS` is a ring buffer, and the helper only reads `length` bytes of the record.
    unsafe { generated::bpf_ringbuf_output(ring, data, length as u64, wakeup_flag(urgent)) == 0 }
}

/// `value.min(most)`, in a form that the optimizer cannot remove or hide from the verifier.
pub fn bounded(mut value: usize, most: usize) -> usize {
    // SAFETY: it changes only the register that it is given.
    unsafe {
        core::arch::asm!("if {0} <= {1} goto +1", "{0} = {1}", inout(reg) value, in(reg) most);
        core::hint::assert_unchecked(value <= most);
    }
    value
}

/// Hides from the optimizer what it knows of `value`, where the verifier does not know it too.
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: it changes nothing.
    unsafe { core::arch::asm!("{0} = {0}", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Defines a body for [`repeat`] that goes on while a global function gives anything but 0.
macro_rules! loop_body {
    ($body:ident = |$index:pat_param| $call:expr) => {
        extern "C" fn $body($index: u32) -> u64 {
            // The verifier knows nothing of a global function's result.
            if crate::sys::opaque($call.into()) == 0 {
                crate::sys::BREAK
            } else {
                crate::sys::CONTINUE
            }
        }
    };
}
pub(crate) use loop_body;

pub const CONTINUE: u64 = 0;
pub const BREAK: u64 = 1;

/// Calls `body` with 0, 1, 2 and so on, until it gives [`BREAK`] or has run `times` times.
#[expect(clippy::inline_always, reason = "the verifier must see which function is called")]
#[inline(always)]
pub fn repeat(times: u32, body: extern "C" fn(u32) -> u64) {
    // SAFETY: the body ignores the context argument, so none is needed.
    unsafe { generated::bpf_loop(times, body as *mut c_void, ptr::null_mut(), 0) };
}
