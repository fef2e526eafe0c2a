file(GLOB sources CONFIGURE_DEPENDS connection/*.c replica/*.c)
scened_add_library(scened_client SOURCES ${sources})

file(GLOB sources CONFIGURE_DEPENDS scenectl/*.c)
add_executable(scenectl ${sources})
target_link_libraries(scenectl PRIVATE scened_client_static)
