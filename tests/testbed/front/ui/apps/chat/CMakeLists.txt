set(page ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
add_custom_target(llama-ui-assets ALL
    BYPRODUCTS ${page}
    COMMAND ${CMAKE_COMMAND} -DDIST=${CMAKE_CURRENT_SOURCE_DIR}/dist -DOUTPUT=${page} -DGZIP=${LLAMA_UI_GZIP}
            -DNPM=${LLAMA_BUILD_UI} -DDOWNLOAD=${LLAMA_USE_PREBUILT_UI} -P ${CMAKE_SOURCE_DIR}/scripts/ui-assets.cmake
    VERBATIM)

add_library(llama-ui STATIC ${page})
set_target_properties(llama-ui PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_dependencies(llama-ui llama-ui-assets)
