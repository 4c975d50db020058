#pragma once

// What the program does before anything else, while it still has one thread.

namespace boxcar {

/// libgomp reads its variables only before main(), so where they do not suit, the program starts
/// itself again with others. If that fails, it goes on as it is.
///
/// By default an OpenMP thread spins for milliseconds at each barrier. Where cores are shared, it
/// then holds the CPU that the thread it waits for needs. And where it is told to bind threads, it
/// binds the first to one core, which all later threads inherit.
void restart_with_own_openmp_settings(char** argv);

/// The kernel gives a container's first process no default action for signals, and all the orphans
/// to reap. So that process stays here as an init, and only its child returns.
void stay_as_init_if_first_process();

}  // namespace boxcar
