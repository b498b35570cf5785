//! The user who called sudo. A command runs as that user, who also owns the output files.

use std::env;
use std::ffi::CString;

use nix::unistd::{Gid, Uid, User, getgrouplist};

pub struct Caller {
    pub uid: u32,
    pub gid: u32,
}

impl Caller {
    pub fn of_sudo() -> Option<Self> {
        let number = |name| env::var(name).ok()?.parse().ok();
        let caller = Self { uid: number("SUDO_UID")?, gid: number("SUDO_GID")? };
        (Uid::effective().is_root() && caller.uid != 0).then_some(caller)
    }

    pub fn account(&self) -> Option<User> {
        User::from_uid(self.uid.into()).ok()?
    }

    pub fn groups(&self) -> Vec<Gid> {
        let listed =
            || getgrouplist(&CString::new(self.account()?.name).ok()?, self.gid.into()).ok();
        listed().unwrap_or_else(|| vec![self.gid.into()])
    }
}
