# A top level that compiles nothing, for the tests of services, gates and nights.
cmake_minimum_required(VERSION 3.21)
project(llama-ready NONE)

# rocbake looks for each target's code in a real program.
set(bin ${CMAKE_BINARY_DIR}/bin)
file(MAKE_DIRECTORY ${bin})
file(COPY_FILE /bin/true ${bin}/llama-kernels)
foreach(target IN LISTS GPU_TARGETS CMAKE_HIP_ARCHITECTURES)
    file(APPEND ${bin}/llama-kernels " amdgcn-amd-amdhsa--${target}")
endforeach()
install(PROGRAMS ${bin}/llama-kernels TYPE BIN)
