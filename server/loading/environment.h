#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>

namespace boxcar {

/// The first of these variables that is set and not empty, or "".
std::string first_variable(std::initializer_list<const char*> names);

/// Whether that value is 1, true, yes or on, in any case.
bool variable_is_true(std::initializer_list<const char*> names);

/// The same as a path, with a leading ~ and any $VARIABLE expanded as Python's libraries do.
std::filesystem::path path_variable(std::initializer_list<const char*> names);

/// $XDG_CACHE_HOME, or ~/.cache.
std::filesystem::path user_cache_folder();

/// A base URL without its closing slashes, or `otherwise` if the variable is not set.
std::string url_variable(const char* name, const std::string& otherwise);

}  // namespace boxcar
