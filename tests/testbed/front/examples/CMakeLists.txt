# It only shows whether the examples were built.
file(WRITE ${CMAKE_BINARY_DIR}/bin/llama-example "")
