# Compiles the CUDA kernels. nvcc brings an older GCC of its own, which only preprocesses them.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-nvcc=13.2
