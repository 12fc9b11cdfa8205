//! What depends on a whole process: the drivers that it loads, and forks. Each test runs itself again alone.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Command;

use super::*;
use crate::{DeviceKind, Kernels};

/// Whether this is the test's own process. Otherwise it has run there, with these variables, and passed.
fn is_alone(variables: &[(&str, &str)]) -> bool {
    run_alone(|command| command.envs(variables.iter().copied())).is_none()
}

/// What the test wrote to stderr in a process of its own, or `None` if this is that process.
fn run_alone(set_up: impl FnOnce(&mut Command) -> &mut Command) -> Option<String> {
    const MARK: &str = "QCC_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact"]).env(MARK, "1").env_remove("QCC_DEVICE");
    let output = set_up(&mut command).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(String::from_utf8_lossy(&output.stderr).into_owned())
}

fn with_drivers(files: &str) -> bool {
    is_alone(&[("VK_DRIVER_FILES", files), ("VK_ICD_FILENAMES", files)])
}

#[test]
fn without_a_vulkan_driver_the_cpu_takes_over() {
    if !with_drivers("/no/such/driver.json") {
        return;
    }
    let trial = busy_trial();
    let auto = program(&trial, System { may_have_gpu: || true, ..System::this() }, &eager());
    trial.check_outputs(&auto);
    assert_eq!(auto.devices()[0].reason, "no hardware GPU found");
    assert!(matches!(
        Program::new(trial.circuit.clone(), &Options::new().device("gpu")),
        Err(Error::Device(_))
    ));
    assert_eq!(Vec::from_iter(crate::devices().iter().map(|device| device.kind)), [DeviceKind::Cpu]);
    let checkup = crate::doctor();
    assert!(checkup.is_healthy() && checkup.to_string().contains("/no/such/driver.json limits"), "{checkup}");
}

#[test]
fn loading_the_drivers_does_not_look_for_a_desktop() {
    let desktop = ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "DISPLAY", "NODEVICE_SELECT"];
    match run_alone(|command| desktop.into_iter().fold(command, Command::env_remove)) {
        Some(stderr) => assert!(!stderr.contains("XDG_RUNTIME_DIR"), "{stderr}"),
        None => drop(gpu::test_adapter()),
    }
}

#[test]
fn a_batch_split_over_lavapipe_and_swiftshader_matches_the_oracle() {
    let find = |folder: &str, name: &str| {
        let mut files =
            std::fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path().display().to_string());
        files.find(|file| file.contains(name) && !file.contains("i686"))
    };
    let Some((lavapipe, swiftshader)) =
        find("/usr/share/vulkan/icd.d", "lvp_icd").zip(find("/usr/lib/chromium", "swiftshader_icd"))
    else {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs lavapipe and Chromium's SwiftShader");
        return std::io::stderr()
            .write_all(b"skipped the split over two drivers: one is not installed\n")
            .unwrap();
    };
    if !with_drivers(&format!("{lavapipe}:{swiftshader}")) {
        return;
    }
    let gpus = gpu::adapters().unwrap();
    assert_eq!(gpus.len(), 2);
    let adapters =
        gpus.iter().enumerate().map(|(index, it)| calibrated(index, Facts::of(it), Box::new(it), DISCRETE));
    let trial = Trial::entangled(6, 5, 4);
    let program = program(
        &trial,
        system_of(adapters.collect(), Variables::default()),
        &Options::new().device("all").kernels(Kernels::Table),
    );
    trial.check_gradients(&program);
    assert_eq!(ids(&program), ["gpu:0", "gpu:1"]);
    assert!(program.devices().iter().all(|device| device.kernels.is_some()));
}

#[test]
fn a_forked_child_computes_on_the_cpu_and_is_refused_the_gpu() {
    if gpu::test_adapter().is_none() || !is_alone(&[]) {
        return;
    }
    let (trial, (_, adapter)) = (busy_trial(), disguised(gpu::test_adapter().unwrap(), 0));
    let [cpu, auto, named] = [("cpu", 2), ("auto", 1), ("gpu", 1)].map(|(device, threads)| {
        let system =
            System { is_forked: gpu::is_forked, ..system_of(vec![adapter.clone()], Variables::default()) };
        let program =
            program(&trial, system, &eager().device(device).threads(threads).kernels(Kernels::Table));
        trial.check_outputs(&program);
        program
    });
    assert_eq!(ids(&auto), ["gpu:0"]);
    // SAFETY: no other thread of this process is in a call, and the child leaves through `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let work = std::panic::AssertUnwindSafe(move || {
            // SAFETY: it only sets a timer, which ends the child if it hangs.
            unsafe { libc::alarm(120) };
            [&cpu, &auto].into_iter().for_each(|program| trial.check_outputs(program));
            assert!(auto.devices()[0].reason.contains("forked"));
            assert!(matches!(named.expect(&trial.values()), Err(Error::Device(_))));
        });
        let status = i32::from(std::panic::catch_unwind(work).is_err());
        // SAFETY: it ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(status) };
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!((unsafe { libc::waitpid(child, &raw mut status, 0) }, status), (child, 0));
    trial.check_outputs(&named);
}
