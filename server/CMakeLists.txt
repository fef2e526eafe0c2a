file(GLOB sources CONFIGURE_DEPENDS scene/*.c behaviors/*.c)
scened_add_library(scened_scene SOURCES ${sources})

file(GLOB sources CONFIGURE_DEPENDS
     stream/*.c assets/*.c stage/*.c commands/*.c session/*.c web/*.c net/*.c)
scened_add_library(scened_server SOURCES ${sources} PARTS scened_scene LINKS PkgConfig::uv)

add_executable(scened main.c)
target_link_libraries(scened PRIVATE scened_server_static)
