//! The `qcc` command.

fn main() -> std::process::ExitCode {
    qcc::cli::main(std::env::args_os()).into()
}

/// The large allocations are checked beforehand. If another fails, as it can under `ulimit -v`, this ends the
/// command with an error, where Rust would abort it.
#[cfg(unix)]
mod allocator {
    use std::alloc::{GlobalAlloc, Layout, System};

    struct Reporting;

    #[global_allocator]
    static ALLOCATOR: Reporting = Reporting;

    fn or_exit(block: *mut u8) -> *mut u8 {
        const MESSAGE: &str = "error: out of memory: the work needs more than this process may have\n";
        if block.is_null() {
            // SAFETY: the message is static, and neither call allocates.
            unsafe {
                libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
                libc::_exit(1);
            }
        }
        block
    }

    // SAFETY: every call goes to the system's allocator as it came.
    unsafe impl GlobalAlloc for Reporting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            or_exit(unsafe { System.alloc(layout) })
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            or_exit(unsafe { System.alloc_zeroed(layout) })
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            or_exit(unsafe { System.realloc(block, layout, size) })
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            unsafe { System.dealloc(block, layout) }
        }
    }
}
