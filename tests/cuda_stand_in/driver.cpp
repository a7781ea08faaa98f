// CUDA's driver API, as far as anybf16 uses it, but for the launches.
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>
#include <map>

#include "accesses.hpp"
#include "driver.hpp"
#include "image.hpp"
#include "settings.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
struct CUmod_st {
  const stand_in::Card* card;
  void* library;
};

// NOLINTEND(readability-identifier-naming)

namespace stand_in {
namespace {

/// Null before cuInit. Never destroyed, since threads wait for their work as the process ends.
std::deque<Card>* cards = nullptr;

/// This thread's stack of contexts. It has no destructor, for the same reason.
constexpr int max_depth = 16;
thread_local Card* contexts[max_depth];
thread_local int depth = 0;

template <class T, class Value>
CUresult give(T* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

template <class Call>
CUresult on_card(CUdevice number, const Call& call) {
  if (cards == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  if (number < 0 || number >= std::ssize(*cards)) return CUDA_ERROR_INVALID_DEVICE;
  return call((*cards)[number]);
}

/// A run path outranks LD_LIBRARY_PATH, and may lead to the real NVRTC. But a library that is
/// loaded already outranks both.
void load_the_other_stand_ins() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_the_other_stand_ins), &self);
  // Modules link to nothing, and find what they call among the global symbols.
  dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL);
  dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  const auto folder = std::filesystem::path(self.dli_fname).parent_path();
  for (const char* name :
       {"libnvrtc.so.12", "libnvrtc.so.13", "libcublasLt.so.12", "libcublasLt.so.13"})
    dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// NVIDIA's rules of compatibility.
CUresult can_load(const Target& target, const Card& card) {
  if (target.is_ptx) {
    if (target.release > driver_version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return target.sm <= card.sm ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
  }
  if (major_of(target.release) > major_of(driver_version())) return CUDA_ERROR_INVALID_IMAGE;
  const bool runs = target.sm / 10 == card.sm / 10 && target.sm <= card.sm;
  return runs ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

/// With the planted fault "no_wait", it is as if the caller had left out its waits.
CUresult wait_for(Card& card) { return planted("no_wait") ? CUDA_SUCCESS : card.wait(); }

}  // namespace

bool is_started() { return cards != nullptr; }

Card* current_card() { return depth > 0 ? contexts[depth - 1] : nullptr; }

}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)
CUresult cuInit(unsigned flags) {
  const std::lock_guard lock(driver_mutex());
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (variable("CUDA_STAND_IN").empty()) return CUDA_ERROR_NO_DEVICE;
  if (cards != nullptr) return CUDA_SUCCESS;
  cards = new std::deque<Card>;
  for (const std::string& card : split(variable("CUDA_STAND_IN"), ",")) cards->emplace_back(card);
  load_the_other_stand_ins();
  return CUDA_SUCCESS;
}

// The real NVRTC calls this one.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuGetErrorString(CUresult status, const char** text) {
  static const auto& texts = *new std::map<CUresult, const char*>{
      {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
      {CUDA_ERROR_DEVICE_UNAVAILABLE, "the device is busy or unavailable"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"},
      {CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"},
      {CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"},
      {CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"}};
  return give(text, texts.contains(status) ? texts.at(status) : "the stand-in refuses");
}

CUresult cuDriverGetVersion(int* version) { return give(version, driver_version()); }

CUresult cuDeviceGetCount(int* count) {
  return on_card(0, [&](Card&) { return give(count, cards->size()); });
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  return on_card(number, [&](Card&) { return give(device, number); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return on_card(device, [&](Card& card) {
    return give(fmt::format_to_n(name, size - 1, "Stand-in for sm_{}", card.sm).out, '\0');
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return on_card(device, [&](Card& card) {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, card.sm / 10);
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, card.sm % 10);
      // One multiprocessor and a watchdog, so that little work is cut into several launches.
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return give(value, 1);
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return on_card(device, [&](Card&) { return give(bytes, memory_bytes); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return on_card(device, [&](Card& card) {
    if (card.is_taken) return CUDA_ERROR_DEVICE_UNAVAILABLE;
    log(fmt::format("open {}", device));
    return give(context, reinterpret_cast<CUcontext>(&card));
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr || depth == max_depth) return CUDA_ERROR_INVALID_VALUE;
  return give(&contexts[depth++], reinterpret_cast<Card*>(context));
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return give(context, reinterpret_cast<CUcontext>(contexts[--depth]));
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return in_context([&](Card& card) {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    log(fmt::format("allocate {}", bytes));
    *address = card.allocate(bytes);
    return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&](Card& card) {
    log("free");
    const CUresult status = card.wait();
    return card.release(address) ? status : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([&](Card& card) { return give(stream, new CUstream_st{&card}); });
}

// All memory counts as pageable. The driver takes that at once for an upload, and waits for a
// download.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return on_stream(stream, [&](Card& card) {
    log(fmt::format("upload {}", bytes));
    std::byte* target = card.find(to, bytes);
    if (target == nullptr) return explain(CUDA_ERROR_INVALID_VALUE, "a copy to outside a buffer");
    card.enqueue([target, staged = std::string(static_cast<const char*>(from), bytes)] {
      std::memcpy(target, staged.data(), staged.size());
      return CUDA_SUCCESS;
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return on_stream(stream, [&](Card& card) {
    log(fmt::format("download {}", bytes));
    const std::byte* source = card.find(from, bytes);
    if (source == nullptr) return explain(CUDA_ERROR_INVALID_VALUE, "a copy from outside a buffer");
    const CUresult status = wait_for(card);
    std::memcpy(to, source, bytes);
    return status;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return on_stream(stream, [&](Card& card) {
    log("wait");
    return wait_for(card);
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return on_stream(stream, [&](Card& card) {
    log("flush");
    return card.is_idle() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* bytes) {
  return in_context([&](Card& card) {
    const auto image = image_at(static_cast<const char*>(bytes));
    if (!image) return CUDA_ERROR_INVALID_IMAGE;
    if (const CUresult status = can_load(image->target, card)) return status;
    void* library = dlopen(TemporaryFolder().write("module", image->library).c_str(), RTLD_NOW);
    if (library == nullptr) return explain(CUDA_ERROR_INVALID_IMAGE, dlerror());
    return give(module, new CUmod_st{&card, library});
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&](Card& card) {
    if (module->card != &card) return CUDA_ERROR_INVALID_HANDLE;
    const auto* kernel = static_cast<const Kernel*>(
        dlsym(module->library, fmt::format("stand_in_kernel_{}", name).c_str()));
    if (kernel == nullptr) return CUDA_ERROR_NOT_FOUND;
    if (static_cast<std::size_t>(kernel->shared_end - kernel->shared) > max_shared_bytes)
      return explain(CUDA_ERROR_INVALID_IMAGE, fmt::format("{} has too much shared memory", name));
    return give(function, new CUfunc_st{&card, name, kernel});
  });
}

// NOLINTEND(readability-identifier-naming)
