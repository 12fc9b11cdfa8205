//! Names whatever turns a shader into machine code, so that nothing learnt of one compiler is believed of the next.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

pub(super) fn of(info: &wgpu::AdapterInfo) -> String {
    describe(info, macos, directx_compiler)
}

/// Metal reports no version, because it is a part of the system. DirectX reports that of the driver, which gets
/// its shaders from a separate library.
fn describe(
    info: &wgpu::AdapterInfo,
    system: impl FnOnce() -> String,
    compiler: impl FnOnce() -> Option<PathBuf>,
) -> String {
    let reported = format!("{} {}", info.driver, info.driver_info).trim().to_owned();
    let besides = match info.backend {
        wgpu::Backend::Metal => Some(system()),
        wgpu::Backend::Dx12 => compiler().as_deref().map(library),
        _ => None,
    };
    Some(reported).filter(|text| !text.is_empty()).into_iter().chain(besides).collect::<Vec<_>>().join(", ")
}

fn macos() -> String {
    let [version, kernel] = [sysinfo::System::os_version(), sysinfo::System::kernel_version()];
    format!("macOS {} (Darwin {})", version.unwrap_or_default(), kernel.unwrap_or_default())
}

/// Its name, with its size and date in place of a version.
fn library(path: &Path) -> String {
    let stamp = |file: std::fs::Metadata| {
        let seconds = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs();
        Some(format!(" {:x}-{seconds:x}", file.len()))
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{name}{}", std::fs::metadata(path).ok().and_then(stamp).unwrap_or_default())
}

/// The library that wgpu has loaded. It prefers DXC unless it is told otherwise.
fn directx_compiler() -> Option<PathBuf> {
    let allows_dxc = !matches!(wgpu::Dx12Compiler::from_env(), Some(wgpu::Dx12Compiler::Fxc));
    loaded("dxcompiler.dll").filter(|_| allows_dxc).or_else(|| loaded("d3dcompiler_47.dll"))
}

#[cfg(windows)]
fn loaded(name: &str) -> Option<PathBuf> {
    use std::ffi::{OsString, c_void};
    use std::os::windows::ffi::OsStringExt;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleW(name: *const u16) -> *mut c_void;
        fn GetModuleFileNameW(module: *mut c_void, path: *mut u16, room: u32) -> u32;
    }
    let name: Vec<u16> = name.encode_utf16().chain([0]).collect();
    // SAFETY: the name ends with a zero.
    let module = std::ptr::NonNull::new(unsafe { GetModuleHandleW(name.as_ptr()) })?;
    let mut path = vec![0; 1 << 15];
    // SAFETY: it writes no more than the room that it is told of.
    let length = unsafe { GetModuleFileNameW(module.as_ptr(), path.as_mut_ptr(), path.len() as u32) };
    Some(OsString::from_wide(path.get(..length as usize)?).into())
}

#[cfg(not(windows))]
fn loaded(_: &str) -> Option<PathBuf> {
    None
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use wgpu::Backend::{Dx12, Metal, Vulkan};

    use super::*;

    #[test]
    fn it_changes_with_macos_and_with_the_directx_compiler() {
        let folder = tempfile::tempdir().unwrap();
        let on = |backend, driver: &str, system: &str, (name, bytes, date): (&str, u64, u64)| {
            let path = folder.path().join(name);
            let file = std::fs::File::create(&path).unwrap();
            file.set_len(bytes)
                .and_then(|()| file.set_modified(UNIX_EPOCH + Duration::from_secs(date)))
                .unwrap();
            let blank = wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, backend);
            describe(
                &wgpu::AdapterInfo { driver: driver.to_owned(), ..blank },
                || system.to_owned(),
                || Some(path),
            )
        };
        let dxc = ("dxcompiler.dll", 16, 1 << 30);
        assert_eq!(on(Metal, "", "macOS 15.1", dxc), "macOS 15.1");
        assert_eq!(on(Vulkan, "radv", "macOS 15.1", dxc), "radv");
        let directx = on(Dx12, "31.0", "", dxc);
        assert_eq!(directx, "31.0, dxcompiler.dll 10-40000000");
        for other in [("d3dcompiler_47.dll", dxc.1, dxc.2), (dxc.0, 17, dxc.2), (dxc.0, dxc.1, dxc.2 + 60)] {
            assert_ne!(on(Dx12, "31.0", "", other), directx);
        }
    }
}
