add_executable(llama-cli cli.cpp)
target_compile_definitions(llama-cli PRIVATE NUMBER=${LLAMA_BUILD_NUMBER} COMMIT="${LLAMA_BUILD_COMMIT}")
target_link_libraries(llama-cli PRIVATE ggml)
install(TARGETS llama-cli)

# The testbed has no source of llama.cpp's real programs, but Debian's run on the ggml that is built here.
set(PREBUILT_PROGRAMS "" CACHE PATH "a folder of llama.cpp's programs to put beside the libraries")
if (PREBUILT_PROGRAMS)
    file(COPY ${PREBUILT_PROGRAMS}/ DESTINATION ${CMAKE_BINARY_DIR}/bin
         PATTERN llama-cli EXCLUDE PATTERN test-backend-ops EXCLUDE)
endif()
