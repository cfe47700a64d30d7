add_versioned_library(ggml ggml.cpp)
target_link_libraries(ggml PUBLIC ggml-hip)
