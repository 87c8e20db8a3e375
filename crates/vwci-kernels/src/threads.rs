//! Keeping candle's own pool of threads out of a process.

use std::env;

const SIZE: &str = "CANDLE_NUM_THREADS";

/// Makes candle do its elementwise work on the calling thread. It would otherwise start a spinning thread
/// for each of the host's cores, whatever rayon's pool or a container allows, and a forked child would
/// wait for those for ever. It has no effect once candle has started them.
///
/// # Safety
///
/// It sets an environment variable for a moment, so no other thread may be using the environment.
pub unsafe fn stop_candle_threads() {
    let given = env::var_os(SIZE);
    // SAFETY: the caller's promise.
    unsafe { env::set_var(SIZE, "1") };
    // The pool reads its size once.
    candle_core::utils::barrier_pool();
    // SAFETY: as above. Other programs that this one starts keep their own setting.
    unsafe {
        match given {
            Some(given) => env::set_var(SIZE, given),
            None => env::remove_var(SIZE),
        }
    }
}
