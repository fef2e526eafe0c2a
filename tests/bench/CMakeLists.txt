file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(bench_support STATIC ${sources})
target_link_libraries(bench_support PUBLIC scened_protocol PkgConfig::uv)

# add_bench_program(NAME LIBRARY...) builds programs/NAME.c as bench_NAME.
function(add_bench_program name)
    add_executable(bench_${name} programs/${name}.c)
    target_link_libraries(bench_${name} PRIVATE bench_support ${ARGN})
endfunction()

add_bench_program(tree scened_scene_static)
add_bench_program(tree_bare)
add_bench_program(scaling scened_scene_static)
add_bench_program(encode scened_server_static)
add_bench_program(fanout scened_server_static)
add_bench_program(fanout_bare)
add_bench_program(drain)
add_bench_program(replay scened_client_static)
