add_versioned_library(mtmd mtmd.cpp)
target_link_libraries(mtmd PUBLIC llama)

# A program is a thin main over a library that has no version.
function(add_program name)
    add_library(llama-${name}-impl ${name}.cpp)
    target_link_libraries(llama-${name}-impl PUBLIC llama-common mtmd PRIVATE ${ARGN})
    add_executable(llama-${name} main.cpp)
    target_link_libraries(llama-${name} PRIVATE llama-${name}-impl)
    install(TARGETS llama-${name})
endfunction()

add_program(cli)

if (LLAMA_BUILD_SERVER)
    add_library(server-context STATIC server-context.cpp)
    set_target_properties(server-context PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_link_libraries(server-context PUBLIC llama-ui mtmd)
    add_program(server server-context)
endif()
