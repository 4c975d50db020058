#pragma once

#include <filesystem>

namespace boxcar {

/// Fails on a file that shows signs of a copy that has not finished, which its reader might not
/// notice: JSON that stops short, or the zeros of space that was set aside and never written. Where
/// FILE.sha256 lies beside it, that decides instead.
void check_is_whole(const std::filesystem::path& path);

}  // namespace boxcar
