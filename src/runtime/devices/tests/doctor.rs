use super::super::doctor::examine;
use super::super::explain::{Evidence, explain};
use super::*;

#[test]
fn the_doctor_tells_a_faulty_adapter_from_a_sound_one() {
    let described = [Described::instant("sound"), Described::instant("faulty")];
    assert!(examine(&system(&described), &Evidence::default()).is_healthy());
    described[1].behaviour.wrong.store(true, Relaxed);
    let checkup = examine(&system(&described), &Evidence::default());
    assert_eq!(Vec::from_iter(checkup.devices.iter().map(|check| check.passed)), [true, true, false]);
    assert!(!checkup.is_healthy() && checkup.to_string().contains("gpu:1 is faulty"));
}

#[test]
fn each_cause_of_a_missing_gpu_gets_its_own_fix() {
    let debian = || Evidence {
        os: "linux",
        distribution: "ID=debian".to_owned(),
        has_loader: true,
        has_driver_files: true,
        ..Evidence::default()
    };
    let container = || Evidence { in_container: true, has_nvidia_device_files: true, ..debian() };
    let cases = [
        (Evidence { has_loader: false, ..debian() }, false, "apt install libvulkan1"),
        (
            Evidence { has_loader: false, distribution: "ID=fedora".to_owned(), ..debian() },
            false,
            "dnf install vulkan-loader",
        ),
        (Evidence { has_driver_files: false, ..debian() }, false, "No Vulkan driver is installed"),
        (debian(), true, "Only a software adapter"),
        (container(), true, "not its graphics capability"),
        (Evidence { nvidia_capabilities: Some("all".to_owned()), ..container() }, true, "nvidia_icd.json"),
        (Evidence { vendors: vec![NVIDIA], ..debian() }, true, "full driver"),
        (
            Evidence { vendors: vec![0x1002], in_container: true, ..debian() },
            true,
            "AMD GPU that this container was not given",
        ),
        (Evidence { render_node_denied: true, ..debian() }, true, "usermod"),
        (Evidence { restrictions: vec!["WGPU_BACKEND=gl".to_owned()], ..debian() }, false, "WGPU_BACKEND=gl"),
        (Evidence { os: "windows", ..Evidence::default() }, true, "DirectX 12"),
    ];
    let working = explain(&Evidence { vendors: vec![NVIDIA], ..debian() }, &[NVIDIA], true);
    assert_eq!(working, Vec::<String>::new());
    let plain = explain(&debian(), &[], false).join("\n");
    for (evidence, has_software, fix) in cases {
        let advice = explain(&evidence, &[], has_software).join("\n");
        assert!(advice.contains(fix) && !plain.contains(fix), "{fix}: {advice}");
    }
}

#[test]
fn under_wsl_the_advice_leads_to_dzn_and_not_to_the_makers_drivers() {
    let bare = Evidence {
        os: "linux",
        in_wsl: true,
        has_loader: true,
        vendors: vec![0x1414],
        ..Evidence::default()
    };
    let shared = Evidence { has_dxg: true, has_nvidia_device_files: true, ..bare.clone() };
    let installed = Evidence { has_dzn: true, ..shared.clone() };
    let allowed = Evidence { allows_nonconformant: true, ..installed.clone() };
    assert_eq!(explain(&allowed, &[NVIDIA], true), Vec::<String>::new());
    for (evidence, fix) in [
        (Evidence { in_container: true, ..bare.clone() }, "--device /dev/dxg"),
        (bare, "wsl --update"),
        (shared, "vulkan-dzn"),
        (installed, "Set WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER=1"),
        (allowed, "libd3d12.so"),
    ] {
        let advice = explain(&evidence, &[], true);
        assert!(advice.len() == 2 && advice[1].contains(fix), "{fix}: {advice:?}");
    }
}
