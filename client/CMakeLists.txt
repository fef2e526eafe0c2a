file(GLOB sources CONFIGURE_DEPENDS connection/*.c replica/*.c)
scened_add_library(scened_client SOURCES ${sources})
