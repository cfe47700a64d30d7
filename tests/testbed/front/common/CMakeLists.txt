configure_file(build-info.cpp.in build-info.cpp)

add_versioned_library(llama-common common.cpp ${CMAKE_CURRENT_BINARY_DIR}/build-info.cpp)
target_link_libraries(llama-common PUBLIC llama PRIVATE http)
