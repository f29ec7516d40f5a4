// A function in a module, which spins for 0.3 s.
mod shop {
    #[inline(never)]
    pub fn total() {
        let start = std::time::Instant::now();
        while start.elapsed().as_millis() < 300 {
            for round in 0..200_000u32 {
                unsafe { std::ptr::read_volatile(&round) };
            }
        }
    }
}

fn main() {
    shop::total();
}
