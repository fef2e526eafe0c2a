# Sets physics_sources and physics_links.
file(GLOB_RECURSE physics_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/server/physics/*.c)
if(SCENED_PHYSICS)
    pkg_check_modules(qhull REQUIRED IMPORTED_TARGET qhull_r)
    set(physics_links scened_collision PkgConfig::qhull)
    list(FILTER physics_sources EXCLUDE REGEX "/absent\\.c$")
else()
    list(FILTER physics_sources INCLUDE REGEX "/(absent|settings)\\.c$")
endif()
