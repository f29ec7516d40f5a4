// Collections, formatting and threads. Usage: SECONDS
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

fn count(words: &[String]) -> usize {
    let mut counts: HashMap<&str, u32> = HashMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts.into_iter().collect::<BTreeMap<_, _>>().len()
}

fn work(seconds: f64) -> usize {
    let (began, mut total) = (Instant::now(), 0);
    while began.elapsed().as_secs_f64() < seconds {
        let mut words: Vec<String> = (0..5000u32).map(|i| format!("{:x}", i.wrapping_mul(0x9e3779b9))).collect();
        words.sort();
        total += count(&words);
    }
    total
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let there = std::thread::spawn(move || work(seconds / 2.0)).join().unwrap();
    println!("{}", there + work(seconds / 2.0));
}
