configure_file(llama-version.h.in llama-version.h)

file(GLOB models models/*.cpp)
add_versioned_library(llama llama.cpp ${models})
set_target_properties(llama PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
set_source_files_properties(llama.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(llama PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(llama PUBLIC ggml)
