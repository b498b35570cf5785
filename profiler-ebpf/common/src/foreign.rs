//! Stacks that a language keeps apart from the native one. They are read with the sample, because
//! they change at once, and the daemon puts their frames among the native frames.

use bytemuck::{Pod, Zeroable};

use crate::MAX_USER_FRAMES;
use crate::frame::Ending;
use crate::records::Attachment;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ForeignFrame {
    /// An address of code, or the fingerprint of a [`CodeRecord`](crate::python::CodeRecord). 0 for no frame.
    pub code: u64,
    /// In the bytecode.
    pub offset: u32,
    /// Unless it is 0: the low half of an address in the native frame that runs this frame and
    /// those before it.
    pub anchor: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ForeignHeader {
    pub attachment: Attachment,
    /// Unless it is 0: the kernel's walk stopped early, and this stack was read from this address in
    /// case the daemon's walk leads there.
    pub guess: u64,
    pub count: u32,
    pub language: u8,
    /// An [`Ending`].
    pub ending: u8,
    /// The thread is in the language's garbage collector.
    pub is_collecting: u16,
}

impl ForeignHeader {
    /// Its frames are bytecode, which the native frame of their anchor interprets.
    pub const PYTHON: u8 = 1;
    /// Its frames are native code, and the callers of the frame of their anchor.
    pub const HASKELL: u8 = 2;
}

/// It is sent up to its last frame. The innermost is first.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ForeignStack {
    pub header: ForeignHeader,
    pub frames: [ForeignFrame; MAX_USER_FRAMES],
}

impl ForeignStack {
    pub fn begin(&mut self, language: u8) {
        let header = &mut self.header;
        (header.count, header.language, header.ending) = (0, language, Ending::DepthLimit as u8);
        (header.is_collecting, header.guess) = (0, 0);
    }

    /// Adds what a step of the walk gave. Gives whether the walk goes on.
    #[inline]
    pub fn add(&mut self, step: Result<ForeignFrame, Ending>) -> bool {
        match step {
            Ok(frame) => {
                self.frames[self.header.count as usize % MAX_USER_FRAMES] = frame;
                self.header.count += 1;
                self.header.count < MAX_USER_FRAMES as u32
            }
            Err(ending) => {
                self.header.ending = ending as u8;
                false
            }
        }
    }
}
