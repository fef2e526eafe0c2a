file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(simulation ${sources})
target_link_libraries(simulation PRIVATE scened_server_static scened_client_static)
target_compile_options(simulation PRIVATE -g $<$<BOOL:${SCENED_SANITIZE}>:-O1>)

add_test(NAME simulation COMMAND simulation --commands 50000)
set_tests_properties(simulation PROPERTIES TIMEOUT 300)

# A crash just after undo has brought back a node with a script's state.
add_test(NAME simulation/undo_then_crash COMMAND simulation --seed 200073 --commands 1)
