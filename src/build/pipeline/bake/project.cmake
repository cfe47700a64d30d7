# rocbake includes this in the source's project(). It changes how the targets are built, never the libraries' code.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(SET CMP0079 NEW) # lets a target be linked from another folder

# DT_RPATH, unlike DT_RUNPATH, wins over LD_LIBRARY_PATH.
add_link_options("LINKER:--disable-new-dtags")

# AMD's configuration files beside clang would turn that into a DT_RUNPATH, and add the toolchain's absolute path to it.
get_filename_component(rocbake_clang_folder "${CMAKE_HIP_COMPILER}" DIRECTORY)
file(GLOB rocbake_clang_configuration "${rocbake_clang_folder}/*.cfg")
if (rocbake_clang_configuration)
    add_link_options($<$<LINK_LANGUAGE:HIP>:--no-default-config>)
endif()

# ROCm's libraries have a DT_RUNPATH, so an old LD_LIBRARY_PATH could still replace the ones that they load.
# Asking for those directly brings them under our DT_RPATH.
function(rocbake_link_indirect_libraries)
    set(libraries ${ROCBAKE_ROCM_LIBRARIES})
    target_link_directories(ggml-hip PUBLIC ${ROCBAKE_ROCM_FOLDERS})

    # LLVM's folder holds a libgomp.so.1 that is another OpenMP, so no file with ggml's CPU code may search it.
    # In a static build, every program is such a file.
    get_target_property(type ggml-hip TYPE)
    if (ROCBAKE_LLVM_FOLDER AND NOT type STREQUAL "STATIC_LIBRARY")
        list(APPEND libraries ${ROCBAKE_LLVM_LIBRARIES})
        target_link_directories(ggml-hip PRIVATE "${CMAKE_HIP_COMPILER_ROCM_ROOT}/${ROCBAKE_LLVM_FOLDER}")
        set_property(TARGET ggml-hip APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../rocm/${ROCBAKE_LLVM_FOLDER}")
    endif()

    if (libraries)
        list(JOIN libraries ",-l:" libraries)
        target_link_libraries(ggml-hip PRIVATE "-Wl,--push-state,--no-as-needed,-l:${libraries},--pop-state")
    endif()
endfunction()

# Ninja starts files in the order of this list, and a slow one that starts last leaves the other cores idle.
# The order is also the link order, so it must come from the names and not from measured times.
function(rocbake_start_slow_files_first)
    get_target_property(sources ggml-hip SOURCES)
    set(ordered)
    foreach(slow "(mmv[fq]|fattn|binbcast)[.]" mmq-instance fattn-mma fattn-tile-instance fattn-wmma "[a-z-]*-instance")
        set(matching ${sources})
        list(FILTER matching INCLUDE REGEX "/${slow}[^/]*$")
        list(FILTER sources EXCLUDE REGEX "/${slow}[^/]*$")
        list(APPEND ordered ${matching})
    endforeach()
    set_property(TARGET ggml-hip PROPERTY SOURCES ${ordered} ${sources})
endfunction()

function(rocbake_leave_out_tests folder)
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
        if ((target MATCHES "^test-" OR folder STREQUAL "${CMAKE_SOURCE_DIR}/tests")
                AND NOT target STREQUAL "test-backend-ops")
            set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON)
        endif()
    endforeach()
    get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
    foreach(child IN LISTS children)
        rocbake_leave_out_tests("${child}")
    endforeach()
endfunction()

function(rocbake_finish)
    if (TARGET ggml-hip)
        rocbake_link_indirect_libraries()
        rocbake_start_slow_files_first()
    endif()
    if (TARGET test-backend-ops)
        # One huge file, which ninja starts last. It only calls the libraries, and they stay fully optimised.
        target_compile_options(test-backend-ops PRIVATE $<$<CONFIG:Release>:-O1>)
    endif()
    rocbake_leave_out_tests("${CMAKE_SOURCE_DIR}")
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL rocbake_finish)
cmake_policy(POP)
