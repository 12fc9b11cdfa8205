//! What wgpu does not offer, done through the native interfaces.

#[cfg(not(target_os = "linux"))]
pub(super) fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    wgpu::Instance::new(descriptor)
}

/// An instance that asks for no window system. Otherwise Mesa's layer for ordering adapters connects to the desktop,
/// and prints errors where there is none. A library cannot safely set the variable that turns the layer off.
#[cfg(target_os = "linux")]
pub(super) fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    use ash::khr::{wayland_surface, xcb_surface, xlib_surface};
    use wgpu::hal::{api, vulkan};

    let unwanted = [wayland_surface::NAME, xcb_surface::NAME, xlib_surface::NAME];
    let without_windows = Box::new(|arguments: vulkan::CreateInstanceCallbackArgs<'_, '_, '_>| {
        arguments.extensions.retain(|name| !unwanted.contains(name));
    });
    let mut builder = wgpu::wgc::instance::InstanceBuilder::new("wgpu", descriptor, None);
    // SAFETY: wgpu asks that no extension be removed, lest it rely on one. It uses these three only to make
    // surfaces, which qcc never does, and looks for them in the final list first.
    builder.try_add_custom_hal(api::Vulkan, |descriptor| unsafe {
        vulkan::Instance::init_with_callback(descriptor, Some(without_windows))
    });
    wgpu::Instance::from_core(builder.build())
}

/// The bytes of the adapter's own memory that this process can still allocate. `held` is what it has
/// allocated, for drivers that report only the total.
pub(super) fn free_memory(adapter: &wgpu::Adapter, held: u64) -> Option<u64> {
    let mut budget = None;
    #[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
    {
        budget = budget.or_else(|| vulkan::budget(adapter));
    }
    #[cfg(windows)]
    {
        budget = budget.or_else(|| dx12_budget(adapter));
    }
    #[cfg(target_vendor = "apple")]
    {
        budget = budget.or_else(|| metal_budget(adapter));
    }
    budget.map(|HeapBudget { total, used }| total.saturating_sub(used.unwrap_or(held)))
}

struct HeapBudget {
    total: u64,
    used: Option<u64>,
}

#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
pub(super) use vulkan::uuid;

#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
pub(super) fn uuid(_: &wgpu::Adapter) -> Option<[u8; 16]> {
    None
}

#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
mod vulkan {
    use ash::vk;
    use wgpu::hal::{api::Vulkan, vulkan::Adapter};

    use super::HeapBudget;

    fn has_extended_queries(adapter: &Adapter) -> bool {
        let device = adapter.physical_device_capabilities().properties().api_version;
        device.min(adapter.shared_instance().instance_api_version()) >= vk::API_VERSION_1_1
    }

    /// The identifier by which CUDA knows the card too.
    pub fn uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
        // SAFETY: the adapter is only queried.
        let adapter =
            unsafe { adapter.as_hal::<Vulkan>() }.filter(|adapter| has_extended_queries(adapter))?;
        let (instance, card) = (adapter.shared_instance().raw_instance(), adapter.raw_physical_device());
        let mut identifiers = vk::PhysicalDeviceIDProperties::default();
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identifiers);
        // SAFETY: the card belongs to the instance, and both have Vulkan 1.1.
        unsafe { instance.get_physical_device_properties2(card, &mut properties) };
        Some(identifiers.device_uuid).filter(|uuid| *uuid != [0; 16])
    }

    /// Of the largest heap on the device.
    pub(super) fn budget(adapter: &wgpu::Adapter) -> Option<HeapBudget> {
        // SAFETY: the adapter is only queried.
        let adapter = unsafe { adapter.as_hal::<Vulkan>() }?;
        let (instance, card) = (adapter.shared_instance().raw_instance(), adapter.raw_physical_device());
        // SAFETY: the card belongs to the instance.
        let memory = unsafe { instance.get_physical_device_memory_properties(card) };
        let heaps = memory.memory_heaps_as_slice().iter().enumerate();
        let local = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let (index, heap) = local.max_by_key(|(_, heap)| heap.size)?;
        let has_budgets =
            adapter.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME);
        if !has_budgets || !has_extended_queries(&adapter) {
            return Some(HeapBudget { total: heap.size, used: None });
        }
        let mut budgets = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut memory = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budgets);
        // SAFETY: the card belongs to the instance, both have Vulkan 1.1, and it has the extension.
        unsafe { instance.get_physical_device_memory_properties2(card, &mut memory) };
        Some(HeapBudget { total: budgets.heap_budget[index], used: Some(budgets.heap_usage[index]) })
    }
}

#[cfg(windows)]
fn dx12_budget(adapter: &wgpu::Adapter) -> Option<HeapBudget> {
    // SAFETY: the adapter is only queried.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() }?;
    // The default segment group is the device's own memory.
    let memory = adapter.raw_adapter().query_video_memory_info(Default::default()).ok()?;
    Some(HeapBudget { total: memory.Budget, used: Some(memory.CurrentUsage) })
}

#[cfg(target_vendor = "apple")]
fn metal_budget(adapter: &wgpu::Adapter) -> Option<HeapBudget> {
    use objc2_metal::MTLDevice;

    // SAFETY: the adapter is only queried.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    let device = adapter.raw_device();
    Some(HeapBudget {
        total: device.recommendedMaxWorkingSetSize(),
        used: Some(device.currentAllocatedSize() as u64),
    })
}
