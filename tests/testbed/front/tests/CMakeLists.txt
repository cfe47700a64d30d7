set(ops ${CMAKE_SOURCE_DIR}/ggml/tests/test-backend-ops.cpp)
if (EXISTS ${ops})
    add_executable(test-backend-ops ${ops})
    target_link_libraries(test-backend-ops PRIVATE ggml)
    install(TARGETS test-backend-ops)
endif()

function(add_llama_test name)
    add_executable(${name} test.cpp)
    target_link_libraries(${name} PRIVATE llama-common ${ARGN})
endfunction()

if (LLAMA_BUILD_TOOLS AND NOT PREBUILT_PROGRAMS)
    foreach(number RANGE 1 24)
        add_llama_test(test-${number})
    endforeach()
    # tools/ defines this library later, and not every test is named like one.
    add_llama_test(export-graph mtmd)
endif()
