//! A Rust name that needs demangling. It works for half a second.

mod orbit {
    use std::hint::black_box;
    use std::time::{Duration, Instant};

    #[inline(never)]
    pub fn integrate(time: Duration) {
        let start = Instant::now();
        while start.elapsed() < time {
            for step in 0..100_000 {
                black_box(step);
            }
        }
    }
}

fn main() {
    orbit::integrate(std::time::Duration::from_millis(500));
    println!("done");
}
