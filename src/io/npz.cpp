#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz.h>

#include <memory>

#include "anybf16/interrupt.hpp"
#include "base/check.hpp"
#include "core/host_memory.hpp"
#include "io/formats.hpp"
#include "ops/movement.hpp"

namespace anybf16::io {

std::vector<NamedTensor> read_npz(const Contents& file) {
  mz_zip_archive zip{};
  const auto check = [&](mz_bool succeeded) {
    if (succeeded == MZ_FALSE)
      fail("this is not a whole .npz file: {}",
           mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };
  check(mz_zip_reader_init_mem(&zip, file.bytes().data(), file.bytes().size(), 0));
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip,
                                                                             mz_zip_reader_end);

  std::vector<NamedTensor> arrays;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat entry{};
    check(mz_zip_reader_file_stat(&zip, i, &entry));
    std::string name = entry.m_filename;
    if (name.ends_with(".npy")) name.resize(name.rfind('.'));
    const Tensor array =
        with_context([&] { return "array " + quote(name); },
                     [&] {
                       require_memory(2 * static_cast<std::int64_t>(std::min<mz_uint64>(
                                              entry.m_uncomp_size, INT64_MAX / 4)));
                       std::string bytes(entry.m_uncomp_size, 0);
                       check(mz_zip_reader_extract_to_mem(&zip, i, bytes.data(), bytes.size(), 0));
                       return ops::copy(read_npy(Contents::hold(std::move(bytes))));
                     });
    arrays.push_back({name, array});
    Interruptible::poll();
  }
  return arrays;
}

}  // namespace anybf16::io
