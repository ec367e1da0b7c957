//! What this machine can give a JVM.

use std::num::NonZero;

const MIB: u64 = 1 << 20;
/// The heap that suits most notebooks, where the machine has room for it.
const USUAL_HEAP: u64 = 8 << 30;
/// Spark refuses to start with less than 450 MiB.
const SMALLEST_HEAP: u64 = 512 * MIB;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The default heap, as a JVM size.
pub fn default_heap() -> String {
    heap_for([physical_memory(), container_limit()].into_iter().flatten().min())
}

/// Half of the memory at most: Python, its workers and the JVM's own buffers need the rest.
fn heap_for(memory: Option<u64>) -> String {
    match memory.map_or(USUAL_HEAP, |memory| (memory / 2).clamp(SMALLEST_HEAP, USUAL_HEAP)) / MIB {
        mebibytes if mebibytes % 1024 == 0 => format!("{}g", mebibytes / 1024),
        mebibytes => format!("{mebibytes}m"),
    }
}

#[cfg(unix)]
fn physical_memory() -> Option<u64> {
    // SAFETY: sysconf only reads a system value.
    let [pages, page_size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).ok()?.checked_mul(u64::try_from(page_size).ok()?)
}

#[cfg(windows)]
fn physical_memory() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the buffer is of the size that it states.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys)
}

fn container_limit() -> Option<u64> {
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .into_iter()
        .find_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_is_capped_by_memory() {
        let heaps = [None, Some(64 << 30), Some(7 << 30), Some(600 * MIB)].map(heap_for);
        assert_eq!(heaps, ["8g", "8g", "3584m", "512m"]);
    }
}
