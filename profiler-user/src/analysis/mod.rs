//! Works out answers from a profile.

mod call_tree;
mod filter;
mod findings;
mod functions;
mod lens;
mod own_code;
mod threads;

pub use call_tree::CallTree;
pub use filter::Filter;
pub use findings::{Finding, findings};
pub use functions::{function_times, line_times};
pub use lens::Lens;
pub use threads::{ThreadTimes, thread_times};
