//! Works out answers from a profile.

mod call_tree;
mod filter;
mod functions;
mod threads;

pub use call_tree::CallTree;
pub use filter::Filter;
pub use functions::{function_times, line_times};
pub use threads::{ThreadTimes, thread_times};
