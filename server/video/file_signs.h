#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What a few of a file's bytes show, without FFmpeg.

namespace boxcar {

/// Whether it is a regular file that starts as MP4, MOV, Matroska, WebM, AVI, FLV or MPEG-TS does.
bool starts_as_video(const std::string& path);

// These take a descriptor, and leave its position alone.

bool is_transport_stream(int file);

/// For a transport stream that ends within a packet: where its last frame starts, which FFmpeg
/// might decode from half its data without a word. Otherwise empty.
std::optional<uint64_t> end_of_whole_frames(int file);

/// For MP4, MOV, AVI and MPEG-TS, in which FFmpeg does not notice a cut that falls between two
/// frames.
bool is_shorter_than_it_says(int file);

}  // namespace boxcar
