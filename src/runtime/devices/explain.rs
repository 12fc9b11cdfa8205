//! Finds out why no hardware GPU is listed, and what would fix that on this system.

use std::path::Path;

use super::system::may_have_gpu;
use super::visible::NVIDIA;

const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;
/// wgpu hides drivers that have not passed Vulkan's conformance tests, unless this is set and not 0.
const ALLOW_NONCONFORMANT: &str = "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER";

/// What the system shows of its graphics stack. On other systems than Linux only `os` matters.
#[derive(Debug, Clone, Default)]
pub(super) struct Evidence {
    pub os: &'static str,
    /// `ID` and `ID_LIKE` of `/etc/os-release`.
    pub distribution: String,
    pub has_loader: bool,
    pub has_driver_files: bool,
    /// The makers of the display controllers on the PCI bus.
    pub vendors: Vec<u32>,
    pub has_device_files: bool,
    pub has_nvidia_device_files: bool,
    pub render_node_denied: bool,
    pub in_container: bool,
    pub nvidia_capabilities: Option<String>,
    pub in_wsl: bool,
    /// `/dev/dxg`, through which WSL2 reaches the GPUs of Windows.
    pub has_dxg: bool,
    /// Mesa's driver that runs Vulkan on DirectX 12.
    pub has_dzn: bool,
    pub allows_nonconformant: bool,
    /// The variables that are set and narrow the choice of driver, as `NAME=value`.
    pub restrictions: Vec<String>,
}

impl Evidence {
    pub fn gather() -> Self {
        let narrowing = [
            "VK_DRIVER_FILES",
            "VK_ICD_FILENAMES",
            "VK_LOADER_DRIVERS_SELECT",
            "VK_LOADER_DRIVERS_DISABLE",
            "WGPU_BACKEND",
        ];
        let restrictions =
            narrowing.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        let general =
            Self { os: std::env::consts::OS, restrictions: restrictions.collect(), ..Self::default() };
        if cfg!(target_os = "linux") { general.with_linux() } else { general }
    }

    fn with_linux(self) -> Self {
        let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
        let exists = |path: &str| Path::new(path).exists();
        let entries = |folder: &str| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let own = format!("/usr/lib/{}-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib", std::env::consts::ARCH);
        let libraries = format!("{}:{own}", std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
        let displays =
            entries("/sys/bus/pci/devices").filter(|device| read(&device.join("class")).starts_with("0x03"));
        let vendor = |text: String| u32::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok();
        let mut vendors: Vec<u32> =
            displays.filter_map(|device| vendor(read(&device.join("vendor")))).collect();
        vendors.sort_unstable();
        vendors.dedup();
        let is_denied = |node: std::path::PathBuf| {
            let denied = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
            node.to_string_lossy().contains("renderD") && std::fs::File::open(node).is_err_and(denied)
        };
        let release = read(Path::new("/etc/os-release"));
        let own_data = dirs::data_dir().map(|folder| folder.display().to_string());
        let driver_files: Vec<_> = ["/usr/share", "/usr/local/share", "/etc"]
            .into_iter()
            .chain(own_data.as_deref())
            .flat_map(|root| entries(&format!("{root}/vulkan/icd.d")).collect::<Vec<_>>())
            .collect();
        Self {
            distribution: release.lines().filter(|line| line.starts_with("ID")).collect::<Vec<_>>().join(" "),
            has_loader: libraries.split(':').any(|folder| exists(&format!("{folder}/libvulkan.so.1"))),
            has_driver_files: !driver_files.is_empty(),
            vendors,
            has_device_files: may_have_gpu(),
            has_nvidia_device_files: exists("/dev/nvidiactl"),
            render_node_denied: entries("/dev/dri").any(is_denied),
            in_container: ["/.dockerenv", "/run/.containerenv", "/.singularity.d"].into_iter().any(exists)
                || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            nvidia_capabilities: std::env::var("NVIDIA_DRIVER_CAPABILITIES").ok(),
            in_wsl: exists("/dev/dxg")
                || read(Path::new("/proc/sys/kernel/osrelease")).to_lowercase().contains("microsoft"),
            has_dxg: exists("/dev/dxg"),
            has_dzn: driver_files.iter().any(|file| file.to_string_lossy().contains("dzn_icd"))
                || self.restrictions.iter().any(|set| set.contains("dzn_icd")),
            allows_nonconformant: std::env::var(ALLOW_NONCONFORMANT).is_ok_and(|value| value != "0"),
            ..self
        }
    }

    /// The command that installs a package, given its name on Debian, Fedora and Arch.
    fn install(&self, [debian, fedora, arch]: [&str; 3]) -> String {
        let is = |names: &[&str]| names.iter().any(|name| self.distribution.contains(name));
        match () {
            () if is(&["debian", "ubuntu"]) => format!("`sudo apt install {debian}`"),
            () if is(&["fedora", "rhel", "centos"]) => format!("`sudo dnf install {fedora}`"),
            () if is(&["arch"]) => format!("`sudo pacman -S {arch}`"),
            () => format!("your package manager (Debian calls it {debian})"),
        }
    }

    fn nvidia(&self) -> String {
        let graphics = |set: &String| set.contains("graphics") || set.contains("all");
        match (self.in_container, self.has_nvidia_device_files) {
            (true, true) if !self.nvidia_capabilities.as_ref().is_some_and(graphics) => {
                "This container has an NVIDIA GPU but not its graphics capability, which Vulkan needs. Start it with \
                 `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics`."
            }
            (true, true) => {
                "This container has an NVIDIA GPU, but its Vulkan driver did not load. It needs nvidia_icd.json in \
                 /etc/vulkan/icd.d, and the image needs libegl1 and libxext6."
            }
            (true, false) => {
                "The host has an NVIDIA GPU that this container was not given. Start it with \
                 `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics`."
            }
            (false, _) => {
                "There is an NVIDIA GPU, but no Vulkan driver for it. Install NVIDIA's full driver: the headless and \
                 compute-only packages leave Vulkan out (on Ubuntu, add libnvidia-gl of the same version)."
            }
        }
        .to_owned()
    }

    /// The makers' Linux drivers do not work there, whatever the card is.
    fn wsl(&self) -> String {
        let step = match self {
            Self { has_dxg: false, in_container: true, .. } => {
                "This container was not given the GPU. Start it with `--device /dev/dxg -v /usr/lib/wsl:/usr/lib/wsl \
                 -e LD_LIBRARY_PATH=/usr/lib/wsl/lib`."
                    .to_owned()
            }
            Self { has_dxg: false, .. } => {
                "/dev/dxg is missing, so Windows shares no GPU. Check that `wsl -l -v` shows version 2, run \
                 `wsl --update`, and update the GPU's driver in Windows."
                    .to_owned()
            }
            Self { has_dzn: false, .. } => format!(
                "It is not installed, and not every distribution has it. Install a Mesa that does (vulkan-dzn on Arch, \
                 ppa:kisak/kisak-mesa on Ubuntu), and set {ALLOW_NONCONFORMANT}=1."
            ),
            Self { allows_nonconformant: false, .. } => format!(
                "It is installed, but hidden because it is not a conformant driver. Set {ALLOW_NONCONFORMANT}=1 and run \
                 `qcc doctor` again to test it."
            ),
            _ => "It is installed and allowed, but found no GPU. Check that /usr/lib/wsl/lib holds libd3d12.so, and \
                  update the GPU's driver in Windows."
                .to_owned(),
        };
        format!(
            "This is WSL, where Vulkan reaches a GPU only through Mesa's dzn driver. {step} qcc on Windows itself \
             needs none of this."
        )
    }

    fn mesa(&self, maker: &str, arch_package: &str) -> String {
        if self.in_container && !self.has_device_files {
            return format!(
                "The host has an {maker} GPU that this container was not given. Start it with `--device /dev/dri`."
            );
        }
        let install = self.install(["mesa-vulkan-drivers", "mesa-vulkan-drivers", arch_package]);
        format!(
            "There is an {maker} GPU, but no Vulkan driver took it. Install or update Mesa's with {install}."
        )
    }
}

/// `listed` holds the makers of the hardware adapters that were found.
pub(super) fn explain(evidence: &Evidence, listed: &[u32], has_software: bool) -> Vec<String> {
    let mut advice = Vec::new();
    if listed.is_empty() {
        let found = if has_software {
            "Only a software adapter was found, which imitates a GPU"
        } else {
            "No GPU was found"
        };
        advice.push(format!("{found}. qcc runs everything on the CPU instead."));
        advice.extend(
            evidence
                .restrictions
                .iter()
                .map(|set| format!("{set} limits the drivers that are tried. Unset it to try all.")),
        );
    }
    match evidence.os {
        "linux" => advice.extend(explain_linux(evidence, listed, has_software)),
        _ if !listed.is_empty() => {}
        "macos" => advice.push("Metal lists no GPU, as happens in some virtual machines. Run qcc on the host.".to_owned()),
        _ => advice.push(
            "Install the current driver from the GPU's maker: qcc needs DirectX 12 or Vulkan. A virtual machine needs \
             the GPU passed through."
                .to_owned(),
        ),
    }
    advice
}

fn explain_linux(evidence: &Evidence, listed: &[u32], has_software: bool) -> Vec<String> {
    let mut advice = Vec::new();
    let nothing_listed = listed.is_empty() && !has_software;
    if nothing_listed && !evidence.has_loader {
        let install = evidence.install(["libvulkan1", "vulkan-loader", "vulkan-icd-loader"]);
        advice.push(format!("The Vulkan loader, libvulkan.so.1, is missing. Install it with {install}."));
    }
    if evidence.in_wsl {
        advice.extend(listed.is_empty().then(|| evidence.wsl()));
        return advice;
    }
    if nothing_listed && !evidence.has_driver_files {
        let install =
            evidence.install(["mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-radeon vulkan-intel"]);
        advice.push(format!("No Vulkan driver is installed. AMD's and Intel's come with {install}, NVIDIA's with its own driver."));
    }
    if evidence.render_node_denied {
        advice.push(
            "You may not open /dev/dri/renderD*. Run `sudo usermod -aG render $USER` and log in again."
                .to_owned(),
        );
    }
    let present =
        |vendor| evidence.vendors.contains(&vendor) || vendor == NVIDIA && evidence.has_nvidia_device_files;
    let unlisted = |vendor| present(vendor) && !listed.contains(&vendor);
    advice.extend(unlisted(NVIDIA).then(|| evidence.nvidia()));
    advice.extend(unlisted(AMD).then(|| evidence.mesa("AMD", "vulkan-radeon")));
    advice.extend((unlisted(INTEL) && listed.is_empty()).then(|| evidence.mesa("Intel", "vulkan-intel")));
    if listed.is_empty() && ![NVIDIA, AMD, INTEL].into_iter().any(present) {
        advice.push(match evidence.in_container {
            true => "No graphics card is visible in this container. If the host has one, start the container with \
                     `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=all` for NVIDIA, or `--device /dev/dri` for AMD and Intel."
                .to_owned(),
            false => "No NVIDIA, AMD or Intel card is on this machine's PCI bus. A virtual machine needs one passed through.".to_owned(),
        });
    }
    advice
}
