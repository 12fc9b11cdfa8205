//! The `qcc` command.

fn main() -> std::process::ExitCode {
    // On a machine with no desktop, Mesa's layer for ordering adapters prints errors as it looks for one.
    let is_unset = |name| std::env::var_os(name).is_none();
    if cfg!(target_os = "linux") && ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"].into_iter().all(is_unset) {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    qcc::cli::main(std::env::args_os()).into()
}
