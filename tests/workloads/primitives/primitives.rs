// Each function waits in the way that its name says.
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

const WAIT: Duration = Duration::from_millis(150);

#[inline(never)]
fn lock_of_mutex() {
    let shared = Arc::new((Mutex::new(()), Barrier::new(2)));
    let other = shared.clone();
    spawn(move || {
        let _held = other.0.lock();
        other.1.wait();
        sleep(WAIT);
    });
    shared.1.wait();
    drop(shared.0.lock());
}

#[inline(never)]
fn lock_of_rwlock() {
    let shared = Arc::new((RwLock::new(()), Barrier::new(2)));
    let other = shared.clone();
    spawn(move || {
        let _held = other.0.write();
        other.1.wait();
        sleep(WAIT);
    });
    shared.1.wait();
    drop(shared.0.read());
}

#[inline(never)]
fn condition_of_condvar() {
    let mutex = Mutex::new(());
    drop(Condvar::new().wait_timeout(mutex.lock().unwrap(), WAIT));
}

#[inline(never)]
fn condition_of_channel() {
    let (_sender, receiver) = mpsc::channel::<()>();
    receiver.recv_timeout(WAIT).unwrap_err();
}

#[inline(never)]
fn sleep_of_thread() {
    sleep(WAIT);
    println!("a tail call would have no frame");
}

fn main() {
    lock_of_mutex();
    lock_of_rwlock();
    condition_of_condvar();
    condition_of_channel();
    sleep_of_thread();
}
