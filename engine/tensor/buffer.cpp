#include "engine/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"

namespace boxcar {

Buffer Buffer::allocate(size_t bytes) {
  if (bytes >= kLeastMappedBytes) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) {
      madvise(memory, bytes, MADV_HUGEPAGE);  // Advice only: fewer faults and TLB misses.
      return {{memory, [bytes](void* mapped) { munmap(mapped, bytes); }}, bytes};
    }
  } else if (void* memory = nullptr;
             posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) == 0) {
    return {{memory, std::free}, bytes};
  }
  fail(Code::kResourceExhausted, "out of memory: could not allocate ", format_bytes(bytes));
}

}  // namespace boxcar
