#pragma once

// Runs a CUDA thread block on one CPU thread, with a fiber for each of its threads.

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "backend/cuda/device.h"

inline uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace assay::emulator {

/// Takes the bytes of its arguments.
using Kernel = void (*)(const std::byte*);

/// Returns true, for a static initializer.
bool add_kernel(const std::string& name, Kernel kernel);
/// Null if there is none.
const void* find_kernel(const std::string& name);

/// Fails if the threads deadlock.
void run(const cuda::Launch& launch);

/// Zeroed, and followed at once by a page that faults.
cuda::Memory guarded_memory(std::size_t bytes);

// The rest is for the running thread.

std::byte* shared_memory();

/// Lets others run, for a thread that waits for something to change.
void yield();
void note_change();

using Words = std::array<std::uint32_t, 6>;
/// Waits for the warp's other lanes, and returns what each of them brought.
const std::array<Words, 32>& meet_warp(Words own);
/// Waits for the block's other threads, and returns whether any brought true.
bool meet_block(bool own);

}  // namespace assay::emulator
