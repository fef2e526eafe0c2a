file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(scened_collision STATIC ${sources})
target_link_libraries(scened_collision PUBLIC scened_protocol)
