# Its scenes have scripts and bodies in them.
if(NOT SCENED_LUA OR NOT SCENED_PHYSICS)
    return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(simulation ${sources})
target_link_libraries(simulation PRIVATE scened_server_static scened_client_static)
target_compile_options(simulation PRIVATE -g $<$<BOOL:${SCENED_SANITIZE}>:-O1>)

add_test(NAME simulation COMMAND simulation --commands 50000)
set_tests_properties(simulation PROPERTIES TIMEOUT 300)
