"""From a program to machine code, by the LLVM that numba brings."""
